"""From a URI and the environment to a driver and the name of a database."""

import os
import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import neo4j

from gdbembed.runtime.errors import InputError, listing

DATABASE_PARAMETERS = ("database", "db")


def database_of(uri: str | None, given: str | None) -> str | None:
    """The one that the option or the URI names, or else NEO4J_DATABASE. None is the user's home database."""
    named = [given]
    if uri:
        parts = urlsplit(uri)
        named += [unquote(parts.path.strip("/"))]
        named += [value for name, value in parse_qsl(parts.query) if name.lower() in DATABASE_PARAMETERS]
    distinct = {name.lower(): name for name in named if name}
    if len(distinct) > 1:
        raise InputError(f"The URI and --database name different databases: {listing(distinct.values())}. Give one.")
    return next(iter(distinct.values()), os.environ.get("NEO4J_DATABASE") or None)


def open_driver(uri: str) -> neo4j.Driver:
    if "@" in uri or re.search("(?i)pass|pwd|token", uri.partition("?")[2]):
        raise InputError("Leave credentials out of the URI. Set NEO4J_USERNAME and NEO4J_PASSWORD.")
    password = os.environ.get("NEO4J_PASSWORD")
    auth = None if password is None else (os.environ.get("NEO4J_USERNAME", "neo4j"), password)
    try:
        parts = urlsplit(uri)
        routing = [pair for pair in parse_qsl(parts.query) if pair[0].lower() not in DATABASE_PARAMETERS]
        if parts.hostname and parts.port != 0 and not parts.fragment:
            server = parts._replace(path="", query=urlencode(routing)).geturl()
            return neo4j.GraphDatabase.driver(server, auth=auth, connection_timeout=10, telemetry_disabled=True)
    except (neo4j.exceptions.ConfigurationError, ValueError):
        pass  # its message would repeat the URI
    raise InputError("That is no Neo4j URI. One looks like neo4j://localhost:7687, or ends in /DATABASE.")
