"""Detectors that relax and round."""

from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.graph_aware import ruled_model, stages
from mcbench.solvers import reference as pooled
from mcbench.solvers import relaxed as batched


def relaxed(context: Context) -> list[Stage]:
    options = context.options
    cascade = batched.relaxed(context.family, options["draws"], options["cut_form"])
    return stages(ruled_model(context, context.family), cascade, context)


def reference(context: Context) -> list[Stage]:
    arguments = (
        context.family,
        context.options["draws"],
        context.options["cut_form"],
        context.workers,
    )
    if context.model == "constant":
        cascade = pooled.lifted_reference(*arguments)
    else:
        cascade = pooled.reference(*arguments, exact_size=False)
    return stages(ruled_model(context, context.family), cascade, context)
