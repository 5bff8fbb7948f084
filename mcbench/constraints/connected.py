"""Define the constraint that a set is connected, as in the graph scan literature."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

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

_SAMPLE = 20_000  # sets of each size in a survey
_MOST_WORK, _SURVEY_WORK = 100_000_000, 4_000_000  # to grow the sets of one size
_DOUBT = 1.5  # the factor by which a survey's count may err


class Survey(NamedTuple):
    """Holds a sample of a graph's connected sets, and an estimate of how many each size has."""

    sample: Members
    counts: Float[np.ndarray, " sizes"]
    most_work: float  # that listing them would take at any one size


@dataclass(frozen=True, kw_only=True)
class Connected(Constraint):
    """The set is connected."""

    name = "connected"
    revision = 3  # which draws sets without listing them all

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
        survey = self.survey(graph)
        self._require_few(survey.counts.sum() / _DOUBT, survey.most_work / _DOUBT)
        sets = _Grown.seedlings(graph, self)
        by_size = [sets.members]
        for _ in range(self.max_nodes - 1):
            self._require_few(sum(map(len, by_size)), sets.work(graph))
            sets = sets.successors(graph, self)
            by_size.append(sets.members)
        self._require_few(sum(map(len, by_size)), 0)
        return stacked(map(_sorted, by_size), self.max_nodes)

    def survey(self, graph: Graph) -> Survey:
        """Estimate how many connected sets of each size are within the limits, and sample them.

        The sets grow a node at a time, as in `candidates`, but are thinned at random to a fixed
        number at each size. So every set of a size has about the same chance to be in the sample.
        """
        rng, sets = np.random.default_rng(0), _Grown.seedlings(graph, self)
        samples, counts, stands_for, most_work = [], [], 1.0, 0.0
        for size in range(1, self.max_nodes + 1):
            counts.append(stands_for * len(sets.members))
            sets = sets.take(rng.permutation(len(sets.members))[:_SAMPLE])
            samples.append(_sorted(sets.members))
            if size < self.max_nodes and len(sets.members):
                work_each = max(sets.work(graph) / len(sets.members), 1)
                most_work = max(most_work, counts[-1] * work_each)
                sets = sets.take(slice(math.ceil(_SURVEY_WORK / work_each)))
                stands_for = counts[-1] / len(sets.members)
                sets = sets.successors(graph, self)
        return Survey(stacked(samples, self.max_nodes), np.array(counts), most_work)

    def _require_few(self, sets: float, work: float) -> None:
        """Raise `SearchTooLarge` if so many connected sets are too many to list.

        `work` is how many numbers the growing of one size would hold in memory; it has a limit too.
        """
        if sets > MAX_ITEMS or work > _MOST_WORK:
            raise SearchTooLarge(
                f"With {self} this graph has too many connected sets to list them "
                f"({MAX_ITEMS:,} at most). Lower max_nodes, or set max_degree."
            )


class _Grown(NamedTuple):
    """Holds connected sets of one size, each in the order of a breadth-first search.

    That search starts at the set's lowest node, and takes each member's neighbours in ascending
    order. A set has only one such order, so growing by it reaches each set once.
    """

    members: Members
    last_parent: Int[np.ndarray, " sets"]  # the place of the member that the last was reached from

    @classmethod
    def seedlings(cls, graph: Graph, constraint: Constraint) -> _Grown:
        """Return the sets of one node: one for each node whose degree allows it in a set."""
        nodes = np.flatnonzero(constraint.eligible(graph)).astype(np.int32)
        return cls(nodes[:, None], np.zeros_like(nodes))

    def take(self, rows: np.ndarray | slice) -> _Grown:
        """Return the sets in the given rows."""
        return _Grown(self.members[rows], self.last_parent[rows])

    def work(self, graph: Graph) -> int:
        """Return about how many numbers `successors` would hold in memory for these sets."""
        return int(graph.degrees[self.members].sum()) * self.members.shape[1]

    def successors(self, graph: Graph, constraint: Constraint) -> _Grown:
        """Return the connected sets that are one node larger, and within the degree limit.

        A set gains only a node that could come next in its breadth-first order, so none is made
        twice.
        """
        size = self.members.shape[1]
        edges = graph.adjacency[self.members.ravel()].tocoo()
        (row, parent), node = np.divmod(edges.row, size), edges.col.astype(np.int32)
        # Edges come in the order of their parents, so this keeps each node's first one.
        first = np.unique(row.astype(np.int64) * graph.nodes + node, return_index=True)[1]
        row, parent, node = row[first], parent[first], node[first]
        last_parent = self.last_parent[row]
        later = (parent > last_parent) | ((parent == last_parent) & (node > self.members[row, -1]))
        later &= node > self.members[row, 0]
        members = np.column_stack([self.members[row[later]], node[later]])
        allowed = (members[:, :-1] != members[:, -1:]).all(axis=1)
        if constraint.max_degree is not None:
            allowed &= total_degrees(graph, members) <= constraint.max_degree
        return _Grown(members, parent[later]).take(allowed)


def _sorted(sets: Members) -> Members:
    """Sort the nodes within each set, and then the sets."""
    sets = np.sort(sets, axis=1)
    return sets[np.lexsort(sets.T[::-1])]
