"""Holds what every format gives: a file's nodes and links, before they become a simple graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Int
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.graph_formats import weights
from mcbench.files.names import printable
from mcbench.files.tables.access import NOT_UTF8
from mcbench.files.tables.delimited import BAD_BYTE
from mcbench.graphs.graph import Links, require_size


@dataclass(frozen=True)
class RawGraph:
    """Holds the nodes and links of a file as they stand there, and notes on how it was read."""

    form: str  # how the file was read, as it is told to the user: "a MATPOWER case"
    nodes: int
    pairs: Int[np.ndarray, "pairs 2"]  # positions, self-loops and repeats included
    names: list[str] | None = None
    dropped: tuple[str, ...] = ()  # what else the file held
    doubts: tuple[str, ...] = ()  # choices that the file could not settle
    read_links: Callable[[], Links | None] | None = None  # gives the weights, if they are needed
    is_power_grid: bool = False
    read_distances: Callable[[], Links | None] | None = None  # of a table, whatever their heading
    points: np.ndarray | None = None  # [nodes, axes], where the file has positions and no links

    @classmethod
    def from_names(
        cls,
        form: str,
        names: list[str],
        pairs: Sequence[Sequence[str]],
        dropped: tuple[str, ...] = (),
    ) -> RawGraph:
        """Make the graph of nodes that a file declares, and refuse a link to any other."""
        require_distinct(names)
        position = {name: index for index, name in enumerate(names)}
        try:
            ends = [(position[u], position[v]) for u, v in pairs]
        except KeyError as error:
            raise InputError(
                f"a link ends at {error}, which is not among its nodes. "
                "Add that node or correct the link."
            ) from None
        return cls(form, len(names), np.array(ends, np.int64).reshape(-1, 2), names, dropped)

    @classmethod
    def from_matrix(
        cls, form: str, matrix: np.ndarray | sparse.sparray, names: list[str] | None = None
    ) -> RawGraph:
        """Make the graph that links the row and the column of every entry that is not zero."""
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
        read_links = partial(weights.from_matrix, pairs, entries) if weighted else None
        dropped = losses(bool(directed), weighted)
        graph = cls(form, matrix.shape[0], pairs, names, dropped)
        return replace(graph, read_links=read_links, read_distances=read_links)


def refuse_incidence(matrix: np.ndarray | sparse.sparray) -> None:
    """Refuse a square matrix that may be one of nodes by edges, as a graph with one cycle has."""
    entries = sparse.csr_array(matrix)
    if entries.shape[0] < 3 or not np.isin(entries.data, (-1, 0, 1)).all():
        return
    linked = entries != 0
    loops = np.count_nonzero(entries.diagonal())
    if (entries != entries.T).nnz == 0 and loops in (0, entries.shape[0]):
        return
    # Two entries in each row, off the diagonal, are also two nearest neighbours.
    by_rows = (linked.sum(axis=1) == 2).all() and (loops or entries.min() < 0)
    if by_rows or (linked.sum(axis=0) == 2).all():
        raise InputError(
            "it may be an incidence matrix, with two entries for each edge. "
            "Give an edge list, or an adjacency matrix with node names above and before it."
        )


def losses(directed: bool, weighted: bool) -> tuple[str, ...]:
    """Return the words for what a simple graph drops of a directed or weighted one."""
    return tuple(word for word, held in (("direction", directed), ("weights", weighted)) if held)


def labelled(ids: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return each node's label as its name, with the id where a label is missing or repeated."""
    uses = Counter(labels)
    names = []
    for node, label in zip(ids, labels, strict=True):
        names.append(f"{label}#{node}" if label and uses[label] > 1 else label or node)
    return names


def require_distinct(names: Sequence[str]) -> None:
    """Refuse a list of nodes in which a name comes twice."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} nodes are named {name!r}. Give each node its own name.")


def printable_names(names: list[str] | None) -> list[str] | None:
    """Spell out the control characters in names, which would otherwise reach the terminal."""
    if names is None:
        return None
    together = "".join(names)
    if BAD_BYTE in together:
        raise InputError(f"the name of a node {NOT_UTF8}")
    if not together.isprintable():
        require_distinct(names := list(map(printable, names)))
    return names
