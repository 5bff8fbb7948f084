"""What makes a set of nodes feasible."""

import math
from dataclasses import dataclass, fields

import numpy as np

from mcbench.errors import InputError, require_whole
from mcbench.graphs.graph import Graph

MAX_SET = 128


@dataclass(frozen=True)
class Limits:
    """At most so many nodes, edges inside the set or leaving it, and total degree."""

    max_nodes: int = 5
    max_inner_edges: int | None = None
    max_cut: int | None = None
    max_degree: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "max_nodes", require_whole("max_nodes", self.max_nodes, 1, MAX_SET)
        )
        for name in ("max_inner_edges", "max_cut", "max_degree"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, require_whole(name, value, 0, 10**6))
        if self.max_inner_edges is not None and self.max_cut is not None:
            raise InputError(
                "Both max_inner_edges and max_cut are given; give max_inner_edges for a spread "
                "attack or max_cut for a clustered one."
            )

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)

    @property
    def most_inner_edges(self) -> int:
        """The limit, or as many as a set can have."""
        clique = math.comb(self.max_nodes, 2)
        return clique if self.max_inner_edges is None else min(self.max_inner_edges, clique)

    def eligible(self, graph: Graph) -> np.ndarray:
        """Whether a node's degree alone lets it be in a feasible set."""
        highest = graph.nodes if self.max_degree is None else self.max_degree
        if self.max_cut is not None:
            highest = min(highest, self.max_cut + self.max_nodes - 1)
        return graph.degrees <= highest

    def allow(self, graph: Graph, members: np.ndarray) -> np.ndarray:
        """Which of [sets, width] positions, padded with −1, are feasible and name no node twice."""
        degree, inner = measure(graph, members)
        ordered = np.sort(members, axis=1)
        allowed = ~((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
        for used, limit in (
            ((members >= 0).sum(axis=1), self.max_nodes),
            (inner, self.max_inner_edges),
            (degree - 2 * inner, self.max_cut),
            (degree, self.max_degree),
        ):
            if limit is not None:
                allowed &= used <= limit
        return allowed


def measure(graph: Graph, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The total degree and the inner edges of each of [sets, width] positions, padded with −1."""
    degree = np.where(members >= 0, graph.degrees[members], 0).sum(axis=1)
    first, second = np.triu_indices(members.shape[1], 1)
    u, v = members[:, first], members[:, second]
    real = (u >= 0) & (v >= 0)
    linked = np.zeros(u.shape, bool)
    if real.any():
        linked[real] = graph.adjacency[u[real], v[real]]
    return degree, linked.sum(axis=1)
