"""Embeddings in a database: the stored format, the connector protocol, and the `Database` that users hold."""
