"""What a column's name and values say about whether it tells the time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.files.tables.columns import matches
from mcbench.files.tables.contents import Column
from mcbench.files.tables.order import as_seconds
from mcbench.files.tables.times import (
    is_clock,
    is_date,
    is_minutes,
    numbered_dates,
    other_format,
)

TIME_NAME = re.compile(
    r"[#_@]?(unix|epoch|elapsed|utc|local)?[\W_]*"
    r"(date|time|date[\W_]*time|time[\W_]*stamp|epoch|elapsed|frame|zeit|datum|zeitstempel|fecha"
    r"|unix|(?P<short>(?-i:ts?)))"
    r"([\W_]+(s|secs?|seconds|ms|us|ns|min|minutes|h|hrs?|hours|d|days|utc|local|start|end)\W*)?",
    re.IGNORECASE,
)
# Such a name needs values that bear it out: `response_time` is a signal.
_HINTS_AT_TIME = re.compile(
    r"time|date|stamp|epoch|unix|zeit|millis|\b(ts|utc|at|updated|created|mjd|jd|sec(ond)?s?)\b"
)
_NO_DAYS = re.compile(r"^$|elapsed|frame|millis|\b([mun]?s|sec(ond)?s?|min(utes)?|h|hrs?|hours)\b")
# As parts of a day, these steps are no round numbers, so no count of seconds rises by them.
_LOGGING_SECONDS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 360, 600, 900, 1200, 1800, 3600)
_SECONDS_A_UNIT = (1e-9, 1e-6, 1e-3, 1, 60, 3600, 86_400, 365.25 * 86_400)
_SAMPLE_ROWS = 20
EVIDENCE_ROWS = 8  # below this, values alone say nothing
MIDNIGHT = re.compile(r"[ T]00?:00(:00(\.0+)?)?$")


def mostly(test: Callable[[str], object], column: Column) -> bool:
    if not column.word:
        return False
    sample = column.text.drop_null()[:_SAMPLE_ROWS].tolist()
    return 2 * sum(bool(test(cell)) for cell in sample) >= len(sample)


def holds_times_of_day(column: Column) -> bool:
    elapsed = matches(column.text, r"day|^(2[5-9]|[3-9]\d|\d{3,}):").any()
    return mostly(is_clock, column) and not (elapsed or mostly(is_minutes, column))


def is_dated(column: Column) -> bool:
    if column.number:
        return is_named_time(column) and numbered_dates(column.values) is not None
    return mostly(lambda cell: is_date(cell) or other_format(cell), column)


def lacks_time_of_day(date: Column) -> bool:
    if date.number:
        return bool(date.values.max() < 10**8)
    return all(
        (matches(text, MIDNIGHT.pattern) | ~matches(text, ":")).all()
        for text in (date.text[:_SAMPLE_ROWS], date.text)  # the first rows mostly settle it
    )


def is_named_time(column: Column) -> bool:
    named = TIME_NAME.fullmatch(column.name)
    if not named or not (column.number or column.word):
        return False
    # A `t` that goes up and down is a temperature.
    return not named["short"] or column.holds_words or moves_one_way(column.values)


def hints_at_time(column: Column) -> bool:
    return _HINTS_AT_TIME.search(column.name_words) is not None


def holds_numbered_dates(column: Column, under_any_name: bool) -> bool:
    values = column.values
    if not column.number or not values[0] > 1.9e7 or not np.isfinite(values).all():
        return False
    if not hints_at_time(column):
        borne_out = len(values) >= EVIDENCE_ROWS or column.position == 0
        advances = moves_one_way(values) and (len(values) == 1 or values[0] != values[-1])
        if not (under_any_name and borne_out and advances):
            return False
    return numbered_dates(values) is not None


def counts_days(column: Column) -> bool:
    """Return whether times like 45355.5 are a spreadsheet's days. Refuse them if that is open."""
    if re.search("date|datum|stamp", column.name_words):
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
        f"column {column.label} holds times like {column.number}, which may be a spreadsheet's "
        "days or plain numbers. Name it 'date' for days, or 'elapsed' for plain numbers."
    )


def moves_one_way(values: np.ndarray, share: float = 0.9) -> bool:
    steps = np.sign(np.diff(values))
    return bool(abs(np.nansum(steps)) >= share * np.count_nonzero(steps))


def is_even(values: np.ndarray) -> bool:
    steps = np.diff(values)
    if len(values) < EVIDENCE_ROWS or not (steps > 0).all():
        return False
    return bool(np.isclose(steps, np.median(steps), rtol=0.01, atol=0).mean() >= 0.9)


def copies_of_time(columns: list[Column], times: pd.Index) -> list[Column]:
    """The columns whose numbers are the time again, in any unit and from any start."""
    seconds = as_seconds(times)
    found = set(_keeping_pace(columns, seconds))
    if isinstance(times, pd.DatetimeIndex):
        found.update(_keeping_pace(columns, seconds % 86_400))
        for column in columns:
            dates = numbered_dates(column.values) if column.values[0] > 1.9e7 else None
            if dates is not None and np.abs(as_seconds(dates) - seconds).max() <= 86_400:
                found.add(column)
    return list(found)


def _keeping_pace(columns: list[Column], seconds: np.ndarray) -> Iterator[Column]:
    first, last, span = seconds.argmin(), seconds.argmax(), np.ptp(seconds)
    if len(seconds) < EVIDENCE_ROWS or not span:
        return
    step = span / np.count_nonzero(np.diff(seconds))
    for column in columns:
        # A rounded copy is known by its name too.
        slack = max(step, 0.02 * span) if hints_at_time(column) else step / 4
        rise = float(column.values[last]) - float(column.values[first])
        units = [unit for unit in _SECONDS_A_UNIT if rise and abs(rise * unit - span) <= slack]
        if any(np.ptp(column.values * unit - seconds) <= slack for unit in units):
            yield column
