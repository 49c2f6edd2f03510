"""Why an edge is suggested: the path of its surest rule, or else what the model has to go on.

A reason is kept as numbers. Python and each database make the same sentence of them.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.suggestions import by_content
from gdbembed.suggestions.relational.evidence import BY_CONTENT, Evidence
from gdbembed.suggestions.relational.paths import LONGEST, middles

ALONG, AGAINST = "-[{rel}]->({node})", "<-[{rel}]-({node})"  # a step of a path
BY_PATH = "({src}){steps}. Of {reached} sampled pairs with such a path, {found} have the relation {rel}."
BY_MODEL = "No path rule leads there. The model places the two together, and {node} has {found} of the {rel} edges."
BY_TIME = (
    "No path rule leads there. It rests on the model and on recent edges, and {node} has {found} of the {rel} edges."
)
CHANGED = "The path behind it has changed since training."  # which only a database can tell


def without_a_path(is_forecast: bool) -> str:
    return BY_TIME if is_forecast else BY_MODEL


class Reasons(NamedTuple):
    """A row for each suggestion. Its path runs from the edge's source to its target, and is padded with −1."""

    steps: np.ndarray  # labels
    via: np.ndarray  # the nodes between them
    counts: np.ndarray  # `reached` and `found`; −1 where it rests on text and features


def reasons_for(evidence: Evidence, label: int, nodes: np.ndarray, others: np.ndarray, rule: np.ndarray) -> Reasons:
    """For suggestions of others to these nodes, each with its surest rule as in `Found`."""
    is_by_content, rule = rule == BY_CONTENT, rule.clip(min=-1)
    rules = evidence.book[label]
    steps = np.vstack([rules.bodies, np.full((1, LONGEST), -1, np.int16)])[rule]
    via = middles(evidence.knowledge.steps, nodes.astype(np.int64), others.astype(np.int64), steps)
    counts = np.stack([np.append(rules.reached, 0)[rule], np.append(rules.found, 0)[rule]], axis=1)
    counts[rule < 0, 1] = evidence.knowledge.slots.count(others[rule < 0], label ^ 1)
    counts[is_by_content] = -1
    if label % 2:
        steps, via = _backward(np.where(steps < 0, steps, steps ^ 1)), _backward(via)
    return Reasons(steps, via, counts.astype(np.int32))


def _backward(rows: np.ndarray) -> np.ndarray:
    """Each row reversed, with its padding still at the end."""
    places = (rows >= 0).sum(axis=1, keepdims=True) - 1 - np.arange(rows.shape[1])
    return np.take_along_axis(rows, places, axis=1)


def sentences(
    graph: Graph, label: int, node: int, others: np.ndarray, reasons: Reasons, is_forecast: bool
) -> list[str]:
    name = graph.relations[label // 2]
    found = []
    for other, steps, via, counts in zip(others.tolist(), *(part.tolist() for part in reasons)):
        src, dst = (other, node) if label % 2 else (node, other)
        first, *rest = (graph.keys[at].as_py() for at in (src, *via, dst) if at >= 0)
        if counts[0] < 0:
            found.append(by_content.REASON)
            continue
        if steps[0] < 0:
            found.append(without_a_path(is_forecast).format(node=graph.keys[other].as_py(), found=counts[1], rel=name))
            continue
        path = [
            (ALONG, AGAINST)[step % 2].format(rel=graph.relations[step // 2], node=key)
            for step, key in zip(steps, rest)
        ]
        found.append(BY_PATH.format(src=first, steps="".join(path), reached=counts[0], found=counts[1], rel=name))
    return found
