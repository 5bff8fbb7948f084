"""A table's times come from one column or several, and are read from them here."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables import split_times
from mcbench.files.tables.columns import as_text
from mcbench.files.tables.contents import Column
from mcbench.files.tables.options import TableOptions
from mcbench.files.tables.times import numbered_dates, parse_times, spreadsheet_dates, to_durations

MIDNIGHT = r"[ T]00?:00(:00(\.0+)?)?$"
DATE_NAME = re.compile("date|datum|stamp")
_NO_DAYS = re.compile(r"^$|elapsed|frame|millis|\b([mun]?s|sec(ond)?s?|min(utes)?|h|hrs?|hours)\b")
# As parts of a day, these steps are no round numbers, so no count of seconds rises by them.
_LOGGING_SECONDS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 360, 600, 900, 1200, 1800, 3600)


@dataclass(eq=False)
class TimeSource:
    """A time source is a set of columns that together give each row a time."""

    parts: split_times.Parts
    lines: np.ndarray
    options: TableOptions
    day_first: bool | None = None  # once `times` has read dates like 31/03/24

    @property
    def columns(self) -> list[Column]:
        """Return the columns from which the times are read."""
        return list(self.parts.values())

    @cached_property
    def distinct_count(self) -> int:
        """Count the different times, without reading them."""
        cells = {c.key: c.text if c.holds_words else c.values for c in self.columns}
        return len(pa.table(cells).group_by(list(cells), use_threads=False).aggregate([]))

    @cached_property
    def times(self) -> pd.Index:
        """Return dates, durations or plain numbers; NaT where the parts give no time together."""
        stamp, clock = self.parts.get("stamp"), self.parts.get("clock")
        if stamp and clock and clock.holds_words:
            return self._parse(stamp, clock)
        if stamp is None:
            days = split_times.calendar_days(self.parts)
        else:
            days = self._parse(stamp) if stamp.holds_words else self._read_numbers(stamp)
        if clock is None:
            return days + split_times.time_of_day(self.parts) if len(self.parts) > 1 else days
        if clock.holds_words:
            return days + self._parse(clock)
        since_midnight = split_times.numbered_time_of_day(clock.values, days)
        return days + (pd.NaT if since_midnight is None else since_midnight)

    def _parse(self, column: Column, clock: Column | None = None) -> pd.Index:
        """Read the text of a column as times, with that of `clock` as the time of day."""
        text = column.text.fill_null("")
        if column.holds_numbers:
            text = as_text(pa.array(self._read_numbers(column).astype(str)))
        if clock:
            days = pc.replace_substring_regex(text, MIDNIGHT, "")
            text = pc.binary_join_element_wise(days, clock.text.fill_null(""), " ")
        times, self.day_first = parse_times(text, self.lines, self.options.day_first)
        return times

    def _read_numbers(self, column: Column) -> pd.Index:
        """Read a column of numbers as dates or durations where they are such, else as they are."""
        values = column.values.copy()
        if (blank := ~np.isfinite(values)).any():
            raise InputError(
                f"line {self.lines[blank.argmax()]} has no time. Give it one, or delete it."
            )
        if (dates := numbered_dates(values)) is not None:
            return dates
        if (dates := spreadsheet_dates(values)) is not None and self._counts_days(column):
            return dates
        if not column.name and not (values % 60).any():
            return to_durations(values)  # as WNTR and EPANET count
        return pd.Index(values)

    def _counts_days(self, column: Column) -> bool:
        """Return whether times like 45355.5 are a spreadsheet's days. Refuse a doubtful case."""
        if self.options.day_counts is not None:
            return self.options.day_counts
        if DATE_NAME.search(column.name_words):
            return True
        if _NO_DAYS.search(column.name_words):
            return False
        steps = np.diff(np.unique(column.values))
        step = np.median(steps) if len(steps) else 1
        if np.isclose(86_400 * step, _LOGGING_SECONDS, rtol=0.02).any():
            return True
        if step > 1 and step not in (7, 31):
            return False
        raise InputError(
            f"column {column.label} holds times like {column.first_number}, which may be a "
            "spreadsheet's days or plain numbers. Name it 'date' for days, or 'elapsed' otherwise."
        )
