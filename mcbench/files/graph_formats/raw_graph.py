"""What every format gives: a file's links, before they are made a simple graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcbench.errors import InputError
from mcbench.graphs.graph import require_size

WEIGHT_NAMES = ("weight", "weights", "value", "cost", "distance", "length", "capacity", "w")


@dataclass(frozen=True)
class RawGraph:
    nodes: int
    pairs: np.ndarray  # [pairs, 2] positions, self-loops and repeats included
    names: list[str] | None = None
    dropped: tuple[str, ...] = ()  # what else the file held, as it is told to the user

    @classmethod
    def from_names(
        cls, names: list[str], pairs: Sequence[Sequence[str]], dropped: tuple[str, ...] = ()
    ) -> RawGraph:
        """Link nodes that the file declares."""
        require_distinct(names)
        position = {name: index for index, name in enumerate(names)}
        try:
            ends = [(position[u], position[v]) for u, v in pairs]
        except KeyError as error:
            raise InputError(
                f"a link ends at {error}, which is not among its nodes. "
                "Add that node or correct the link."
            ) from None
        return cls(len(names), np.array(ends, np.int64).reshape(-1, 2), names, dropped)

    @classmethod
    def from_matrix(
        cls, matrix: np.ndarray | sparse.sparray, names: list[str] | None = None
    ) -> RawGraph:
        """Link the row and the column of every entry that is not zero."""
        require_size(matrix.shape[0])
        entries = sparse.csr_array(matrix)
        if not np.isfinite(entries.data).all():
            raise InputError("the matrix holds NaN or Inf. Write 0 where there is no link.")
        linked = entries != 0
        upper, lower = sparse.triu(linked, 1), sparse.tril(linked, -1)
        # One triangle alone is a way to store an undirected graph.
        directed = upper.nnz and lower.nnz and (upper != lower.T).nnz
        pairs = np.stack(sparse.triu(linked + linked.T).nonzero(), axis=1)
        weighted = not np.isin(entries.data, (0, 1)).all()
        return cls(matrix.shape[0], pairs, names, losses(bool(directed), weighted))


def losses(directed: bool, weighted: bool) -> tuple[str, ...]:
    return ("direction",) * directed + ("weights",) * weighted


def counted(count: int, thing: str, plural: str = "s") -> tuple[str, ...]:
    """The phrase for so many things, or none for none."""
    return (f"{count:,} {thing}{plural * (count != 1)}",) if count else ()


def require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} nodes are named {name!r}. Give each node its own name.")
