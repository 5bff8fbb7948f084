"""Holds a graph as arrays, with any weights that its source gave to its links."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mcbench.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

MAX_NODES = 1_000_000


def require_size(nodes: int) -> None:
    """Refuse a number of nodes that is 0 or past the limit."""
    if not 1 <= nodes <= MAX_NODES:
        raise InputError(f"The graph has {nodes:,} nodes; give one with 1 to {MAX_NODES:,}.")


class Links(NamedTuple):
    """Lists weighted links in their source's order and direction, with parallel ones apart."""

    ends: np.ndarray  # [links, 2] positions of nodes
    weights: np.ndarray  # [links] float64


@dataclass(frozen=True, eq=False)
class Graph:
    """Holds a simple undirected graph on the positions 0 … nodes − 1. `from_pairs` builds one.

    Two graphs are equal if their nodes, names and edges are. Their weights may differ.
    """

    nodes: int
    edges: np.ndarray  # [edges, 2], sorted, the smaller position first
    names: Sequence[Hashable] | None = None  # None where the nodes have only positions

    # These two are no fields, because the fields are what a monitor's file stores of a graph.
    _read_links = None
    is_power_grid = False  # its links are branches, weighted by their susceptances

    def __eq__(self, other: object) -> bool:
        """Tell whether two graphs have the same nodes, names and edges, whatever their weights."""
        return isinstance(other, Graph) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        """Return a hash that equal graphs share."""
        return hash(self.fingerprint)

    @classmethod
    def from_pairs(
        cls, nodes: int, pairs: ArrayLike, names: Sequence[Hashable] | None = None
    ) -> Graph:
        """Make a graph from [pairs, 2] positions, without direction, self-loops and repeats."""
        require_size(nodes)
        low, high = np.sort(np.asarray(pairs, np.int64).reshape(-1, 2), axis=1).T
        codes = np.sort((low * nodes + high)[low != high])
        codes = codes[np.diff(codes, prepend=-1) > 0]
        return cls(nodes, np.stack(np.divmod(codes, nodes), axis=1).astype(np.int32), names)

    @classmethod
    def from_networkx(cls, graph: nx.Graph) -> Graph:
        """Make an unweighted graph with the nodes of a networkx graph, in their order."""
        position = {name: index for index, name in enumerate(graph)}
        pairs = [(position[u], position[v]) for u, v in graph.edges()]
        return cls.from_pairs(len(position), pairs, list(position))

    def with_links(self, read: Callable[[], Links | None], is_power_grid: bool = False) -> Graph:
        """Return a copy whose weights come from `read`. A copy by `replace` has no weights.

        They are read only on request, so that bad weights stop only a run that needs them.
        """
        graph = replace(self)
        vars(graph).update(_read_links=read, is_power_grid=is_power_grid)
        return graph

    def to_networkx(self) -> nx.Graph:
        """Return the graph as a `networkx.Graph` without weights, whose nodes are the labels."""
        import networkx as nx

        labels = self.labels
        graph = nx.Graph()
        graph.add_nodes_from(labels)
        graph.add_edges_from((labels[u], labels[v]) for u, v in self.edges.tolist())
        return graph

    @property
    def labels(self) -> Sequence[Hashable]:
        """Return the names of the nodes, or their positions where they have none."""
        return range(self.nodes) if self.names is None else self.names

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """Return the symmetric matrix with a 1 for each edge. Each row's neighbours are sorted."""
        ends = np.concatenate([self.edges[:, ::-1], self.edges]).T
        ones = np.ones(ends.shape[1], np.int32)
        matrix = sparse.csr_array((ones, tuple(ends)), shape=(self.nodes, self.nodes))
        matrix.sort_indices()
        return matrix

    @cached_property
    def degrees(self) -> np.ndarray:
        """Return the number of edges at each node."""
        return np.bincount(self.edges.ravel(), minlength=self.nodes).astype(np.int32)

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the nodes, their names and the edges, which ignores any weights."""
        names = None if self.names is None else [str(name) for name in self.names]
        text = repr((self.nodes, names)).encode()
        return hashlib.sha256(text + self.edges.astype("<i4").tobytes()).hexdigest()[:16]

    @cached_property
    def links(self) -> Links | None:
        """Return the source's weighted links, or None if it has no weights. Refuse bad weights."""
        return self._read_links() if self._read_links else None

    @property
    def branches(self) -> Links:
        """Return a power grid's branches in service, with susceptances. Refuse any other graph."""
        if not self.is_power_grid or self.links is None:
            raise InputError("The graph has no reactances; give a MATPOWER case (.m or .mat).")
        return self.links

    @cached_property
    def weights(self) -> sparse.csr_array:
        """Return the symmetric matrix of the edges' weights, which are 1 if the source has none.

        Parallel links add up. Where both directions are listed, the edge gets their mean, except
        in a power grid, whose branches add up whichever way they point.
        """
        if self.links is None:
            return self.adjacency.astype(float)
        ends, weights = self.links
        ends = np.sort(ends, axis=1) if self.is_power_grid else ends
        shape = self.nodes, self.nodes
        summed = sparse.csr_array((weights, tuple(ends.T)), shape)
        listed = sparse.csr_array((np.ones(summed.nnz), summed.indices, summed.indptr), shape)
        matrix = (summed + summed.T) * (listed + listed.T).power(-1) * self.adjacency
        return sparse.csr_array(matrix).sorted_indices()

    @cached_property
    def weights_fingerprint(self) -> str:
        """Return a hash of the graph and its weights, which covers a power grid's branches."""
        digest = hashlib.sha256(f"{self.fingerprint} {self.is_power_grid}".encode())
        if self.links is not None:
            digest.update(self.links.ends.astype("<i4").tobytes())
            digest.update(self.links.weights.astype("<f8").tobytes())
        return digest.hexdigest()[:16]
