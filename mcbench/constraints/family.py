"""The family of feasible sets of one graph: which sizes exist, how many sets, and random ones."""

from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from mcbench.constraints.items import Items, SearchTooLarge, find_items
from mcbench.constraints.limits import Limits, measure
from mcbench.constraints.milp import Milp
from mcbench.constraints.regions import grow_regions
from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import packed

PROPOSALS = 1000
SMALL_FAMILY = 2048


class Family:
    """Everything is worked out on first use, once."""

    def __init__(self, graph: Graph, limits: Limits) -> None:
        self.graph, self.limits = graph, limits
        self.milp = Milp(graph, limits)

    @property
    def items(self) -> Items:
        if isinstance(self._items, SearchTooLarge):
            raise self._items
        return self._items

    @cached_property
    def regions(self) -> Items:
        """Some of the items under a cut limit, for where there are too many to list."""
        return grow_regions(self.graph, self.limits)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The sizes that have a feasible set, or for which that could not be ruled out."""
        rng = np.random.default_rng(0)
        sizes = []
        for size in range(self.limits.max_nodes, 0, -1):
            found, certain = self._draw_of_size(size, rng)
            if found is None and certain:
                continue
            if found is not None and self.limits.max_cut is None:
                sizes += list(range(size, 0, -1))  # its subsets are feasible too
                break
            sizes.append(size)
        return np.array(sizes[::-1], int)

    @cached_property
    def log_counts(self) -> np.ndarray:
        """For each size up to the limit, the log of the number of feasible sets, or an estimate."""
        sizes = np.arange(1, self.limits.max_nodes + 1)
        unions = self._unions
        if self.listed is not None:
            counts = np.bincount((self.listed >= 0).sum(axis=1), minlength=len(sizes) + 1)
            return np.log(np.maximum(counts[1:], 1))
        rng = np.random.default_rng(0)
        accepted = np.array([len(unions.sample(size, rng)) for size in sizes.tolist()])
        return np.maximum(unions.log_totals + np.log(np.maximum(accepted, 0.5) / PROPOSALS), 0)

    @cached_property
    def listed(self) -> np.ndarray | None:
        """[sets, max_nodes]: the whole family, where that is hardly longer than its items."""
        unions = self._unions
        if self.limits.max_cut is None or not self._complete:
            return None
        if logsumexp(unions.log_totals) > np.log(max(SMALL_FAMILY, 2 * len(unions.items.size))):
            return None
        return unions.all()

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, size] random sets of the largest feasible size."""
        for size in range(self.limits.max_nodes, 0, -1):
            first, _ = self._draw_of_size(size, rng)
            if first is not None:
                others = [self._draw_of_size(size, rng)[0] for _ in range(count - 1)]
                return np.array([first, *(first if other is None else other for other in others)])
        raise InputError(
            f"No set of nodes in this graph is feasible with {self.limits}: its lowest degree is "
            f"{self.graph.degrees.min()}. Raise max_cut or max_degree, or use a sparser graph."
        )

    def _draw_of_size(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray | None, bool]:
        """A set, if one is found, and whether finding none proves that there is none."""
        if self.listed is not None:
            sets = self.listed[(self.listed >= 0).sum(axis=1) == size, :size]
            return (rng.choice(sets) if len(sets) else None), True
        sets = self._unions.sample(size, rng)
        if len(sets) or self._unions.log_totals[size - 1] == -np.inf:
            return (sets[0] if len(sets) else None), self._complete
        # Feasible sets are too rare to hit: this one is random, but not uniformly so.
        return self.milp.solve(rng.random(self.graph.nodes), size, any_will_do=True)

    @cached_property
    def _items(self) -> Items | SearchTooLarge:
        try:
            return find_items(self.graph, self.limits)
        except SearchTooLarge as refusal:
            return refusal

    @property
    def _complete(self) -> bool:
        return isinstance(self._items, Items)

    @cached_property
    def _unions(self) -> "_Unions":
        return _Unions(self.graph, self.limits, self.items if self._complete else self.regions)


class _Unions:
    """Collections of items within the additive budgets (size, cut, degree), conflicts ignored."""

    def __init__(self, graph: Graph, limits: Limits, items: Items) -> None:
        self.graph, self.limits, self.items = graph, limits, items
        self.cost = np.stack([items.size, items.cut, items.degree], axis=1)
        most = limits.max_nodes * self.cost.max(axis=0, initial=1)
        self.budget = np.minimum(
            [limits.max_nodes, limits.max_cut or 0, limits.max_degree or 0], most
        )
        code = np.ravel_multi_index(tuple(self.cost.T), tuple(self.budget + 1))
        self.order = np.argsort(code, kind="stable")
        _, self.starts, self.counts = np.unique(
            code[self.order], return_index=True, return_counts=True
        )
        self.classes = self.cost[self.order[self.starts]]

        # ways[k, cut, degree] counts collections of k nodes within those budgets; one in which
        # an item repeats counts less than one. Singling out a node's item counts each k times.
        self.log_picks = np.log(self.classes[:, 0] * self.counts)
        self.log_ways = ways = np.full(self.budget + 1, -np.inf)
        ways[0] = 0
        for total in range(1, len(ways)):
            for (size, cut, degree), picks in zip(self.classes, self.log_picks, strict=True):
                if size <= total:
                    after = ways[total, cut:, degree:]
                    before = ways[total - size, : after.shape[0], : after.shape[1]]
                    np.logaddexp(after, before + picks - np.log(total), out=after)
        self.log_totals = ways[1:, -1, -1]

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """[sets, size]: the feasible ones among `PROPOSALS` uniformly drawn collections."""
        if self.log_totals[size - 1] == -np.inf:
            return np.empty((0, size), np.int32)
        left = np.tile([size, *self.budget[1:]], (PROPOSALS, 1))
        members = np.full((PROPOSALS, size + self.items.members.shape[1]), -1, np.int32)
        cuts = np.zeros(PROPOSALS, int)
        while (rows := np.flatnonzero(left[:, 0])).size:
            after = left[rows, None] - self.classes
            odds = self.log_picks + self.log_ways[tuple(np.maximum(after, 0).T)].T
            odds[(after < 0).any(axis=2)] = -np.inf
            kind = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
            item = self.order[self.starts[kind] + rng.integers(self.counts[kind])]
            places = size - left[rows, :1] + np.arange(self.items.members.shape[1])
            members[rows[:, None], places] = self.items.members[item]
            left[rows] -= self.cost[item]
            cuts[rows] += self.items.cut[item]
        members = members[:, :size]
        keep = self.limits.allow(self.graph, members)
        if self.limits.max_cut is not None:
            # Only a set's own components count, or sets with several splits would be favoured.
            degree, inner = measure(self.graph, members)
            keep &= degree - 2 * inner == cuts
        return np.sort(members[keep], axis=1)

    def all(self) -> np.ndarray:
        """[sets, max_nodes]: every union of disjoint items."""
        width = self.limits.max_nodes
        members, used = packed(self.items.members, width), self.cost
        found = [members]
        while len(members):
            grown, spent = [members[:0]], [used[:0]]
            for cost, start, count in zip(self.classes, self.starts, self.counts, strict=True):
                rows = np.flatnonzero((used + cost <= self.budget).all(axis=1)).repeat(count)
                item = np.resize(self.order[start : start + count], len(rows))
                grown.append(packed(np.hstack([members[rows], self.items.members[item]]), width))
                spent.append(used[rows] + cost)
            both = np.unique(np.hstack([np.concatenate(grown), np.concatenate(spent)]), axis=0)
            both = both[self.limits.allow(self.graph, both[:, :width])]
            members, used = both[:, :width].astype(np.int32), both[:, width:]
            found.append(members)
        return np.unique(np.concatenate(found), axis=0)
