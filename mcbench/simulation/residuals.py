"""What a detector sees: the whitened frames z = o + n, in units of σ."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from mcbench.engine.random import Trials


class Reads(NamedTuple):
    """What a detector needs of the residuals; by default, the frames."""

    model: str | None = None  # only this attack model's weights
    heaviest: int = 0  # only so many of those, and the heaviest of the others


class Residuals:
    """A block of trials. Summaries may be drawn directly, so ask for the one that is needed."""

    trials: Trials

    def frames(self) -> Array:
        """[nodes, frames, trials]"""
        raise NotImplementedError

    def squares(self) -> Array:
        return jnp.square(self.frames())

    def sums(self) -> Array:
        """[nodes, trials]: Σ z / √T"""
        z = self.frames()
        return z.sum(axis=1) / z.shape[1] ** 0.5

    def energies(self) -> Array:
        """[nodes, trials]: Σ z²"""
        return self.squares().sum(axis=1)

    def contenders(self, reads: Reads) -> tuple[Array, Array] | None:
        """A few weights and their nodes, as [rows, problems, trials], that include all that is
        read; None where they cost as much as all the weights."""
        return None


class Source(Protocol):
    """A pytree that draws the residuals of one hypothesis."""

    def footprint(self, reads: Reads) -> int:
        """About how many numbers a trial holds."""

    def __call__(self, trials: Trials) -> Residuals: ...


@dataclass(frozen=True)
class Frames(Residuals):
    """Residuals given as frames."""

    trials: Trials
    z: Array

    def frames(self) -> Array:
        return self.z
