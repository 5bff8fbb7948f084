"""These functions read a time that is split over columns, such as year, month, day and hour."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcbench.files.tables.contents import Column
from mcbench.files.tables.times import calendar_dates, clock_seconds, to_durations

# Each part has its names and its range. A sensor may have one of its short names too, so these
# count only right after one of the parts at the end of the line.
_PARTS = {
    "year": ("year|yyyy|jahr|année|yy|yr|y", 0, 2200, "", ()),
    "month": ("month|monat|mois", 1, 12, "mm|mo|mon|m", ("year", "day")),
    "day": ("day|dayofmonth|jour", 0, 366, "dd|dy|da|d|tag", ("year", "month")),
    "day of year": ("doy|dayofyear|julianday|jday|yday", 1, 367, "", ()),
    "hour": ("hour|hourending|stunde|heure", 0, 24, "hh|hr|h|he", ("year", "day", "stamp")),
    "hhmm": ("hhmm|hrmn|hourminute|hrmin", 0, 2400, "hour", ("day", "stamp")),
    "minute": ("minute", 0, 59, "mm|mn|min|mi|m", ("hour",)),
    "second": ("second|sekunde", 0, 60, "ss|sec|s|seconds", ("minute", "hhmm")),
    "millisecond": ("millisecond|millitm", 0, 999, "ms|msec|milliseconds", ("second", "stamp")),
}
IN_ORDER = ("year", "month", "day", "hour", "minute", "second")
_SECONDS = {"hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3}
_OWN_NAME = "|".join(part[0] for part in _PARTS.values())
_CALENDAR_NAME = re.compile(rf"(?!y[yr]?$)({_OWN_NAME}|week|weekday|dayofweek|dow|mjd|nsecs?)")
_ANY_PART = re.compile("|".join([_OWN_NAME, *(part[3] for part in _PARTS.values() if part[3])]))

# A key is one of `_PARTS`, "stamp" for a column of whole times or days, or "clock" for one of
# times of day.
Parts = dict[str, Column]


def has_calendar_name(column: Column) -> bool:
    """Return whether a column is named for a part of the calendar, like `hour` or `weekday`."""
    return _CALENDAR_NAME.fullmatch(_bare_name(column)) is not None


def named_parts(columns: Sequence[Column], stamp: Column | None) -> Parts:
    """Return the columns whose names and values both fit a part of the time."""
    parts: Parts = {}
    previous = None
    names = [_bare_name(column) for column in columns]
    for place, (column, name) in enumerate(zip(columns, names, strict=True)):
        if re.fullmatch("(dd mm|mm dd) yy(yy)?", " ".join(names[place : place + 3])):
            previous = "year"
        for part in _PARTS if _ANY_PART.fullmatch(name) else ():
            own, _, _, short, follows = _PARTS[part]
            is_named = re.fullmatch(f"{own}|{short}" if previous in follows else own, name)
            if is_named and part not in parts and _fits(part, column):
                parts[part], previous = column, part.removesuffix(" of year")
                break
        else:
            previous = "stamp" if column is stamp else None
    has_bad_month = "month" in names and "month" not in parts
    if has_bad_month or not parts.keys() & {"month", "day", "day of year"}:
        parts.pop("year", None)
    return parts


def parts_in_order(columns: Sequence[Column], names: Sequence[str] = IN_ORDER) -> Parts:
    """Match the leading columns to parts of a time, such as year and month, while values fit."""
    parts: Parts = {}
    for part, column in zip(names, columns, strict=False):
        if not _fits(part, column):
            break
        parts[part] = column
    return parts


def leading_parts(columns: Sequence[Column]) -> Parts:
    """Return the first columns if their values are year, month, day and so on, under any names."""
    if not columns or len(columns[0].values) < 3 or not 1900 < columns[0].values[0] < 2200:
        return {}
    for count in range(3, len(parts_in_order(columns)) + 1):
        parts = parts_in_order(columns[:count])
        times = calendar_days(parts) + time_of_day(parts)
        if times.is_unique:
            return parts if times.is_monotonic_increasing or times.is_monotonic_decreasing else {}
    return {}


def calendar_days(parts: Parts) -> pd.DatetimeIndex:
    """Return the days that a year and its month or day give, NaT where there is no such day."""
    values = {part: _numbers(column) for part, column in parts.items() if part in _PARTS}
    year = values["year"] + np.select([values["year"] < 69, values["year"] < 100], [2000, 1900], 0)
    if "month" in values and "day of year" not in values:
        return calendar_dates(year, values["month"], values.get("day", 1))
    days = values["day of year"] if "day of year" in values else values["day"]
    return calendar_dates(year, 1, 1) + to_durations(86_400 * (np.floor(days) - 1))


def time_of_day(parts: Parts) -> pd.TimedeltaIndex:
    """Add up the hours, minutes and seconds among the parts."""
    seconds = np.zeros(len(next(iter(parts.values())).values))
    for part, column in parts.items():
        if part == "hhmm" and "hour" not in parts:
            seconds += column.values // 100 * 3600 + column.values % 100 * 60
        elif part in _SECONDS:
            seconds += _SECONDS[part] * column.values
    # A decimal hour is rounded, so 14.1667 is 14:10.
    return to_durations(seconds if parts.keys() & {"second", "millisecond"} else np.round(seconds))


def numbered_time_of_day(values: np.ndarray, days: pd.Index) -> pd.TimedeltaIndex | None:
    """Read numbers like 14.5, 1430 or 143000 as times of day, in the way that gives even steps."""
    ways = [86_400 * values, 3600 * values, clock_seconds(100 * values), clock_seconds(values)]
    valid = [s for s in [*ways, values] if s is not None and 0 <= s.min() <= s.max() <= 86_400]
    if len(values) < 3 or not valid:
        return None
    midnights = np.asarray((days - days[0]).total_seconds())
    evenness = [_count_even_steps(midnights + seconds) for seconds in valid]
    if evenness.count(max(evenness)) > 1 and _count_even_steps(values) >= max(evenness):
        return None
    return to_durations(np.round(valid[np.argmax(evenness)], 3))


def _count_even_steps(values: np.ndarray) -> int:
    """Count the steps between the values that are within 2% of the median step."""
    steps = np.diff(values)
    return int(np.isclose(steps, np.median(steps), rtol=0.02).sum())


def _bare_name(column: Column) -> str:
    """Return a column's name in lower case, without spaces or the zone that a logger adds."""
    return re.sub(" (rtm|utc|local|lst)$", "", column.name_words).replace(" ", "")


def _numbers(column: Column) -> np.ndarray:
    """Return a column's numbers, or the numbers of the months that it names."""
    if not column.holds_words:
        return column.values
    months = pd.to_datetime(pd.Index(column.cells).str[:3], format="%b", errors="coerce")
    return np.asarray(months.month, float)


def _fits(part: str, column: Column) -> bool:
    """Return whether every cell of a column can be this part of a time."""
    if not column.holds_numbers and part != "month":
        return False
    _, low, high, _, _ = _PARTS[part]
    values = _numbers(column)
    if part == "year" and ((values >= 100) & (values < 1800)).any():
        return False
    if part == "hhmm" and clock_seconds(100 * values) is None:
        return False
    may_be = column.is_whole or part in ("day of year", "hour", "second")
    return bool(may_be and values.min() >= low and values.max() <= high)
