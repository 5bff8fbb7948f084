"""A size rule chooses among the best sets of each size."""

from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import special

from mcbench.ops.arrays import Operand, barrier, larger, pytree, smaller, take

DESIGN_PFA = 0.01

# Knots in asinh((√energy − centre) / 4): dense where the rule is close, and reaching 10¹¹.
_KNOTS = np.linspace(-3.5, 12, 1536)
_TERMS = np.arange(40)


@pytree
class SizeRule:
    """A size rule scores the energy of the best set of each size, and the highest score wins.

    Far from the centre a score grows as half the squared distance, so only the rest is tabulated:
    nothing underflows, however strong the attack.
    """

    centre: Float[Operand, " sizes"]
    rest: Float[Operand, "sizes knots"]

    @classmethod
    def power(cls, degrees: np.ndarray) -> "SizeRule":
        """Return the thesis's size rule, which prefers the set that is least likely to be missed.

        Its score is −log of that chance, by the thesis's (4.48). `degrees` gives each size's
        degrees of freedom.
        """
        return cls._of([_power_row(int(d)) for d in degrees], 0)

    @classmethod
    def penalised(cls, degrees: np.ndarray, log_counts: np.ndarray) -> "SizeRule":
        """Return the size rule that scores a set by −log(p-value × the feasible sets of its size).

        For each size, `degrees` gives the degrees of freedom of a set's energy, and `log_counts`
        the log of the number of feasible sets.
        """
        return cls._of([_surprise_row(int(d)) for d in degrees], log_counts[:, None])

    @classmethod
    def _of(cls, rows: list[tuple[float, np.ndarray]], penalty: np.ndarray | int) -> "SizeRule":
        """Make a rule from each size's centre and table of scores, with `penalty` taken off."""
        centre, rest = map(np.array, zip(*rows, strict=True))
        return cls(centre.astype(np.float32), (rest - penalty).astype(np.float32))

    def __call__(self, energy: Array) -> Array:
        """Score [sizes, trials] energies. An energy of −inf, for no set, scores −inf."""
        distance = jnp.sqrt(larger(energy, 0)) - self.centre[:, None]
        knot = jnp.log(distance / 4 + jnp.sqrt(1 + distance**2 / 16))
        place = larger((knot - _KNOTS[0]) / (_KNOTS[1] - _KNOTS[0]), 0)
        # What comes before vectorises; the look-up cannot.
        place = barrier(smaller(place, len(_KNOTS) - 1.001))
        left = place.astype(jnp.int32)
        cell = left + len(_KNOTS) * np.arange(len(self.rest), dtype=np.int32)[:, None]
        low, high = barrier([take(self.rest.ravel(), cell + i) for i in (0, 1)])
        score = _half_square(distance) + low + (high - low) * (place - left)
        return jnp.where(energy > -jnp.inf, score, -jnp.inf)


def _half_square(distance: Any) -> Any:
    """Return half the square of a positive distance, and zero for a negative one."""
    return (distance * (distance > 0)) ** 2 / 2


@lru_cache(maxsize=4096)
def _power_row(degrees: int) -> tuple[float, np.ndarray]:
    """Tabulate the power rule's score for a set with so many degrees of freedom.

    Return the threshold's amplitude, on which the table is centred, and the table.
    """
    b = np.sqrt(special.chdtri(degrees, DESIGN_PFA))
    a = np.maximum(b + 4 * np.sinh(_KNOTS), 0)
    rest = np.empty(len(a))
    near = a < b + 8
    rest[near] = -np.log(special.chndtr(b * b, degrees, a[near] ** 2)) - _half_square(a[near] - b)
    # Marcum's series: 1 − Q = exp(−(a − b)² / 2) Σ (b / a)ⁿ ive(n, ab), from n = degrees / 2.
    ratio, x, orders = b / a[~near], a[~near] * b, degrees / 2 + _TERMS
    # ive is slow, so all orders but two come from its recurrence, which is stable downwards.
    above, bessel = special.ive(orders[-1] + 1, x), special.ive(orders[-1], x)
    total = bessel
    for order in orders[:0:-1]:
        above, bessel = bessel, above + 2 * order / x * bessel
        total = bessel + ratio * total
    rest[~near] = -orders[0] * np.log(ratio) - np.log(total)
    return b, rest


@lru_cache(maxsize=4096)
def _surprise_row(degrees: int) -> tuple[float, np.ndarray]:
    """Tabulate −log p of a chi-square with so many degrees; return the table's centre and it."""
    b = np.sqrt(degrees)
    a = np.maximum(b + 4 * np.sinh(_KNOTS), 0)
    shape, x = degrees / 2, a * a / 2
    log_p = np.empty(len(a))
    near = a < b + 20
    log_p[near] = np.log(special.gammaincc(shape, x[near]))
    # The asymptotic series of the incomplete gamma function.
    far = x[~near]
    series = 1 + np.cumprod((shape - 1 - _TERMS) / far[:, None], axis=1).sum(axis=1)
    log_p[~near] = (shape - 1) * np.log(far) - far + np.log(series) - special.gammaln(shape)
    return b, -log_p - _half_square(a - b)
