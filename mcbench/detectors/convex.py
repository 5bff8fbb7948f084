"""These detectors relax the search for a set to a convex problem, and round its solution."""

from collections.abc import Callable
from functools import partial

from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.graph_aware import ruled_model, stages
from mcbench.simulation.models import CONSTANT
from mcbench.solvers.relaxed import batched
from mcbench.solvers.relaxed import reference as pooled
from mcbench.solvers.sets import Cascade


def relaxed(context: Context) -> list[Stage]:
    """Prepare the thesis's relaxation, solved for a whole block of trials on the device."""
    return _stages(batched.relaxed, context)


def revision(context: Context) -> int:
    """Return the revision of `relaxed`'s answers, by which stored results are told apart."""
    return 3


def reference(context: Context) -> list[Stage]:
    """Prepare the thesis's own method, which a pool of processes solves in cvxpy."""
    if context.model == CONSTANT:  # the thesis relaxes this model's problem in a lifted form
        return _stages(partial(pooled.lifted_reference, workers=context.workers), context)
    return _stages(partial(pooled.reference, workers=context.workers, exact_size=False), context)


def _stages(solver: Callable[..., Cascade], context: Context) -> list[Stage]:
    """Join a solver that relaxes and rounds to the context's model, with the context's options."""
    solver = partial(solver, draws=context.options["draws"], cut_form=context.options["cut_form"])
    return stages(ruled_model(context, context.family), context.cascade(solver), context)
