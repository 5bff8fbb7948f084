"""What a detector sees: the whitened frames z = o + n, in units of σ."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Shaped

from mcbench.engine.random import Trials
from mcbench.ops.arrays import FEW_ROWS, Operand, barrier, rows_at
from mcbench.ops.top import Top
from mcbench.simulation.models import AttackModel


def over_frames(values: Array) -> Array:
    """The sum of [nodes, frames, trials], as [nodes, 1, trials]."""
    if values.shape[1] > FEW_ROWS:
        return values.sum(axis=1, keepdims=True)
    frames = jnp.split(barrier(values), values.shape[1], axis=1)
    return barrier(reduce(jnp.add, frames))


def of_instance(table: Shaped[Operand, "*shape instances"], trials: Trials | None) -> Array:
    """What each trial's own instance of the attack has, as [*shape, trials or 1]."""
    instances = table.shape[-1]
    if instances == 1 or trials is None:
        return jnp.asarray(table[..., :1])
    index = (trials.ids % np.uint32(instances)).astype(jnp.int32)
    rows = jnp.asarray(table).reshape(-1, instances)
    return barrier(jnp.take(rows, index, axis=1, mode="clip")).reshape(*table.shape[:-1], -1)


class Reads(NamedTuple):
    """What a detector needs of the residuals; by default, the frames."""

    model: AttackModel | None = None  # only this attack model's weights
    heaviest: int = 0  # only so many of those, and the heaviest of the others
    in_order: bool = True  # otherwise they may come with some lighter ones, and unsorted
    total_energy: bool = False  # only that
    attacked_alone: bool = False  # only the weights of the attacked nodes
    matched: bool = False  # only the residuals' component along the outliers


class Residuals:
    """A block of trials. Summaries may be drawn directly, so ask for the one that is needed."""

    trials: Trials | None  # None for recorded residuals

    def frames(self) -> Array:
        """[nodes, frames, trials]"""
        raise NotImplementedError

    def squares(self) -> Array:
        return jnp.square(self.frames())

    def sums(self) -> Array:
        """[nodes, trials]: Σ z / √T"""
        z = self.frames()
        return over_frames(z)[:, 0] / z.shape[1] ** 0.5

    def squared_sums(self) -> Array:
        """Return (Σ z)² / T for each node, as [nodes, trials]."""
        return jnp.square(self.sums())

    def along(self, members: Array, direction: Array) -> Float[Array, " trials"]:
        """Return the component along the outliers, whose direction is given for their nodes."""
        return (rows_at(self.frames(), members) * direction).sum(axis=(0, 1))

    def energies(self) -> Array:
        """[nodes, trials]: Σ z²"""
        return over_frames(self.squares())[:, 0]

    def total_energy(self) -> Float[Array, " trials"]:
        return self.energies().sum(axis=0)

    def of_attacked(self, weights: Array, attacked: Array) -> Array:
        """From a model's weights, those of the attacked nodes, as `Instances.laid_out` has them."""
        return rows_at(weights, attacked)

    def heaviest(self, reads: Reads) -> Top | None:
        """[count, problems, trials] of a model's weights, where that is cheaper than all."""
        return None


class Source(Protocol):
    """A pytree that draws the residuals of one hypothesis."""

    def footprint(self, reads: Reads) -> int:
        """About how many numbers a trial holds."""

    def __call__(self, trials: Trials) -> Residuals: ...


@dataclass(frozen=True)
class Frames(Residuals):
    """Residuals given as frames."""

    z: Float[Array, "nodes frames trials"]
    trials: Trials | None = None

    def frames(self) -> Array:
        return self.z
