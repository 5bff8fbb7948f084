"""One connected set, as in the graph scan literature. Each feasible set is one item."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.items import MAX_ITEMS, Items, Members, SearchTooLarge, linked_pairs

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph

_MAX_ENTRIES = 100_000_000  # in the sets of one size, before repeats are dropped
_SEEDS = 20_000


@dataclass(frozen=True, kw_only=True)
class Connected(Constraint):
    """The set is connected."""

    name = "connected"

    @property
    def budget(self) -> int:
        return 1

    def cost(self, graph: Graph, members: Members) -> np.ndarray:
        return np.ones(len(members), np.int32)

    def allows_edges(self, graph: Graph, members: Members) -> np.ndarray:
        members, width = -np.sort(-members, axis=1), members.shape[1]
        linked = np.zeros((len(members), width, width), bool)
        first, second = np.triu_indices(width, 1)
        linked[:, first, second] = linked[:, second, first] = linked_pairs(graph, members)
        reached = np.zeros(members.shape, bool)
        reached[:, 0] = True
        for _ in range(width - 1):
            reached |= (linked & reached[:, None]).any(axis=2)
        return np.asarray((reached | (members < 0)).all(axis=1))

    def items(self, graph: Graph) -> Items:
        def every_way(sets: Members) -> Members:
            if graph.degrees[sets].sum() * sets.shape[1] > _MAX_ENTRIES:
                raise self._too_many()
            row, node = _neighbours(graph, sets)
            # Every connected set can be built up from its lowest node.
            above = node > sets[row, 0]
            return np.column_stack([sets[row[above]], node[above]])

        return self._grown(graph, np.flatnonzero(self.eligible(graph)), every_way)

    def some_items(self, graph: Graph) -> Items:
        rng = np.random.default_rng(0)

        def one_way(sets: Members) -> Members:
            row, node = _neighbours(graph, sets)
            order = rng.permutation(len(row))
            chosen = order[np.unique(row[order], return_index=True)[1]]
            return np.column_stack([sets[row[chosen]], node[chosen]])

        seeds = np.resize(rng.permutation(np.flatnonzero(self.eligible(graph))), _SEEDS)
        return self._grown(graph, seeds, one_way)

    def _grown(self, graph: Graph, seeds: np.ndarray, grow: Callable[[Members], Members]) -> Items:
        sets, found = seeds.astype(np.int32)[:, None], []
        for size in range(1, self.max_nodes + 1):
            sets = _distinct(self.as_items(graph, grow(sets) if size > 1 else sets).members)
            found.append(
                np.pad(sets, [(0, 0), (0, self.max_nodes - sets.shape[1])], constant_values=-1)
            )
            if sum(map(len, found)) > MAX_ITEMS:
                raise self._too_many()
        return self.as_items(graph, np.concatenate(found))

    def _too_many(self) -> SearchTooLarge:
        return SearchTooLarge(
            f"With {self} this graph has too many connected sets for the exact search (it lists "
            f"{MAX_ITEMS:,} at most). Lower max_nodes, or set max_degree."
        )


def _neighbours(graph: Graph, sets: Members) -> tuple[np.ndarray, np.ndarray]:
    """Each row of `sets`, paired with each node that is next to the set and not in it."""
    edges = graph.adjacency[sets.ravel()].tocoo()
    row, node = edges.row // sets.shape[1], edges.col.astype(np.int32)
    outside = (sets[row] != node[:, None]).all(axis=1)
    return row[outside], node[outside]


def _distinct(sets: Members) -> Members:
    sets = np.sort(sets, axis=1)
    sets = sets[np.lexsort(sets.T[::-1])]
    return sets[np.diff(sets, axis=0, prepend=-1).any(axis=1)]
