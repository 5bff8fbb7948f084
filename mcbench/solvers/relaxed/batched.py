"""`relaxed`: the relaxation of each size for a whole batch, rounded in every way that helps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.family import Family
from mcbench.engine.devices import Hardware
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
    family: Family,
    draws: int = DEFAULT_DRAWS["relaxed"],
    cut_form: str = "quadratic",
    device: str = "auto",
) -> Cascade:
    graph, constraint = family.graph, family.constraint
    relaxation = Relaxation(graph, constraint, cut_form)
    on_cpu = Hardware.choose(device).platform == "cpu"
    seeks_regions = searches_regions(constraint)
    rounding = Bernoulli(Feasibility.of(graph, constraint), draws)
    solver = _Relaxed(None if on_cpu else PrimalDual.of(relaxation), rounding)
    if not (on_cpu or seeks_regions):
        return [solver]

    def build() -> Callable[[np.ndarray], Any]:
        from mcbench.solvers.relaxed.streamed import Streamed

        relax = Streamed(relaxation) if on_cpu else None
        regions = _regions(family) if seeks_regions else None
        return lambda weights: _FromHost(relax and relax(weights), regions and regions(weights))

    return [replace(compiled_on_demand(build, family), finish=solver)]


def searches_regions(constraint: Constraint) -> bool:
    return not constraint.limited_by_inner_edges and constraint.max_nodes > SMALL_SET


def _regions(family: Family) -> Callable[[np.ndarray], Solution]:
    """A short search for unions of regions."""
    from mcbench.solvers.exact.search import BranchAndBound

    sizes = np.arange(1, family.constraint.max_nodes + 1)
    return BranchAndBound(family, family.some_items, sizes, _REGION_STEPS * len(sizes))


class _FromHost(NamedTuple):
    relaxed: Any = None  # as `PrimalDual` gives it
    regions: Solution | None = None


@pytree
class _Relaxed:
    relax: PrimalDual | None  # None where the host has solved the relaxations
    rounding: Bernoulli

    @property
    def footprint(self) -> int:
        feasibility = self.rounding.feasibility
        numbers = len(feasibility.degrees) + (self.relax.edges if self.relax else 0)
        return 4 * feasibility.max_nodes * numbers + self.rounding.footprint

    def __call__(self, weights: Array, solved: _FromHost | None = None) -> Sets:
        relaxed, regions = solved or _FromHost()
        x, converged = self.relax(weights) if self.relax else relaxed
        # Thresholding finds an x that is already a set.
        found = self.rounding.where_fractional(weights, x)
        found = found.joined(thresholded(self.rounding.feasibility, weights, x))
        if regions is not None:
            found = found.joined(Found.of(regions.sets()))
        found = found.best_of_each_size()
        fallback = found.value.max(axis=0) == -jnp.inf
        return found.sets({"unconverged": ~converged.all(axis=0), "fallback": fallback})
