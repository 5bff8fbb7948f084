"""Read the rows that a monitor is given, with a column for each of its sensors."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.files.names import match_names
from mcbench.files.notes import note
from mcbench.files.tables.readings import MISSING_CODES
from mcbench.files.tables.times import AmbiguousDates
from mcbench.monitoring.graph_monitor.model import FittedTable
from mcbench.monitoring.graph_monitor.network import columns_of
from mcbench.monitoring.graph_monitor.recordings import Recording, read_recording
from mcbench.monitoring.graph_monitor.settings import DetectSettings

_ROLE = "the readings"
_FEW_ROWS = 1000
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?")


class RowReader:
    """A reader matches the columns of new rows to the sensors of a fitted table.

    A service gives the same columns again and again, so what they are is worked out once. A few
    rows of plain numbers in those columns then skip the general reader, which is slow per column.
    """

    def __init__(self, layout: FittedTable, settings: DetectSettings) -> None:
        """Keep the fitted table's layout and the settings; no header has been seen yet."""
        self.layout, self.settings = layout, settings
        self._header: pd.Index | None = None
        self._places = self._time_places = np.empty(0, int)  # in that header

    def read(self, rows: Any) -> Recording:
        """Read rows in any form that `Monitor.update` takes."""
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
        """Read a table with the general reader, which the fitted table helps with its times."""
        layout, day_first = self.layout, self.settings.day_first
        read = partial(read_recording, source, _ROLE, self.settings, layout.names or ())
        day_counts = (
            None if layout.time_kind == "no times" else layout.time_kind.startswith("dates")
        )
        try:
            recording = read(day_first, day_counts)
        except AmbiguousDates as problem:
            if (day_first := layout.day_first) is None:
                raise InputError(f"{problem} Or add --day-first or --month-first.") from None
            recording = read(day_first, day_counts)
        # In a few rows, the numbers that tell the time cannot be seen to advance.
        others = [*(recording.names or ()), *recording.text]
        if layout.time_columns and (match_names(layout.time_columns, others) >= 0).all():
            return read(day_first, day_counts, layout.time_columns)
        return recording

    def _matched(self, recording: Recording) -> Recording:
        """Leave the recording with the sensors' columns, in their order."""
        recording.keep(self._columns(recording))
        return recording

    def _columns(self, recording: Recording) -> np.ndarray:
        """Return the column of each sensor, or −1, and note those that do not match."""
        layout = self.layout
        columns = columns_of(
            recording.names and layout.names, layout.count, layout.label, recording
        )
        if recording.names:
            unknown = np.delete(recording.names, columns[columns >= 0])
            note(f"Left out, as they are not in {layout.label}", unknown)
        watched = columns[layout.watched]
        absent = np.array(layout.names or range(layout.count), object)[layout.watched][watched < 0]
        note(f"Gaps, as they have no column in {recording.label}", absent)
        return watched

    def _plain(self, table: pd.DataFrame) -> Recording | None:
        """Read a few rows of numbers under the known header, without the slow general reader.

        Return None for anything else.
        """
        if len(table) > _FEW_ROWS or self._header is None or not table.columns.equals(self._header):
            return None
        cells = table.to_numpy()
        try:
            values, times = cells[:, self._places].astype(float), self._plain_times(table, cells)
        except (TypeError, ValueError):
            return None
        codes = [
            np.inf,
            -np.inf,
            *MISSING_CODES,
            *pd.to_numeric(self.settings.missing, errors="coerce"),
        ]
        if (values[:, :, None] == codes).any():
            return None
        values[:, self._places < 0] = np.nan
        return Recording(_ROLE, values, None, times)

    def _plain_times(self, table: pd.DataFrame, cells: np.ndarray) -> pd.Index | None:
        """Return the rows' dates, or None if they have no times. Raise ValueError for others."""
        times = table.index
        if len(self._time_places):
            stamps = [_parsed(cell) for cell in cells[:, self._time_places].ravel()]
            if len(stamps) > len(cells) or not all(isinstance(cell, datetime) for cell in stamps):
                raise ValueError("the times need parsing")
            times = pd.DatetimeIndex(stamps)
        elif times.name is None and times.dtype.kind == "i":
            return None
        usable = isinstance(times, pd.DatetimeIndex) and self.settings.time != ["none"]
        if not usable or times.hasnans or not times.is_unique:
            raise ValueError("the times need checking")
        return times if times.tz is None else times.tz_convert("UTC")


def _parsed(cell: object) -> object:
    """Return the date that a text in ISO 8601 names, or any other cell as it is."""
    return pd.Timestamp(cell) if isinstance(cell, str) and _ISO_TIME.fullmatch(cell) else cell


def _as_table(rows: Any) -> Any:
    """Turn arrays, and one row as a series, a dictionary or a flat array, into a data frame."""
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
