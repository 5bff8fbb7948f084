"""Checks that a user's function still gives the answers that are stored under its name.

Its fingerprint cannot see a file or a variable of the environment that it reads while it runs. So
the kept trials are run again before their counts are used.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from mcbench.own.agreement import as_numbers, reproduces
from mcbench.results.series import Series

log = logging.getLogger(__name__)

# A slow function replays only as many trials as take so long, or this share of its stored time.
_SECONDS, _SHARE = 5.0, 0.1
_FEWEST_TRIALS = 32  # of each series

# Runs so many of a series' first trials again, and returns their kept rows.
Replay = Callable[[Series, int], dict[str, np.ndarray]]


def valid_suffix(
    name: str,
    stored_under: Callable[[str], Sequence[Series]],
    replay: Replay,
    agrees_otherwise: Callable[[Series], bool] = lambda series: True,
) -> str:
    """Return the suffix that keeps a user's function apart from stored runs of other versions.

    It goes on the `answers` of the series' key. The suffix is the first of "", " 2", " 3" and so on
    whose series the function reproduces, or that has none. `stored_under` gives the function's
    series that have a suffix, and `name` is for the log. `agrees_otherwise` is a further check of
    each series.
    """
    version, suffix = 1, ""
    while stored := stored_under(suffix):
        seconds = max(_SECONDS, _SHARE * sum(series.tally.seconds for series in stored))
        replays = (_replays(series, replay, seconds / len(stored)) for series in stored)
        if all(map(agrees_otherwise, stored)) and all(replays):
            return suffix
        version += 1
        suffix = f" {version}"
    if suffix:
        log.info("%s answers otherwise than in its stored trials, and starts afresh.", name)
    return suffix


def _replays(series: Series, replay: Replay, seconds: float) -> bool:
    """Return whether the kept rows of a series come out again, in about so many seconds' trials."""
    tally = series.tally
    if not tally.rows:  # nothing shows that its counts still hold
        return False
    kept = min(len(values) for values in tally.rows.values())
    trials = int(min(kept, max(seconds * tally.trials / tally.seconds, _FEWEST_TRIALS)))

    @cache
    def rows_of(attempt: int) -> dict[str, np.ndarray]:
        """Run the first trials again and return their rows, once for each number of attempt."""
        return replay(series, trials)

    def agrees(row: str) -> bool:
        """Tell whether the stored row with this name comes out again, in two attempts."""
        attempts = iter(range(2))
        stored = as_numbers(tally.rows[row][:trials])
        return reproduces(stored, lambda: as_numbers(rows_of(next(attempts))[row]))

    return rows_of(0).keys() == tally.rows.keys() and all(map(agrees, tally.rows))
