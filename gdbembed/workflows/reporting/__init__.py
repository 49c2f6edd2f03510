"""One self-contained HTML page about a published embedding."""
