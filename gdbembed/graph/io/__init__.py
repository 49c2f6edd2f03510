"""Edge lists as people save them in files."""
