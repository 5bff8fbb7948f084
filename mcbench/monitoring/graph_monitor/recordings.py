"""Tables of readings as frames in order of time."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, require_choice
from mcbench.files.tables.readings import Readings, folded, read_table
from mcbench.files.tables.times import AmbiguousDates, is_date
from mcbench.monitoring.graph_monitor.settings import Settings

log = logging.getLogger(__name__)

DAY = 86_400.0
JUMP = 1.5  # usual steps between two rows, beyond which frames are missing
_SENSOR_KEY = re.compile(
    r"(tag|sensor|node|bus|station|site|device|meter|point|channel|signal|variable|metric|name|id)"
    r"[\W_]*(name|id|no)?"
)


@dataclass
class Recording:
    label: str  # for messages
    values: np.ndarray  # [frames, columns], NaN where a reading is missing
    names: list[str] | None
    times: pd.Index | None
    text: list[str]  # the columns that hold no readings

    @cached_property
    def _steps(self) -> np.ndarray:
        """From each frame to the next: seconds, or the units of plain numbers."""
        if self.times is None:
            return np.ones(len(self.values) - 1)
        steps = self.times[1:] - self.times[:-1]
        if not isinstance(steps, pd.TimedeltaIndex):
            return np.asarray(steps)
        seconds = np.asarray(steps.total_seconds())
        return seconds % DAY if isinstance(self.times, pd.TimedeltaIndex) else seconds

    @cached_property
    def breaks(self) -> np.ndarray:
        """Whether a frame has no predecessor. A repeated time is none: clocks may be coarse."""
        forward = self._steps[self._steps > 0]
        usual = np.quantile(forward, 0.5, method="lower") if len(forward) else 0
        return np.append(True, (self._steps < 0) | (self._steps > JUMP * usual))

    @property
    def seconds(self) -> float | None:
        """From one frame to the next, where the times are dates or times of day."""
        steps = self._steps[~self.breaks[1:]]
        timed = isinstance(self.times, pd.DatetimeIndex | pd.TimedeltaIndex)
        return float(steps.mean()) if timed and steps.any() else None

    def keep(self, columns: np.ndarray) -> None:
        """Only these columns, in this order; −1 gives a column of gaps."""
        if not np.array_equal(columns, np.arange(self.values.shape[1])):
            self.values = self.values.take(columns, axis=1)
            self.values[:, columns < 0] = np.nan
            self.names = self.names and [self.names[column] for column in columns]


def read_recordings(settings: Settings) -> list[Recording]:
    """The readings, followed by the history if there is one."""
    sources = {"the readings": settings.readings, "the history": settings.history}
    sources = {role: s for role, s in sources.items() if s is not None or role == "the readings"}
    tables = _read_tables(sources, settings)
    columns = {folded(name): name for t in tables.values() for name in (*(t.names or ()), *t.text)}
    for name in settings.exclude:
        require_choice("column to exclude", columns.get(folded(name), name), columns.values())
    recordings = []
    for role, source in sources.items():
        _require_a_column_each(label_of(source, role), tables[role], settings.exclude)
        recordings.append(_recording(label_of(source, role), tables[role]))
    if len(recordings[0].values) <= settings.window:
        raise InputError(
            f"There are {len(recordings[0].values)} frames in {recordings[0].label}, and a window "
            f"of {settings.window} needs {settings.window + 1}: the first only predicts the next. "
            "Give more frames, or a shorter window."
        )
    if len(recordings) > 1:
        _compare_times(*recordings)
    return recordings


def label_of(source: object, otherwise: str) -> str:
    return Path(source).name if isinstance(source, str | PathLike) else otherwise


def _read_tables(sources: dict[str, Any], settings: Settings) -> dict[str, Readings]:
    """A file that leaves the order of day and month open takes the other file's."""
    tables: dict[str, Readings] = {}
    unsettled: dict[str, AmbiguousDates] = {}
    for role, source in sources.items():
        try:
            tables[role] = read_table(source, text=settings.exclude, day_first=settings.day_first)
        except AmbiguousDates as error:
            unsettled[role] = error
    for role, problem in unsettled.items():
        order = next((table.day_first for table in tables.values()), None)
        if order is None:
            raise InputError(f"{problem} Or add --day-first or --month-first.")
        tables[role] = read_table(sources[role], text=settings.exclude, day_first=order)
    return tables


def _require_a_column_each(label: str, table: Readings, exclude: Sequence[str]) -> None:
    """Refuse the layouts in which one column holds many sensors, as databases export them."""
    names = table.names or []
    if sum(map(is_date, names[:3])) > 1:
        raise InputError(
            f"The columns of {label} are times ({names[0]}, {names[1]}). Transpose it, to a row "
            "for each time and a column for each sensor."
        )
    keyed = {name for name in (*names, *table.text) if _SENSOR_KEY.fullmatch(folded(name))}
    keys = table.text | {n: table.values[:, at] for at, n in enumerate(names) if n in keyed}
    shared_times = table.times is not None and table.times.duplicated().mean() > 0.4
    for name, cells in keys.items():
        if folded(name) in map(folded, exclude) or not 1 < len(pd.unique(cells)) <= len(cells) / 2:
            continue
        if (name in keyed and name in table.text) or (
            shared_times and pd.DataFrame({0: table.times, 1: cells}).duplicated().mean() < 0.05
        ):
            raise InputError(
                f"Column {name!r} of {label} seems to say which sensor a row is from. Pivot the "
                "table, to a row for each time and a column for each sensor; or, if it is that "
                "already, exclude the column."
            )


def _recording(label: str, table: Readings) -> Recording:
    values, times = table.values, table.times
    values[np.isinf(values)] = np.nan
    if isinstance(times, pd.DatetimeIndex) and times.has_duplicates:
        # Exports that overlap repeat rows. A repeated time with other readings is another frame.
        repeated = np.flatnonzero(times.duplicated(keep=False))
        rows = pd.DataFrame(values[repeated]).assign(time=times[repeated])
        if len(copies := repeated[rows.duplicated()]):
            log.warning("%s: dropped %d rows that repeat an earlier row.", label, len(copies))
            values, times = np.delete(values, copies, axis=0), times.delete(copies)
    return Recording(label, values, table.names, times, list(table.text))


def _compare_times(readings: Recording, history: Recording) -> None:
    ours, theirs = readings.seconds, history.seconds
    if ours and theirs and not 0.8 < ours / theirs < 1.25:
        raise InputError(
            f"There is a frame every {ours:g} s in {readings.label}, but every {theirs:g} s in "
            f"{history.label}. Resample them to the same step."
        )
    dated = all(isinstance(one.times, pd.DatetimeIndex) for one in (readings, history))
    if dated and (shared := pd.Index(readings.times).isin(history.times).sum()) > 1:
        log.warning(
            "%d times of the readings are also in the history, where an attack would count as "
            "normal. Give a history without them.",
            shared,
        )
