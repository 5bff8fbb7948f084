"""What a detector sees: the whitened frames z = o + n, in units of σ."""

from dataclasses import dataclass
from typing import Protocol

import jax.numpy as jnp
from jax import Array

from mcbench.engine.random import Trials


class Residuals(Protocol):
    """A block of trials. Summaries may be drawn directly, so ask for the one that is needed."""

    @property
    def trials(self) -> Trials: ...

    def frames(self) -> Array:
        """[nodes, frames, trials]"""

    def sums(self) -> Array:
        """[nodes, trials]: Σ z / √T"""

    def energies(self) -> Array:
        """[nodes, trials]: Σ z²"""


class Source(Protocol):
    """A pytree that draws the residuals of one hypothesis."""

    def footprint(self, needs_frames: bool) -> int:
        """About how many numbers a trial holds."""

    def __call__(self, trials: Trials) -> Residuals: ...


@dataclass(frozen=True)
class Frames:
    """Residuals given as frames."""

    trials: Trials
    z: Array

    def frames(self) -> Array:
        return self.z

    def sums(self) -> Array:
        return self.z.sum(axis=1) / self.z.shape[1] ** 0.5

    def energies(self) -> Array:
        return jnp.square(self.z).sum(axis=1)
