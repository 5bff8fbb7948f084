"""Tables of readings as frames in order of time."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed, require_choice
from mcbench.files.names import folded, match_names
from mcbench.files.tables.readings import Readings, read_table
from mcbench.files.tables.times import AmbiguousDates
from mcbench.monitoring.graph_monitor.clock import Clock, no_steps
from mcbench.monitoring.graph_monitor.notes import note
from mcbench.monitoring.graph_monitor.series import runs
from mcbench.monitoring.graph_monitor.settings import Settings

log = logging.getLogger(__name__)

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
    text: list[str] = field(default_factory=list)  # the columns that hold no readings
    time_columns: list[str] = field(default_factory=list)
    day_first: bool | None = None
    cuts: Sequence[int] = ()  # frames that do not follow the one before, whatever the times say
    rows: np.ndarray | None = None  # each frame's number, where some were left out

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.times)

    @cached_property
    def breaks(self) -> np.ndarray:
        """Whether a frame has no predecessor."""
        breaks = np.zeros(len(self.values), bool)
        if self.times is not None:
            breaks[1:] = self.clock.jumps(self.times, no_steps())
        breaks[[0, *self.cuts]] = True
        return breaks

    @property
    def notes(self) -> list[str]:
        """For the result only, as the reader has logged it."""
        return [f"Left out as labels or times: {listed(self.text)}."] if self.text else []

    def keep(self, columns: np.ndarray) -> None:
        """Only these columns, in this order; −1 gives a column of gaps."""
        if not np.array_equal(columns, np.arange(self.values.shape[1])):
            self.values = self.values.take(columns, axis=1)
            self.values[:, columns < 0] = np.nan
            self.names = self.names and [self.names[column] for column in columns]

    def spans(self, frames: np.ndarray) -> list[str]:
        """Each run of the flagged frames, in words."""
        rows = np.arange(len(frames)) if self.rows is None else self.rows
        at = rows if self.times is None else self.times
        return [
            f"{at[start]}" if stop == start + 1 else f"{at[start]} to {at[stop - 1]}"
            for start, stop in zip(*runs(frames), strict=True)
        ]


def label_of(source: object, otherwise: str) -> str:
    if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
        return listed((Path(one).name for one in source), 3)
    return Path(source).name if isinstance(source, str | PathLike) else otherwise


def _is_path(source: object) -> bool:
    return isinstance(source, str | PathLike)


def read_inputs(
    settings: Settings, nodes: Collection[object]
) -> tuple[Recording | None, Recording | None]:
    """The history and the readings, as far as they are given."""
    sources = [(source, "the history") for source in _parts(settings.history)]
    histories = len(sources)
    if settings.readings is not None:
        sources.append((settings.readings, "the readings"))
    recordings = _read_together(sources, settings, nodes)
    columns = [name for one in recordings for name in (*(one.names or ()), *one.text)]
    for name, at in zip(settings.exclude, match_names(settings.exclude, set(columns)), strict=True):
        if at < 0 and recordings:
            require_choice("column to exclude", name, dict.fromkeys(columns))
    history = _joined(recordings[:histories], settings) if histories else None
    readings = recordings[-1] if settings.readings is not None else None
    if history and readings:
        _warn_of_shared_times(readings, history)
    return history, readings


def _parts(history: Any) -> list:
    """A list of paths or tables is several files; a list of rows is one table."""
    if history is None:
        return []
    several = isinstance(history, list | tuple) and len(history) > 0
    several = several and all(_is_path(one) or getattr(one, "ndim", 0) == 2 for one in history)
    return list(history) if several else [history]


def _read_together(
    sources: list[tuple[Any, str]], settings: Settings, nodes: Collection[object]
) -> list[Recording]:
    """A file that leaves the order of day and month open takes another file's."""
    recordings: dict[int, Recording] = {}
    unsettled: dict[int, AmbiguousDates] = {}
    signals = list(nodes)
    for at, (source, role) in enumerate(sources):
        try:
            recordings[at] = read_recording(source, role, settings, signals, settings.day_first)
            signals = [*nodes, *(recordings[at].names or ())]
        except AmbiguousDates as error:
            unsettled[at] = error
    orders = [one.day_first for one in recordings.values() if one.day_first is not None]
    for at, problem in unsettled.items():
        if not orders:
            raise InputError(f"{problem} Or add --day-first or --month-first.")
        recordings[at] = read_recording(*sources[at], settings, signals, orders[0])
    return [recordings[at] for at in range(len(sources))]


def read_recording(
    source: Any,
    role: str,
    settings: Settings,
    signals: Collection[object],
    day_first: bool | None,
    time: Sequence[str] = (),
) -> Recording:
    table = read_table(
        source,
        time=settings.time or time or None,
        missing=settings.missing,
        text=settings.exclude,
        signals=list(dict.fromkeys(signals)),
        day_first=day_first,
    )
    label = label_of(source, role)
    _require_a_column_each(label, table, settings.exclude)
    table.values[np.isinf(table.values)] = np.nan
    values, times = _without_repeated_rows(label, table.values, table.times)
    text = list(table.text)
    return Recording(label, values, table.names, times, text, table.time_columns, table.day_first)


def _require_a_column_each(label: str, table: Readings, exclude: Sequence[str]) -> None:
    """Refuse the layouts in which one column holds many sensors, as databases export them."""
    names = table.names or []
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


def _without_repeated_rows(
    label: str, values: np.ndarray, times: pd.Index | None
) -> tuple[np.ndarray, pd.Index | None]:
    """Exports that overlap repeat rows. A repeated time with other readings is another frame."""
    if isinstance(times, pd.DatetimeIndex) and times.has_duplicates:
        repeated = np.flatnonzero(times.duplicated(keep=False))
        rows = pd.DataFrame(values[repeated]).assign(time=times[repeated])
        if len(copies := repeated[rows.duplicated()]):
            log.warning("%s: dropped %d rows that repeat an earlier row.", label, len(copies))
            return np.delete(values, copies, axis=0), times.delete(copies)
    return values, times


def _joined(parts: list[Recording], settings: Settings) -> Recording:
    history = parts[0] if len(parts) == 1 else _concatenated(parts, settings)
    excluded = np.zeros(len(history.values), bool)
    for span in settings.exclude_times:
        within = _within(span, history)
        if not within.any():
            log.warning("No row of %s is in %s, so it excludes nothing.", history.label, span)
        excluded |= within
    if excluded.all():
        raise InputError(f"exclude_times leaves no row of {history.label}; exclude less.")
    if excluded.any():
        note("Excluded from the history", history.spans(excluded))
        rows = np.flatnonzero(~excluded)
        cuts = (np.diff(rows, prepend=0) > 1) | np.isin(rows, history.cuts)
        history.values, history.rows = history.values[rows], rows
        history.times = None if history.times is None else history.times[rows]
        history.cuts = np.flatnonzero(cuts).tolist()
    return history


def _concatenated(parts: list[Recording], settings: Settings) -> Recording:
    """In order of time where all have dates, else as given; columns are matched by name."""
    names = _align_columns(parts)
    dates = [part.times for part in parts if isinstance(part.times, pd.DatetimeIndex)]
    dated = len(dates) == len(parts)
    if dated and len({times.tz is None for times in dates}) > 1:
        raise InputError("Only some files of the history give a time zone. Export them alike.")
    first, label = parts[0], label_of(settings.history, "the history")
    for part in parts[1:]:
        require_same_step(part.label, part.clock.step, first.label, first.clock)
    if dated:
        parts = [parts[at] for at in np.argsort([times[0].value for times in dates], kind="stable")]
        dates = [pd.DatetimeIndex(part.times) for part in parts]
    values = np.concatenate([part.values for part in parts])
    cuts = np.cumsum([len(part.values) for part in parts[:-1]]).tolist()
    times = None
    if dated:
        values, times = _without_repeated_rows(label, values, dates[0].append(dates[1:]))
        cuts = []
    orders = [part.day_first for part in parts if part.day_first is not None]
    day_first = orders[0] if orders else None
    text = list(dict.fromkeys(name for part in parts for name in part.text))
    return Recording(label, values, names, times, text, first.time_columns, day_first, cuts)


def _align_columns(parts: list[Recording]) -> list[str] | None:
    """Give every part the columns of them all."""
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
            new = match_names(part.names or (), names) < 0
            if names and new.all():
                raise InputError(
                    f"No column of {part.label} is named as in {parts[0].label}. Use the same "
                    "names in all files of the history."
                )
            names += np.array(part.names, object)[new].tolist()
    for part in parts:
        if names and part.names:
            columns = match_names(names, part.names)
            note(f"Gaps throughout {part.label}, which lacks them", np.array(names)[columns < 0])
            part.keep(columns)
    return names


def _within(span: str, history: Recording) -> np.ndarray:
    """Both ends are included whole: a date lasts to its midnight."""
    first, slash, last = (text.strip() for text in span.partition("/"))
    last, times = last if slash else first, history.times
    try:
        if isinstance(times, pd.DatetimeIndex):
            local = times.tz_localize(None)
            return (local >= _moment(first, times).start_time) & (
                local <= _moment(last, times).end_time
            )
        if isinstance(times, pd.TimedeltaIndex):
            return (times >= pd.Timedelta(first)) & (times <= pd.Timedelta(last))
        numbers = np.arange(len(history.values)) if times is None else np.asarray(times)
        return (numbers >= float(first)) & (numbers <= float(last))
    except ValueError:
        examples = {
            pd.DatetimeIndex: "2024-05-02/2024-05-03 or 2024-05-02T08:00/2024-05-02T09:30",
            pd.TimedeltaIndex: "08:00:00/09:30:00",
        }
        example = examples.get(type(times), f"100/120, as {history.label} has no dates")
        raise InputError(f"Cannot read the times {span!r}. Write them like {example}.") from None


def _moment(text: str, times: pd.DatetimeIndex) -> pd.Period:
    if not re.match(r"\d{4}-\d\d", text):  # other spellings leave day and month open
        raise ValueError(text)
    if (stamp := pd.Timestamp(text)).tz is not None:
        return pd.Period(stamp.tz_convert(times.tz or stamp.tz).tz_localize(None), "s")
    return pd.Period(text)


def require_same_step(label: str, step: float | None, other: str, clock: Clock) -> None:
    if step and clock.step and not 0.8 < step / clock.step < clock.jump - 0.25:
        raise InputError(
            f"There is a frame every {step:g} s in {label}, but every {clock.step:g} s in {other}. "
            "Resample them to the same step."
        )


def _warn_of_shared_times(readings: Recording, history: Recording) -> None:
    dated = all(isinstance(one.times, pd.DatetimeIndex) for one in (readings, history))
    if dated and (shared := pd.Index(readings.times).isin(history.times).sum()) > 1:
        log.warning(
            "%d times of the readings are also in the history, where an attack would count as "
            "normal. Give a history without them.",
            shared,
        )
