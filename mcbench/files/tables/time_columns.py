"""Which columns of a table tell the time, and which of them gives the times of its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError, listed
from mcbench.files.tables import split_times
from mcbench.files.tables.columns import as_text
from mcbench.files.tables.contents import Column
from mcbench.files.tables.labels import counts_up
from mcbench.files.tables.order import as_seconds
from mcbench.files.tables.time_signs import (
    EVIDENCE_ROWS,
    MIDNIGHT,
    TIME_NAME,
    copies_of_time,
    counts_days,
    hints_at_time,
    holds_numbered_dates,
    holds_times_of_day,
    is_dated,
    is_even,
    is_named_time,
    lacks_time_of_day,
    mostly,
    moves_one_way,
)
from mcbench.files.tables.times import (
    is_clock,
    numbered_dates,
    parse_times,
    spreadsheet_dates,
    to_durations,
)


@dataclass(frozen=True)
class _Candidate:
    columns: list[Column]
    dated: bool
    parse: Callable[[], pd.Index]

    @cached_property
    def advance(self) -> int:
        """The number of different times."""
        cells = {c.key: c.text if c.holds_words else c.values for c in self.columns}
        return len(pa.table(cells).group_by(list(cells), use_threads=False).aggregate([]))

    @property
    def is_ordered(self) -> bool:
        try:
            return moves_one_way(as_seconds(self.parse()), share=0.5)
        except InputError:
            return True  # a slip in the time must not hand its place to another column


@dataclass
class TimeFinder:
    """Finds the times among the columns that the caller has given no other role."""

    columns: list[Column]
    signals: list[Column]  # those that the caller has named
    lines: np.ndarray
    day_first: bool | None
    by_values: bool  # whether numbers may tell the time under any name
    day_counts: bool | None = None

    def find(self) -> tuple[pd.Index | None, list[Column]]:
        """The time is the column that advances. Dates go before elapsed times."""
        joined = [set(one.columns) for one in self._candidates]
        candidates = [
            one for one in self._candidates if not any(set(one.columns) < whole for whole in joined)
        ]
        most = max((one.advance for one in candidates), default=0)
        if not most or (most == 1 and len(self.lines) > 2):
            return self._rising_column()
        dated = [one for one in candidates if one.dated and 2 * one.advance > most]
        most = max(one.advance for one in dated or candidates)
        close = [one for one in dated or candidates if one.advance >= 0.9 * most]
        if len(close) > 1:
            close = [one for one in close if one.is_ordered] or close
        best = min(close, key=lambda one: (_name_rank(one.columns), -one.advance))
        return best.parse(), best.columns

    def given(self, columns: list[Column]) -> pd.Index:
        """The times from the columns that the user named."""
        first, *others = columns
        if all(column.holds_words for column in columns):
            return self._parse(sorted(columns, key=lambda column: not is_dated(column)))
        if not others:
            return self._numbered(first)
        for found in replace(self, columns=columns, by_values=True)._candidates:
            if len(found.columns) == len(columns):
                return found.parse()
        date = next(filter(is_dated, columns), None)
        rest = [column for column in columns if column is not date]
        parts, times = split_times.parts_in_order(rest, after_date=date is not None), None
        if len(parts) == len(rest):
            times = self._with_parts(date, parts) if date else split_times.assembled(parts)
        elif date and len(rest) == 1:
            times = self._with_clock(self._parse([date]), rest[0])
        if times is None:
            raise InputError(
                f"the columns {listed(column.key for column in columns)} give no time together. "
                "Give --time a date and a time of day, or year, month, day, hour and minute."
            )
        return times

    def others(self, times: pd.Index | None, used: Sequence[Column]) -> list[Column]:
        """The further columns that tell the time, and so are no signals."""
        date = next(filter(is_dated, used), None)
        known = {*split_times.named_parts(self.columns, date).values()}
        known.update(column for one in self._candidates for column in one.columns if _is_sure(one))
        if self.by_values:
            known.update(filter(split_times.has_calendar_name, self.columns))
        rest = [c for c in self.columns if c.number and c not in known and c not in used]
        copies = copies_of_time(rest, times) if times is not None and self.by_values else []
        known.update(
            copies if self.signals or len(copies) < len(rest) else ()
        )  # a table has some signal
        return [column for column in self.columns if column in known and column not in used]

    @cached_property
    def _candidates(self) -> list[_Candidate]:
        dates = list(filter(is_dated, self.columns))
        clocks = [column for column in self.columns if mostly(is_clock, column)]
        named = [c for c in self.columns if c not in dates + clocks and is_named_time(c)]
        found = [self._single(column, column in dates) for column in dates + clocks + named]
        for date in filter(lacks_time_of_day, dates):
            found += self._completed(date, clocks, named)
        if not self.by_values:
            return found
        parts = split_times.named_parts(self.columns, None)
        if "year" not in parts and self.columns:
            parts = split_times.leading_parts(self.columns) or parts
        if len(parts) > 1 and (times := split_times.assembled(parts)) is not None:
            used = list(parts.values())
            found.append(_Candidate(used, "year" in parts, times.copy))
            if "year" in parts and not parts.keys() & {"hour", "hhmm"}:
                found += [
                    _Candidate([*used, clock], True, whole.copy)
                    for clock in clocks + named
                    if (whole := self._with_clock(times, clock)) is not None
                ]
        # A meter in Wh may pass 1.7e9 too, so it takes a name to rival another time.
        is_alone = all(one.advance == 1 for one in found) and (len(self.lines) > 1 or not found)
        numbered = [c for c in self.columns if c not in dates and holds_numbered_dates(c, is_alone)]
        return found + [self._single(column, True) for column in numbered]

    def _single(self, column: Column, dated: bool) -> _Candidate:
        return _Candidate([column], dated, lambda: self.given([column]))

    def _completed(
        self, date: Column, clocks: list[Column], named: list[Column]
    ) -> list[_Candidate]:
        """A column of days, with the columns that give the time of day."""
        clocks = list(filter(holds_times_of_day, clocks))
        if clocks:
            clock = min(clocks, key=lambda c: abs(c.position - date.position - 0.5))
            return [_Candidate([date, clock], True, lambda: self._parse([date, clock]))]
        parts = split_times.named_parts(self.columns, date)
        parts = {p: c for p, c in parts.items() if p in ("hour", "hhmm", "minute", "second")}
        if parts.keys() & {"hour", "hhmm"}:
            return [
                _Candidate([date, *parts.values()], True, lambda: self._with_parts(date, parts))
            ]
        for column in named:
            if (
                column.number
                and (times := self._with_clock(self._parse([date]), column)) is not None
            ):
                return [_Candidate([date, column], True, times.copy)]
        return []

    def _parse(self, columns: list[Column]) -> pd.Index:
        texts = [_as_stamps(column) for column in columns]
        if len(columns) > 1 and lacks_time_of_day(columns[0]):
            texts[0] = pc.replace_substring_regex(texts[0], MIDNIGHT.pattern, "")
        return parse_times(pc.binary_join_element_wise(*texts, " "), self.lines, self.day_first)

    def _with_parts(self, date: Column, parts: split_times.Parts) -> pd.Index:
        return self._parse([date]) + to_durations(split_times.time_of_day(parts))

    def _with_clock(self, dates: pd.Index, clock: Column) -> pd.Index | None:
        if clock.holds_words:
            return dates + self._parse([clock]) if holds_times_of_day(clock) else None
        seconds = split_times.numbered_time_of_day(clock.values, dates)
        return None if seconds is None else dates + to_durations(seconds)

    def _numbered(self, column: Column) -> pd.Index:
        values = column.values.copy()
        if (blank := ~np.isfinite(values)).any():
            raise InputError(
                f"line {self.lines[blank.argmax()]} has no time. Give it one, or delete it."
            )
        dates = numbered_dates(values)
        if dates is None and (days := spreadsheet_dates(values)) is not None:
            is_days = counts_days(column) if self.day_counts is None else self.day_counts
            dates = days if is_days else None
        if dates is None and not column.name and not (values % 60).any():
            return to_durations(values)  # as WNTR and EPANET count
        return pd.Index(values) if dates is None else dates

    def _rising_column(self) -> tuple[pd.Index | None, list[Column]]:
        """Failing a sure time, one that rises throughout under a name like `SimTime`, or first."""
        numeric = [column for column in self.columns if column.number]
        beside = numeric[1:] + self.signals
        if not (self.by_values and numeric and beside):
            return None, []
        for column in filter(hints_at_time, numeric):
            if len(self.lines) >= EVIDENCE_ROWS and (np.diff(column.values) > 0).all():
                return self._numbered(column), [column]
        if numeric[0].position > 0:
            return None, []
        first = numeric[0]
        steps = np.diff(first.values)
        if not first.name and beside[0].name:  # pandas' index
            whole_minutes = first.values.all() and not (first.values % 300).any()
            is_time = (steps > 0).all() and (not counts_up(first.values) or whole_minutes)
            is_time &= len(steps) > 0 or whole_minutes
        else:
            is_time = is_even(first.values) and not counts_up(first.values)
            is_time = is_time and not all(is_even(column.values) for column in beside)
        return (self._numbered(first), [first]) if is_time else (None, [])


def _as_stamps(column: Column) -> pa.Array:
    if column.number:
        return as_text(pa.array(column.values.astype(np.int64)))
    return column.text.fill_null("")


def _is_sure(candidate: _Candidate) -> bool:
    """Beside a better time, a rising `t` or a meter near 1.7e9 must also keep pace with it."""
    column = candidate.columns[0]
    if len(candidate.columns) > 1 or column.holds_words:
        return True
    if named := TIME_NAME.fullmatch(column.name):
        return candidate.dated or not named["short"]
    return hints_at_time(column)


def _name_rank(columns: list[Column]) -> int:
    """Of columns that advance alike, `_time` goes before `_start` and `created_at`."""
    column = columns[0]
    if len(columns) > 1 or TIME_NAME.fullmatch(column.name) or not column.name:
        return 0
    return 1 if column.holds_words or hints_at_time(column) else 2
