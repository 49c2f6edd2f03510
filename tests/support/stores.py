"""What the connector suite needs of a database, through a plain client. A new connector adds one class here."""

from collections import defaultdict
from contextlib import nullcontext

import duckdb
import neo4j
import pyarrow as pa


class DuckDBStore:
    def __init__(self, path):
        self.address = str(path)

    def run(self, text, **parameters):
        with duckdb.connect(self.address) as connection:
            used = {name: value for name, value in parameters.items() if f"${name}" in text}
            result = connection.execute(text, used or None)
            return [dict(zip((column[0] for column in result.description), row)) for row in result.fetchall()]

    def kept_open(self):
        """A context within which `run` is quick, and several threads can call it."""
        return duckdb.connect(self.address)

    def load(self, edges, types=None, isolated=(), names=("links", "a", "b")):
        """Store edges, between two types of node if given, and return the options that read them."""
        table, src, dst = ('"' + name.replace('"', '""') + '"' for name in names)
        with duckdb.connect(self.address) as connection:
            connection.register(
                "given", pa.table(list(map(list, zip(*edges))) or [pa.array([], "int64")] * 2, ["s", "d"])
            )
            connection.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT s AS {src}, d AS {dst} FROM given")
            if isolated:
                connection.execute(
                    "CREATE TABLE things AS SELECT s AS id FROM given UNION SELECT d FROM given UNION SELECT unnest(?)",
                    [isolated],
                )
        options = dict(zip(("edges", "src", "dst"), names)) | ({"nodes": "things", "key": "id"} if isolated else {})
        return options | (dict(zip(("src_type", "dst_type"), types)) if types else {})

    def load_nodes(self, options, **columns):
        """Store columns of the nodes, beside their `id`, and return the options that then read the graph."""
        with duckdb.connect(self.address) as connection:
            connection.from_arrow(pa.table(columns)).create("things")
        return options | {"nodes": "things", "key": "id"}

    def set_node_value(self, name, value, key):
        self.run(f"UPDATE things SET {name} = $value WHERE id = $key", value=value, key=key)

    def load_typed(self, edges):
        """Store edges given as (source type, source, target type, target). No key may name two nodes."""
        with duckdb.connect(self.address) as connection:
            connection.register("given", pa.table(list(map(list, zip(*edges))), ["src_type", "src", "dst_type", "dst"]))
            connection.execute("CREATE TABLE links AS FROM given")
            connection.execute(
                "CREATE TABLE things AS SELECT src AS id, src_type AS kind FROM links UNION SELECT dst, dst_type FROM links"
            )
        return {"edges": "links", "src": "src", "dst": "dst", "nodes": "things", "key": "id", "label": "kind"}

    def load_triples(self, triples, type_of=None):
        """Store (source, relation, target), with the type that a function gives each key. Neo4j needs no options."""
        self._type_of = type_of
        self.run("CREATE TABLE facts (src VARCHAR, kind VARCHAR, dst VARCHAR)")
        self.run("CREATE TABLE things (id VARCHAR PRIMARY KEY, type VARCHAR)")
        self.add_triples(triples)
        return {"edges": "facts", "rel_column": "kind"} | ({"nodes": "things", "label": "type"} if type_of else {})

    def add_triples(self, triples):
        with duckdb.connect(self.address) as connection:
            connection.register("given", pa.table(list(map(list, zip(*triples))), ["src", "kind", "dst"]))
            connection.execute("INSERT INTO facts FROM given")
            keys = sorted({key for triple in triples for key in triple[::2]})
            connection.register("listed", pa.table([keys, list(map(self._type_of or str, keys))], ["id", "type"]))
            connection.execute("INSERT OR IGNORE INTO things FROM listed")

    def load_rows(self, **columns):
        """Store edges from the columns `a` and `b`, with any others beside them. `kind` names relations."""
        with duckdb.connect(self.address) as connection:
            connection.register("given", pa.table(columns))
            connection.execute("CREATE TABLE IF NOT EXISTS links AS FROM given LIMIT 0; INSERT INTO links FROM given")
        options = {"edges": "links", "src": "a", "dst": "b", "same_type": True}
        return options | ({"rel_column": "kind"} if "kind" in columns else {})

    def set_value(self, name, value, edge):
        self.run(f"UPDATE links SET {name} = $value WHERE [a, b] = $edge", value=value, edge=list(edge))

    def query_of_rows(self, *names):
        return {"query": f"SELECT a AS src, b AS dst, {', '.join(names)} FROM links", "same_type": True}

    def remove_triples(self, triples):
        self.run("DELETE FROM facts WHERE [src, kind, dst] IN (SELECT unnest($gone))", gone=list(map(list, triples)))

    def query_options(self, least):
        """A user's query for the edges whose source is at least some number."""
        return {"query": f"SELECT a AS src, b AS dst FROM links WHERE a >= {least}; -- the rest are old"}

    def add_edges(self, edges):
        self.run("INSERT INTO links SELECT unnest($a), unnest($b)", a=[a for a, _ in edges], b=[b for _, b in edges])

    def remove_edges(self, edges):
        self.run("DELETE FROM links WHERE [a, b] IN (SELECT unnest($gone))", gone=[list(edge) for edge in edges])

    def remove_node(self, key):
        self.run("DELETE FROM links WHERE $key IN (a, b)", key=key)

    def rename_node(self, old, new):
        for end in "ab":
            self.run(f"UPDATE links SET {end} = $new WHERE {end} = $old", old=old, new=new)

    def overwrite_node(self, key):
        """Write what the user has about a node again, as an application does that knows nothing of ours."""
        self.run(f"CREATE OR REPLACE TABLE links AS FROM links ORDER BY a = {key}")

    def users_own(self):
        """All that is not an embedding's."""
        with self.kept_open():
            tables, others = self._catalog()
            tables = [table for table in tables if not table["name"].startswith("embedding")]
            others = [other for other in others if not other["view_name"].startswith("embedding")]
            return tables, others, [self.run(f'FROM "{table["name"]}"') for table in tables]

    def vectors(self, name="embedding"):
        """Each embedded node's vectors, by key."""
        return {row.pop("node"): row for row in self.run(f"SELECT COLUMNS(lambda c: c <> 'vector') FROM {name}_nodes")}

    def take_name(self, name):
        self.run(f"CREATE MACRO {name}_energy(x) AS x + 1")

    def everything(self):
        with self.kept_open():
            tables, others = self._catalog()
            return tables, others, [self.run(f'FROM "{table["name"]}" ORDER BY ALL') for table in tables]

    def _catalog(self):
        others = (
            "SELECT view_name FROM duckdb_views() WHERE NOT internal UNION SELECT "
            "function_name FROM duckdb_functions() WHERE NOT internal"
        )
        return self.run("SELECT table_name AS name, sql FROM duckdb_tables() ORDER BY 1"), self.run(
            f"{others} ORDER BY 1"
        )


class Neo4jStore:
    def __init__(self, address, auth):
        self.address, self.driver = (
            address,
            neo4j.GraphDatabase.driver(address, auth=auth, notifications_min_severity="OFF"),
        )

    def run(self, text, **parameters):
        return [record.data() for record in self.driver.execute_query(text, parameters).records]

    def kept_open(self):
        return nullcontext()

    def wipe(self):
        self.run("MATCH (n) DETACH DELETE n")
        for row in self.run("SHOW CONSTRAINTS YIELD name"):
            self.run(f"DROP CONSTRAINT `{row['name']}`")
        self.run("DROP INDEX nearest IF EXISTS")

    def load(self, edges, types=None, isolated=(), names=("LINKS", "Thing", "id")):
        self.run("MATCH (n) WHERE NOT any(l IN labels(n) WHERE l STARTS WITH '_') OPTIONAL MATCH (n)-[r]->() DELETE r")
        rel, label, key = ("`" + name.replace("`", "``") + "`" for name in names)
        labels = types or (label, label)
        for end, name in enumerate(labels):
            keys = list(dict.fromkeys([*(edge[end] for edge in edges), *isolated]))
            self.run(f"UNWIND $keys AS key MERGE (:{name} {{{key}: key}})", keys=keys)
        ids = [
            {row["key"]: row["id"] for row in self.run(f"MATCH (n:{name}) RETURN n.{key} AS key, id(n) AS id")}
            for name in labels
        ]
        link = f"UNWIND $edges AS e MATCH (a) WHERE id(a) = e[0] MATCH (b) WHERE id(b) = e[1] CREATE (a)-[:{rel}]->(b)"
        self.run(link, edges=[[ids[0][a], ids[1][b]] for a, b in edges])
        return {"rel": names[0], "label": list(types or names[1:2]), "key": names[2]}

    def load_nodes(self, options, **columns):
        self.run("UNWIND $rows AS row MERGE (n:Thing {id: row.id}) SET n += row", rows=pa.table(columns).to_pylist())
        return options

    def set_node_value(self, name, value, key):
        self.run(f"MATCH (n:Thing {{id: $key}}) SET n.{name} = $value", value=value, key=key)

    def load_typed(self, edges):
        for types in sorted({edge[::2] for edge in edges}):
            link = "UNWIND $edges AS e MERGE (a:{} {{id: e[1]}}) MERGE (b:{} {{id: e[3]}}) CREATE (a)-[:LINKS]->(b)"
            self.run(link.format(*types), edges=[edge for edge in edges if edge[::2] == types])
        return {"rel": "LINKS", "key": "id"}

    def load_triples(self, triples, type_of=None):
        self._type_of = type_of or (lambda key: "Thing")
        self.add_triples(triples)
        return {}

    def add_triples(self, triples):
        groups = defaultdict(list)
        for src, rel, dst in triples:
            groups[self._type_of(src), self._type_of(dst), rel.replace("`", "``")].append([src, dst])
        for names, edges in groups.items():
            link = "UNWIND $edges AS e MERGE (a:{} {{id: e[0]}}) MERGE (b:{} {{id: e[1]}}) CREATE (a)-[:`{}`]->(b)"
            self.run(link.format(*names), edges=edges)

    def load_rows(self, **columns):
        rows = pa.table(columns).to_pylist()
        self.run("CREATE CONSTRAINT things IF NOT EXISTS FOR (n:Thing) REQUIRE n.id IS UNIQUE")
        self.run("UNWIND $keys AS key MERGE (:Thing {id: key})", keys=list({row[end] for row in rows for end in "ab"}))
        groups = defaultdict(list)
        for row in rows:
            groups[row.pop("kind", "LINKS")].append([row.pop("a"), row.pop("b"), row])
        for type, edges in groups.items():
            ends = "MATCH (a:Thing {id: e[0]}) MATCH (b:Thing {id: e[1]})"
            self.run(f"UNWIND $edges AS e {ends} CREATE (a)-[r:{type}]->(b) SET r = e[2]", edges=edges)
        return {"key": "id"}

    def set_value(self, name, value, edge):
        self.run(f"MATCH (a)-[r]->(b) WHERE [a.id, b.id] = $edge SET r.{name} = $value", value=value, edge=list(edge))

    def query_of_rows(self, *names):
        values = ", ".join(f"r.{name} AS {name}" for name in names)
        return {"query": f"MATCH (a)-[r:LINKS]->(b) RETURN a AS src, b AS dst, {values}", "key": "id"}

    def remove_triples(self, triples):
        self.run("MATCH (a)-[r]->(b) WHERE [a.id, type(r), b.id] IN $gone DELETE r", gone=triples)

    def query_options(self, least):
        return {
            "query": f"MATCH (a:Thing)-[:LINKS]->(b) WHERE a.id >= {least} RETURN a AS src, b AS dst // the rest are old",
            "key": "id",
        }

    def add_edges(self, edges):
        self.run(
            "UNWIND $edges AS e MERGE (a:Thing {id: e[0]}) MERGE (b:Thing {id: e[1]}) CREATE (a)-[:LINKS]->(b)",
            edges=edges,
        )

    def remove_edges(self, edges):
        self.run("MATCH (a)-[r:LINKS]->(b) WHERE [a.id, b.id] IN $edges DELETE r", edges=edges)

    def remove_node(self, key):
        self.run("MATCH (n:Thing {id: $key}) DETACH DELETE n", key=key)

    def rename_node(self, old, new):
        self.run("MATCH (n:Thing {id: $old}) SET n.id = $new", old=old, new=new)

    def overwrite_node(self, key):
        self.run("MATCH (n:Thing {id: $key}) SET n = {id: $key, note: 'saved again'}", key=key)

    def users_own(self):
        nodes, *others = self.everything()
        theirs = [
            (id, labels, {name: value for name, value in properties.items() if not name.startswith("embedding_")})
            for id, labels, properties in map(dict.values, nodes)
            if labels not in (["_Gdbembed"], ["_GdbembedPart"])
        ]
        return theirs, *others

    def vectors(self, name="embedding"):
        nodes = [row["n"] for row in self.run("MATCH (n) WHERE n.id IS NOT NULL RETURN n")]
        fields = ("lo", "hi", "code", "point", "target", "tau", "nu")
        found = {node["id"]: {f: node[f"{name}_{f}"] for f in fields if f"{name}_{f}" in node} for node in nodes}
        return {key: vectors for key, vectors in found.items() if vectors}

    def take_name(self, name):
        self.run(f"MATCH (n:Thing) WITH n LIMIT 1 SET n.{name}_lo = 'mine'")

    def everything(self):
        nodes = self.run("MATCH (n) RETURN id(n), labels(n), properties(n) ORDER BY id(n)")
        edges = self.run("MATCH (a)-[r]->(b) RETURN id(a), type(r), id(b), properties(r) ORDER BY id(r)")
        return nodes, edges, self.run("SHOW INDEXES YIELD name"), self.run("SHOW CONSTRAINTS YIELD name")
