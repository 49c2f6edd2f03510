"""Write-back that readers never see half of, although Neo4j gives them no snapshot.

New values go under staging names. Pointing the metadata node at them is the commit. They are then copied to the stable
names, and the staging ones removed. Each step is recorded in the state, so the next run can finish a killed one's work.
"""

import json
import time
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.policy import MOST_VERSIONS
from gdbembed.storage.connector import Earlier, slot
from gdbembed.storage.manifest import Version
from gdbembed.storage.queries import Row
from gdbembed_neo4j import state
from gdbembed_neo4j.batches import in_batches
from gdbembed_neo4j.lease import Lease
from gdbembed_neo4j.lookups import Lookups
from gdbembed_neo4j.metadata import FIND_META, metadata
from gdbembed_neo4j.names import (
    ANY,
    MARKER,
    META,
    OWN_KEY,
    PART,
    RELATIONS,
    SUGGESTED,
    has_type,
    key_property,
    prefix,
)
from gdbembed_neo4j.paths import PathQueries
from gdbembed_neo4j.properties import is_float_vector, node_properties
from gdbembed_neo4j.reading import list_all, node_ids
from gdbembed_neo4j.relation_queries import RelationQueries
from gdbembed_neo4j.source import Neo4jSource

SLOTS = [slot(back) for back in range(MOST_VERSIONS)]
NUMBERS_A_BATCH = 150_000
PROPERTIES_A_BATCH = 10_000  # to copy or remove. With a small heap, four times as many take a third longer each
NODES_A_BATCH = 2000
PART_BYTES = 2**20
READERS_WAIT = 5.0  # seconds
READERS = (  # the label is in two pieces, or this would find itself
    "SHOW TRANSACTIONS YIELD currentQueryId AS id, currentQuery AS text "
    f"WHERE text CONTAINS ':{META}' + ' ' RETURN collect(id)"
)


class Publisher:
    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.server = lease.server
        self.name = lease.name
        self.meta = metadata(self.server, self.name)

    def _set(self, **properties: Any) -> None:
        self.lease.write(
            f"MERGE (m:{META} {{name: $name}}) SET m += $properties", name=self.name, properties=properties
        )
        self.meta |= properties

    def _change_state(self, changes: dict[int, float]) -> None:
        self._set(state=[changes.get(place, value) for place, value in enumerate(self.meta["state"])])

    def _relations(self, staged: bool) -> dict[str, Any]:
        names = prefix(self.name, staged)
        return {key.removeprefix(names): value for key, value in self.meta.items() if key.startswith(names + RELATIONS)}

    def _set_relations(self, staged: bool, by_suffix: dict[str, Any]) -> None:
        """They go by the same names as the nodes' properties, and through the same steps."""
        if changes := dict.fromkeys(self._relations(staged)) | by_suffix:
            self._set(**{prefix(self.name, staged) + suffix: value for suffix, value in changes.items()})

    def publish(self, version: Version[Neo4jSource], earlier: Earlier) -> None:
        cypher = (RelationQueries if version.manifest.is_relational else PathQueries)(self.name, version.manifest)
        self.repair()
        ids, keys = self._locate(version)
        properties = node_properties(cypher, version, ids)
        staged = "state" in self.meta
        counts = {suffix: len(properties) - properties[suffix].null_count for suffix in properties.column_names}
        counts[OWN_KEY] = len(properties)
        self._set(busy=True, suffixes=sorted({*self.meta.get("suffixes", []), *counts}))
        kept = [
            self.meta.get(SLOTS[one]) if isinstance(one, int) else self._archive(one) for one in (version, *earlier)
        ]
        slots = dict.fromkeys(SLOTS) | dict(zip(SLOTS, kept))
        self._write_nodes(version, properties, ids, keys, staged)
        self._set_relations(staged, state.of_relations(version.manifest))
        stamp = self.meta["state"][state.STAMP] + 1 if staged else float(time.time_ns() // 1000)
        self._set(
            state=state.build(version.manifest, cypher.model.width, stamp, stamp - 1, staged),
            **slots,
            counts=json.dumps(counts),
            queries=json.dumps(cypher.texts(cypher.bodies() | Lookups(cypher).bodies())),
        )
        self._tidy(staged, list(counts))

    def _tidy(self, staged: bool, suffixes: Sequence[str]) -> None:
        if staged:
            self._settle()
        self.remove_suggested()
        self._remove_archives(spare=[found[1] for name in SLOTS if (found := self.meta.get(name))])
        self._set(busy=None, suggested=None, suffixes=suffixes)

    def repair(self) -> None:
        """Finish the steps of a writer that died after its commit, or undo those of one that died before."""
        if self.meta.get("busy"):
            self._tidy(True, self.meta["suffixes"]) if "current" in self.meta else self._erase()

    def drop(self) -> bool:
        if not self.meta:
            return False
        self._set(busy=True, state=None, **dict.fromkeys(SLOTS))
        self._erase()
        return True

    def _erase(self) -> None:
        self.remove_suggested()
        self._clear(staged=True)
        self._clear(staged=False)
        self._remove_archives(spare=[])
        self.lease.write(f"{FIND_META} DELETE m", name=self.name)
        self.meta = {}

    def remove_suggested(self) -> None:
        remove = f"MATCH ()-[r:{SUGGESTED}{self.name}]->() WITH r LIMIT 10000 DELETE r RETURN count(*) AS n"
        while self.meta.get("suggested") and self.lease.write(remove)[0]["n"]:
            pass

    def write_suggested(self, source: Neo4jSource, rows: list[Row]) -> None:
        """`rows` are those of the query `suggestions`."""
        self.remove_suggested()
        self._set(suggested=True)
        listed = self.server.transact(lambda transaction: list_all(transaction, source))
        ids = {(name, key): i for name, found in listed.items() for i, key in zip(found.ids.tolist(), found.keys)}
        only = source.label[0]
        links = [
            [
                *(ids.get((row.get(f"{end}_type", only), row[end])) for end in ("src", "dst")),
                {name: row[name] for name in ("rank", "confidence", "rel", "reason") if name in row},
            ]
            for row in rows
        ]
        create = (
            "UNWIND $links AS link MATCH (a) WHERE id(a) = link[0] MATCH (b) WHERE id(b) = link[1] "
            f"CREATE (a)-[new:{SUGGESTED}{self.name}]->(b) SET new = link[2]"
        )
        in_batches(len(links), 10_000, lambda batch: self.lease.write(create, links=links[batch]), sessions=1)

    def _archive(self, version: Version[Neo4jSource]) -> list[str]:
        """Store a version's table. Return its manifest, the archive's id, and the number of its parts."""
        nodes = version.nodes
        sink = pa.BufferOutputStream()
        archive = uuid.uuid4().hex
        with pa.ipc.new_stream(sink, nodes.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(nodes)
        data = memoryview(sink.getvalue())
        count = -(-len(data) // PART_BYTES)
        create = f"CREATE (:{PART} {{name: $name, archive: $archive, index: $i, data: $data}})"

        def send(parts: slice) -> None:
            part = bytes(data[parts.start * PART_BYTES : parts.stop * PART_BYTES])
            self.lease.write(create, name=self.name, archive=archive, i=parts.start, data=part)

        in_batches(count, 1, send)
        return [version.manifest.to_json(), archive, str(count)]

    def _remove_archives(self, spare: Sequence[str]) -> None:
        remove = f"MATCH (p:{PART} {{name: $name}}) WHERE NOT p.archive IN $spare WITH p LIMIT 4 DELETE p RETURN count(*) AS n"
        while self.lease.write(remove, name=self.name, spare=spare)[0]["n"]:
            pass

    def _locate(self, version: Version[Neo4jSource]) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the id of the node that has its key now, or −1; and that key as the node holds it."""
        source, nodes = version.manifest.source, version.nodes
        ids = np.full(len(nodes), -1)
        keys = np.full(len(nodes), None)
        for name, listed in self.server.transact(lambda transaction: list_all(transaction, source)).items():
            kind = int if name in source.integer_keys else str
            spelt = pa.array([str(key) if type(key) is kind else None for key in listed.keys], pa.large_string())
            ours = nodes["node"].cast(pa.large_string())
            ours = pc.if_else(pc.equal(nodes["type"], name), ours, None) if version.manifest.types else ours
            rows = pc.index_in(spelt, ours.combine_chunks(), skip_nulls=True).fill_null(-1).to_numpy()
            found = np.flatnonzero(rows >= 0)
            ids[rows[found]] = listed.ids[found]
            keys[rows[found]] = np.fromiter(listed.keys, object)[found]
        return ids, keys

    def _write_nodes(
        self, version: Version[Neo4jSource], properties: pa.Table, ids: np.ndarray, keys: np.ndarray, staged: bool
    ) -> None:
        """Each node's key is checked again, so that none is recreated and none mistaken for another."""
        source = version.manifest.source
        names = prefix(self.name, staged)
        vectors = [suffix for suffix in properties.column_names if is_float_vector(properties[suffix])]
        others = {suffix: f"${suffix}[i]" for suffix in properties.column_names if suffix not in vectors}
        writes = [_assigning(names, others | {OWN_KEY: "$keys[i]"})]
        # SET would store them as float64, which takes longer to copy and to read.
        writes += [f"WITH n, i CALL db.create.setNodeVectorProperty(n, '{names}{s}', ${s}[i])" for s in vectors]
        size = int(np.clip(NUMBERS_A_BATCH * len(ids) // (properties.nbytes // 4 + 1), 1, NODES_A_BATCH))
        for name in source.label:
            of_type = pc.equal(version.nodes["type"], name).to_numpy() if version.manifest.types else True
            rows = np.flatnonzero((ids >= 0) & of_type)
            rows = rows[np.argsort(ids[rows])]  # the order in which the server stores them
            text = (
                "UNWIND range(0, size($ids) - 1) AS i WITH i, $ids[i] AS wanted MATCH (n) WHERE id(n) = wanted WITH n, i "
                f"WHERE [n.{key_property(source, name)} = $keys[i] AND {has_type('n', source, name)}][0] "
                f"{' '.join(writes)}"
            )

            def send(batch: slice, text: str = text, rows: np.ndarray = rows) -> None:
                some = rows[batch]
                self.lease.write(
                    text, ids=ids[some].tolist(), keys=keys[some].tolist(), **properties.take(some).to_pydict()
                )

            in_batches(len(rows), size, send)

    def _on_marked(self, marked: Sequence[bool], action: str) -> None:
        """Run a clause on every node that has our stable (False) or staging (True) properties."""
        condition = " OR ".join(f"n.{prefix(self.name, staged)}{MARKER} IS NOT NULL" for staged in marked)
        ids = self.server.transact(lambda transaction: node_ids(transaction, ANY, condition))
        text = f"UNWIND $ids AS i MATCH (n) WHERE id(n) = i AND ({condition}) {action}"
        size = min(PROPERTIES_A_BATCH // len(self.meta["suffixes"]), NODES_A_BATCH)
        in_batches(len(ids), size, lambda batch: self.lease.write(text, ids=ids[batch]))

    def _clear(self, staged: bool) -> None:
        self._on_marked([staged], _assigning(prefix(self.name, staged), dict.fromkeys(self.meta["suffixes"], "null")))
        self._set_relations(staged, {})

    def _settle(self) -> None:
        """Bring the committed version under the stable names, and remove all staging properties."""
        if self.meta["state"][state.STAGED]:
            self._retire_earlier_readers()
            stable, staging = prefix(self.name, False), prefix(self.name, True)
            self._on_marked([False, True], _assigning(stable, {s: f"n.{staging}{s}" for s in self.meta["suffixes"]}))
            self._set_relations(False, self._relations(staged=True))
            self._change_state({state.STAMP: self.meta["state"][state.STAMP] + 1, state.STAGED: 0.0})
        self._retire_earlier_readers()
        self._clear(staged=True)

    def _retire_earlier_readers(self) -> None:
        """Give queries that began under the last stamp time to finish. Any that take longer will fail their check."""
        deadline = time.monotonic() + READERS_WAIT
        if not self.server.shows_all_queries:
            time.sleep(READERS_WAIT)
        earlier = set(self.server.value(READERS)) if time.monotonic() < deadline else set()
        while earlier and time.monotonic() < deadline:
            time.sleep(0.01)
            earlier &= set(self.server.value(READERS))
        self._change_state({state.INTACT_FROM: self.meta["state"][state.STAMP]})


def _assigning(names: str, by_suffix: dict[str, str]) -> str:
    """A clause that sets properties of `n`. From one map, the server goes through the node's properties only once."""
    return f"SET n += {{{', '.join(f'{names}{suffix}: {value}' for suffix, value in by_suffix.items())}}}"
