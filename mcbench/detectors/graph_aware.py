"""Detectors made of an attack model, a solver and a size rule."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax import Array

from mcbench.arrays import pytree
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.models import Model, Moving, model_for
from mcbench.engine.passes import HostStep
from mcbench.simulation.residuals import Residuals
from mcbench.solvers.exact import exact as exact_cascade
from mcbench.solvers.family import Family
from mcbench.solvers.sets import Cascade, DeviceSolver, HostSolver, Solution


def exact(context: Context) -> list[Stage]:
    return stages(ruled_model(context, context.family), exact_cascade(context.family), context)


def ruled_model(context: Context, family: Family) -> Model:
    """The context's model under the size rule that its options name."""
    penalised = context.options["size_rule"] == "penalised"
    return model_for(context, family.log_counts if penalised else None)


def stages(model: Model, cascade: Cascade, context: Context) -> list[Stage]:
    stage = partial(Stage, needs_frames=isinstance(model, Moving))
    weights = context.family.graph.nodes * model.problems
    return [
        stage(_Decide(model), weights, host=HostStep(Weights(model), partial(_each, solver.solve)))
        if isinstance(solver, HostSolver)
        else stage(_Solve(model, solver), weights + model.problems * solver.footprint)
        for solver in cascade
    ]


@pytree
class Weights:
    model: Model

    def __call__(self, residuals: Residuals) -> Array:
        return self.model.weights(residuals)


@pytree
class _Solve:
    model: Model
    solver: DeviceSolver

    def __call__(self, residuals: Residuals) -> Verdict:
        return self.model.decide(self.solver(merge_problems(self.model.weights(residuals))))


@pytree
class _Decide:
    model: Model

    def __call__(self, residuals: Residuals, solution: Solution) -> Verdict:
        return self.model.decide(jax.tree.map(merge_problems, solution).sets())


def merge_problems(array: Array) -> Array:
    """[…, problems, trials] as the […, draws] that solvers take."""
    return array.reshape(*array.shape[:-2], -1)


def _each(solve: Callable[[np.ndarray], Solution], weights: np.ndarray) -> Solution:
    solution = solve(weights.reshape(len(weights), -1))
    return jax.tree.map(lambda array: array.reshape(array.shape[:-1] + weights.shape[1:]), solution)
