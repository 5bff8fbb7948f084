"""Tell which sizes the feasible sets of one graph have, count the sets, and draw random ones."""

import logging
import math
import time
from bisect import bisect_left
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, nbdtrik

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.decomposition import ConnectedSets, WholeSets, decomposition_of
from mcbench.constraints.diagram import INFEASIBLE, Diagram, diagram_of, uniform_sets
from mcbench.constraints.items import Items, SearchTooLarge
from mcbench.constraints.milp import Effort, Milp
from mcbench.constraints.unions import PROPOSALS, Unions
from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import packed

log = logging.getLogger(__name__)

SMALL_FAMILY = 2048
_DRAWING_EFFORT = 4096  # rounds of proposals × the square of the sets' size
_STATES, _MOST_STATES = 50_000, 1_000_000  # of a diagram, before it is reduced
_QUIET_SECONDS = 3.0
_SPARE_RANKS = 4


class Family:
    """Answers questions about all the feasible sets of one graph under one constraint.

    Each answer is worked out on first use, once.
    """

    def __init__(self, graph: Graph, constraint: Constraint) -> None:
        """Choose how the feasible sets split into items; nothing is listed until asked for."""
        self.graph, self.constraint = graph, constraint
        self.decomposition = decomposition_of(graph, constraint)
        self.milp = Milp(graph, constraint)

    @property
    def items(self) -> Items:
        """Return all the items, or raise `SearchTooLarge` where they are too many to list."""
        if isinstance(self._items, SearchTooLarge):
            raise self._items
        return self._items

    @cached_property
    def some_items(self) -> Items:
        """Return items that stand in for all of them, where those are too many to list."""
        return self.decomposition.some_items()

    @property
    def surplus_edges(self) -> float:
        """Return the mean number of edges among `max_nodes` random nodes, less the limit on it."""
        density = len(self.graph.edges) / max(math.comb(self.graph.nodes, 2), 1)
        return density * math.comb(self.constraint.max_nodes, 2) - self.constraint.most_inner_edges

    def ranks_needed(self, chance: float) -> int:
        """Estimate how many of the heaviest nodes a search needs, to succeed with the given chance.

        That many hold `max_nodes` nodes whose degrees are safely within the limit, and a few to
        spare.
        """
        size, limit = self.constraint.max_nodes, self.constraint.max_degree
        degrees = self.graph.degrees
        low = degrees.max() if limit is None else max(limit // size - 1, degrees.min())
        share = np.mean(degrees <= low)
        others = 0 if share == 1 else math.ceil(nbdtrik(chance, size, share))
        return size + others + _SPARE_RANKS

    @cached_property
    def diagram(self) -> Diagram | None:
        """Return the family as a decision diagram, or None where one does not pay.

        Surplus edges slow a search down, so they justify more states.
        """
        if not self.constraint.limited_by_inner_edges:
            return None
        states = min(_STATES * 1.5 ** np.clip(self.surplus_edges, 0, 20), _MOST_STATES)
        return diagram_of(self.graph, self.constraint, int(states))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Return the sizes that have a feasible set, or for which that could not be ruled out."""
        if self.diagram is not None:
            return 1 + np.flatnonzero(self.diagram.roots != INFEASIBLE)
        rng, effort = np.random.default_rng(0), Effort()
        sizes = []
        for size in range(self.constraint.max_nodes, 0, -1):
            example, certain = self._draw_of_size(size, rng, effort)
            if example is None and certain:
                continue
            if example is not None and self.constraint.limited_by_inner_edges:
                sizes += list(range(size, 0, -1))  # its subsets are feasible too
                break
            sizes.append(size)
        return np.array(sizes[::-1], int)

    @cached_property
    def log_counts(self) -> np.ndarray:
        """Return the log of the number of feasible sets of each size, or an estimate of it."""
        sizes = np.arange(1, self.constraint.max_nodes + 1)
        unions = self._unions
        if self.listed is not None:
            counts = np.bincount((self.listed >= 0).sum(axis=1), minlength=len(sizes) + 1)
            return np.log(np.maximum(counts[1:], 1))
        if isinstance(self.decomposition, ConnectedSets):
            return np.log(np.maximum(self.decomposition.survey.counts, 1))
        rng = np.random.default_rng(0)
        accepted = np.array([len(unions.sample(size, rng)) for size in sizes.tolist()])
        return np.maximum(unions.log_totals + np.log(np.maximum(accepted, 0.5) / PROPOSALS), 0)

    @cached_property
    def listed(self) -> np.ndarray | None:
        """Return all feasible sets as [sets, max_nodes], or None if they are too many to list."""
        unions = self._unions
        if self.constraint.limited_by_inner_edges or not self._complete:
            return None
        if logsumexp(unions.log_totals) > np.log(max(SMALL_FAMILY, 2 * len(unions.items.size))):
            return None
        return self._all

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw random sets of the largest feasible size, as [count, size].

        Raise an `InputError` if there is no feasible set, or if the largest are too rare to find.
        """
        effort = Effort()
        for size in range(self.constraint.max_nodes, 0, -1):
            start = time.monotonic()
            first, _ = self._draw_of_size(size, rng, effort)
            if first is not None:
                if (seconds := (count - 1) * (time.monotonic() - start)) > _QUIET_SECONDS:
                    log.info(
                        "Feasible sets are rare; drawing %d takes about %.0f s.", count, seconds
                    )
                others = [self._draw_of_size(size, rng, Effort())[0] for _ in range(count - 1)]
                return np.array([first, *(first if other is None else other for other in others)])
            if effort.ran_out:
                raise self._too_rare(size)
        raise InputError(
            f"No set of nodes in this graph is feasible with {self.constraint}: its lowest "
            f"degree is {self.graph.degrees.min()}. Raise its limits, or use a sparser graph."
        )

    def draw_many(self, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw up to `count` sets of one size uniformly, as many as a fixed effort finds."""
        if self.listed is not None:
            return rng.choice(self._listed_of_size(self.listed, size), count)
        drawn = np.empty((0, size), np.int32)
        for _ in range(int(np.clip(_DRAWING_EFFORT // size**2, 1, 64))):
            if len(drawn) < count:
                drawn = np.concatenate([drawn, self._unions.sample(size, rng)])
        if len(drawn) < count and self.diagram is not None and size in self.sizes:
            return uniform_sets(self.diagram, size, count, rng)
        return drawn[:count]

    def all_of_size(self, size: int, most: int) -> np.ndarray | None:
        """Return the feasible sets as [sets, size], or None if there may be more than `most`."""
        if self.listed is not None:
            sets = self._listed_of_size(self.listed, size)
            return sets if len(sets) <= most else None
        if not self._complete or logsumexp(self._unions.log_totals) > np.log(most):
            return None
        return self._listed_of_size(self._all, size)

    @cached_property
    def _all(self) -> np.ndarray:
        """List every feasible set, however many there are."""
        if isinstance(self.decomposition, WholeSets):
            return packed(self.items.members, self.constraint.max_nodes)
        return self._unions.all()

    @staticmethod
    def _listed_of_size(listed: np.ndarray, size: int) -> np.ndarray:
        """Pick the sets of one size from a list, as [sets, size]."""
        return listed[(listed >= 0).sum(axis=1) == size, :size]

    def require_a_set(self) -> None:
        """Raise an `InputError` unless a set of the largest feasible size can be found."""
        self.draw(1, np.random.default_rng(0))

    def _too_rare(self, size: int) -> InputError:
        """Return the error for a size whose sets cannot be found. It names a size that works."""
        rng = np.random.default_rng(0)
        sizes = range(1, size)
        common = bisect_left(sizes, True, key=lambda k: not len(self._unions.sample(k, rng)))
        smaller = f"Set max_nodes={common}, or raise" if common else "Raise"
        return InputError(
            f"With {self.constraint}, feasible sets of {size} nodes are too rare to find, if there "
            f"are any. {smaller} the other limits."
        )

    def _draw_of_size(
        self, size: int, rng: np.random.Generator, effort: Effort
    ) -> tuple[np.ndarray | None, bool]:
        """Draw a set of this size, or None. Also tell whether None proves that there is none."""
        if self.listed is not None:
            sets = self._listed_of_size(self.listed, size)
            return (rng.choice(sets) if len(sets) else None), True
        sets = self._unions.sample(size, rng)
        if len(sets) or self._unions.log_totals[size - 1] == -np.inf:
            return (sets[0] if len(sets) else None), self._complete
        # Feasible sets are too rare to hit: this one is random, but not uniformly so.
        weights = rng.random(self.graph.nodes)
        if self.diagram is not None and size not in self.sizes:
            return None, True
        return self.milp.any_set(weights, size, effort)

    @cached_property
    def _items(self) -> Items | SearchTooLarge:
        """Return the items or else the refusal, so that a refusal is also worked out only once."""
        try:
            return self.decomposition.items()
        except SearchTooLarge as refusal:
            return refusal

    @property
    def _complete(self) -> bool:
        """Tell whether all the items could be listed."""
        return isinstance(self._items, Items)

    @cached_property
    def _unions(self) -> Unions:
        """Return the `Unions` that counts, samples and lists the disjoint unions of the items.

        Where the items are too many to list, it uses `some_items`.
        """
        return Unions(self.decomposition, self.items if self._complete else self.some_items)
