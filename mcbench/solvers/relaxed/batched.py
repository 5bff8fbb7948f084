"""`relaxed`: the relaxation of each size for a whole batch, rounded in every way that helps."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.constraints.family import Family
from mcbench.ops.arrays import pytree
from mcbench.solvers.exact.candidates import Classes
from mcbench.solvers.exact.search import MAX_NUMBERS, BranchAndBound
from mcbench.solvers.feasibility import Feasibility, Found
from mcbench.solvers.relaxed import DEFAULT_DRAWS
from mcbench.solvers.relaxed.greedy import thresholded
from mcbench.solvers.relaxed.primal_dual import PrimalDual
from mcbench.solvers.relaxed.relaxation import Relaxation
from mcbench.solvers.relaxed.rounding import Bernoulli
from mcbench.solvers.sets import Cascade, Sets

SMALL_SET = 8  # up to this size, rounding alone finds clustered sets


def relaxed(
    family: Family, draws: int = DEFAULT_DRAWS["relaxed"], cut_form: str = "quadratic"
) -> Cascade:
    graph, constraint = family.graph, family.constraint
    rounding = Bernoulli(Feasibility.of(graph, constraint), draws)
    return [
        _Relaxed(PrimalDual.of(Relaxation(graph, constraint, cut_form)), rounding, _regions(family))
    ]


def _regions(family: Family) -> BranchAndBound | None:
    """A short search for unions of regions."""
    constraint = family.constraint
    if constraint.hereditary or constraint.max_nodes <= SMALL_SET:
        return None
    regions = family.some_items
    if not len(regions.size):
        return None
    every_size = np.ones(constraint.max_nodes, bool)
    search = BranchAndBound.of(
        Classes.of(regions, constraint), None, constraint, every_size, 3, steps_a_node=8
    )
    return search if search.numbers <= MAX_NUMBERS else None


@pytree
class _Relaxed:
    relax: PrimalDual
    rounding: Bernoulli
    regions: BranchAndBound | None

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
