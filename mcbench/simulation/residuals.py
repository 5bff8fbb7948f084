"""Residuals are what a detector sees: the whitened frames z = o + n, in units of σ."""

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
    """Add [nodes, frames, trials] values up over the frames, into [nodes, 1, trials]."""
    if values.shape[1] > FEW_ROWS:
        return values.sum(axis=1, keepdims=True)
    frames = jnp.split(barrier(values), values.shape[1], axis=1)
    return barrier(reduce(jnp.add, frames))


def of_instance(table: Shaped[Operand, "*shape instances"], trials: Trials | None) -> Array:
    """Look up what each trial's own instance of the attack has, as [*shape, trials or 1]."""
    instances = table.shape[-1]
    if instances == 1 or trials is None:
        return jnp.asarray(table[..., :1])
    index = (trials.ids % np.uint32(instances)).astype(jnp.int32)
    rows = jnp.asarray(table).reshape(-1, instances)
    return barrier(jnp.take(rows, index, axis=1, mode="clip")).reshape(*table.shape[:-1], -1)


def places(rows: int, columns: int) -> Array:
    """Number the entries of a [rows, columns] draw, so that each gets its own random number."""
    return jnp.arange(rows * columns).reshape(rows, columns)


class Reads(NamedTuple):
    """This says what a detector needs of the residuals. By default it needs the frames."""

    model: AttackModel | None = None  # only this attack model's weights
    heaviest: int = 0  # only so many of those, and the heaviest of the others
    in_order: bool = True  # otherwise they may come with some lighter ones, and unsorted
    total_energy: bool = False  # only that
    attacked_alone: bool = False  # only the weights of the attacked nodes
    matched: bool = False  # only the residuals' component along the outliers


class Residuals:
    """This holds the residuals of a block of trials.

    A summary may be drawn directly, so ask for the one that is needed. A subclass gives `frames`,
    and promises that any summary that it overrides is that of the same frames.
    """

    trials: Trials | None  # None for recorded residuals

    def frames(self) -> Array:
        """Return the residual of each node and frame, as [nodes, frames, trials]."""
        raise NotImplementedError

    def readings(self) -> Array:
        """Return what a user's detector gets, as [meters, frames, trials].

        Where each node is its own meter, those are the frames.
        """
        return self.frames()

    def squares(self) -> Array:
        """Return the square of each residual, as [nodes, frames, trials]."""
        return jnp.square(self.frames())

    def sums(self) -> Array:
        """Return Σ z / √T for each node, as [nodes, trials]."""
        z = self.frames()
        return over_frames(z)[:, 0] / z.shape[1] ** 0.5

    def squared_sums(self) -> Array:
        """Return (Σ z)² / T for each node, as [nodes, trials]."""
        return jnp.square(self.sums())

    def along(self, members: Array, direction: Array) -> Float[Array, " trials"]:
        """Return each trial's inner product of the `members`' residuals with `direction`."""
        return (rows_at(self.frames(), members) * direction).sum(axis=(0, 1))

    def energies(self) -> Array:
        """Return Σ z² for each node, as [nodes, trials]."""
        return over_frames(self.squares())[:, 0]

    def total_energy(self) -> Float[Array, " trials"]:
        """Return the sum of all squared residuals of each trial."""
        return self.energies().sum(axis=0)

    def of_attacked(self, weights: Array, attacked: Array) -> Array:
        """Pick the attacked nodes' rows from the weights, in the order of `attacked`."""
        return rows_at(weights, attacked)

    def heaviest(self, reads: Reads) -> Top | None:
        """Return a model's heaviest weights, or None if they are no cheaper than all of them."""
        return None


class Source(Protocol):
    """A source is a pytree that draws the residuals of one hypothesis."""

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds, for a detector that reads so much."""

    def __call__(self, trials: Trials) -> Residuals:
        """Draw the residuals of these trials."""


@dataclass(frozen=True)
class Frames(Residuals):
    """These residuals are given as whole frames."""

    z: Float[Array, "nodes frames trials"]
    trials: Trials | None = None

    def frames(self) -> Array:
        return self.z
