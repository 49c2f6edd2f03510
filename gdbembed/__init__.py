"""Embeddings for graphs in DuckDB and Neo4j.

The public names are listed in `__init__.pyi`. Each loads on first use, so that a query imports no training code.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
