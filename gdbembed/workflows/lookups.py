"""The columns that a database looks up for similar nodes, baskets and odd edges. They come from the graph alone."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import RELATION, all_edges, target_codes
from gdbembed.node_columns import GRADES, GRADES_A_NAT, LABELS, LOWEST_SCORE
from gdbembed.runtime.lists import pack, pack_rows
from gdbembed.suggestions import companions, oddness, similarity
from gdbembed.training.job import Job


def lookups(job: Job, seen: Graph) -> dict[str, pa.Array]:
    """`seen` is the job's graph as the model sees it."""
    graph, seed = job.graph.bare(), job.settings.seed
    grades = np.rint(GRADES_A_NAT * (oddness.scores(graph, seed, job.threads) - LOWEST_SCORE)).clip(0, GRADES - 1)
    return {
        "oddness": pack(graph.rows.indptr, target_codes(graph) * np.int64(GRADES) + grades.astype(np.int64)),
        "vector": pack_rows(similarity.vectors(graph, seed), np.float32),
        "degrees": _degrees(seen),
        **companions.columns(seen, job.predicted, seed, job.threads),
    }


def _degrees(graph: Graph) -> pa.Array:
    """How many edges of each label lead to each node."""
    edges = all_edges(graph)
    along = 2 * edges[RELATION] if graph.is_relational else np.zeros(edges.shape[1], np.int16)
    places = np.append(edges[1], edges[0]), np.append(along, along + 1)
    counts = csr_array((np.ones(len(places[0]), np.int32), places), (graph.num_nodes, LABELS))
    return pack(counts.indptr.astype(np.int64), counts.data * np.int64(LABELS) + counts.indices)
