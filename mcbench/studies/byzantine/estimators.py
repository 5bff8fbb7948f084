"""Defines what every built-in estimator sees and gives. Trials lie along the first axis.

All is in units of an honest sensor's error, σ₁ / √repeats, and in the coordinates of H's left
singular vectors U. An estimator gives its error rather than its estimate, so that float32 loses
nothing under a strong signal.
"""

from typing import Any, NamedTuple

from jax import Array
from jaxtyping import Float

from mcbench.ops.arrays import Operand


class Coefficients(NamedTuple):
    """Holds the least-squares fit Uᵀz, which is `signal + noise`."""

    signal: Float[Operand, " parameters"]
    noise: Array  # [trials, parameters]
    variance: Float[Operand, " *cells"]  # of the noise, as the fusion centre assumes it


class Mixture(NamedTuple):
    """Holds each kind of sensor's share and noise level, the honest kind first."""

    fractions: Float[Operand, "*cells groups"]
    scales: Float[Operand, "*cells groups"]


class SensorReadings(NamedTuple):
    """Holds what an estimator that weights the sensors sees of each of them."""

    basis: Float[Operand, "sensors parameters"]  # U, [sensors, parameters]
    noise: Array  # [trials, sensors], of each sensor's mean
    scatter: Any  # the squared deviations of its measurements from that mean, over σ₁²
    scales: Any  # its true noise level, which only the bound may use
    mixture: Mixture
    repeats: int


class EstimatorOutput(NamedTuple):
    """Holds an estimator's error in each trial, and whatever else it reports."""

    error: Array  # [trials, parameters]
    rank: Array | None = None
    mse_estimate: Array | None = None
    suspicion: Array | None = None  # [trials, sensors]: the probability of being attacked
    converged: Array | None = None
