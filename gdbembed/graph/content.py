"""What nodes say about themselves, as text and numeric features; and which nodes are alike by that."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.runtime.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Likeness(NamedTuple):
    """Each matrix has a row for each node."""

    alike: "csr_array"  # the cosines of those that are most like it
    terms: Sequence["csr_array"] = ()  # the weights of its terms of each kind, such as one column's words. Not stored


@dataclass(frozen=True, eq=False)
class Content:
    """Of the nodes of one graph. It refers to the nodes as they were read, so that other graphs share the search."""

    search: Callable[[], Likeness]  # for the nodes as they were read
    origin: np.ndarray  # each node's number among those, or −1
    is_given: np.ndarray  # whether each of those has any text or features
    digest: str
    empty: dict[str, int]  # how many nodes had nothing in each column
    text_bytes: int = 0
    feature_bytes: int = 0

    @staticmethod
    def of(
        keys: pa.Array, text: Mapping[str, pa.Array], features: Mapping[str, pa.Array], has_edges: np.ndarray
    ) -> "Content":
        """Each column has a value or NULL for each node."""
        texts = {
            name: pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("") for name, column in text.items()
        }
        matrices = {name: _as_matrix(name, column, keys) for name, column in features.items()}
        has = {name: np.asarray(pc.not_equal(column, "")) for name, column in texts.items()}
        has |= {name: matrix.any(axis=1) for name, matrix in matrices.items()}
        is_given = np.any(list(has.values()), axis=0)
        if not (is_given & has_edges).any():
            raise InputError(
                f"No node with an edge has anything in {' or '.join(map(repr, has))}, so there is nothing to learn from."
            )
        digest = hashlib.sha256(
            repr([column.filter(is_given).to_pylist() for column in (keys, *texts.values())]).encode()
        )
        for matrix in matrices.values():
            digest.update(matrix[is_given].data)

        @cache
        def search() -> Likeness:
            from gdbembed.graph.likeness import nearest

            words = [column.to_pylist() for column in texts.values()]
            return Likeness(*nearest(words, list(matrices.values()), has_edges))

        empty = {name: int((~is_so).sum()) for name, is_so in has.items()}
        sizes = (sum(column.nbytes for column in kind.values()) for kind in (texts, matrices))
        return Content(search, np.arange(len(keys)), is_given, digest.hexdigest()[:32], empty, *sizes)

    @property
    def has_some(self) -> np.ndarray:
        return np.append(self.is_given, False)[self.origin]

    @cached_property
    def alike(self) -> "csr_array":
        return self._chosen @ self.search().alike @ self._chosen.T

    @property
    def terms(self) -> list["csr_array"]:
        return [self._chosen @ kind for kind in self.search().terms]

    @cached_property
    def _chosen(self) -> "csr_array":
        """What takes a matrix's rows from the nodes as they were read to these."""
        from scipy.sparse import csr_array

        known = np.flatnonzero(self.origin >= 0)
        shape = len(self.origin), len(self.is_given)
        return csr_array((np.ones(len(known), np.float32), (known, self.origin[known])), shape)

    def renumbered(self, nodes: int, numbers: np.ndarray) -> "Content":
        """With node i as `numbers[i]`, or left out where that is −1."""
        origin = np.full(nodes + 1, -1)
        origin[numbers] = self.origin
        return replace(self, origin=origin[:-1])


def _as_matrix(name: str, column: pa.Array, keys: pa.Array) -> np.ndarray:
    """A row of zeros stands for NULL or an empty list."""
    try:
        lists = column.cast(pa.large_list(pa.float32()), safe=False)
    except pa.ArrowException as error:
        raise InputError(f"The features {name!r} must be lists of numbers, and are {column.type}.") from error
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    given = np.flatnonzero(lengths)
    if len(others := given[lengths[given] != lengths[given[:1]].sum()]):
        first, other = (f"{keys[at].as_py()!r} has {lengths[at]}" for at in (given[0], others[0]))
        raise InputError(f"The features {name!r} must be lists of one length, but {first} and {other}.")
    matrix = np.zeros((len(lists), lengths.max()), np.float32)
    matrix[given] = np.asarray(lists.flatten()).reshape(len(given), matrix.shape[1])
    if len(broken := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(f"The features {name!r} must be finite numbers, unlike those of {keys[broken[0]].as_py()!r}.")
    return matrix
