"""The order of a table's rows in time."""

from __future__ import annotations

import logging

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)

_DAY = 86_400.0


def as_seconds(times: pd.Index) -> np.ndarray:
    """Since 1970 for dates. Plain numbers stay as they are."""
    if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return times.as_unit("us").asi8 / 1e6
    return np.asarray(times, float)


def row_order(times: pd.Index | None, lines: np.ndarray) -> slice | np.ndarray:
    """Oldest first, unless sorting would mix two stretches, as it would when clocks go back."""
    if times is None or times.is_monotonic_increasing:
        return slice(None)
    seconds = as_seconds(times)
    steps = np.diff(seconds)
    if isinstance(times, pd.TimedeltaIndex) and seconds.max() <= _DAY:
        # Times of day start again at midnight.
        return slice(None, None, -1 if np.mean(steps % _DAY > _DAY / 2) > 0.5 else 1)
    order = slice(None, None, -1 if np.sum(steps < 0) > 3 * np.sum(steps > 0) else 1)
    steps = np.diff(seconds[order])
    if (steps >= 0).all():
        return order
    # A count that goes back once or twice has started again.
    restarts = not isinstance(times, pd.DatetimeIndex) and np.sum(steps < 0) < len(steps) / 20
    if times.is_unique and not restarts and not _sorting_interleaves(seconds, steps):
        return times.argsort()
    line = lines[order][1 + np.argmax(steps < 0)]
    log.warning("The time goes back at line %d; rows keep their order.", line)
    return order


def _sorting_interleaves(seconds: np.ndarray, steps: np.ndarray) -> bool:
    """Late rows fall into gaps, but the rows of a repeated hour fall between others."""
    if np.sum(steps < 0) > max(1, len(steps) / 20) or len(steps) < 5:
        return False
    short = 0.75 * np.median(steps[steps > 0])
    return bool(np.sum(np.diff(np.sort(seconds)) < short) > np.sum((steps > 0) & (steps < short)))
