"""The DuckDB connector."""

from gdbembed_duckdb.connector import DuckDB

__all__ = ["DuckDB"]
