"""The Neo4j connector."""

from gdbembed_neo4j.connector import Neo4j

__all__ = ["Neo4j"]
