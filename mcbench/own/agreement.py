"""Tell whether a user's function gives the same answers, or like ones, even where it is random."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Ask = Callable[[], Float[np.ndarray, " trials"]]

_LARGEST = 1e300  # stands for infinity, and leaves room for differences
_ROUNDING = 1e-4  # of an answer's size: what another device or another order of sums may change
_NEGLIGIBLE = 1e-2  # of the spread between trials
_REPEATS = 24  # so many random differences have one sign once in eight million times
_SURE = 4.5  # standard deviations of a count
_SURELY_ALIKE, _SHUFFLES = 8, 200  # more of them, since a likeness has a longer tail


def always_differ(first: Ask, second: Ask) -> bool:
    """Return whether two ways of asking, in turn, give some answer higher every time, or lower."""
    is_higher = is_lower = np.True_
    for _ in range(_REPEATS):
        ours, theirs = _finite(first()), _finite(second())
        tolerance = _NEGLIGIBLE * np.median(np.abs(ours - np.median(ours))) + _ROUNDING * abs(ours)
        is_higher = is_higher & (theirs - ours > tolerance)
        is_lower = is_lower & (ours - theirs > tolerance)
        if not (is_higher | is_lower).any():
            return False
    return True


def as_numbers(values: np.ndarray) -> Float[np.ndarray, " trials"]:
    """Reduce each trial's answer to one number, so that answers can be compared.

    Sets of nodes become a number that changes with them.
    """
    if values.ndim == 1:
        return values
    sets = values.reshape(len(values), -1, values.shape[-1])
    place = 1 + np.arange(sets.shape[1])[:, None]
    return np.sin((sets + 1) * np.sqrt(place)).sum(axis=(1, 2))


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


def alike_within_calls(answers: Float[np.ndarray, "calls trials numbers"]) -> bool:
    """Return whether the trials of one call are far more alike than those of different calls.

    It is a permutation test on ranks, so it holds for any law of independent trials.
    """
    calls, trials, _ = answers.shape
    values = _finite(answers).reshape(calls * trials, -1)
    centred_ranks = np.array([np.sign(row - values).sum(axis=0) for row in values])
    likeness = centred_ranks @ centred_ranks.T

    def within(order: np.ndarray) -> float:
        """Sum the likeness of all pairs of trials that would share a call in this order."""
        groups = order.reshape(calls, trials)
        return likeness[groups[:, :, None], groups[:, None]].sum()

    rng = np.random.default_rng(0)
    by_chance = np.array([within(rng.permutation(len(values))) for _ in range(_SHUFFLES)])
    excess = within(np.arange(len(values))) - by_chance.mean()
    return bool(excess > _SURELY_ALIKE * by_chance.std() > 0)


def _is_one_sided(differences: np.ndarray) -> bool:
    """Return whether far more of the differences have one sign than chance would give."""
    signs = np.sign(differences)
    return bool(abs(signs.sum()) > _SURE * np.sqrt(np.count_nonzero(signs)))


def _finite(answers: np.ndarray) -> np.ndarray:
    """Replace infinities and NaN by huge numbers, so that answers can be subtracted."""
    return np.nan_to_num(answers.astype(float), nan=-2 * _LARGEST).clip(-2 * _LARGEST, _LARGEST)
