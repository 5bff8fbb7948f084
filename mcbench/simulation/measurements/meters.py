"""The class `Meters` states what a measurement provides once it is put on a graph."""

from typing import Any, Protocol

import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import sparse

from mcbench.ops.arrays import Operand
from mcbench.simulation.instances import Instances
from mcbench.simulation.residuals import Residuals, Source, over_frames


class MeteredSource(Source, Protocol):
    """This source draws the meters' readings with no attack, and can be put under attack."""

    def at_strength(self, instances: Instances, onr: float, nodes: int) -> Source:
        """Return the source under the attack for which it was made, at this strength."""


class Meters:
    """Meters turn the outliers on one graph's nodes into readings.

    A subclass promises that a trial's readings depend on its key and its index alone, and that
    `identity` changes whenever they would.
    """

    count: int
    identity: dict[str, Any]  # their part of the point's name

    @property
    def matrix(self) -> sparse.csr_array:
        """Return H, as meters × nodes, or refuse if the readings are not linear in the outliers."""
        raise NotImplementedError

    def measured(self, instances: Instances) -> Instances:
        """Return the instances with the energy that each adds to these meters' readings."""
        return instances

    def null(self, instances: Instances, literally: bool) -> MeteredSource:
        """Return the source with no attack, which can then be given these instances.

        `literally` rules out any short cut, so that each noise is drawn as the model has it.
        """
        raise NotImplementedError

    def gaussian_null(self, instances: Instances, knows_colour: bool) -> Source:
        """Return the null as a detector's own model has it: Gaussian, and white or coloured."""
        raise NotImplementedError

    def like_readings(self, normals: Float[np.ndarray, "trials frames meters"]) -> np.ndarray:
        """Shift and scale normals to the range of the readings, to try a user's detector on."""
        return normals


class MeterResiduals(Residuals):
    """This holds a block of linear readings z = Ho + n, where n has the covariance Σ.

    Its `frames` are the nodes' scores b_i / √Q_ii, with b = HᵀΣ⁻¹z and Q = HᵀΣ⁻¹H. With no attack,
    each is a standard normal.
    """

    def total_energy(self) -> Array:
        return over_frames(self.readings() ** 2).sum(axis=(0, 1))

    def matched(self) -> Float[Array, " trials"]:
        """Return aᵀΣ⁻¹z for the signal a of each trial's own instance, at a variance of one."""
        raise NotImplementedError

    def unexplained(self, basis: Float[Operand, "meters columns"]) -> Float[Array, " trials"]:
        """Return ‖z − HH⁺z‖² over all frames, given that HH⁺ is basis · basisᵀ."""
        raise NotImplementedError
