"""The laws of a clean node's weight: to draw from, and to invert."""

from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.polynomial import chebyshev, polynomial
from scipy import special

from mcbench.engine.random import Trials
from mcbench.ops.arrays import Operand, pytree, static

# On each side of the median, a quantile is a polynomial in the fourth root of −log(tail), out to a
# tail of e⁻⁵⁰. The tail beyond the value that it gives is right to 1 part in 10,000.
_NEAREST, _FARTHEST = 0.69**0.25, 50**0.25
_MIDDLE, _HALF = (_FARTHEST + _NEAREST) / 2, (_FARTHEST - _NEAREST) / 2
_DEGREE = 13


@pytree
class Normal:
    series: Float[Operand, "powers 2"]
    ends: ClassVar[int] = 2  # the lowest values matter as much as the highest

    @classmethod
    def standard(cls) -> "Normal":
        return cls(_normal_series())

    def draw(self, trials: Trials, stream: int, place: Array) -> Array:
        return trials.normal(stream, place)

    def quantile(self, below: Array, above: Array) -> Array:
        """From both tails' probabilities, so that neither is rounded away."""
        return _evaluate(self.series, below, above)


@pytree
class ChiSquare:
    series: Float[Operand, "powers 2"]  # of the logarithm
    degrees: int = static()
    ends: ClassVar[int] = 1

    @classmethod
    def of(cls, degrees: int) -> "ChiSquare":
        return cls(_chi_square_series(degrees), degrees)

    def draw(self, trials: Trials, stream: int, place: Array) -> Array:
        return trials.chi_square(stream, place, self.degrees)

    def quantile(self, below: Array, above: Array) -> Array:
        return jnp.exp(_evaluate(self.series, below, above))


Law = Normal | ChiSquare


@lru_cache
def _normal_series() -> np.ndarray:
    return _fit(special.ndtri, lambda above: -special.ndtri(above))


@lru_cache
def _chi_square_series(degrees: int) -> np.ndarray:
    return _fit(
        lambda below: np.log(2 * special.gammaincinv(degrees / 2, below)),
        lambda above: np.log(2 * special.gammainccinv(degrees / 2, above)),
    )


def _fit(*sides: Callable) -> np.ndarray:
    """[powers, sides] coefficients, from each side's quantile as a function of its tail."""
    place = chebyshev.chebpts1(_DEGREE + 1)
    tail = np.exp(-((_MIDDLE + _HALF * place) ** 4))
    values = np.stack([side(tail) for side in sides], axis=1)
    return polynomial.polyfit(place, values, _DEGREE).astype(np.float32)


def _evaluate(series: Float[Operand, "powers 2"], below: Array, above: Array) -> Array:
    lower = below < above
    root = jnp.sqrt(jnp.sqrt(-jnp.log(jnp.where(lower, below, above))))
    place, total = (jnp.where(root < _FARTHEST, root, _FARTHEST) - _MIDDLE) / _HALF, jnp.zeros(())
    for power in range(_DEGREE, -1, -1):
        total = total * place + jnp.where(lower, series[power, 0], series[power, 1])
    return total
