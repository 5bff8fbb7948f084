"""The law `white` is the thesis's noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcbench.simulation import streams
from mcbench.simulation.noises.noise import Noise, Sampler

if TYPE_CHECKING:
    from jax import Array

    from mcbench.engine.random import Trials
    from mcbench.simulation.colour import Colour


@dataclass(frozen=True, kw_only=True)
class White(Noise):
    """The noise is independent and Gaussian."""

    name = "white"
    gaussian = white_gaussian = True

    def sampler(self, colour: Colour) -> Sampler:
        from jax.tree_util import Partial

        return Partial(_draw)


def _draw(trials: Trials, places: Array) -> Array:
    """Draw a standard normal at each place."""
    return trials.normal(streams.PROCESS, places)
