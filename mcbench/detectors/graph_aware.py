"""Detectors made of an attack model, a solver and a size rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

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
from mcbench.solvers.sets import Cascade, DeviceSolver, HostSolver, Sets


def exact(context: Context) -> list[Stage]:
    return stages(ruled_model(context, context.family), context.cascade(exact_cascade), context)


def ruled_model(context: Context, family: Family) -> Model:
    """The context's model under the size rule that its options name."""
    penalised = context.options["size_rule"] == "penalised"
    return model_for(context, family.log_counts if penalised else None)


def stages(model: Model, cascade: Cascade, context: Context) -> list[Stage]:
    def stage(solver: DeviceSolver | HostSolver) -> Stage:
        footprint = model.problems * (context.family.graph.nodes + solver.footprint)
        if not isinstance(solver, HostSolver):
            return Stage(_Solve(model, solver), footprint, isinstance(model, Moving))
        host = HostStep(Weights(model), partial(_each, solver.solve), solver.block)
        return Stage(_Solve(model, solver.finish), footprint, isinstance(model, Moving), host)

    return [stage(solver) for solver in cascade]


@pytree
class Weights:
    model: Model

    def __call__(self, residuals: Residuals) -> Array:
        return self.model.weights(residuals)


@pytree
class _Solve:
    model: Model
    solver: Callable[..., Sets]

    def __call__(self, residuals: Residuals, *solved: Any) -> Verdict:
        inputs = jax.tree.map(merge_problems, (self.model.weights(residuals), *solved))
        return self.model.decide(self.solver(*inputs))


def merge_problems(array: Array) -> Array:
    """[…, problems, trials] as the […, draws] that solvers take."""
    return array.reshape(*array.shape[:-2], -1)


def _each(solve: Callable[[np.ndarray], Any], weights: np.ndarray) -> Any:
    solution = solve(weights.reshape(len(weights), -1))
    return jax.tree.map(lambda array: array.reshape(array.shape[:-1] + weights.shape[1:]), solution)
