"""Times that are split over columns: year, month and day, or a date and an hour."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcbench.files.tables.contents import Column
from mcbench.files.tables.labels import words_of
from mcbench.files.tables.times import calendar_dates, clock_seconds, to_durations

# A part's own names, its short names that a sensor may have too, and its range.
_PARTS = {
    "year": ("year|yyyy|jahr|année", "yy|yr|y", 0, 2200),
    "month": ("month|monat|mois", "mm|mo|mon|m", 1, 12),
    "day of year": ("doy|day ?of ?year|julian ?day|jday|yday", "day|dy", 1, 366),
    "day": ("day|day ?of ?month|jour", "dd|dy|da|d|tag", 0, 31),
    "hour": ("hour|hour ending|hour ?of ?day|stunde|heure", "hh|hr|h|he", 0, 24),
    "hhmm": ("hhmm|hrmn|hour ?minute|hr ?min", "hour", 0, 2400),
    "minute": ("minute", "mm|mn|min|mi|m", 0, 59),
    "second": ("second|sekunde", "ss|sec|s|seconds", 0, 60),
    "millisecond": ("millisecond|millitm", "ms|msec|milliseconds", 0, 999),
}
_FOLLOWS = {  # the parts after which a short name counts
    "month": ("year",),
    "day of year": ("year",),
    "day": ("month",),
    "hour": ("day", "day of year", "date"),
    "hhmm": ("day", "day of year", "date"),
    "minute": ("hour",),
    "second": ("minute", "hhmm"),
    "millisecond": ("second", "date"),
}
_IN_ORDER = ("year", "month", "day", "hour", "minute", "second")
_SECONDS = {"hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3}
CALENDAR_NAME = re.compile(
    "|".join(names for names, *_ in _PARTS.values()) + "|week|weekday|day ?of ?week|dow"
)

Parts = dict[str, Column]


def named_parts(columns: Sequence[Column], date: Column | None) -> Parts:
    """The columns whose names and values both fit a part of the time."""
    parts: Parts = {}
    previous = None
    for column in columns:
        words = words_of(column.name)
        for part, (names, short_names, *_) in _PARTS.items():
            follows = part == "year" or previous in _FOLLOWS[part]
            named = re.fullmatch(names, words) or (follows and re.fullmatch(short_names, words))
            # After a month, "day" is the day of that month.
            taken = part in parts or (
                part == "day of year" and words in ("day", "dy") and "month" in parts
            )
            if named and not taken and _fits(part, column):
                parts[part], previous = column, part
                break
        else:
            previous = "date" if column is date else None
    alone = "year" in parts and not parts.keys() & {"month", "day of year"}
    return {part: column for part, column in parts.items() if not (alone and part == "year")}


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
    value = {part: column.values for part, column in parts.items()}
    seconds = time_of_day(parts)
    if "year" not in value:
        if "month" in value and "day" in value:  # a typical year, as in weather files
            leap = ((value["month"] == 2) & (value["day"] == 29)).any()
            dates = calendar_dates(2000 if leap else 2001, value["month"], value["day"])
            value["day of year"] = np.asarray(dates.dayofyear, float)
        days = value.get("day of year", value.get("day", 0))
        return None if np.isnan(days).any() else to_durations(86_400 * days + seconds)
    year = value["year"] + np.select([value["year"] < 69, value["year"] < 100], [2000, 1900], 0)
    if "month" in value and ("day" in value or "day of year" not in value):
        dates = calendar_dates(year, value["month"], value.get("day", 1))
    else:
        dates = calendar_dates(year, 1, 1) + to_durations(86_400 * (value["day of year"] - 1))
    return None if dates.hasnans else dates + to_durations(seconds)


def time_of_day(parts: Parts) -> np.ndarray:
    """In seconds."""
    seconds = np.zeros(len(next(iter(parts.values())).values))
    for part, column in parts.items():
        if part == "hhmm" and "hour" not in parts:
            seconds += column.values // 100 * 3600 + column.values % 100 * 60
        elif part in _SECONDS:
            seconds += _SECONDS[part] * column.values
    return seconds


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


def _fits(part: str, column: Column) -> bool:
    if not column.number:
        return False
    low, high = _PARTS[part][2:]
    values = column.values
    whole = part in ("hour", "second") or not (values % 1).any()
    if part == "year" and ((values >= 100) & (values < 1800)).any():
        return False
    if part == "hhmm" and clock_seconds(100 * values) is None:
        return False
    return bool(whole and values.min() >= low and values.max() <= high)
