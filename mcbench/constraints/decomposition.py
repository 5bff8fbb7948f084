"""Break a constraint's feasible sets into items, which the solvers put together again."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcbench.constraints.connected import Connected, Survey
from mcbench.constraints.constraint import Constraint
from mcbench.constraints.items import Items, Members, edge_counts, total_degrees
from mcbench.constraints.low_cut import low_cut_sets
from mcbench.constraints.regions import grow_regions
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import packed

_CHECKED_PAIRS = 2**22  # of nodes, in the candidates that the rule gets at once


def decomposition_of(graph: Graph, constraint: Constraint) -> "Decomposition":
    """Return the way to split the constraint's feasible sets into the smallest items."""
    if constraint.limited_by_inner_edges:
        return SingleNodes(graph, constraint, budget=0)
    if constraint.most_cut_edges is not None:
        return LowCutSets(graph, constraint, budget=constraint.most_cut_edges)
    if type(constraint) is Connected:  # a subclass may have another rule
        return ConnectedSets(graph, constraint, budget=1)
    return WholeSets(graph, constraint, budget=1)


@dataclass(frozen=True)
class Decomposition(ABC):
    """A decomposition lists the items of one graph under one constraint.

    A subclass promises that the feasible sets are exactly the disjoint unions of its items that
    cost at most `budget` together, and keep within the constraint's `max_nodes`, `max_degree` and
    `most_inner_edges`. The last of these may bind only where items are single nodes.
    """

    graph: Graph
    constraint: Constraint
    budget: int

    @abstractmethod
    def items(self) -> Items:
        """List all the items, or raise `SearchTooLarge` where they are too many."""

    @abstractmethod
    def cost(self, members: Members) -> np.ndarray:
        """Return what each set uses of the budget that the items of one feasible set share."""

    def some_items(self) -> Items:
        """List a manageable selection of the items, for use where all would be too many.

        By default it is all of them; a subclass whose items can be too many lists fewer.
        """
        return self.items()

    def combines(self, items: Items) -> np.ndarray:
        """Tell for each item whether it is small and cheap enough to share a set with another."""
        cheapest = items.cost.min(initial=self.budget)
        return (items.cost + cheapest <= self.budget) & (items.size < self.constraint.max_nodes)

    def _as_items(self, members: Members, cost: np.ndarray | None = None) -> Items:
        """Return `Items` for those sets that are within the degree limit, with their costs."""
        size, limit = (members >= 0).sum(axis=1), self.constraint.max_degree
        if cost is None:
            cost = self.cost(members)
        degree = np.zeros_like(size) if limit is None else total_degrees(self.graph, members)
        return Items(members, size, cost, degree).where(degree <= (limit or 0))


class SingleNodes(Decomposition):
    """Under a limit on inner edges, each node is an item, and costs nothing."""

    def items(self) -> Items:
        """List each node whose degree allows it in a feasible set."""
        nodes = np.flatnonzero(self.constraint.eligible(self.graph))
        return self._as_items(nodes.astype(np.int32)[:, None])

    def cost(self, members: Members) -> np.ndarray:
        """Return 0 for each set, since single nodes take nothing from the budget."""
        return np.zeros(len(members), np.int32)


class LowCutSets(Decomposition):
    """Under a limit on the cut, the items are connected sets, and each costs its own cut."""

    def items(self) -> Items:
        """List all the connected sets whose cut is within the budget."""
        return self._as_items(*low_cut_sets(self.graph, self.constraint, self.budget))

    def some_items(self) -> Items:
        """Grow some connected sets whose cut is within the budget, to stand in for all."""
        return self._as_items(*grow_regions(self.graph, self.constraint, self.budget))

    def cost(self, members: Members) -> np.ndarray:
        """Count the edges that leave each set."""
        degree, inner = edge_counts(self.graph, members)
        return degree - 2 * inner


class WholeSets(Decomposition):
    """Under any other rule, each feasible set is an item, and costs the whole budget."""

    def items(self) -> Items:
        """List the constraint's candidates that are feasible, each once."""
        candidates = np.asarray(self.constraint.candidates(self.graph), np.int32)
        candidates = candidates[(candidates >= 0).any(axis=1)]
        parts = np.array_split(
            candidates, 1 + candidates.size * candidates.shape[1] // _CHECKED_PAIRS
        )
        feasible = np.concatenate(
            [part[self.constraint.allows(self.graph, part)] for part in parts]
        )
        return self._as_items(np.unique(packed(feasible, self.constraint.max_nodes), axis=0))

    def cost(self, members: Members) -> np.ndarray:
        """Return 1 for each set, which is the whole budget."""
        return np.ones(len(members), np.int32)


class ConnectedSets(WholeSets):
    """Under `connected`, the candidates are the feasible sets already, and need no check."""

    constraint: Connected

    @cached_property
    def survey(self) -> Survey:
        """Return a sample of the sets, and an estimate of their numbers."""
        return self.constraint.survey(self.graph)

    def items(self) -> Items:
        """List all the connected sets within the limits."""
        return self._as_items(self.constraint.candidates(self.graph))

    def some_items(self) -> Items:
        """List a sample of the connected sets, to stand in for all."""
        return self._as_items(self.survey.sample)
