"""These functions put a table's rows in the order of their times."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mcbench.files.notes import warn

_DAY = 86_400.0


def as_seconds(times: pd.Index) -> np.ndarray:
    """Return dates as seconds since 1970 and durations as seconds. Plain numbers stay as such."""
    if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return times.as_unit("us").asi8 / 1e6
    return np.asarray(times, float)


def counts_up(values: np.ndarray) -> bool:
    """Return whether numbers mostly step by 1. Joined or filtered tables break the count."""
    steps = np.diff(values)
    mostly = 2 * np.sum(np.abs(steps) == 1) >= len(steps)
    return bool(mostly and steps.all() and (values == np.floor(values)).all())


def row_order(times: pd.Index | None, lines: np.ndarray) -> slice | np.ndarray:
    """Order the rows oldest first, unless that would mix two stretches, as when clocks go back."""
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
    if times.is_unique and not _sorting_interleaves(seconds, steps):
        return times.argsort()
    line = lines[order][1 + np.argmax(steps < 0)]
    warn("The time goes back at line %d; rows keep their order.", line)
    return order


def _sorting_interleaves(seconds: np.ndarray, steps: np.ndarray) -> bool:
    """Return whether sorting by time would mix two stretches of rows, as in a repeated hour."""
    if np.sum(steps < 0) > max(1, len(steps) / 20) or len(steps) < 5:
        return False
    short = 0.75 * np.median(steps[steps > 0])
    return bool(np.sum(np.diff(np.sort(seconds)) < short) > np.sum((steps > 0) & (steps < short)))
