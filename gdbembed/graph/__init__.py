"""A graph in memory, and the exact algorithms on it."""
