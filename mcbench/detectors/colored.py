"""The detectors `colored` and `whitened` know the covariance of the noise."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float

from mcbench.detectors import graph_aware
from mcbench.detectors.correlated import SwapEffort, correlated_search, require_swaps
from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.set_likelihood import set_likelihood
from mcbench.graphs.products import Product, product
from mcbench.ops.arrays import Operand, floats, pytree
from mcbench.simulation.colour import Colour, mix_frames
from mcbench.simulation.residuals import Frames, Reads, Residuals
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.sets import HostSolver


def whitened(context: Context) -> list[Stage]:
    """Prepare the detector that whitens the residuals, and then runs `exact` on them.

    It treats the whitened coordinates as if they were nodes, as in the thesis's (7.19).
    """
    colour = _colour(context)
    whiten = _Whiten(product(colour.node_whitener), floats(colour.frame_whitener))
    return [
        replace(
            stage,
            decide=replace(whiten, then=stage.decide),
            reads=Reads(),
            host=stage.host
            and replace(stage.host, observe=replace(whiten, then=stage.host.observe)),
        )
        for stage in graph_aware.exact(context)
    ]


def colored(context: Context, name: str = "colored") -> list[Stage]:
    """Prepare the search for the set with the highest likelihood ratio in the coloured noise."""
    require_swaps(context, name, instead="whitened")
    colour = _colour(context)
    precision = (colour.node_whitener @ colour.node_whitener).tocsr()
    precision = precision.astype(np.float32)
    likelihood = set_likelihood(context.model, precision, product(precision), colour.frame_whitener)
    return correlated_search(context, precision, likelihood, SwapEffort())


def revision(context: Context) -> int:
    """Return the revision of `colored`, which is 2 where its starting sets come from the host."""
    return 2 if isinstance(exact(context.family)[0], HostSolver) else 1


def _colour(context: Context) -> Colour:
    """Return the colour of the context's noise, which is white if none is given."""
    return context.colour or Colour(context.family.graph, context.frames)


@pytree
class _Whiten:
    """This whitens the residuals, and then hands them to another function."""

    over_nodes: Product
    over_frames: Float[Operand, "frames frames"]
    then: Any = None

    def __call__(self, residuals: Residuals, *solved: Any) -> Any:
        """Whiten the residuals over nodes and frames, and return what `then` makes of them."""
        z = mix_frames(self.over_frames, self.over_nodes @ residuals.frames())
        return self.then(Frames(z, residuals.trials), *solved)
