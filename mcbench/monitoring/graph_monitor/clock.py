"""The steps between frames: which are usual, and which mean that frames are missing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcbench.monitoring.graph_monitor.series import column_quantiles, windows

DAY = 86_400.0
JUMP = 1.5  # usual steps between two rows, beyond which frames are missing
UNEVEN_JUMP = 2.5  # the same for a logger whose step is sometimes twice as long
UNEVEN_SHARE = 0.005  # of the history's steps: so many double ones are part of what is normal
RECENT_STEPS = 15


@dataclass(frozen=True)
class Clock:
    step: float | None = None  # the usual one in seconds; None without dates or times of day
    seconds: float | None = None  # from frame to frame on average
    jump: float = JUMP
    repeats: bool = False  # whether it is so coarse that frames share a time

    @classmethod
    def of(cls, times: pd.Index | None) -> "Clock":
        if times is None or (usual := usual_step(times)) is None:
            return cls()
        steps = steps_between(times)
        double = (steps > JUMP * usual) & (steps <= UNEVEN_JUMP * usual)
        jump = UNEVEN_JUMP if double.mean() >= UNEVEN_SHARE else JUMP
        repeats = bool((steps == 0).mean() >= UNEVEN_SHARE)
        if not in_seconds(times):
            return cls(None, None, jump, repeats)
        seconds = steps[(steps >= 0) & (steps <= jump * usual)].mean()
        return cls(usual, float(seconds), jump, repeats)

    def jumps(self, times: pd.Index, recent: np.ndarray) -> np.ndarray:
        """For each step, whether frames are missing. A repeated time is no jump.

        Where the history gives no step, the usual one is the median of the last few. `recent`
        holds those from one call to the next.
        """
        steps = steps_between(times)
        if self.step is not None and in_seconds(times):
            return (steps < 0) | (steps > self.jump * self.step)
        jumps, forward = steps < 0, steps > 0
        if forward.any():
            known = np.concatenate([recent, steps[forward]])
            recent[:] = known[-RECENT_STEPS:]
            (usual,) = column_quantiles(windows(known[1:], RECENT_STEPS).T, 0.499)
            jumps[forward] = steps[forward] > self.jump * usual
        return jumps


def no_steps() -> np.ndarray:
    return np.full(RECENT_STEPS, np.nan)


def in_seconds(times: pd.Index | None) -> bool:
    return isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex)


def instants(times: pd.Index) -> np.ndarray:
    """As a NumPy array; dates with a time zone are in UTC."""
    if isinstance(times, pd.DatetimeIndex) and times.tz is not None:
        times = times.tz_convert(None)
    return times.to_numpy()


def steps_between(times: pd.Index) -> np.ndarray:
    """From each frame to the next: seconds, or the units of plain numbers."""
    if not in_seconds(times):
        return np.diff(np.asarray(times, float))
    seconds = np.diff(instants(times)) / np.timedelta64(1, "s")
    if isinstance(times, pd.TimedeltaIndex) and times.max().total_seconds() <= DAY:
        # Times of day start again at midnight.
        return np.where(seconds < 0, seconds % DAY, seconds)
    return seconds


def usual_step(times: pd.Index) -> float | None:
    steps = steps_between(times)
    return float(np.quantile(steps[steps > 0], 0.5, method="lower")) if (steps > 0).any() else None


def time_kind(times: pd.Index | None) -> str:
    """In words. Times of different kinds cannot be compared."""
    if isinstance(times, pd.DatetimeIndex):
        return "dates without a time zone" if times.tz is None else "dates with a time zone"
    if isinstance(times, pd.TimedeltaIndex):
        return "times without dates"
    return "no times" if times is None else "plain numbers for times"


def epoch_seconds(dates: pd.Index) -> np.ndarray:
    return (instants(dates) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
