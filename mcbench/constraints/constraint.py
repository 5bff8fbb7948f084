"""State the contract of a constraint, which says which sets of nodes an attack may take."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, final

import numpy as np

from mcbench.constraints.items import (
    MAX_ITEMS,
    Members,
    SearchTooLarge,
    edge_counts,
    stacked,
    total_degrees,
)
from mcbench.errors import InputError, require_whole
from mcbench.settings import declared, setting

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph

MAX_SET = 128


class EdgeLimit(NamedTuple):
    """A set passes if per_degree × its total degree + per_inner_edge × its inner edges ≤ most."""

    per_degree: int
    per_inner_edge: int
    most: int


@dataclass(frozen=True, kw_only=True)
class Constraint:
    """A constraint says which sets of nodes are feasible.

    A feasible set has at most `max_nodes` nodes, keeps within `max_degree`, and meets the rule of
    the subclass. A subclass is a frozen dataclass, and promises these things:

    - It has a `name`, and the first line of its docstring is its help.
    - Its own settings, if it has any, are `setting` fields that hold whole numbers.
    - It states its rule once, by overriding either `edge_limit` or `allows_edges`.
    - If it overrides `candidates`, no feasible set is missing from them.

    Everything else that the solvers rely on is derived from the rule, so that it cannot contradict
    it. A subclass that states two rules or none, or overrides a final member, is a `TypeError`.
    """

    name: ClassVar[str]
    default_graph: ClassVar[str] = "sensor"
    revision: ClassVar[int] = 0  # of `run`, in which a seed last came to draw other sets

    max_nodes: int = setting(5, "the most nodes in the set")
    max_degree: int | None = setting(None, "the most that the set's degrees add up to")

    def __init_subclass__(cls) -> None:
        """Refuse a subclass that states its rule twice or never, or overrides a final member."""

        def overrides(name: str) -> bool:
            """Tell whether the subclass has its own version of the member of this name."""
            return getattr(cls, name) is not getattr(Constraint, name)

        if overrides("edge_limit") == overrides("allows_edges"):
            raise TypeError(
                f"{cls.__name__} must state its rule in either `edge_limit` or `allows_edges`, "
                "and not in both."
            )
        for name, member in vars(Constraint).items():
            if getattr(getattr(member, "fget", member), "__final__", False) and overrides(name):
                raise TypeError(
                    f"{cls.__name__} cannot override `{name}`, which follows from its rule."
                )

    def __post_init__(self) -> None:
        """Refuse a limit that is not a whole number within its range."""
        for name, value in self.limits.items():
            if value is not None:
                low, high = (1, MAX_SET) if name == "max_nodes" else (0, 10**6)
                object.__setattr__(self, name, require_whole(name, value, low, high))

    def __str__(self) -> str:
        """Return the constraint's name and the limits that are set, as `key=value` pairs."""
        limits = (f"{name}={value}" for name, value in self.limits.items() if value is not None)
        return ", ".join([f"constraint={self.name}", *limits])

    def edge_limit(self) -> EdgeLimit:
        """State the rule as a count of edges. Where it is stated otherwise, raise an `InputError`.

        A limit on the inner edges, or on the edges that leave the set, gets the quick solvers and
        the relaxations. Any other count is solved from a list of the `candidates`.
        """
        raise InputError(
            f"`relaxed`, `reference` and `colored` cannot serve constraint={self.name}, as no "
            "count of edges tells its sets from others. Use `exact`, or `whitened` in coloured "
            "noise."
        )

    def allows_edges(self, graph: Graph, members: Members) -> np.ndarray:
        """Tell for each set whether it meets the rule. Its size and degree are checked elsewhere.

        The answer for a set depends neither on the other rows, nor on the order of its nodes, nor
        on where the −1s of its padding stand.
        """
        per_degree, per_inner_edge, most = self.edge_limit()
        degree, inner = edge_counts(graph, members)
        return per_degree * degree + per_inner_edge * inner <= most

    def candidates(self, graph: Graph) -> Members:
        """List sets of nodes that include all the feasible ones. By default, list every set.

        Each is checked against the rule, so repeats and infeasible sets do no harm. A shorter list
        lets the constraint serve larger graphs. Where it would be too long, raise `SearchTooLarge`.
        """
        nodes = np.flatnonzero(self.eligible(graph)).tolist()
        sizes = range(1, self.max_nodes + 1)
        if sum(math.comb(len(nodes), size) for size in sizes) > MAX_ITEMS:
            raise SearchTooLarge(
                f"With {self} this graph has too many sets to check each against the rule (at most "
                f"{MAX_ITEMS:,} are listed). Lower max_nodes, or give the constraint `candidates`."
            )
        by_size = [
            np.fromiter(itertools.combinations(nodes, size), (np.int32, (size,))) for size in sizes
        ]
        return stacked(by_size, self.max_nodes)

    @final
    def allows(self, graph: Graph, members: Members) -> np.ndarray:
        """Tell for each set whether it is feasible and names no node twice."""
        ordered = np.sort(members, axis=1)
        allowed = ~((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
        allowed &= (members >= 0).sum(axis=1) <= self.max_nodes
        if self.max_degree is not None:
            allowed &= total_degrees(graph, members) <= self.max_degree
        return allowed & np.asarray(self.allows_edges(graph, members), bool)

    @final
    def eligible(self, graph: Graph) -> np.ndarray:
        """Tell for each node whether its degree is low enough for it to be in a feasible set."""
        highest = graph.nodes if self.max_degree is None else self.max_degree
        if self.most_cut_edges is not None:
            highest = min(highest, self.most_cut_edges + self.max_nodes - 1)
        return graph.degrees <= highest

    @property
    @final
    def limits(self) -> dict[str, int | None]:
        """Return the values of the settings, by name."""
        return {limit.name: getattr(self, limit.name) for limit in declared(self)}

    @property
    @final
    def counts_edges(self) -> bool:
        """Tell whether the rule is a limit on a count of a set's edges, as `edge_limit` gives."""
        return type(self).edge_limit is not Constraint.edge_limit

    @property
    @final
    def limited_by_inner_edges(self) -> bool:
        """Tell whether the rule does no more than put an upper limit on a set's inner edges.

        Every subset of a feasible set is then feasible, and sets are built from single nodes.
        """
        if not self.counts_edges:
            return False
        per_degree, per_inner_edge, most = self.edge_limit()
        return per_degree == 0 and per_inner_edge >= 0 and most >= 0

    @property
    @final
    def most_inner_edges(self) -> int:
        """Return the limit on a set's inner edges, which is all its pairs where there is none."""
        pairs = math.comb(self.max_nodes, 2)
        if not self.limited_by_inner_edges:
            return pairs
        _, per_inner_edge, most = self.edge_limit()
        return min(most // per_inner_edge, pairs) if per_inner_edge else pairs

    @property
    @final
    def most_cut_edges(self) -> int | None:
        """Return the limit on the edges that leave a set, or None if the rule is another."""
        if not self.counts_edges:
            return None
        per_degree, per_inner_edge, most = self.edge_limit()
        limits_cut = per_degree > 0 and per_inner_edge == -2 * per_degree and most >= 0
        return most // per_degree if limits_cut else None

    @property
    @final
    def ignores_other_nodes(self) -> bool:
        """Tell whether a set's feasibility is known to depend only on the edges within it."""
        return self.limited_by_inner_edges and self.max_degree is None

    @property
    @final
    def limits_only_size(self) -> bool:
        """Tell whether every set of up to `max_nodes` nodes is feasible, whatever the graph."""
        return self.ignores_other_nodes and self.most_inner_edges == math.comb(self.max_nodes, 2)
