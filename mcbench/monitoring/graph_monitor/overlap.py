"""Which of the rows that a monitor is given it has judged before."""

from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from mcbench.monitoring.graph_monitor.clock import Clock, instants

REMEMBERED = 256  # rows
HOUR = 3600
CHANGEOVER_HOURS = (23, 0, 1, 2, 3)  # to which clocks are put back, somewhere in the world


def digests(values: np.ndarray, times: pd.Index | None) -> np.ndarray:
    """A number for each row, which tells it from other rows."""
    stamps = np.zeros(len(values)) if times is None else instants(times)
    if stamps.dtype.kind in "mM":
        stamps = stamps.astype(f"{stamps.dtype.kind}8[us]").astype(np.int64)
    # Single precision, as the same reading may be parsed or stored with other last digits.
    rows = np.nan_to_num(values, nan=1e38).clip(-1e38, 1e38).astype(np.float32)
    hashes = (
        blake2b(stamp.tobytes() + row.tobytes(), digest_size=8).digest()
        for stamp, row in zip(stamps.astype(float), rows, strict=True)
    )
    return np.frombuffer(b"".join(hashes), np.int64)


def new_rows(
    values: np.ndarray, times: pd.Index | None, seen: np.ndarray, last: Any, clock: Clock
) -> Bool[np.ndarray, " rows"]:
    """`seen` holds the digests of the latest rows, and `last` ends with the time of the last."""
    row = np.arange(len(values))
    if not len(seen):
        return row >= 0
    if times is None:
        return row >= _repeated_end(digests(values, None), seen)
    if not isinstance(times, pd.DatetimeIndex):  # such times may start again in each file
        return row > row[np.isin(digests(values, times), seen)].max(initial=-1)
    ahead = (instants(times) - instants(last)[-1]) / np.timedelta64(1, "s")
    # The hour before the clocks go back has later times than the rows after it.
    near, unseen = np.abs(ahead) <= HOUR, np.ones(len(row), bool)
    unseen[near] = ~np.isin(digests(values[near], times[near]), seen)
    step = clock.step or HOUR / REMEMBERED
    if HOUR / step > REMEMBERED:  # more rows than that may have been seen
        unseen &= row > row[~unseen].max(initial=-1)
    later = (ahead >= 0) if clock.repeats else (ahead > 0)
    for at in np.flatnonzero(unseen & near & ~later)[:REMEMBERED]:
        later[at] = _clocks_go_back(times[at], ahead[at], clock)
    return unseen & np.logical_or.accumulate(unseen & later)


def _clocks_go_back(time: pd.Timestamp, ahead: float, clock: Clock) -> bool:
    """Whether this row is the next one, in local times on the night when summer time ends."""
    step = clock.step or HOUR + ahead
    on_the_night = time.tz is None and time.hour in CHANGEOVER_HOURS and time.day_of_week >= 5
    on_the_night = on_the_night and time.month in (3, 4, 10, 11) and time.minute * 60 < step
    return bool(on_the_night and abs(HOUR + ahead - step) < step / 2)


def _repeated_end(given: np.ndarray, seen: np.ndarray) -> int:
    """Without times, rows are old if they repeat the last ones judged, in order.

    That proves nothing where rows repeat anyway, as those of switches or a frozen feed do.
    """
    if len(np.unique(seen)) <= len(seen) / 2:
        return 0
    for stop in np.flatnonzero(given == seen[-1])[::-1] + 1:
        repeated = seen[-min(stop, len(seen)) :]
        varied = (repeated != repeated[-1]).any()
        if varied and np.array_equal(given[stop - len(repeated) : stop], repeated):
            return int(stop)
    return 0
