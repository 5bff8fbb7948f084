"""Times that are split over columns: year, month and day, or a date and an hour."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcbench.files.tables.contents import Column
from mcbench.files.tables.times import calendar_dates, clock_seconds, to_durations

# A part's own names, its short names that a sensor may have too, and its range.
_PARTS = {
    "year": ("year|yyyy|jahr|année", "yy|yr|y", 0, 2200),
    "month": ("month|monat|mois", "mm|mo|mon|m", 1, 12),
    "day": ("day|dayofmonth|jour", "dd|dy|da|d|tag", 0, 366),
    "day of year": ("doy|dayofyear|julianday|jday|yday", "", 1, 367),
    "hour": ("hour|hourending|hourofday|stunde|heure", "hh|hr|h|he", 0, 24),
    "hhmm": ("hhmm|hrmn|hourminute|hrmin", "hour", 0, 2400),
    "minute": ("minute", "mm|mn|min|mi|m", 0, 59),
    "second": ("second|sekunde", "ss|sec|s|seconds", 0, 60),
    "millisecond": ("millisecond|millitm", "ms|msec|milliseconds", 0, 999),
}
_FOLLOWS = {  # the parts right after which a short name counts
    "month": ("year", "day"),
    "day": ("year", "month"),
    "hour": ("year", "day", "day of year", "date"),
    "hhmm": ("day", "day of year", "date"),
    "minute": ("hour",),
    "second": ("minute", "hhmm"),
    "millisecond": ("second", "date"),
}
_IN_ORDER = ("year", "month", "day", "hour", "minute", "second")
_SECONDS = {"hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3}
_OWN_NAME = "|".join(names for names, *_ in _PARTS.values())
_CALENDAR_NAME = re.compile(f"{_OWN_NAME}|week|weekday|dayofweek|dow|nsecs?|nanosec|mjd|dtime")
_ANY_PART = re.compile("|".join([_OWN_NAME, *(short for _, short, *_ in _PARTS.values() if short)]))
_DAY_BEFORE_YEAR = re.compile("(dd mm|mm dd) yy(yy)?")

Parts = dict[str, Column]


def has_calendar_name(column: Column) -> bool:
    return _CALENDAR_NAME.fullmatch(_bare_name(column)) is not None


def named_parts(columns: Sequence[Column], date: Column | None) -> Parts:
    """The columns whose names and values both fit a part of the time."""
    parts: Parts = {}
    previous = None
    names = [_bare_name(column) for column in columns]
    for at, (column, name) in enumerate(zip(columns, names, strict=True)):
        if _DAY_BEFORE_YEAR.fullmatch(" ".join(names[at : at + 3])):
            previous = "year"
        for part in _PARTS if _ANY_PART.fullmatch(name) else ():
            own, short, *_ = _PARTS[part]
            follows = part == "year" or previous in _FOLLOWS.get(part, ())
            named = re.fullmatch(own, name) or (follows and re.fullmatch(short, name))
            if named and part not in parts and _fits(part, column):
                parts[part], previous = column, part
                break
        else:
            previous = "date" if column is date else None
    if not parts.keys() & {"month", "day", "day of year"}:
        parts.pop("year", None)
    if "month" in names and "month" not in parts:  # else the day would count from January
        parts.pop("year", None)
    return parts


def _bare_name(column: Column) -> str:
    return re.sub(" (rtm|utc|local|lst)$", "", column.name_words).replace(" ", "")


def leading_parts(columns: Sequence[Column]) -> Parts:
    """Year, month, day and so on, told by their values alone, as far as they tell rows apart."""
    parts: Parts = {}
    if len(columns[0].values) < 3 or not 1900 < columns[0].values[0] < 2200:
        return parts
    for part, column in zip(_IN_ORDER, columns, strict=False):
        if not _fits(part, column):
            break
        parts[part] = column
        times = assembled(parts) if len(parts) > 2 else None
        if times is not None and times.is_unique:
            return parts if times.is_monotonic_increasing or times.is_monotonic_decreasing else {}
    return {}


def parts_in_order(columns: Sequence[Column], after_date: bool) -> Parts:
    names = _IN_ORDER[3:] if after_date else _IN_ORDER
    parts = dict(zip(names, columns, strict=False))
    return parts if all(_fits(*pair) for pair in parts.items()) else {}


def assembled(parts: Parts) -> pd.Index | None:
    """Dates; without a year, the time since the start of the year, month or day."""
    value = {part: _numbers(column) for part, column in parts.items()}
    clock = to_durations(time_of_day(parts))
    year = value.get("year", 2001)  # a typical year, as in weather files
    year = year + np.select([year < 69, year < 100], [2000, 1900], 0)
    if "month" in value and ("day" in value or "day of year" not in value):
        dates = calendar_dates(year, value["month"], value.get("day", 1))
    else:
        days = np.floor(value.get("day of year", value.get("day", np.ones(len(clock)))))
        dates = calendar_dates(year, np.ones(len(clock)), 1) + to_durations(86_400 * (days - 1))
    if dates.hasnans:
        return None
    times = dates + clock if "year" in parts else dates + clock - pd.Timestamp("2001")
    is_whole = parts.keys() >= {"year", "month", "day"} or parts.keys() >= {"year", "day of year"}
    in_order = times.is_monotonic_increasing or times.is_monotonic_decreasing
    return times if is_whole or in_order else None


def time_of_day(parts: Parts) -> np.ndarray:
    """In seconds."""
    seconds = np.zeros(len(next(iter(parts.values())).values))
    for part, column in parts.items():
        if part == "hhmm" and "hour" not in parts:
            seconds += column.values // 100 * 3600 + column.values % 100 * 60
        elif part in _SECONDS:
            seconds += _SECONDS[part] * column.values
    # A decimal hour is rounded, so 14.1667 is 14:10.
    return seconds if parts.keys() & {"second", "millisecond"} else np.round(seconds)


def numbered_time_of_day(values: np.ndarray, dates: pd.Index) -> np.ndarray | None:
    """Numbers like 14.5, 1430 or 143000 as seconds, read in the way that gives even steps."""
    readings = [86_400 * values, 3600 * values, clock_seconds(100 * values), clock_seconds(values)]
    valid = [s for s in [*readings, values] if s is not None and 0 <= s.min() <= s.max() <= 86_400]
    if len(values) < 3 or not valid:
        return None
    days = np.asarray((dates - dates[0]).total_seconds())
    evenness = [_evenness(days + seconds) for seconds in valid]
    if evenness.count(max(evenness)) > 1 and _evenness(values) >= max(evenness):
        return None
    return np.round(valid[np.argmax(evenness)], 3)


def _evenness(values: np.ndarray) -> int:
    steps = np.diff(values)
    return int(np.isclose(steps, np.median(steps), rtol=0.02).sum())


def _numbers(column: Column) -> np.ndarray:
    if not column.word:
        return column.values
    months = pd.to_datetime(pd.Index(column.cells).str[:3], format="%b", errors="coerce")
    return np.asarray(months.month, float)


def _fits(part: str, column: Column) -> bool:
    if not column.number and part != "month":
        return False
    low, high = _PARTS[part][2:]
    values = _numbers(column)
    whole = part in ("day of year", "hour", "second") or not (values % 1).any()
    if part == "year" and ((values >= 100) & (values < 1800)).any():
        return False
    if part == "hhmm" and clock_seconds(100 * values) is None:
        return False
    return bool(whole and values.min() >= low and values.max() <= high)
