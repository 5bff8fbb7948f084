"""Build `relaxed`, which relaxes each size for a whole batch and rounds in every way that helps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.family import Family
from mcbench.ops.arrays import pytree
from mcbench.solvers.exact.cascade import compiled_on_demand
from mcbench.solvers.feasibility import Feasibility, Found
from mcbench.solvers.relaxed import DEFAULT_DRAWS
from mcbench.solvers.relaxed.greedy import thresholded
from mcbench.solvers.relaxed.primal_dual import PrimalDual
from mcbench.solvers.relaxed.relaxation import Relaxation
from mcbench.solvers.relaxed.rounding import Bernoulli
from mcbench.solvers.sets import Cascade, Sets, Solution

SMALL_SET = 8  # up to this size, rounding alone finds clustered sets
# The search's steps for each size. Its bounds read every region, so more regions need more steps.
_LEAST_STEPS, _STEPS_A_REGION = 10_000, 10


def relaxed(
    family: Family,
    draws: int = DEFAULT_DRAWS["relaxed"],
    cut_form: str = "quadratic",
) -> Cascade:
    """Return the solver `relaxed`, which solves a convex relaxation for each size of set.

    It rounds each fractional solution, by drawing `draws` random sets from it and greedily.
    """
    graph, constraint = family.graph, family.constraint
    relax = PrimalDual.of(Relaxation(graph, constraint, cut_form))
    solver = _RelaxAndRound(relax, Bernoulli(Feasibility.of(graph, constraint), draws))
    if not _searches_regions(constraint):
        return [solver]
    return [replace(compiled_on_demand(partial(_regions, family), family), finish=solver)]


def _searches_regions(constraint: Constraint) -> bool:
    """Tell whether the solver must also search regions with a small cut, beside rounding.

    It must where the sets are clustered, and too large for rounding alone to find them.
    """
    return not constraint.limited_by_inner_edges and constraint.max_nodes > SMALL_SET


def _regions(family: Family) -> Callable[[np.ndarray], Solution]:
    """Build a short search among the unions of some regions with a small cut."""
    from mcbench.solvers.exact.search import BranchAndBound

    regions, sizes = family.some_items, np.arange(1, family.constraint.max_nodes + 1)
    steps = _LEAST_STEPS + _STEPS_A_REGION * len(regions.size)
    return BranchAndBound(family, regions, sizes, steps * len(sizes))


@pytree
class _RelaxAndRound:
    """Solves the relaxations, and keeps the best set of each size that any rounding finds."""

    relax: PrimalDual
    rounding: Bernoulli

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        feasibility = self.rounding.feasibility
        numbers = len(feasibility.degrees) + self.relax.edges
        return 4 * feasibility.max_nodes * numbers + self.rounding.footprint

    def __call__(self, weights: Array, regions: Solution | None = None) -> Sets:
        """Solve each draw's relaxations, round them, and return the best set of each size.

        The sets in `regions`, from a search on the host, compete too.
        """
        x, converged = self.relax(weights)
        # Thresholding finds an x that is already a set.
        found = self.rounding.where_fractional(weights, x)
        found = found.joined(thresholded(self.rounding.feasibility, weights, x))
        if regions is not None:
            found = found.joined(Found.of(regions.sets()))
        found = found.best_of_each_size()
        fallback = found.value.max(axis=0) == -jnp.inf
        return found.sets({"unconverged": ~converged.all(axis=0), "fallback": fallback})
