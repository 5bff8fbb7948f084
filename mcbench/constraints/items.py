"""Items: the pieces of which every feasible set is a disjoint union."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Int

from mcbench.errors import InputError

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph

MAX_ITEMS = 4_000_000

Members: TypeAlias = Int[np.ndarray, "sets width"]  # positions, padded with −1


class SearchTooLarge(InputError):
    """The exact search cannot take this constraint on this graph."""


class Items(NamedTuple):
    members: Members
    size: Int[np.ndarray, " sets"]
    cost: Int[np.ndarray, " sets"]
    degree: Int[np.ndarray, " sets"]  # zeros where the degree has no limit

    def where(self, chosen: Bool[np.ndarray, " sets"]) -> Items:
        width = self.size[chosen].max(initial=1)
        return Items(self.members[chosen, :width], *(column[chosen] for column in self[1:]))


def linked_pairs(graph: Graph, members: Members) -> Bool[np.ndarray, "sets pairs"]:
    """Whether each pair of places, in the order of `np.triu_indices`, holds the ends of an edge."""
    first, second = np.triu_indices(members.shape[1], 1)
    u, v = members[:, first], members[:, second]
    real = (u >= 0) & (v >= 0)
    linked = np.zeros(u.shape, bool)
    if real.any():
        linked[real] = graph.adjacency[u[real], v[real]]
    return linked


def edge_counts(graph: Graph, members: Members) -> tuple[np.ndarray, np.ndarray]:
    """The total degree and the inner edges of each set."""
    degree = np.where(members >= 0, graph.degrees[members], 0).sum(axis=1)
    return degree, linked_pairs(graph, members).sum(axis=1)
