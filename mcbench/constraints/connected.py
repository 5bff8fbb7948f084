"""One connected set, as in the graph scan literature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.items import (
    MAX_ITEMS,
    Members,
    SearchTooLarge,
    linked_pairs,
    stacked,
    total_degrees,
)

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph

_MAX_ENTRIES = 100_000_000  # in the sets of one size, before repeats are dropped
_SEEDS = 20_000


@dataclass(frozen=True, kw_only=True)
class Connected(Constraint):
    """The set is connected."""

    name = "connected"

    def allows_edges(self, graph: Graph, members: Members) -> np.ndarray:
        """Tell for each set whether its inner edges lead from one member to all the others."""
        members, width = -np.sort(-members, axis=1), members.shape[1]
        linked = np.zeros((len(members), width, width), bool)
        first, second = np.triu_indices(width, 1)
        linked[:, first, second] = linked[:, second, first] = linked_pairs(graph, members)
        reached = np.zeros(members.shape, bool)
        reached[:, 0] = True
        for _ in range(width - 1):
            reached |= (linked & reached[:, None]).any(axis=2)
        return np.asarray((reached | (members < 0)).all(axis=1))

    def candidates(self, graph: Graph) -> Members:
        """List each connected set within the limits, once."""

        def every_way(sets: Members) -> Members:
            if graph.degrees[sets].sum() * sets.shape[1] > _MAX_ENTRIES:
                raise self._too_many()
            row, node = _neighbours(graph, sets)
            # Every connected set can be built up from its lowest node.
            above = node > sets[row, 0]
            return np.column_stack([sets[row[above]], node[above]])

        return self._grown(graph, np.flatnonzero(self.eligible(graph)), every_way)

    def some_sets(self, graph: Graph) -> Members:
        """List some connected sets of each size, by adding random neighbours to random nodes."""
        rng = np.random.default_rng(0)

        def one_way(sets: Members) -> Members:
            row, node = _neighbours(graph, sets)
            order = rng.permutation(len(row))
            chosen = order[np.unique(row[order], return_index=True)[1]]
            return np.column_stack([sets[row[chosen]], node[chosen]])

        seeds = np.resize(rng.permutation(np.flatnonzero(self.eligible(graph))), _SEEDS)
        return self._grown(graph, seeds, one_way)

    def _grown(
        self, graph: Graph, seeds: np.ndarray, grow: Callable[[Members], Members]
    ) -> Members:
        """Return the seeds and the sets that `grow` makes of them, one node at a time."""
        sets, by_size = seeds.astype(np.int32)[:, None], []
        for size in range(1, self.max_nodes + 1):
            if size > 1:
                sets = grow(sets)
            if self.max_degree is not None:
                sets = sets[total_degrees(graph, sets) <= self.max_degree]
            sets = _distinct(sets)
            by_size.append(sets)
            if sum(map(len, by_size)) > MAX_ITEMS:
                raise self._too_many()
        return stacked(by_size, self.max_nodes)

    def _too_many(self) -> SearchTooLarge:
        """Return the error for a graph whose connected sets cannot be listed."""
        return SearchTooLarge(
            f"With {self} this graph has too many connected sets for the exact search (it lists "
            f"{MAX_ITEMS:,} at most). Lower max_nodes, or set max_degree."
        )


def _neighbours(graph: Graph, sets: Members) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row of `sets` with each node that is next to the set and not in it."""
    edges = graph.adjacency[sets.ravel()].tocoo()
    row, node = edges.row // sets.shape[1], edges.col.astype(np.int32)
    outside = (sets[row] != node[:, None]).all(axis=1)
    return row[outside], node[outside]


def _distinct(sets: Members) -> Members:
    """Sort sets of one size, and drop the repeats."""
    sets = np.sort(sets, axis=1)
    sets = sets[np.lexsort(sets.T[::-1])]
    return sets[np.diff(sets, axis=0, prepend=-1).any(axis=1)]
