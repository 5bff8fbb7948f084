"""What every law of the noise provides."""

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
    """Each law has a mean variance of one."""

    name: ClassVar[str]
    gaussian: ClassVar[bool] = False  # then its colour tells all about it
    white_gaussian: ClassVar[bool] = False  # then residuals need no trajectory

    def colour(self, graph: Graph, frames: int) -> Colour:
        """Its covariance, which the detectors `colored` and `whitened` know."""
        from mcbench.simulation.colour import Colour

        return Colour(graph, frames)

    def sampler(self, colour: Colour) -> Sampler:
        raise NotImplementedError

    def identity(self, colour: Colour) -> dict[str, Any]:
        """Its settings as they stand in a point's name."""
        return {one.name: getattr(self, one.name) for one in declared(self)}
