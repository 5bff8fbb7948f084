"""Build detectors from an attack model, a solver and a size rule."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mcbench.constraints.family import Family
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.models import Model, model_for
from mcbench.ops.arrays import barrier, on_cpu, pytree, static
from mcbench.ops.top import Top, heaviest, over_rows
from mcbench.simulation.narrowed import SHARED_NODES
from mcbench.simulation.residuals import Reads, Residuals
from mcbench.solvers.exact.cascade import exact as exact_cascade
from mcbench.solvers.exact.cascade import exact_in_each_frame, search_depth
from mcbench.solvers.exact.knapsack import Knapsack
from mcbench.solvers.sets import AmongHeaviest, Cascade, DeviceSolver, HostSolver, Sets, Solution

_WORK_OF_A_COMPILE = 2**25  # draws × ranks × sizes, which take the host about as long
_BOUNDS_CHANCE = 0.75  # that the ranks settle every size; the chosen one needs fewer
_NUMBERS_A_RANK = 24


def exact(context: Context) -> list[Stage]:
    """Prepare the detector `exact`, which finds the proved best feasible set."""
    family, model = context.family, ruled_model(context, context.family)
    for_gpu = not on_cpu()
    if context.frame_families:
        return stages(model, exact_in_each_frame(context.frame_families, for_gpu), context)
    cascade = exact_cascade(family, for_gpu)
    *quick, last = stages(model, cascade, context)
    depth = search_depth(family) if family.graph.nodes > SHARED_NODES else 0
    if depth and isinstance(search := cascade[-1], HostSolver):
        among = _search_among_heaviest(model, search, depth)
        quick = [*(quick or _by_bounds(model, among.reads, context)), among]
    return [*quick, last]


def _by_bounds(model: Model, deep: Reads, context: Context) -> list[Stage]:
    """Return the stage that spares most trials the search on the host, or none if it does not pay.

    It declares what that search reads, so that both get the same noise.
    """
    family, problems = context.family, model.problems
    work = context.trials * problems * deep.heaviest * context.max_nodes
    if work < _WORK_OF_A_COMPILE or not (knapsack := Knapsack.of(family)):
        return []
    ranks = min(max(family.ranks_needed(_BOUNDS_CHANCE), deep.heaviest // 2), deep.heaviest)
    decide = _ByBounds(model, knapsack, deep._replace(heaviest=ranks), deep)
    return [Stage(decide, problems * (knapsack.footprint + _NUMBERS_A_RANK * ranks), deep)]


def _search_among_heaviest(model: Model, search: HostSolver, depth: int) -> Stage:
    """Return a stage that searches only the heaviest nodes, so that the others need no draw."""
    reads = Reads(model.reads, depth, in_order=False)
    footprint = model.problems * (search.footprint + 4 * depth)
    return Stage(_IfProved(model), footprint, reads, search.step(_Heaviest(model, reads)))


def ruled_model(context: Context, family: Family) -> Model:
    """Return the attack model that the detector assumes, with the size rule in its options."""
    penalised = context.options["size_rule"] == "penalised"
    return model_for(context, family.log_counts if penalised else None)


def stages(model: Model, cascade: Cascade, context: Context) -> list[Stage]:
    """Return one stage for each solver of a cascade, under an attack model."""

    def stage(solver: DeviceSolver | HostSolver) -> Stage:
        """Join one solver to the model, in a stage that reads only the weights it needs."""
        footprint = model.problems * solver.footprint
        if isinstance(solver, AmongHeaviest):
            reads = Reads(model.reads, solver.length)
            return Stage(_SolveAmongHeaviest(model, solver, reads), footprint, reads)
        footprint += model.problems * context.family.graph.nodes
        if not isinstance(solver, HostSolver):
            return Stage(_Solve(model, solver), footprint, Reads(model.reads))
        host = solver.step(Weights(model))
        return Stage(_Solve(model, solver.finish), footprint, Reads(model.reads), host)

    return [stage(solver) for solver in cascade]


def heaviest_of(residuals: Residuals, reads: Reads, weights: Callable[[Residuals], Array]) -> Top:
    """Return the heaviest weights, as [count, problems, trials], drawing all only if it must."""
    return residuals.heaviest(reads) or heaviest(weights(residuals), reads.heaviest)


@pytree
class Weights:
    """This gives a solver on the host the weights of all nodes."""

    model: Model

    def __call__(self, residuals: Residuals) -> Array:
        """Return the model's weights of all nodes, as [nodes, problems, trials]."""
        return self.model.weights(residuals)


@pytree
class _Heaviest:
    """This gives the host the heaviest weights, their nodes and the rest, or else all weights."""

    model: Model
    reads: Reads = static()

    def __call__(self, residuals: Residuals) -> tuple[Array, ...]:
        """Return the heaviest weights, their nodes and a bound on the rest, or all weights."""
        top = residuals.heaviest(self.reads)
        return (top.value, top.index, top.rest[None]) if top else (self.model.weights(residuals),)


@pytree
class _ByBounds:
    """This decides from upper bounds on the best sets, which settles a trial whose sets reach them.

    A heavier set never scores less, so the sizes that lose even with their bounds need no proof.
    """

    model: Model
    knapsack: Knapsack
    shallow: Reads = static()
    deep: Reads = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        """Pick each trial's sets by their bounds, and pass it on unless they all have members."""
        # Where all nodes must be drawn, few trials should come back. Asking for the deep draw also
        # gives a tail's chains all of its normals.
        reads = self.shallow if residuals.heaviest(self.deep) else self.deep
        top = heaviest_of(residuals, reads, self.model.weights)
        verdict = self.model.decide(self.knapsack.bounds(jax.tree.map(merge_problems, top)))
        members = barrier(jnp.asarray(verdict.members))
        settled = over_rows(jnp.logical_and, members[0] >= 0)
        return verdict._replace(members=members, settled=settled)


@pytree
class _IfProved:
    """This takes the host's sets where they are proved, and passes the other trials on."""

    model: Model

    def __call__(self, residuals: Residuals, solution: Solution) -> Verdict:
        """Decide from the host's sets, and leave unsettled the trials that it did not prove."""
        solution = jax.tree.map(merge_problems, solution)
        sets = solution._replace(flags={}).sets(settled=~solution.flags["unproved"])
        return self.model.decide(sets)


@pytree
class _Solve:
    """This decides from all nodes' weights, by a solver on the device or by the host's answer."""

    model: Model
    solver: Callable[..., Sets]

    def __call__(self, residuals: Residuals, *solved: Any) -> Verdict:
        """Weigh all nodes, find the best sets, and turn them into each trial's verdict."""
        weights, *solutions = jax.tree.map(merge_problems, (self.model.weights(residuals), *solved))
        if self.model.problems > 1:
            weights = barrier(weights)  # or each look-up of the solver would merge them again
        return self.model.decide(self.solver(weights, *solutions))


@pytree
class _SolveAmongHeaviest:
    """This decides by a solver on the device that reads only the heaviest nodes."""

    model: Model
    solver: AmongHeaviest
    reads: Reads = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        """Find the best sets among the heaviest nodes, and turn them into each trial's verdict."""
        top = heaviest_of(residuals, self.reads, self.model.weights)
        return self.model.decide(self.solver.among(jax.tree.map(merge_problems, top)))


def merge_problems(array: Array) -> Array:
    """Reshape […, problems, trials] to the […, draws] that solvers take."""
    return array.reshape(*array.shape[:-2], -1)
