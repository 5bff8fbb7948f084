"""Count, sample and list the unions of items that keep within a constraint's budgets."""

import numpy as np

from mcbench.constraints.decomposition import Decomposition
from mcbench.constraints.items import Items
from mcbench.ops.arrays import packed

PROPOSALS = 1000


class Unions:
    """Counts the collections of items that keep within the limits on size, cost and degree.

    The counts ignore overlaps and inner edges. Sampling and listing check those afterwards.
    """

    def __init__(self, decomposition: Decomposition, items: Items) -> None:
        """Sort the items by size, cost and degree, and count the collections within the limits."""
        constraint = decomposition.constraint
        self.graph, self.constraint = decomposition.graph, constraint
        self.decomposition, self.items = decomposition, items
        self.cost = np.stack([items.size, items.cost, items.degree], axis=1)
        most = constraint.max_nodes * self.cost.max(axis=0, initial=1)
        self.budget = np.minimum(
            [constraint.max_nodes, decomposition.budget, constraint.max_degree or 0], most
        )
        code = np.ravel_multi_index(tuple(self.cost.T), tuple(self.budget + 1))
        self.order = np.argsort(code, kind="stable")
        _, self.starts, self.counts = np.unique(
            code[self.order], return_index=True, return_counts=True
        )
        self.classes = self.cost[self.order[self.starts]]

        # ways[k, cost, degree] counts collections of k nodes within those budgets; one in which
        # an item repeats counts less than one. Singling out a node's item counts each k times.
        self.log_picks = np.log(self.classes[:, 0] * self.counts)
        self.log_ways = ways = np.full(self.budget + 1, -np.inf)
        ways[0] = 0
        for total in range(1, len(ways)):
            for (size, cost, degree), picks in zip(self.classes, self.log_picks, strict=True):
                if size <= total:
                    after = ways[total, cost:, degree:]
                    before = ways[total - size, : after.shape[0], : after.shape[1]]
                    np.logaddexp(after, before + picks - np.log(total), out=after)
        self.log_totals = ways[1:, -1, -1]

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw random unions of items with `size` nodes, and return the feasible ones.

        It draws `PROPOSALS` of them uniformly. The result is [sets, size].
        """
        if self.log_totals[size - 1] == -np.inf:
            return np.empty((0, size), np.int32)
        left = np.tile([size, *self.budget[1:]], (PROPOSALS, 1))
        members = np.full((PROPOSALS, size + self.items.members.shape[1]), -1, np.int32)
        costs = np.zeros(PROPOSALS, int)
        while (rows := np.flatnonzero(left[:, 0])).size:
            after = left[rows, None] - self.classes
            odds = self.log_picks + self.log_ways[tuple(np.maximum(after, 0).T)].T
            odds[(after < 0).any(axis=2)] = -np.inf
            kind = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
            item = self.order[self.starts[kind] + rng.integers(self.counts[kind])]
            places = size - left[rows, :1] + np.arange(self.items.members.shape[1])
            members[rows[:, None], places] = self.items.members[item]
            left[rows] -= self.cost[item]
            costs[rows] += self.items.cost[item]
        members = members[:, :size]
        # Repeats are the cheaper test, and rule out most large sets on a small graph.
        distinct = np.diff(np.sort(members, axis=1), axis=1).all(axis=1)
        members, costs = members[distinct], costs[distinct]
        keep = self.constraint.allows(self.graph, members)
        # Only a set's own components count, or sets with several splits would be favoured.
        keep &= self.decomposition.cost(members) == costs
        return np.sort(members[keep], axis=1)

    def all(self) -> np.ndarray:
        """List every feasible union of items, as [sets, max_nodes]."""
        width = self.constraint.max_nodes
        members, used = packed(self.items.members, width), self.cost
        unions = [members]
        while len(members):
            grown, spent = [members[:0]], [used[:0]]
            for cost, start, count in zip(self.classes, self.starts, self.counts, strict=True):
                rows = np.flatnonzero((used + cost <= self.budget).all(axis=1)).repeat(count)
                item = np.resize(self.order[start : start + count], len(rows))
                grown.append(packed(np.hstack([members[rows], self.items.members[item]]), width))
                spent.append(used[rows] + cost)
            with_uses = np.unique(np.hstack([np.concatenate(grown), np.concatenate(spent)]), axis=0)
            with_uses = with_uses[self.constraint.allows(self.graph, with_uses[:, :width])]
            members, used = with_uses[:, :width].astype(np.int32), with_uses[:, width:]
            unions.append(members)
        return np.unique(np.concatenate(unions), axis=0)
