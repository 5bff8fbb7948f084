"""Read tables of readings, and join the files of a history."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed, require_choice
from mcbench.files.names import folded, match_names
from mcbench.files.notes import note, warn
from mcbench.files.tables.order import as_seconds
from mcbench.files.tables.readings import Readings, read_table
from mcbench.files.tables.times import AmbiguousDates
from mcbench.monitoring.graph_monitor.grid import (
    RESTART,
    Rows,
    TimeGrid,
    Timeline,
    spans,
    usual_step,
)
from mcbench.monitoring.graph_monitor.settings import DetectSettings

TELLING_ROWS = 20  # fewer do not show a feed's usual step
_STATION = re.compile(r"(tag|sensor|node|bus|station|site|device|meter|name|id)[\W_]*(name|id|no)?")


@dataclass
class Recording:
    """A recording is a table of readings as it was read, with a row for each time."""

    label: str  # for messages
    values: np.ndarray  # [rows, columns], NaN where a reading is missing
    names: list[str] | None
    times: pd.Index | None
    text: list[str] = field(default_factory=list)  # the columns that hold no readings
    time_columns: list[str] = field(default_factory=list)
    day_first: bool | None = None
    cuts: Sequence[int] = ()  # rows that do not follow the one before, whatever the times say

    @property
    def notes(self) -> list[str]:
        """Return the notes on what the reader left out, for the result.

        The reader has logged it already.
        """
        return [f"Left out as labels or times: {listed(self.text)}."] if self.text else []

    def keep(self, columns: np.ndarray) -> None:
        """Keep only these columns, in this order. A column of −1 is one of gaps."""
        if not np.array_equal(columns, np.arange(self.values.shape[1])):
            self.values = self.values.take(columns, axis=1)
            self.values[:, columns < 0] = np.nan
            self.names = self.names and [self.names[column] for column in columns]


def label_of(source: object, otherwise: str) -> str:
    """Return the name of a file, or of several, or else the given words."""
    if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
        return listed((Path(path).name for path in source), 3)
    return Path(source).name if isinstance(source, str | PathLike) else otherwise


def _is_path(source: object) -> bool:
    """Tell whether a source is a file's path."""
    return isinstance(source, str | PathLike)


def read_inputs(
    settings: DetectSettings, nodes: Collection[object]
) -> tuple[Recording | None, Recording | None]:
    """Read the history and the readings, as far as they are given."""
    sources = [(source, "the history") for source in _tables_of(settings.history)]
    histories = len(sources)
    if settings.readings is not None:
        sources.append((settings.readings, "the readings"))
    recordings = _read_together(sources, settings, nodes)
    columns = [name for table in recordings for name in (*(table.names or ()), *table.text)]
    for name in settings.exclude:
        if recordings and match_names([name], set(columns))[0] < 0:
            require_choice("column to exclude", name, dict.fromkeys(columns))
    history = _joined(recordings[:histories], settings) if histories else None
    readings = recordings[-1] if settings.readings is not None else None
    if history and readings:
        _warn_of_shared_times(readings, history)
    return history, readings


def _tables_of(history: Any) -> list:
    """Return the history's tables. A list of paths or tables is several; one of rows is one."""
    if history is None:
        return []
    several = isinstance(history, list | tuple) and len(history) > 0
    several = several and all(_is_path(part) or getattr(part, "ndim", 0) == 2 for part in history)
    return list(history) if several else [history]


def _read_together(
    sources: list[tuple[Any, str]], settings: DetectSettings, nodes: Collection[object]
) -> list[Recording]:
    """Read several tables. One that leaves the order of day and month open takes another's."""
    recordings: dict[int, Recording] = {}
    unsettled: dict[int, AmbiguousDates] = {}
    signals, dated = list(nodes), None
    for place, (source, role) in enumerate(sources):
        try:
            table = read_recording(source, role, settings, signals, settings.day_first, dated)
        except AmbiguousDates as error:
            unsettled[place] = error
            continue
        recordings[place], signals = table, [*nodes, *(table.names or ())]
        dated = isinstance(table.times, pd.DatetimeIndex) or None
    orders = [table.day_first for table in recordings.values() if table.day_first is not None]
    for place, problem in unsettled.items():
        if not orders:
            raise InputError(f"{problem} Or add --day-first or --month-first.")
        recordings[place] = read_recording(*sources[place], settings, signals, orders[0])
    return [recordings[place] for place in range(len(sources))]


def read_recording(
    source: Any,
    role: str,
    settings: DetectSettings,
    signals: Collection[object],
    day_first: bool | None,
    day_counts: bool | None = None,
    time: Sequence[str] = (),
) -> Recording:
    """Read one table, which messages call `role` unless it is a file.

    The arguments after `settings` are those of `read_table`.
    """
    table = read_table(
        source,
        time=settings.time or time or None,
        missing=settings.missing,
        text=settings.exclude,
        signals=list(dict.fromkeys(signals)),
        day_first=day_first,
        day_counts=day_counts,
    )
    label = label_of(source, role)
    if not table.tag_columns:
        _require_one_sensor_a_column(label, table, settings.exclude)
    if settings.step and table.times is None:
        raise InputError(f"A step is given, but {label} has no times. Name their column in --time.")
    table.values[np.isinf(table.values)] = np.nan
    values, times = _without_repeated_rows(label, table.values, table.times)
    text = list(table.text)
    return Recording(label, values, table.names, times, text, table.time_columns, table.day_first)


def _require_one_sensor_a_column(label: str, table: Readings, exclude: Sequence[str]) -> None:
    """Refuse a table with a row for each time and station, whose columns would mix the stations."""
    shared_times = table.times is not None and table.times.duplicated().mean() > 0.4
    columns = dict(table.text)
    for name, numbers in zip(table.names or (), table.values.T, strict=False):
        if _STATION.fullmatch(folded(name)):
            columns[name] = numbers
    for name, cells in columns.items():
        if folded(name) in map(folded, exclude) or not 1 < len(pd.unique(cells)) <= len(cells) / 2:
            continue
        is_named_so = name in table.text and _STATION.fullmatch(folded(name))
        pairs = pd.DataFrame({"cell": cells, "time": table.times})
        if is_named_so or (shared_times and pairs.duplicated().mean() < 0.05):
            raise InputError(
                f"Column {name!r} of {label} seems to say which station a row is from. Pivot the "
                "table, to a row for each time and a column for each sensor; or, if it is that "
                "already, exclude the column."
            )


def _without_repeated_rows(
    label: str, values: np.ndarray, times: pd.Index | None
) -> tuple[np.ndarray, pd.Index | None]:
    """Drop the rows that repeat an earlier one, time and all, as overlapping exports do."""
    if isinstance(times, pd.DatetimeIndex) and times.has_duplicates:
        repeated = np.flatnonzero(times.duplicated(keep=False))
        rows = pd.DataFrame(values[repeated]).assign(time=times[repeated])
        if len(copies := repeated[rows.duplicated()]):
            warn("%s: dropped %d rows that repeat an earlier row.", label, len(copies))
            return np.delete(values, copies, axis=0), times.delete(copies)
    return values, times


def _joined(parts: list[Recording], settings: DetectSettings) -> Recording:
    """Join the tables of a history, whose columns are matched by name. Only dates are kept."""
    if len(parts) == 1:
        return parts[0]
    first, label, names = parts[0], label_of(settings.history, "the history"), _align_columns(parts)
    values, times = np.concatenate([part.values for part in parts]), None
    cuts = np.cumsum([len(part.values) for part in parts[:-1]]).tolist()
    dates = [part.times for part in parts if isinstance(part.times, pd.DatetimeIndex)]
    if len(dates) == len(parts):
        if len({part.tz is None for part in dates}) > 1:
            raise InputError("Only some files of the history give a time zone. Export them alike.")
        grid = TimeGrid.learn(first.values, first.times)
        for part in parts[1:]:
            require_same_step(part, grid, first.label, settings)
        values, times = _without_repeated_rows(label, values, dates[0].append(dates[1:]))
        cuts = []
    day_first = next((part.day_first for part in parts if part.day_first is not None), None)
    text = list(dict.fromkeys(name for part in parts for name in part.text))
    return Recording(label, values, names, times, text, first.time_columns, day_first, cuts)


def _align_columns(parts: list[Recording]) -> list[str] | None:
    """Give every part the columns of them all, and return their names."""
    if any(part.names is None for part in parts):
        if len({part.values.shape[1] for part in parts}) > 1:
            raise InputError(
                "The files of the history differ in their number of columns, and not all have a "
                "header. Name the columns in each."
            )
        names = next((part.names for part in parts if part.names), None)
    else:
        names = []
        for part in parts:
            is_new = match_names(part.names or (), names) < 0
            if names and is_new.all():
                raise InputError(
                    f"No column of {part.label} is named as in {parts[0].label}. Use the same "
                    "names in all files of the history."
                )
            names += np.array(part.names, object)[is_new].tolist()
    for part in parts:
        if names and part.names:
            columns = match_names(names, part.names)
            note(f"Gaps throughout {part.label}, which lacks them", np.array(names)[columns < 0])
            part.keep(columns)
    return names


def history_on_grid(history: Recording, settings: DetectSettings) -> tuple[TimeGrid, Timeline]:
    """Find the history's grid, and return it with the frames that are not excluded."""
    count, grid = (
        len(history.values),
        TimeGrid.learn(history.values, history.times, settings.grid_step),
    )
    times = pd.RangeIndex(count) if history.times is None else history.times
    rows = Rows(history.values, times, np.full(count, np.nan))
    restarts = np.isin(np.arange(count), history.cuts).cumsum()
    rows = replace(rows, moments=grid.moments(rows) + RESTART * grid.step * restarts)
    excluded = np.zeros(count, bool)
    for span in settings.exclude_times:
        within = _within(span, times, history.label)
        if not within.any():
            warn("No row of %s is in %s, so it excludes nothing.", history.label, span)
        excluded |= within
    if excluded.all():
        raise InputError(f"exclude_times leaves no row of {history.label}; exclude less.")
    note("Excluded from the history", spans(times, excluded))
    if grid.rows > 1:
        warn(
            "The rows are put on a grid with a frame every %s, and the readings within a frame "
            "are averaged. --step sets another.",
            _in_words(grid.step, grid),
        )
    return grid, grid.timeline(rows[~excluded], hold=settings.hold)


def _within(span: str, times: pd.Index, label: str) -> np.ndarray:
    """Flag the times within a span such as `2024-05-02/2024-05-03`, both ends included whole."""
    first, slash, last = (text.strip() for text in span.partition("/"))
    last = last if slash else first
    try:
        if isinstance(times, pd.DatetimeIndex):
            start, end = _period(first, times).start_time, _period(last, times).end_time
            return (times.tz_localize(None) >= start) & (times.tz_localize(None) <= end)
        if isinstance(times, pd.TimedeltaIndex):
            return (times >= pd.Timedelta(first)) & (times <= pd.Timedelta(last))
        return (times >= float(first)) & (times <= float(last))
    except ValueError:
        examples = {
            pd.DatetimeIndex: "2024-05-02/2024-05-03 or 2024-05-02T08:00/2024-05-02T09:30",
            pd.TimedeltaIndex: "08:00:00/09:30:00",
        }
        example = examples.get(type(times), f"100/120, as {label} has no dates")
        raise InputError(f"Cannot read the times {span!r}. Write them like {example}.") from None


def _period(text: str, times: pd.DatetimeIndex) -> pd.Period:
    """Return the month, day or minute that a date in ISO 8601 names, in the zone of the times."""
    if not re.match(r"\d{4}-\d\d", text):  # other spellings leave day and month open
        raise ValueError(text)
    if (stamp := pd.Timestamp(text)).tz is not None:
        return pd.Period(stamp.tz_convert(times.tz or stamp.tz).tz_localize(None), "s")
    return pd.Period(text)


def require_same_step(
    rows: Recording, grid: TimeGrid, other: str, settings: DetectSettings
) -> None:
    """Refuse rows that were logged at another step than the grid's, unless the user set that."""
    if settings.step or settings.hold or rows.times is None:
        return
    if len(rows.values) <= TELLING_ROWS * grid.rows:
        return
    stamps = as_seconds(rows.times)
    step = usual_step(rows.values, stamps) or grid.step
    shortest = np.diff(np.unique(stamps)).min(initial=step)  # lost rows lengthen only some steps
    if step < 0.8 * grid.step or shortest > 1.25 * grid.step:
        raise InputError(
            f"There is a frame every {_in_words(step, grid)} in {rows.label}, but every "
            f"{_in_words(grid.step, grid)} in {other}. Fit with the longer one as --step."
        )


def _in_words(step: float, grid: TimeGrid) -> str:
    """Return a step with its unit, if it has one."""
    return f"{step:g} s" if grid.in_seconds else f"{step:g}"


def _warn_of_shared_times(readings: Recording, history: Recording) -> None:
    """Warn if the history holds some of the very rows that are to be judged."""
    dated = all(isinstance(table.times, pd.DatetimeIndex) for table in (readings, history))
    if dated and (shared := pd.Index(readings.times).isin(history.times).sum()) > 1:
        warn(
            "%d times of the readings are also in the history, where an attack would count as "
            "normal. Give a history without them.",
            shared,
        )
