"""The law `student` is independent noise with heavy tails."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.errors import require_between
from mcbench.settings import setting
from mcbench.simulation import streams
from mcbench.simulation.noises.noise import Noise, Sampler

if TYPE_CHECKING:
    from jax import Array

    from mcbench.engine.random import Trials
    from mcbench.simulation.colour import Colour


@dataclass(frozen=True, kw_only=True)
class Student(Noise):
    """The noise has heavy tails, by Student's t."""

    name = "student"

    dof: float = setting(5, "the degrees of freedom, above 2")

    def __post_init__(self) -> None:
        """Check that the degrees of freedom are above 2, and keep them as a float."""
        object.__setattr__(self, "dof", require_between("dof", self.dof, 2, 1e4))

    def sampler(self, colour: Colour) -> Sampler:
        from jax.tree_util import Partial

        return Partial(_draw, np.float32(self.dof))


def _draw(dof: Array, trials: Trials, places: Array) -> Array:
    """Draw Student's t with a variance of one at each place, by Bailey's polar method."""
    import jax.numpy as jnp

    from mcbench.engine.random import sine_of_half_turn

    u, v = trials.uniforms(streams.PROCESS, places)
    return jnp.sqrt((dof - 2) * jnp.expm1(-2 / dof * jnp.log(u))) * sine_of_half_turn(v)
