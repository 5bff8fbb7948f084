"""The array form of a graph."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mcbench.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

MAX_NODES = 1_000_000


def require_size(nodes: int) -> None:
    """Refuse a graph with no nodes, or with more than `MAX_NODES`."""
    if not 1 <= nodes <= MAX_NODES:
        raise InputError(f"The graph has {nodes:,} nodes; give one with 1 to {MAX_NODES:,}.")


@dataclass(frozen=True, eq=False)
class Graph:
    """Holds a simple undirected graph on the positions 0 … nodes − 1.

    Build it with `from_pairs`.
    """

    nodes: int
    edges: np.ndarray  # [edges, 2], sorted, the smaller position first
    names: Sequence[Hashable] | None = None  # None where the nodes have only positions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @classmethod
    def from_pairs(
        cls, nodes: int, pairs: ArrayLike, names: Sequence[Hashable] | None = None
    ) -> Graph:
        """Build a graph from [pairs, 2] positions, dropping direction, self-loops and repeats."""
        require_size(nodes)
        low, high = np.sort(np.asarray(pairs, np.int64).reshape(-1, 2), axis=1).T
        codes = np.sort((low * nodes + high)[low != high])
        codes = codes[np.diff(codes, prepend=-1) > 0]
        return cls(nodes, np.stack(np.divmod(codes, nodes), axis=1).astype(np.int32), names)

    @classmethod
    def from_networkx(cls, graph: nx.Graph) -> Graph:
        """Convert a networkx graph. Its nodes become the names, in their own order."""
        position = {name: index for index, name in enumerate(graph)}
        pairs = [(position[u], position[v]) for u, v in graph.edges()]
        return cls.from_pairs(len(position), pairs, list(position))

    def to_networkx(self) -> nx.Graph:
        """Return a networkx graph whose nodes are the `labels`, in the order of their positions."""
        import networkx as nx

        labels = self.labels
        graph = nx.Graph()
        graph.add_nodes_from(labels)
        graph.add_edges_from((labels[u], labels[v]) for u, v in self.edges.tolist())
        return graph

    @property
    def labels(self) -> Sequence[Hashable]:
        """Return the nodes' names, or their positions where there are none."""
        return range(self.nodes) if self.names is None else self.names

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """Return the symmetric adjacency matrix of ones, with each row's neighbours sorted."""
        ends = np.concatenate([self.edges[:, ::-1], self.edges]).T
        ones = np.ones(ends.shape[1], np.int32)
        matrix = sparse.csr_array((ones, tuple(ends)), shape=(self.nodes, self.nodes))
        matrix.sort_indices()
        return matrix

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=self.nodes).astype(np.int32)

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the nodes, their names and the edges."""
        names = None if self.names is None else [str(name) for name in self.names]
        text = repr((self.nodes, names)).encode()
        return hashlib.sha256(text + self.edges.astype("<i4").tobytes()).hexdigest()[:16]
