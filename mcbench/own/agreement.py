"""Tell whether a user's function gives the same answers twice, even where it is random."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Ask = Callable[[], Float[np.ndarray, " trials"]]

_LARGEST = 1e300  # stands for infinity, and leaves room for differences
_ROUNDING = 1e-4  # of an answer's size: what another device or another order of sums may change
_NEGLIGIBLE = 1e-2  # of the spread between trials
_REPEATS = 12  # two sets of so many random answers lie apart once in a million times
_SURE = 4.5  # standard deviations of a count


def always_differ(first: Ask, second: Ask) -> bool:
    """Return whether two ways of asking about a few trials give other answers every time."""
    ours, theirs = [_finite(first())], [_finite(second())]
    spread = np.median(np.abs(ours[0] - np.median(ours[0])))
    tolerance = _NEGLIGIBLE * spread + _ROUNDING * np.abs(ours[0])
    while True:
        gap = np.maximum(np.min(ours, 0) - np.max(theirs, 0), np.min(theirs, 0) - np.max(ours, 0))
        if not (gap > tolerance).any():
            return False
        if len(ours) == _REPEATS:
            return True
        ours.append(_finite(first()))
        theirs.append(_finite(second()))


def reproduces(stored: Float[np.ndarray, " trials"], ask: Ask) -> bool:
    """Return whether the function, asked about the same trials, answers as it once did.

    A random function is asked twice. If it is unchanged, the stored answers and the second ones
    are alike in how they depart from the first, which two sign tests check.
    """
    stored, first = _finite(stored), _finite(ask())
    distance = np.abs(stored - np.median(stored))
    tolerance = _ROUNDING * (distance + np.median(distance))
    if (np.abs(first - stored) <= tolerance).all():
        return True
    second = _finite(ask())
    if (np.abs(first - second) <= tolerance).all():
        return False
    is_shifted = _is_one_sided(stored - first)
    is_farther = _is_one_sided(np.abs(stored - first) - np.abs(second - first))
    return not (is_shifted or is_farther)


def _is_one_sided(differences: np.ndarray) -> bool:
    """Return whether far more of the differences have one sign than chance would give."""
    signs = np.sign(differences)
    return bool(abs(signs.sum()) > _SURE * np.sqrt(np.count_nonzero(signs)))


def _finite(answers: np.ndarray) -> np.ndarray:
    """Replace infinities and NaN by huge numbers, so that answers can be subtracted."""
    return np.nan_to_num(answers.astype(float), nan=-2 * _LARGEST).clip(-2 * _LARGEST, _LARGEST)
