"""Why an edge has its energy."""

from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.models.core.arrays import NUMPY
from gdbembed.models.core.codes import EMPTY, CodedBox
from gdbembed.models.core.formula import Program
from gdbembed.runtime.errors import InputError


def explain(
    embedding: Embedding,
    src: Any,
    dst: Any,
    src_type: str | None = None,
    dst_type: str | None = None,
    *,
    rel: str | None = None,
) -> list[dict[str, Any]]:
    """For each dimension of a box model: whether the codes select it, and its part of the energy. Largest first."""
    model, nodes = embedding.model, embedding.graph.nodes
    if not model.formula.bounds:
        raise InputError(f"Only a box model's energy is a sum over dimensions, and this is {model.name}.")
    ends = nodes.find([src], src_type)[0], nodes.find([dst], dst_type)[0]
    if unknown := [key for key, number in zip((src, dst), ends) if number < 0]:
        raise InputError(f"No node {unknown[0]!r} in the embedding.")
    values = {
        f"{end}_{f.name}": embedding.values[f.name][node]
        for end, node in zip("vu" if embedding.flipped else "uv", ends)
        for f in model.fields()
    }
    (relation,) = embedding.relation_numbers(rel)
    shared = {p.name: np.atleast_2d(embedding.values[p.name])[relation] for p in model.shared()}
    values |= {f"c_{name}": value for name, value in (model.constants() | shared).items()}
    numbers = {name: np.asarray(value, np.float64) for name, value in values.items()}
    terms = np.stack(Program(model.formula.terms, NUMPY)(NUMPY, numbers.__getitem__))
    if isinstance(model, CodedBox) and model.may_be_empty:  # its charge is spread over the dimensions
        terms, off = np.split(terms, 2)
        terms += EMPTY * (off.sum(axis=1, keepdims=True) - (model.dim - 1)).clip(min=0) / model.dim
    used = int(terms.sum(axis=1).argmin())  # of several global codes, the one that decides
    codes = (
        {"src_code": "v_code", "dst_code": "u_code"}
        if embedding.flipped
        else {"src_code": "u_code", "dst_code": "v_code"}
    )
    codes = {shown: name for shown, name in (codes | {"code": f"c_code{used}"}).items() if name in numbers}
    rows = [
        {
            "dimension": i + 1,
            **{shown: f"{numbers[name][i]:.3g}" for shown, name in codes.items()},
            "selected": all(numbers[name][i] > 0 for name in codes.values()),
            "energy": float(part),
            "share": float(part / max(terms[used].sum(), 1e-12)),
        }
        for i, part in enumerate(terms[used])
    ]
    return sorted(rows, key=lambda row: (-row["energy"], not row["selected"]))  # type: ignore[operator]
