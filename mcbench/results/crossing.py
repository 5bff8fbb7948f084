"""Finds the strength at which a detection rate reaches a target, from rates at a few strengths."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mcbench.results.metrics import Estimate

# The normal quantile of P_d is close to linear in a power of the strength: in its root where the
# attacked set is known, in the strength itself for the energy of a large graph, and in a
# negative power under heavy tails. The estimate takes the middle power, and the interval all.
_LOWEST_POWER, _POWER, _HIGHEST_POWER = -0.5, 0.5, 1.25
MAX_DISAGREEMENT = 1.21  # between the lowest and the highest power, for a number to be given


class Crossing(NamedTuple):
    """Holds the strength at which a rate reaches a target. An unbounded end is 0 or infinite."""

    value: float  # NaN where the strengths cannot settle it
    low: float  # its 95% interval; with no value, the strengths at which the rate is surely
    high: float  # under the target and surely over it
    below: float  # the two neighbouring strengths between which the measured rate crosses
    above: float


def crossing(strengths: np.ndarray, rates: Estimate, pfa: float, target: float) -> Crossing:
    """Return where the rates reach the target, by interpolating between two strengths.

    The strengths ascend. Those whose rate is NaN are passed over.
    """
    known = ~np.isnan(rates.value)
    # With no attack the rate is P_fa; the last entry stands for all that is beyond the strengths.
    strengths = np.concatenate([[0], strengths[known], [np.inf]])
    rate, low, high = (np.concatenate([[0], values[known], [1]]) for values in rates)
    floor = min(2 * pfa, (pfa + target) / 2)

    def between(step: int, values: np.ndarray, power: float) -> float:
        """Return where the rate reaches the target, between the strengths `step` and `step` + 1.

        The rate's normal quantile is taken as linear in the strength to this `power`.
        """
        ends, quantiles = (
            strengths[step : step + 2] ** power,
            special.ndtri(values[step : step + 2]),
        )
        share = (special.ndtri(target) - quantiles[0]) / (quantiles[1] - quantiles[0])
        return float((ends[0] + share * (ends[1] - ends[0])) ** (1 / power))

    def has_slope(step: int, values: np.ndarray) -> bool:
        """Tell whether the rates at the strengths `step` and `step` + 1 can be interpolated.

        They can if the first is clearly above P_fa, and the second is below 1.
        """
        return bool(values[step] > floor and values[step + 1] < 1)

    step = int(np.flatnonzero(rate < target)[-1])
    first, last = int(np.argmax(high >= target)) - 1, int(np.flatnonzero(low < target)[-1])
    bracket = Crossing(np.nan, *strengths[[first, last + 1, step, step + 1]].tolist())
    if not has_slope(step, rate):
        return bracket
    if between(step, rate, _HIGHEST_POWER) > MAX_DISAGREEMENT * between(step, rate, _LOWEST_POWER):
        return bracket
    return bracket._replace(
        value=between(step, rate, _POWER),
        low=between(first, high, _LOWEST_POWER) if has_slope(first, high) else bracket.low,
        high=between(last, low, _HIGHEST_POWER) if has_slope(last, low) else bracket.high,
    )
