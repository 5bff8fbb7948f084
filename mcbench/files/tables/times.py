"""A column of cells as times. The order of day and month is settled from the whole column."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from mcbench.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELD = rf"\d\d?|(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?P<first>\d{{4}}|{_FIELD})(?:st|nd|rd|th)?(?P<mark>[-/.\s])\s*"
    rf"(?P<second>{_FIELD})(?:st|nd|rd|th)?[-/.,\s]+(?P<third>\d{{4}}|\d\d?)"
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:[:.h]?(?P<minute>[0-5]\d)"
    r"(?:[:.]?(?P<seconds>[0-5]\d(?:[.,]\d+)?))?)?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)"
)
_STAMP = re.compile(rf"^{_DATE}(?:[t_,:\s]\s*{_CLOCK})?$", re.IGNORECASE)
_COMPACT = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[tT\s]?(?=\d{4}|$)")
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # places of year, month, day
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_USE_ISO = "Write the times like 2024-03-31 14:00."


class AmbiguousDates(InputError):
    """The dates are valid with the day first and with the month first."""


def is_date(cell: str) -> bool:
    return bool(_STAMP.match(cell) or ("T" in cell and _COMPACT.match(cell)))


def is_clock(cell: str) -> bool:
    return ":" in cell and re.fullmatch(_CLOCK, cell, re.IGNORECASE) is not None


def parse_times(cells: np.ndarray, lines: np.ndarray, day_first: bool | None = None) -> pd.Index:
    """Give dates (in UTC where they have zones), or times of day where there is no date."""
    for zone in (None, "UTC"):  # ISO 8601 needs none of the slow steps below
        with suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            pa.array(cells[:1]).cast(kind)  # a cast is slow to fail on every row
            return pd.DatetimeIndex(pa.array(cells).cast(kind).to_numpy(), tz=zone)
    text = pd.Series(cells, dtype=str)
    if is_clock(cells[0]):
        stamps = parse_times("2000-01-01 " + cells, lines)
        return stamps - pd.Timestamp("2000-01-01", tz=stamps.tz)
    parts = text.str.replace(_COMPACT, r"\1-\2-\3 ", regex=True).str.strip().str.extract(_STAMP)
    _refuse(
        parts["first"].isna(), text, lines, f"which is no time. {_USE_ISO} Delete notes and totals."
    )
    zoned = parts["zone"].fillna("") != ""
    _refuse(
        zoned != zoned[0], text, lines, "but only some times have a zone. Give all or none one."
    )
    clock = _clock(parts)
    times = pd.DatetimeIndex(_dates(parts, clock, text, lines, day_first) + clock).as_unit("us")
    return times.tz_localize("UTC") if zoned[0] else times


def day_comes_first(cells: np.ndarray, times: pd.Index | None) -> bool | None:
    """The order in which the times were read, if they are spelled like 31/03/24 or 03/31/24."""
    if not isinstance(times, pd.DatetimeIndex):
        return None
    at = np.abs(times.day - times.month).argmax()
    parts, day, month = _STAMP.match(cells[at]), times[at].day, times[at].month
    if parts is None or day == month or not (parts["first"] + parts["second"]).isdigit():
        return None
    return {(day, month): True, (month, day): False}.get(
        (int(parts["first"]), int(parts["second"]))
    )


def numbered_times(values: np.ndarray, lines: np.ndarray, are_dates: bool) -> pd.Index:
    """Give dates for Unix times, 20240331 and a spreadsheet's day counts; keep other numbers."""
    if (blank := np.isnan(values)).any():
        raise InputError(f"line {lines[blank.argmax()]} has no time. Give it one, or delete it.")
    if all(re.fullmatch(_COMPACT.pattern + r"(\d{4}|\d{6})?", f"{v:.0f}") for v in values):
        return parse_times(values.astype(np.int64).astype(str).astype(object), lines)
    for unit, per_second in _EPOCH_UNITS.items():
        if values.min() / per_second > 6e8 and values.max() / per_second < 4e9:  # 1989 to 2096
            return pd.to_datetime(values, unit=unit).round("us").as_unit("us")
    if are_dates and values.min() > 30_000 and values.max() < 70_000:  # 1982 to 2091
        return pd.to_datetime(values, unit="D", origin="1899-12-30").round("s").as_unit("us")
    return pd.Index(values)


def _clock(parts: pd.DataFrame) -> pd.Series:
    def number(name: str) -> pd.Series:
        return parts[name].fillna("0").str.replace(",", ".").astype(float)

    half = parts["half"].fillna("").str.lower()
    hour = number("hour").where(half == "", number("hour") % 12 + 12 * (half == "p"))
    offset = (60 * number("hours") + number("minutes")) * np.where(parts["sign"] == "-", -1, 1)
    seconds = 60 * (60 * hour + number("minute") - offset) + number("seconds")
    return pd.to_timedelta((1e6 * seconds).round().astype(np.int64), unit="us")


def _dates(
    parts: pd.DataFrame,
    clock: pd.Series,
    text: pd.Series,
    lines: np.ndarray,
    day_first: bool | None,
) -> pd.Series:
    fields = [parts[name] for name in ("first", "second", "third")]
    readings = {order: _in_order(fields, order) for order in _ORDERS}
    if not fields[0].str.len().eq(4).any() and fields[0].str.isdigit().all():
        if day_first is not None and fields[1].str.isdigit().all():
            readings = {order: readings[order] for order in ["dmy" if day_first else "mdy"]}
        elif parts["mark"][0] == ".":  # nobody puts the month first with dots
            del readings["mdy"]
    valid = {order: dates for order, dates in readings.items() if dates.notna().all()}
    if not valid:
        nearest = max(readings.values(), key=pd.Series.count)
        _refuse(nearest.isna(), text, lines, f"which is no date in the others' order. {_USE_ISO}")
    # Day follows day in only one order, but a few bare dates may as well be monthly.
    if clock.nunique() > 1 or len(clock) > 12:
        daily = {order: dates for order, dates in valid.items() if _is_daily(dates)}
        valid = daily or valid
    if len(valid) > 1 and (parts["mark"][0] != "-" or fields[1][0].isalpha()):
        valid.pop("ymd", None)  # a short year seldom comes first, except in 24-03-31
    chosen, *others = valid.values()
    for other in others:
        at = (other != chosen).argmax()
        both = f"{chosen[at]:%d %B %Y} or {other[at]:%d %B %Y}"
        _refuse(other != chosen, text, lines, f"which may be {both}. {_USE_ISO}", AmbiguousDates)
    return chosen


def _is_daily(dates: pd.Series) -> bool:
    steps = dates.drop_duplicates().diff().dropna().abs()
    return 2 * (steps == pd.Timedelta(days=1)).sum() > len(steps)


def _in_order(fields: list[pd.Series], order: str) -> pd.Series:
    """The dates that one order of the fields gives, NaT where it gives none."""
    year, month, day = (fields[place] for place in _ORDERS[order])
    spelled = year + "-" + month.str[:3] + "-" + day
    dates = pd.Series(pd.NaT, spelled.index, "datetime64[us]")
    for form in ("%Y-%m-%d", "%Y-%b-%d", "%y-%m-%d", "%y-%b-%d"):
        fits = (year.str.len() == (4 if "Y" in form else 2)) & dates.isna()
        dates[fits] = pd.to_datetime(spelled[fits], format=form, errors="coerce")
    return dates


def _refuse(
    wrong: pd.Series,
    text: pd.Series,
    lines: np.ndarray,
    problem: str,
    kind: type[InputError] = InputError,
) -> None:
    if wrong.any():
        at = wrong.argmax()
        raise kind(f"line {lines[at]} has {text[at]!r} for its time, {problem}")
