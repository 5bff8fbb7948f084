"""Put rows, whenever they were taken, on one even grid of frames.

A frame's place on the grid is its *moment*: a number of seconds, or of the units of a plain time
column, that rises from frame to frame even where the clock starts again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mcbench.files.tables.order import as_seconds
from mcbench.monitoring.graph_monitor.series import Frames, evenly, runs

HOUR, DAY = 3600.0, 86_400.0
MOST_LOST = 4  # frames in a row that are bridged; after a longer gap, prediction starts anew
RESTART = 1000  # steps that a clock which starts again is taken to have skipped
ROUND_STEPS = np.outer([1, 60, HOUR], [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 24, 30]).ravel()

Moments = Float[np.ndarray, " rows"]


@dataclass(frozen=True)
class TimeGrid:
    """A grid says which frame a row belongs to. The readings within a frame are averaged."""

    step: float = 1.0
    origin: float = 0.0  # the moment of any one frame
    lead: float = 0.5  # a frame takes the rows from so many steps before its moment
    rows: int = 1  # that a frame usually has
    in_seconds: bool = False  # whether the times are dates or durations, and not plain numbers

    @classmethod
    def learn(cls, values: Frames, times: pd.Index | None, step: float | None = None) -> TimeGrid:
        """Return the grid that fits these rows, with the given step or else their usual one."""
        if times is None:
            return cls()
        stamps = as_seconds(times)
        step = step or usual_step(values, stamps) or 1.0
        grid = cls(step, lead=1e-5, in_seconds=in_seconds(times))
        if (origin := _phase(stamps, step)) is not None:
            grid = replace(grid, origin=origin, lead=0.5)
        _, counts = np.unique(grid.snapped(stamps), return_counts=True)
        return replace(grid, rows=int(np.median(counts)))

    def in_phase_with(self, times: pd.Index) -> TimeGrid:
        """Return the grid, shifted if these times fall near the borders between its frames."""
        origin = _phase(as_seconds(times), self.step)
        if origin is None or self.rows > 1:
            return self
        is_near_edge = abs((origin - self.origin) / self.step % 1 - 0.5) < 0.25
        return replace(self, origin=origin, lead=0.5) if is_near_edge or self.lead < 0.5 else self

    def snapped(self, stamps: np.ndarray) -> Moments:
        """Round times, given as numbers, to the time of the frame that each falls in."""
        return self.origin + self.step * np.floor((stamps - self.origin) / self.step + self.lead)

    def moments(self, new: Rows, earlier: Rows | None = None, settled: float = -np.inf) -> Moments:
        """Return the time on the grid (the moment) of each new row, given the earlier rows.

        Dates say where a row belongs, whenever it comes. Other times only say how far it is from
        the row before, since they may start again. No row up to `settled` is among `earlier`.
        """
        moments = self.snapped(as_seconds(new.times))
        if isinstance(new.times, pd.DatetimeIndex):
            if new.times.tz is None and self.rows == 1 and self.step <= HOUR:
                self._unfold_repeated_hours(moments, new, earlier, settled)
            return moments
        last_stamp, last_moment = moments[0], 0.0
        if earlier is not None:
            last_stamp, last_moment = self.snapped(as_seconds(earlier.times[-1:]))[0], earlier.last
        steps = np.diff(moments, prepend=last_stamp)
        if isinstance(new.times, pd.TimedeltaIndex) and max(last_stamp, moments.max()) <= DAY:
            steps %= DAY
        return last_moment + np.where(steps < 0, RESTART * self.step, steps).cumsum()

    def _unfold_repeated_hours(
        self, moments: Moments, new: Rows, earlier: Rows | None, settled: float
    ) -> None:
        """Move the second pass of the hour that local clocks repeat to just after the first."""
        # Somewhere in the world, clocks go back at these hours of a weekend in these months.
        weekend = (moments // DAY + 3) % 7 >= 5
        at_night = weekend & np.isin(moments // HOUR % 24, (23, 0, 1, 2, 3))
        if not at_night.any():
            return
        at_night &= np.isin(pd.DatetimeIndex(new.times).month, (3, 4, 10, 11))
        rows = new if earlier is None else earlier.followed_by(new)
        first_new, all_slots = len(rows) - len(new), self.snapped(as_seconds(rows.times))
        for hour in np.unique(moments[at_night] // HOUR) * HOUR:
            within = np.flatnonzero(all_slots // HOUR * HOUR == hour)
            table, slots = pd.DataFrame(rows.values[within]), all_slots[within]
            # A second pass gives other readings for frames that have some already.
            again = (table - table.groupby(slots).transform("first")).abs().gt(0).any(axis=1)
            again = again.to_numpy() | (slots <= settled)
            if not again.any() or 2 * again.sum() * self.step <= slots[again].max() - hour:
                continue
            last_frame = slots.min() + self.step * ((hour + HOUR - slots.min() - 1e-3) // self.step)
            again &= within >= first_new
            share = (slots[again] - hour + self.step) / (HOUR + 2 * self.step)
            moments[within[again] - first_new] = last_frame + self.step * share

    def timeline(self, rows: Rows, previous: float = -np.inf, hold: bool = False) -> Timeline:
        """Average the rows of each frame. `previous` is the moment of the frame before them.

        Under `hold`, a frame without a row is one in which nothing changed, and is not lost.
        """
        values, times, moments = rows.values, rows.times, rows.moments
        if (np.diff(moments) <= 0).any():
            values = pd.DataFrame(values).groupby(moments).mean().to_numpy(copy=True)
            moments, first = np.unique(moments, return_index=True)
            times = times[first]
        if self.rows > 1 and self.in_seconds:
            stamps = as_seconds(times)
            times = times - pd.to_timedelta(stamps - self.snapped(stamps), "s").round("us")
        elapsed = np.maximum(np.rint(np.diff(moments, prepend=previous) / self.step), 1)
        if hold:
            elapsed[np.isfinite(elapsed)] = 1
        return Timeline(values, times, moments, elapsed)


@dataclass(frozen=True)
class Rows:
    """These are rows in the order in which they came. Rows without times are numbered."""

    values: Frames
    times: pd.Index
    moments: Moments  # NaN until a grid has placed them

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.moments)

    def __getitem__(self, chosen: Bool[np.ndarray, " rows"]) -> Rows:
        """Return the rows that a mask picks."""
        if chosen.all():
            return self
        return Rows(self.values[chosen], self.times[chosen], self.moments[chosen])

    @property
    def last(self) -> float:
        """Return the time on the grid of the row that came last."""
        return float(self.moments[-1])

    def followed_by(self, later: Rows) -> Rows:
        """Return these rows and then the later ones."""
        values = np.concatenate([self.values, later.values])
        return Rows(values, self.times.append(later.times), np.append(self.moments, later.moments))


@dataclass
class Timeline:
    """A timeline holds the frames that have a row, in order, and knows which ones were lost."""

    values: Frames
    times: pd.Index
    moments: Float[np.ndarray, " frames"]
    elapsed: Float[np.ndarray, " frames"]  # steps since the frame before; infinite for the first

    def __getitem__(self, part: slice) -> Timeline:
        """Return the timeline of the chosen frames."""
        return Timeline(self.values[part], self.times[part], self.moments[part], self.elapsed[part])

    @cached_property
    def breaks(self) -> Bool[np.ndarray, " frames"]:
        """Flag each frame that comes too long after the one before to be predicted from it."""
        return self.elapsed > MOST_LOST + 1

    @cached_property
    def places(self) -> Int[np.ndarray, " frames"]:
        """Return each frame's place once the lost ones are put in, up to `MOST_LOST` in a row."""
        taken = np.where(np.isinf(self.elapsed), 1, self.elapsed.clip(max=MOST_LOST + 1))
        return taken.cumsum().astype(int) - 1

    def with_lost(self, frames: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """Return an array of [frames, …] with a blank entry put in for each lost frame."""
        if self.places[-1] + 1 == len(frames):
            return frames
        whole = np.full((self.places[-1] + 1, *frames.shape[1:]), blank, frames.dtype)
        whole[self.places] = frames
        return whole

    def seconds(self) -> np.ndarray:
        """Return the time as a number for each frame, the lost ones included."""
        stamps = as_seconds(self.times)
        return np.interp(np.arange(self.places[-1] + 1), self.places, stamps)

    def spans(self, flagged: Bool[np.ndarray, " frames"]) -> list[str]:
        """Put each run of the flagged frames in words."""
        return spans(self.times, flagged)


def spans(times: pd.Index, flagged: Bool[np.ndarray, " rows"]) -> list[str]:
    """Put each run of the flagged rows in words, by its first and last time."""
    return [
        f"{times[start]}" if stop == start + 1 else f"{times[start]} to {times[stop - 1]}"
        for start, stop in zip(*runs(flagged), strict=True)
    ]


def _phase(stamps: np.ndarray, step: float) -> float | None:
    """Return the offset within a step at which the times cluster, or None if they do not."""
    mean = np.exp(2j * np.pi * (stamps % step) / step).mean()
    return round(float(np.angle(mean)) / (2 * np.pi), 2) * step if abs(mean) > 0.5 else None


def usual_step(values: Frames, stamps: np.ndarray) -> float | None:
    """Return the usual time between two readings of the fastest sensors, or None if none has two.

    Where the readings come unevenly, it is a round step if their mean interval allows that.
    """
    present = ~np.isnan(evenly(values[:100_000].T, 100))
    if present.all():
        present = present[:1]
    intervals = [np.diff(np.unique(stamps[:100_000][sensor])) for sensor in present]
    intervals = [some for some in intervals if len(some) >= max(map(len, intervals)) / 2]
    pooled = np.concatenate(intervals)
    if not len(pooled):
        return None
    short, usual = np.quantile(pooled, [0.1, 0.5], method="lower")
    if np.isclose(pooled, short, rtol=0.05).mean() > 0.2:  # the longer ones span blanks
        usual = short
    single = pooled[np.abs(pooled - usual) < usual / 2]
    mean, doubt = single.mean(), 4 * single.std() / len(single) ** 0.5
    nearest = ROUND_STEPS[np.abs(ROUND_STEPS - mean).argmin()]
    return float(nearest if abs(nearest - mean) < doubt else f"{mean:.7g}")


def in_seconds(times: pd.Index | None) -> bool:
    """Return whether the times are dates or durations, and not plain numbers."""
    return isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex)


def time_kind(times: pd.Index | None) -> str:
    """Return the kind of these times in words. Times of different kinds cannot be compared."""
    if times is None:
        return "no times"
    if isinstance(times, pd.DatetimeIndex):
        return "dates without a time zone" if times.tz is None else "dates with a time zone"
    if isinstance(times, pd.TimedeltaIndex):
        return "times without dates"
    return "plain numbers for times"
