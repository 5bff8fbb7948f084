"""Detectors that relax and round."""

from collections.abc import Callable
from functools import partial

from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.graph_aware import ruled_model, stages
from mcbench.solvers.relaxed import batched
from mcbench.solvers.relaxed import reference as pooled
from mcbench.solvers.sets import Cascade


def relaxed(context: Context) -> list[Stage]:
    return _stages(batched.relaxed, context)


def revision(context: Context) -> int:
    """Return the revision of `relaxed`, whose solver and search for regions have changed twice."""
    return 3


def reference(context: Context) -> list[Stage]:
    if context.model.signed:
        return _stages(partial(pooled.lifted_reference, workers=context.workers), context)
    return _stages(partial(pooled.reference, workers=context.workers, exact_size=False), context)


def _stages(solver: Callable[..., Cascade], context: Context) -> list[Stage]:
    solver = partial(solver, draws=context.options["draws"], cut_form=context.options["cut_form"])
    return stages(ruled_model(context, context.family), context.cascade(solver), context)
