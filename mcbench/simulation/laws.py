"""Draw from the law of a clean node's weight, and work out its quantiles."""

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
    """This is the standard normal law, which a sum over the frames has."""

    series: Float[Operand, "powers 2"]
    ends: ClassVar[int] = 2  # the lowest values matter as much as the highest

    @classmethod
    def standard(cls) -> "Normal":
        """Return the standard normal law, with the polynomials that give its quantiles."""
        return cls(_normal_series())

    def draw(self, trials: Trials, stream: int, place: Array) -> Array:
        """Draw one value for each place and trial."""
        return trials.normal(stream, place)

    def quantile(self, below: Array, above: Array) -> Array:
        """Return the value with these chances below and above it. Both keep their precision."""
        return _evaluate(self.series, below, above)


@pytree
class ChiSquare:
    """This is the chi-square law, which an energy has. Its methods are those of `Normal`."""

    series: Float[Operand, "powers 2"]  # of the logarithm
    degrees: int = static()
    ends: ClassVar[int] = 1

    @classmethod
    def of(cls, degrees: int) -> "ChiSquare":
        """Return the law with so many degrees of freedom."""
        return cls(_chi_square_series(degrees), degrees)

    def draw(self, trials: Trials, stream: int, place: Array) -> Array:
        """Draw one chi-square value for each place and trial."""
        return trials.chi_square(stream, place, self.degrees)

    def quantile(self, below: Array, above: Array) -> Array:
        """Return the chi-square value with these chances below and above it."""
        return jnp.exp(_evaluate(self.series, below, above))


Law = Normal | ChiSquare


@lru_cache
def _normal_series() -> np.ndarray:
    """Fit the polynomials for the normal quantile."""
    return _fit(special.ndtri, lambda above: -special.ndtri(above))


@lru_cache
def _chi_square_series(degrees: int) -> np.ndarray:
    """Fit the polynomials for the logarithm of the chi-square quantile."""
    return _fit(
        lambda below: np.log(2 * special.gammaincinv(degrees / 2, below)),
        lambda above: np.log(2 * special.gammainccinv(degrees / 2, above)),
    )


def _fit(*sides: Callable) -> np.ndarray:
    """Fit a polynomial to a law's quantiles on each side of its median, as [powers, sides].

    Each of `sides` maps the chance beyond a value to that value. The polynomial's variable is the
    fourth root of −log of that chance, scaled to [−1, 1].
    """
    place = chebyshev.chebpts1(_DEGREE + 1)
    tail = np.exp(-((_MIDDLE + _HALF * place) ** 4))
    values = np.stack([side(tail) for side in sides], axis=1)
    return polynomial.polyfit(place, values, _DEGREE).astype(np.float32)


def _evaluate(series: Float[Operand, "powers 2"], below: Array, above: Array) -> Array:
    """Return the quantile with these chances below and above it, from the fitted polynomials."""
    lower = below < above
    root = jnp.sqrt(jnp.sqrt(-jnp.log(jnp.where(lower, below, above))))
    place, total = (jnp.where(root < _FARTHEST, root, _FARTHEST) - _MIDDLE) / _HALF, jnp.zeros(())
    for power in range(_DEGREE, -1, -1):
        total = total * place + jnp.where(lower, series[power, 0], series[power, 1])
    return total
