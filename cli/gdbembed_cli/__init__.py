"""The `gdbembed` command."""
