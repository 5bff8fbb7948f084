"""`relaxed`: the relaxation of each size for a whole batch, rounded in every way that helps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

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
_REGION_STEPS = 10_000  # for each size


def relaxed(
    family: Family, draws: int = DEFAULT_DRAWS["relaxed"], cut_form: str = "quadratic"
) -> Cascade:
    graph, constraint = family.graph, family.constraint
    rounding = Bernoulli(Feasibility.of(graph, constraint), draws)
    solver = _Relaxed(PrimalDual.of(Relaxation(graph, constraint, cut_form)), rounding)
    if constraint.hereditary or constraint.max_nodes <= SMALL_SET:
        return [solver]
    return [replace(compiled_on_demand(partial(_regions, family), family), finish=solver)]


def _regions(family: Family) -> Callable[[np.ndarray], Solution]:
    """A short search for unions of regions."""
    from mcbench.solvers.exact.search import BranchAndBound

    sizes = np.arange(1, family.constraint.max_nodes + 1)
    return BranchAndBound(family, family.some_items, sizes, _REGION_STEPS * len(sizes))


@pytree
class _Relaxed:
    relax: PrimalDual
    rounding: Bernoulli

    @property
    def footprint(self) -> int:
        problems = len(self.relax.possible) * (len(self.relax.node_step) + self.relax.edges)
        return 4 * problems + self.rounding.footprint

    def __call__(self, weights: Array, regions: Solution | None = None) -> Sets:
        feasibility = self.rounding.feasibility
        x, converged = self.relax(weights)
        found = self.rounding(weights, x).best_of_each_size()
        found = found.joined(thresholded(feasibility, weights, x))
        if regions is not None:
            found = found.joined(Found.of(regions.sets()))
        found = found.best_of_each_size()
        fallback = found.value.max(axis=0) == -jnp.inf
        return found.sets({"unconverged": ~converged.all(axis=0), "fallback": fallback})
