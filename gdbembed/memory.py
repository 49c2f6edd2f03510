"""The memory that training needs, and the refusal of a job that cannot fit."""

from gdbembed.graph import Graph
from gdbembed.kernels.layout import Layout
from gdbembed.models._base import Model

PROGRAM = 300 * 2**20


def training_bytes(graph: Graph, model: Model) -> int:
    per_node = 4 * Layout(model).row + 4 * model.width * (2 + len(model.fields())) + 100
    return PROGRAM + graph.keys.nbytes + per_node * graph.num_nodes + 45 * len(graph.indices)
