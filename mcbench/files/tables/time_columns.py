"""These functions find the columns that tell the time, and pick the source of the rows' times."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.files.tables import split_times
from mcbench.files.tables.columns import matches
from mcbench.files.tables.contents import Column
from mcbench.files.tables.options import TableOptions
from mcbench.files.tables.order import as_seconds, counts_up
from mcbench.files.tables.split_times import Parts
from mcbench.files.tables.time_sources import DATE_NAME, MIDNIGHT, TimeSource
from mcbench.files.tables.times import (
    MINUTES,
    TIME_NAME,
    is_clock,
    is_date,
    numbered_dates,
    other_format,
    spreadsheet_dates,
)

# Such a name needs values that bear it out: `response_time` is a signal.
_HINT = re.compile(
    r"time|date|stamp|epoch|unix|zeit|millis|\b(ts|utc|at|updated|created|mjd|jd|sec(ond)?s?)\b"
)
_SECONDS_A_UNIT = (1e-9, 1e-6, 1e-3, 1, 60, 3600, 86_400, 365.25 * 86_400)
_SAMPLE_ROWS = 20
_EVIDENCE_ROWS = 8  # below this, values alone say nothing


@dataclass
class TimeFinder:
    """A finder looks for the time among the columns that the caller has given no other role."""

    columns: list[Column]
    signals: list[Column]  # those that the caller has named
    lines: np.ndarray
    options: TableOptions

    def find(self, may_stand_still: bool = False) -> TimeSource | None:
        """Return the column or columns that best give each row's time, or None if none do.

        The times must advance, unless `may_stand_still`. Dates go before elapsed times.
        """
        joined = [set(source.columns) for source in self._candidates]
        sources = [s for s in self._candidates if not any(set(s.columns) < j for j in joined)]
        most = max((source.distinct_count for source in sources), default=0)
        if not most or (most == 1 and len(self.lines) > 2 and not may_stand_still):
            rising = self._rising_column()
            return self._source_of({"stamp": rising}) if rising else None
        sources = [source for source in sources if 2 * source.distinct_count > most]
        sources = list(filter(_gives_dates, sources)) or sources
        if len(sources) > 1:
            sources = list(filter(_is_ordered, sources)) or sources
        return max(sources, key=lambda source: (_is_plainly_named(source), source.distinct_count))

    def given(self, columns: list[Column]) -> TimeSource:
        """Return the source of times that joins all the columns which the user named."""
        if len(columns) == 1:
            return self._source_of({"stamp": columns[0]})
        for source in replace(self, columns=columns)._candidates:
            if len(source.parts) == len(columns):
                return source
        date = next(filter(_holds_dates, columns), None)
        rest = [column for column in columns if column is not date]
        if date:
            parts = {"stamp": date} | split_times.parts_in_order(rest, split_times.IN_ORDER[3:])
            parts = parts if len(parts) > 1 else {"stamp": date, "clock": rest[0]}
        else:
            parts = split_times.parts_in_order(rest)
        source = self._source_of(parts)
        if len(parts) < len(columns) or source.times.hasnans:
            raise InputError(
                f"the columns {listed(column.key for column in columns)} give no time together. "
                "Give --time a date and a time of day, or year, month, day, hour and minute."
            )
        return source

    def others(self, chosen: TimeSource | None) -> list[Column]:
        """Return the further columns that tell the time, and so are no signals."""
        used = chosen.columns if chosen else []
        timed = {*split_times.named_parts(self.columns, next(iter(used), None)).values()}
        timed.update(*(source.columns for source in self._candidates if _is_sure(source)))
        if not self.options.matrix:
            timed.update(filter(split_times.has_calendar_name, self.columns))
            rest = [c for c in self.columns if c.holds_numbers and c not in timed and c not in used]
            copies = _copies_of_time(rest, chosen.times) if chosen else set()
            if self.signals or len(copies) < len(rest):  # a table has some signal
                timed |= copies
        return [column for column in self.columns if column in timed and column not in used]

    def _source_of(self, parts: Parts) -> TimeSource:
        """Make a source of times from these columns, each of which gives a part of the time."""
        return TimeSource(parts, self.lines, self.options)

    @cached_property
    def _candidates(self) -> list[TimeSource]:
        """Return every column, and every set of columns, that may give the time."""
        dates = list(filter(_holds_dates, self.columns))
        clocks = [c for c in self.columns if c not in dates and _holds_undated_times(c)]
        sources = [self._source_of({"stamp": column}) for column in dates + clocks]
        for date in filter(_lacks_time_of_day, dates):
            parts = split_times.named_parts(self.columns, date)
            hours: Parts = {p: parts[p] for p in ("hour", "hhmm", "minute", "second") if p in parts}
            sources += self._with_time_of_day({"stamp": date}, hours, clocks)
        if self.options.matrix:
            return sources
        parts = split_times.named_parts(self.columns, None)
        parts = parts if "year" in parts else split_times.leading_parts(self.columns)
        if parts and not (calendar := self._source_of(parts)).times.hasnans:
            has_hour = parts.keys() & {"hour", "hhmm"}
            sources += [calendar, *([] if has_hour else self._with_time_of_day(parts, {}, clocks))]
        # A meter in Wh may pass 1.7e9 too, so it takes a name to rival another time.
        unrivalled = not sources or 1 == max(s.distinct_count for s in sources) < len(self.lines)
        numbered = [c for c in self.columns if c not in dates and _may_be_epoch(c, unrivalled)]
        return sources + [self._source_of({"stamp": column}) for column in numbered]

    def _with_time_of_day(self, day: Parts, hours: Parts, clocks: list[Column]) -> list[TimeSource]:
        """Return a source of times that joins these days to a time of day, in a list, or none.

        The nearest column like 14:30 is preferred, then `hours`, and then a column like 1430.
        """
        if written := list(filter(_holds_times_of_day, clocks)):
            after_day = max(column.position for column in day.values()) + 0.5
            nearest = min(written, key=lambda clock: abs(clock.position - after_day))
            return [self._source_of(day | {"clock": nearest})]
        if hours.keys() & {"hour", "hhmm"}:
            return [self._source_of(day | hours)]
        sources = [
            self._source_of(day | {"clock": clock}) for clock in clocks if clock.holds_numbers
        ]
        return [source for source in sources if not source.times.hasnans][:1]

    def _rising_column(self) -> Column | None:
        """Return a column of rising numbers that may be the time, or None if there is none.

        It has a name like `SimTime`, or else it is the first column, and rises evenly or is pandas'
        index.
        """
        numeric = [column for column in self.columns if column.holds_numbers]
        beside = numeric[1:] + self.signals
        if self.options.matrix or not (numeric and beside):
            return None
        for column in numeric:
            if _HINT.search(column.name_words) and _rises_throughout(column.values, _EVIDENCE_ROWS):
                return column
        first = numeric[0]
        if first.position > 0 or counts_up(first.values):
            return None
        if not first.name and beside[0].name:  # pandas' index
            return first if _rises_throughout(first.values, 2) else None
        return first if _rises_evenly(first.values) else None


def _mostly(test: Callable[[str], object], column: Column) -> bool:
    """Return whether a column holds words, and at least half of its first cells pass a test."""
    sample = column.text.drop_null()[:_SAMPLE_ROWS].tolist() if column.holds_words else []
    return 2 * sum(bool(test(cell)) for cell in sample) >= len(sample) > 0


def _holds_dates(column: Column) -> bool:
    """Return whether a column holds written dates, or numbered ones under a time's name."""
    if not (column.holds_numbers and _has_time_name(column)):
        return _mostly(lambda cell: is_date(cell) or other_format(cell), column)
    if DATE_NAME.search(column.name_words) and spreadsheet_dates(column.values) is not None:
        return True
    return numbered_dates(column.values) is not None


def _holds_undated_times(column: Column) -> bool:
    """Return whether a column holds clock times, or anything under a time's name."""
    return _mostly(is_clock, column) or _has_time_name(column)


def _holds_times_of_day(column: Column) -> bool:
    """Return whether a column holds clock times, and neither elapsed hours nor minutes."""
    if not _mostly(is_clock, column) or _mostly(MINUTES.fullmatch, column):
        return False
    return not matches(column.text, r"day|^(2[5-9]|[3-9]\d|\d{3,}):").any()


def _lacks_time_of_day(date: Column) -> bool:
    """Return whether a column of dates holds only days, which may be written with midnight."""
    if date.holds_numbers:
        return date.is_whole and bool(date.values.max() < 10**8)
    return all(
        (matches(text, MIDNIGHT) | ~matches(text, ":")).all()
        for text in (date.text[:_SAMPLE_ROWS], date.text)  # the first rows mostly settle it
    )


def _has_time_name(column: Column) -> bool:
    """Return whether a filled column is named as a time. A `t` that goes up and down is none."""
    name = TIME_NAME.fullmatch(column.name)
    if not name or not (column.holds_numbers or column.holds_words):
        return False
    return not name["short"] or column.holds_words or _moves_one_way(column.values)


def _may_be_epoch(column: Column, unrivalled: bool) -> bool:
    """Return whether a column's numbers may be dates, such as Unix times.

    Its name must hint at that or, if it is `unrivalled` as the time, its numbers must advance.
    """
    values = column.values
    if not values[0] > 1.9e7 or not np.isfinite(values).all():
        return False
    has_evidence = len(values) >= _EVIDENCE_ROWS or column.position == 0
    advances = _moves_one_way(values) and (len(values) == 1 or values[0] != values[-1])
    is_likely = _HINT.search(column.name_words) or (unrivalled and has_evidence and advances)
    return bool(is_likely) and numbered_dates(values) is not None


def _gives_dates(source: TimeSource) -> bool:
    """Return whether a source seems to give dates, as opposed to clock or elapsed times.

    It does if it joins several columns, or its one column looks like dates or Unix times.
    """
    first = source.columns[0]
    return len(source.parts) > 1 or _holds_dates(first) or _may_be_epoch(first, unrivalled=True)


def _is_ordered(source: TimeSource) -> bool:
    """Return whether a source's times mostly rise, or mostly fall."""
    try:
        return _moves_one_way(as_seconds(source.times), share=0.5)
    except InputError:
        return True  # a slip in the time must not hand its place to another column


def _is_sure(source: TimeSource) -> bool:
    """Return whether a source is surely a time: it is text or dates, or has a time's full name."""
    first = source.columns[0]
    name = TIME_NAME.fullmatch(first.name)
    return first.holds_words or _gives_dates(source) or bool(name and not name["short"])


def _is_plainly_named(source: TimeSource) -> bool:
    """Return whether a source's heading suits the rows' own time, as `_time` but not `_start`.

    A source without a heading, or of several columns, counts too.
    """
    name = source.columns[0].name
    return len(source.parts) > 1 or not name or TIME_NAME.fullmatch(name) is not None


def _moves_one_way(values: np.ndarray, share: float = 0.9) -> bool:
    """Return whether the values mostly rise, or mostly fall.

    The steps in one direction must outnumber the others by this share of all.
    """
    steps = np.sign(np.diff(values))
    return bool(abs(np.nansum(steps)) >= share * np.count_nonzero(steps))


def _rises_throughout(values: np.ndarray, least_rows: int) -> bool:
    """Return whether there are at least `least_rows` values, each above the one before."""
    return len(values) >= least_rows and bool((np.diff(values) > 0).all())


def _rises_evenly(values: np.ndarray) -> bool:
    """Return whether enough values rise throughout, nearly always by the same step."""
    if not _rises_throughout(values, _EVIDENCE_ROWS):
        return False
    steps = np.diff(values)
    return bool(np.isclose(steps, np.median(steps), rtol=0.01, atol=0).mean() >= 0.9)


def _copies_of_time(columns: list[Column], times: pd.Index) -> set[Column]:
    """Return the columns whose numbers are the time again, in any unit and from any start."""
    seconds = as_seconds(times)
    copies = set(_keeping_pace(columns, seconds))
    if isinstance(times, pd.DatetimeIndex):
        copies.update(_keeping_pace(columns, seconds % 86_400))
        for column in columns:
            dates = numbered_dates(column.values) if column.values[0] > 1.9e7 else None
            if dates is not None and np.abs(as_seconds(dates) - seconds).max() <= 86_400:
                copies.add(column)
    return copies


def _keeping_pace(columns: list[Column], seconds: np.ndarray) -> Iterator[Column]:
    """Yield the columns that rise with these seconds, in some unit of time."""
    first, last, span = seconds.argmin(), seconds.argmax(), np.ptp(seconds)
    if len(seconds) < _EVIDENCE_ROWS or not span:
        return
    slack = span / np.count_nonzero(np.diff(seconds)) / 4  # a quarter of a step
    for column in columns:
        rise = float(column.values[last]) - float(column.values[first])
        units = [unit for unit in _SECONDS_A_UNIT if rise and abs(rise * unit - span) <= slack]
        if any(np.ptp(column.values * unit - seconds) <= slack for unit in units):
            yield column
