"""Finds the stored version of a user's function that still holds, so that no other is continued.

Series of one fingerprint form versions, which the tag `answers` in their keys tells apart. A
version holds if the files and variables that it read are unchanged, and if its kept trials come out
again. The second check sees what cannot be noted, such as a server or another release of a library.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count

import numpy as np

from mcbench.errors import InputError
from mcbench.own.agreement import as_numbers, reproduces
from mcbench.own.function import OwnFunction
from mcbench.results.rows import grouped
from mcbench.results.series import Series
from mcbench.studies.running import RunningPoint

log = logging.getLogger(__name__)

# A slow function replays only as many trials as take so long, or this share of its stored time.
_SECONDS, _SHARE = 5.0, 0.1
_FEWEST_TRIALS = 32  # of each series

# Runs so many of a series' first trials again, and returns their kept rows.
Replay = Callable[[Series, int], dict[str, np.ndarray]]


def current_version(
    point: RunningPoint, function: OwnFunction | None, stored: Sequence[Series], replay: Replay
) -> str:
    """Return the tag of the stored version that still holds, or else a new tag.

    `stored` are the point's series with the function's name, parameters and fingerprint. A built-in
    detector has no `function`. It is checked only under a user's measurement, and has no versions.
    """
    if function is None:
        if point.measurement and not _all_replay(stored, replay):
            raise InputError(
                f"Measurement {point.measurement.name!r} now gives other readings than in the "
                "stored trials, though its code is the same. Choose another `out`."
            )
        return ""
    latest_first = sorted(stored, key=lambda series: -(series.info.last_run or 0))
    versions, reasons = grouped(latest_first, lambda series: series.key.answers), []
    for tag, of_version in versions.items():
        if not (change := _change(function, of_version, replay)):
            return tag
        reasons.append(change)
    if not versions:
        return ""
    log.info("%s starts afresh, since %s changed.", function.name, reasons[0])
    return next(tag for tag in map(str, count(2)) if tag not in versions)


def _change(function: OwnFunction, stored: Sequence[Series], replay: Replay) -> str:
    """Name what has changed since the series of one version were run, or return ""."""
    notes = [series.info.reads or {} for series in stored]
    if changed := function.reads.changed_since(notes):
        return changed
    if not _all_replay(stored, replay):
        return "its answers"
    return function.reads.cached_otherwise(notes)  # only now, as the replay may read a file anew


def _all_replay(stored: Sequence[Series], replay: Replay) -> bool:
    """Return whether the kept rows of all these series come out again, in the time allowed."""
    seconds = max(_SECONDS, _SHARE * sum(series.tally.seconds for series in stored))
    return all(_replays(series, replay, seconds / len(stored)) for series in stored)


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
