"""The class `Noise` states what every law of the noise provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from mcbench.settings import declared

if TYPE_CHECKING:
    from jax import Array

    from mcbench.engine.random import Trials
    from mcbench.graphs.graph import Graph
    from mcbench.simulation.colour import Colour

# A pytree: from the trials and [nodes, frames] places to [nodes, frames, trials] noise.
Sampler: TypeAlias = Callable[["Trials", "Array"], "Array"]


@dataclass(frozen=True, kw_only=True)
class Noise:
    """A law of the noise says how the noise of each node and frame is drawn.

    A subclass gives `name` and `sampler`, and `colour` if its noise is correlated. It promises
    that:

    - the noise has a mean of zero, and its variance, averaged over the nodes, is one;
    - its covariance is the one that `colour` returns;
    - a trial's noise comes from the stream `streams.PROCESS` of that trial alone, so that it is the
      same in any block;
    - it is Gaussian if it says so, and all that changes it is a `setting`.
    """

    name: ClassVar[str]
    gaussian: ClassVar[bool] = False  # then its colour tells all about it
    white_gaussian: ClassVar[bool] = False  # then residuals need no trajectory

    def colour(self, graph: Graph, frames: int) -> Colour:
        """Return the noise's covariance, which the detectors `colored` and `whitened` know."""
        from mcbench.simulation.colour import Colour

        return Colour(graph, frames)

    def sampler(self, colour: Colour) -> Sampler:
        """Return the pytree that draws this noise, given what `colour` returned."""
        raise NotImplementedError

    def identity(self, colour: Colour) -> dict[str, Any]:
        """Return the law's settings as they stand in a point's name."""
        return {field.name: getattr(self, field.name) for field in declared(self)}
