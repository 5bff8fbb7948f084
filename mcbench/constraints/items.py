"""Hold sets of nodes as rows of an array, and define items, the pieces of feasible sets."""

from __future__ import annotations

from collections.abc import Iterable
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
    """Holds sets of nodes, with what each uses up of the size, the budget and the degree limit."""

    members: Members
    size: Int[np.ndarray, " sets"]
    cost: Int[np.ndarray, " sets"]
    degree: Int[np.ndarray, " sets"]  # zeros where the degree has no limit

    def where(self, chosen: Bool[np.ndarray, " sets"]) -> Items:
        """Return the chosen items, padded only to the size of the largest among them."""
        width = self.size[chosen].max(initial=1)
        return Items(self.members[chosen, :width], *(column[chosen] for column in self[1:]))


def linked_pairs(graph: Graph, members: Members) -> Bool[np.ndarray, "sets pairs"]:
    """Tell for each set which pairs of its places hold the two ends of an edge.

    The pairs come in the order of `np.triu_indices`.
    """
    first, second = np.triu_indices(members.shape[1], 1)
    u, v = members[:, first], members[:, second]
    real = (u >= 0) & (v >= 0)
    linked = np.zeros(u.shape, bool)
    if real.any():
        linked[real] = graph.adjacency[u[real], v[real]]
    return linked


def total_degrees(graph: Graph, members: Members) -> np.ndarray:
    """Add up the degrees of each set's nodes."""
    return np.where(members >= 0, graph.degrees[members], 0).sum(axis=1)


def edge_counts(graph: Graph, members: Members) -> tuple[np.ndarray, np.ndarray]:
    """Return the total degree of each set, and the number of its inner edges."""
    return total_degrees(graph, members), linked_pairs(graph, members).sum(axis=1)


def stacked(tables: Iterable[Members], width: int) -> Members:
    """Join tables of sets of different widths into one, padded to `width`."""
    return np.concatenate(
        [np.pad(sets, [(0, 0), (0, width - sets.shape[1])], constant_values=-1) for sets in tables]
    )
