"""The rows that a monitor is given, as frames of its sensors."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.files.names import match_names
from mcbench.files.tables.readings import MISSING_CODES
from mcbench.files.tables.times import AmbiguousDates
from mcbench.monitoring.graph_monitor.clock import steps_between
from mcbench.monitoring.graph_monitor.model import Layout
from mcbench.monitoring.graph_monitor.network import columns_of
from mcbench.monitoring.graph_monitor.notes import note
from mcbench.monitoring.graph_monitor.recordings import Recording, read_recording
from mcbench.monitoring.graph_monitor.settings import Settings

_ROLE = "the readings"
_FEW_ROWS = 1000


class RowReader:
    """A service gives the same columns again and again, so what they are is worked out once.

    A few rows of plain numbers in those columns then skip the general reader, whose cost is by
    the column.
    """

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self.layout, self.settings = layout, settings
        self._header: pd.Index | None = None
        self._places = self._time_places = np.empty(0, int)  # in that header

    def read(self, rows: Any) -> Recording:
        if isinstance(rows, Recording):
            return self._matched(rows)
        table = _as_table(rows)
        if not isinstance(table, pd.DataFrame):
            return self._matched(self._read(table))
        if table.empty:
            return Recording(_ROLE, np.empty((0, len(self.layout.watched))), None, None)
        if (plain := self._plain(table)) is not None:
            return plain
        recording = self._read(rows if isinstance(rows, np.ndarray) and rows.ndim == 2 else table)
        places = match_names(recording.names, table.columns) if recording.names else None
        columns = self._columns(recording)
        if places is None and recording.values.shape[1] == table.shape[1]:
            places = np.arange(table.shape[1])
        if places is not None and (places >= 0).all():
            self._header, self._places = table.columns, np.where(columns < 0, -1, places[columns])
            times = match_names(recording.time_columns, table.columns)
            self._time_places = times[times >= 0]
        recording.keep(columns)
        return recording

    def _read(self, source: Any) -> Recording:
        layout, settings, signals = self.layout, self.settings, self.layout.names or ()
        day_first = settings.day_first
        try:
            recording = read_recording(source, _ROLE, settings, signals, day_first)
        except AmbiguousDates as problem:
            if (day_first := layout.day_first) is None:
                raise InputError(f"{problem} Or add --day-first or --month-first.") from None
            recording = read_recording(source, _ROLE, settings, signals, day_first)
        # In a few rows, the numbers that tell the time cannot be seen to advance.
        others = [*(recording.names or ()), *recording.text]
        if layout.time_columns and (match_names(layout.time_columns, others) >= 0).all():
            return read_recording(source, _ROLE, settings, signals, day_first, layout.time_columns)
        return recording

    def _matched(self, recording: Recording) -> Recording:
        recording.keep(self._columns(recording))
        return recording

    def _columns(self, recording: Recording) -> np.ndarray:
        """The column of each sensor, or −1."""
        layout = self.layout
        columns = columns_of(
            recording.names and layout.names, layout.count, layout.label, recording
        )
        if recording.names:
            unknown = np.delete(recording.names, columns[columns >= 0])
            note(f"Left out, as they are not in {layout.label}", unknown)
        watched = columns[layout.watched]
        absent = np.array(layout.names or range(layout.count), object)[layout.watched][watched < 0]
        note(f"Gaps, as {recording.label} has no column for them", absent)
        return watched

    def _plain(self, table: pd.DataFrame) -> Recording | None:
        """None where the general reader has anything to do."""
        if len(table) > _FEW_ROWS or self._header is None or not table.columns.equals(self._header):
            return None
        cells = table.to_numpy()
        try:
            values = cells[:, self._places].astype(float)
        except (TypeError, ValueError):
            return None
        codes = [*MISSING_CODES, *pd.to_numeric(self.settings.missing, errors="coerce")]
        if (values[:, :, None] == codes).any():
            return None
        values[:, self._places < 0] = np.nan

        times: pd.Index | None = None
        if len(self._time_places):
            stamps = cells[:, self._time_places].ravel()
            if len(stamps) > len(cells) or not all(isinstance(one, datetime) for one in stamps):
                return None
            times = pd.DatetimeIndex(stamps)
        elif isinstance(table.index, pd.DatetimeIndex) and self.settings.time != ["none"]:
            times = table.index
        elif table.index.name is not None or table.index.dtype.kind != "i":
            return None
        if isinstance(times, pd.DatetimeIndex):
            if times.hasnans or (steps_between(times) <= 0).any():
                return None
            if times.tz is not None:
                times = times.tz_convert("UTC")
        return Recording(_ROLE, values, None, times)


def _as_table(rows: Any) -> Any:
    """One row may be a series, a dictionary or a flat array. Arrays become data frames."""
    if isinstance(rows, Mapping):
        if any(isinstance(cell, list | np.ndarray) for cell in rows.values()):
            return pd.DataFrame(rows)
        rows = pd.Series(rows, dtype=object)
    if isinstance(rows, pd.Series):
        index = pd.DatetimeIndex([rows.name]) if isinstance(rows.name, datetime) else None
        return pd.DataFrame(rows.to_numpy()[None], index, rows.index, dtype=rows.dtype)
    if isinstance(rows, list | tuple | np.ndarray) and not np.ma.isMaskedArray(rows):
        if not len(rows) or isinstance(rows[0], Mapping):
            return pd.DataFrame(list(rows))
        if np.isscalar(rows[0]):
            rows = np.asarray(rows)[None]
        if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "fiu":
            return pd.DataFrame(rows, copy=False)
    return rows
