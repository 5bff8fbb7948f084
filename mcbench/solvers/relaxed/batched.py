"""`relaxed`: the relaxation of each size for a whole batch, rounded in every way that helps."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.constraints.family import Family
from mcbench.ops.arrays import pytree
from mcbench.solvers.exact.candidates import Classes
from mcbench.solvers.exact.search import MAX_NUMBERS, Search
from mcbench.solvers.feasibility import Feasibility, Found
from mcbench.solvers.relaxed.greedy import thresholded
from mcbench.solvers.relaxed.primal_dual import PrimalDual
from mcbench.solvers.relaxed.relaxation import Relaxation
from mcbench.solvers.relaxed.rounding import Bernoulli
from mcbench.solvers.sets import Cascade, Sets

DRAWS = 100
SMALL_SET = 8  # up to this size, rounding alone finds clustered sets


def relaxed(family: Family, draws: int = DRAWS, cut_form: str = "quadratic") -> Cascade:
    graph, limits = family.graph, family.limits
    rounding = Bernoulli(Feasibility.of(graph, limits), draws)
    return [
        _Relaxed(PrimalDual.of(Relaxation(graph, limits, cut_form)), rounding, _regions(family))
    ]


def _regions(family: Family) -> Search | None:
    """A short search for unions of regions."""
    limits = family.limits
    if limits.max_cut is None or limits.max_nodes <= SMALL_SET:
        return None
    regions = family.regions
    if not len(regions.size):
        return None
    every_size = np.ones(limits.max_nodes, bool)
    search = Search.of(Classes.of(regions, limits), None, limits, every_size, 3, steps_a_node=8)
    return search if search.numbers <= MAX_NUMBERS else None


@pytree
class _Relaxed:
    relax: PrimalDual
    rounding: Bernoulli
    regions: Search | None

    @property
    def footprint(self) -> int:
        problems = len(self.relax.possible) * (len(self.relax.node_step) + self.relax.edges)
        return (
            4 * problems + self.rounding.footprint + (self.regions.numbers if self.regions else 0)
        )

    def __call__(self, weights: Array) -> Sets:
        feasibility = self.rounding.feasibility
        x, converged = self.relax(weights)
        found = self.rounding(weights, x).best_of_each_size()
        found = found.joined(thresholded(feasibility, weights, x))
        if self.regions is not None:
            found = found.joined(Found.of(self.regions(weights)))
        found = found.best_of_each_size()
        fallback = found.value.max(axis=0) == -jnp.inf
        return found.sets({"unconverged": ~converged.all(axis=0), "fallback": fallback})
