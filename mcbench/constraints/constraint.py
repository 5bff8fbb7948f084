"""What every constraint on the attacked set provides."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from mcbench.constraints.items import Items, Members, edge_counts
from mcbench.errors import InputError, require_whole
from mcbench.settings import declared, setting

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph

MAX_SET = 128


class EdgeLimit(NamedTuple):
    """per_degree × a set's total degree + per_inner_edge × its inner edges ≤ most."""

    per_degree: int
    per_inner_edge: int
    most: int


@dataclass(frozen=True, kw_only=True)
class Constraint:
    """Every feasible set is a disjoint union of *items*, whose costs add up to `budget` at most."""

    name: ClassVar[str]
    default_graph: ClassVar[str] = "sensor"
    # Whether only `most_inner_edges`, the size and the degree limit a set. Its subsets are then
    # feasible too, and its items are single nodes.
    hereditary: ClassVar[bool] = False

    max_nodes: int = setting(5, "the most nodes in the set")
    max_degree: int | None = setting(None, "the most that the set's degrees add up to")

    def __post_init__(self) -> None:
        for name, value in self.limits.items():
            if value is not None:
                low, high = (1, MAX_SET) if name == "max_nodes" else (0, 10**6)
                object.__setattr__(self, name, require_whole(name, value, low, high))

    def __str__(self) -> str:
        limits = (f"{name}={value}" for name, value in self.limits.items() if value is not None)
        return ", ".join([f"constraint={self.name}", *limits])

    @property
    def limits(self) -> dict[str, int | None]:
        return {one.name: getattr(self, one.name) for one in declared(self)}

    @property
    def budget(self) -> int:
        return 0

    @property
    def most_inner_edges(self) -> int:
        return math.comb(self.max_nodes, 2)

    @property
    def ignores_other_nodes(self) -> bool:
        """Whether a set is feasible on every subgraph that holds it, or on none."""
        return self.hereditary and self.max_degree is None

    def edge_limit(self) -> EdgeLimit:
        """The constraint as a count of edges, which relaxations, roundings and the MILP need."""
        raise InputError(
            f"`relaxed`, `reference` and `colored` cannot serve constraint={self.name}, as no "
            "count of edges tells its sets from others. Use `exact`, or `whitened` in coloured "
            "noise."
        )

    def eligible(self, graph: Graph) -> np.ndarray:
        """Whether a node's degree alone lets it be in a feasible set."""
        return graph.degrees <= (graph.nodes if self.max_degree is None else self.max_degree)

    def items(self, graph: Graph) -> Items:
        """All of them; raises `SearchTooLarge` where they are too many."""
        return self.as_items(graph, np.flatnonzero(self.eligible(graph)).astype(np.int32)[:, None])

    def some_items(self, graph: Graph) -> Items:
        """A stand-in for the items where they are too many to list."""
        return self.items(graph)

    def cost(self, graph: Graph, members: Members) -> np.ndarray:
        """What each set takes from the budget."""
        return np.zeros(len(members), np.int32)

    def as_items(self, graph: Graph, members: Members, cost: np.ndarray | None = None) -> Items:
        """Those of the sets that are within the degree limit."""
        size = (members >= 0).sum(axis=1)
        cost = self.cost(graph, members) if cost is None else cost
        degree = np.where(members >= 0, graph.degrees[members], 0).sum(axis=1)
        if self.max_degree is None:
            degree = np.zeros_like(degree)
        return Items(members, size, cost, degree).where(degree <= (self.max_degree or 0))

    def combines(self, items: Items) -> np.ndarray:
        """Whether each item leaves room for another."""
        cheapest = items.cost.min(initial=self.budget)
        return (items.cost + cheapest <= self.budget) & (items.size < self.max_nodes)

    def allows(self, graph: Graph, members: Members) -> np.ndarray:
        """Which sets are feasible and name no node twice."""
        ordered = np.sort(members, axis=1)
        allowed = ~((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
        allowed &= (members >= 0).sum(axis=1) <= self.max_nodes
        if self.max_degree is not None:
            degree = np.where(members >= 0, graph.degrees[members], 0).sum(axis=1)
            allowed &= degree <= self.max_degree
        return allowed & self.allows_edges(graph, members)

    def allows_edges(self, graph: Graph, members: Members) -> np.ndarray:
        """The constraint's own rule, beside the size and the degree."""
        per_degree, per_inner_edge, most = self.edge_limit()
        degree, inner = edge_counts(graph, members)
        return per_degree * degree + per_inner_edge * inner <= most
