"""A column as times. A spelling is accepted only where it fits the whole column."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from mcbench.errors import InputError
from mcbench.files.tables.numbers import is_number

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELD = rf"\d\d?|(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?P<first>\d{{4}}|{_FIELD})(?:st|nd|rd|th)?(?P<mark>[-/._\s年])\s*"
    rf"(?P<second>{_FIELD})(?:st|nd|rd|th)?[-/._,\s月]+"
    r"(?P<third>\d{4}|(?<!\s)\d\d?|\d\d?(?!:))日?"  # in "05/13 20:00", 20 is no year
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:(?:(?P<dash>-)|[:._h])?(?P<minute>[0-5]\d)"
    r"(?:(?(dash)-|[:._]?)(?P<seconds>[0-5]\d(?:[.,]\d+)?))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)"
    # CST and IST each name several zones, so a time with such letters stays a local time.
    r"(?:\s*\(?(?-i:[A-Z]{1,4}T|UTC|ME[S]?Z|MSK)\)?|\[[\w/]+\]| \([a-z ]+ time\)| uhr)?"
)
_STAMP = re.compile(rf"^{_DATE}(?:(?:[-t_,:\s]| at | @ | - )\s*{_CLOCK})?$", re.IGNORECASE)
_COMPACT = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[-tT_\s]?(?=\d\d|$)")
_RESPELLINGS = (
    (_COMPACT, r"\1-\2-\3 "),
    (re.compile(r"(:\d\d:\d\d):(\d{3})$"), r"\1.\2"),
    (re.compile(r"^(\d\d?:[\d:.]+(?: ?[AaPp][Mm])?),? +(.{6,})"), r"\2 \1"),  # the clock first
)
_ELAPSED = re.compile(r"(\d+ days?,? )?\d+:[0-5]\d(:[0-5]\d([.,]\d+)?)?|\d+ days?")
_MINUTES = re.compile(r"[0-5]?\d:[0-5]\d[.,]\d+")  # Excel's format for times with fractions
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # places of year, month, day
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_USE_ISO = "Write the times like 2024-03-31 14:00."


class AmbiguousDates(InputError):
    """The dates are valid with the day first and with the month first."""


def is_date(cell: str) -> bool:
    return not is_number(cell) and _match_stamp(cell) is not None


def is_clock(cell: str) -> bool:
    """A time of day, or an elapsed time."""
    if _ELAPSED.fullmatch(cell) or is_minutes(cell):
        return True
    return ":" in cell and re.fullmatch(_CLOCK, cell, re.IGNORECASE) is not None


def is_minutes(cell: str) -> bool:
    return _MINUTES.fullmatch(cell) is not None


def other_format(cell: str) -> str | None:
    """pandas' format for a rarer spelling, such as `2024-03` or `Sun Mar 31 14:00:00 2024`."""
    if len(cell) > 50 or not re.search(r"(^|\D)(19|20)\d\d(\D|$)", cell):
        return None
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(cell) or ""
    # A month in digits before the year could as well be the day.
    return form if "%Y" in form and re.search("%[bB]|^%Y.%m|^%m.%Y", form) else None


def parse_times(stamps: pa.Array, lines: np.ndarray, day_first: bool | None = None) -> pd.Index:
    """Give dates (in UTC where they have offsets), or durations where there is no date."""
    for unit, zone in (("us", None), ("us", "UTC"), ("ns", None), ("ns", "UTC")):
        with suppress(pa.ArrowInvalid):  # ISO 8601 needs none of the slow steps below
            kind = pa.timestamp(unit, zone)
            stamps[:1].cast(kind)  # a cast is slow to fail on every row
            return pd.DatetimeIndex(stamps.cast(kind).to_numpy(), tz=zone).as_unit("us")
    cells = stamps.tolist()
    text = pd.Series(cells, dtype=str)
    if is_clock(cells[0]):
        return _durations(text, lines)
    if not is_date(cells[0]) and (form := other_format(cells[0])):
        utc = "%z" in form.lower()
        times = pd.to_datetime(text, format=form, errors="coerce", utc=utc)
        if times.hasnans:  # "May" leaves open whether the months are shortened
            times = pd.to_datetime(text, format=form.replace("%B", "%b"), errors="coerce", utc=utc)
        _refuse(times.isna(), text, lines, f"unlike the first. {_USE_ISO}")
        return pd.DatetimeIndex(times).as_unit("us")
    found = map(_match_stamp, cells)
    groups = [match.groups() if match else (None,) * _STAMP.groups for match in found]
    parts = pd.DataFrame(groups, columns=list(_STAMP.groupindex), dtype=object)
    _refuse(
        parts["first"].isna(), text, lines, f"which is no time. {_USE_ISO} Delete notes and totals."
    )
    zoned = parts["zone"].fillna("") != ""
    if text.str.contains(r"\b(?:BST|IST|WEST)$").any():  # the summer of those whose winter is GMT
        zoned &= parts["sign"].notna()
    _refuse(
        zoned != zoned[0], text, lines, "but only some times have a zone. Give all or none one."
    )
    clock = _clock(parts)
    times = pd.DatetimeIndex(_dates(parts, clock, text, lines, day_first) + clock).as_unit("us")
    return times.tz_localize("UTC") if zoned[0] else times


def day_comes_first(cells: pa.Array, times: pd.Index | None) -> bool | None:
    """The order in which the times were read, if they are spelled like 31/03/24 or 03/31/24."""
    if not isinstance(times, pd.DatetimeIndex) or cells[0].as_py()[:4].isdigit():
        return None
    at = np.abs(times.day - times.month).argmax()
    parts, day, month = _match_stamp(cells[at].as_py()), times[at].day, times[at].month
    if parts is None or day == month or not (parts["first"] + parts["second"]).isdigit():
        return None
    return {(day, month): True, (month, day): False}.get(
        (int(parts["first"]), int(parts["second"]))
    )


def numbered_dates(values: np.ndarray) -> pd.DatetimeIndex | None:
    """The dates that numbers like 202403311400 or Unix times stand for, if all of them do."""
    low, high = values.min(), values.max()
    if low >= 21e8 and high < 40e8 and (dates := numbered_dates(values + 20e10)) is not None:
        return dates  # 2403311400 has a short year; as a Unix time it would lie past 2036
    for digits in (8, 10, 12, 14):
        if low >= 19 * 10 ** (digits - 2) and high < 21 * 10 ** (digits - 2):
            day, clock = np.divmod(values * 10 ** (14 - digits), 10**6)
            dates = calendar_dates(day // 10_000, day // 100 % 100, day % 100)
            whole = digits == 14 or not (values % 1).any()
            if whole and not dates.hasnans and (seconds := clock_seconds(clock)) is not None:
                return (dates + to_durations(seconds)).as_unit("us")
    for unit, per_second in _EPOCH_UNITS.items():
        if low / per_second > 6e8 and high / per_second < 4e9:  # 1989 to 2096
            return pd.to_datetime(values, unit=unit).round("us").as_unit("us")
    return None


def calendar_dates(year: object, month: object, day: object) -> pd.DatetimeIndex:
    """NaT where the calendar has no such day."""
    fields = pd.DataFrame({"year": year, "month": month, "day": day})
    return pd.DatetimeIndex(pd.to_datetime(fields, errors="coerce")).as_unit("us")


def spreadsheet_dates(values: np.ndarray) -> pd.DatetimeIndex | None:
    if values.min() > 30_000 and values.max() < 70_000:  # 1982 to 2091
        return pd.to_datetime(values, unit="D", origin="1899-12-30").round("s").as_unit("us")
    return None


def clock_seconds(hhmmss: np.ndarray) -> np.ndarray | None:
    """The seconds since midnight of numbers like 143000, if all are such."""
    hours, minutes, seconds = hhmmss // 10_000, hhmmss // 100 % 100, hhmmss % 100
    valid = (hhmmss >= 0) & (hhmmss <= 240_000) & (minutes < 60) & (seconds < 60)
    return 3600 * hours + 60 * minutes + seconds if valid.all() else None


def to_durations(seconds: Iterable[float]) -> pd.TimedeltaIndex:
    micro = np.round(1e6 * np.asarray(seconds, float)).astype(np.int64)
    return pd.to_timedelta(micro, unit="us").as_unit("us")


def _match_stamp(cell: str) -> re.Match[str] | None:
    if found := _STAMP.match(cell):
        return found
    for pattern, replacement in _RESPELLINGS:
        cell = pattern.sub(replacement, cell)
    return _STAMP.match(cell.strip())


def _durations(text: pd.Series, lines: np.ndarray) -> pd.Index:
    if text.str.fullmatch(_MINUTES.pattern).all():
        within_hour = pd.TimedeltaIndex(pd.to_timedelta("0:" + text.str.replace(",", ".")))
        return to_durations(np.unwrap(within_hour.total_seconds(), period=3600))
    if text.str.fullmatch(_ELAPSED.pattern).all():
        full = text.str.replace(r"(^| )(\d+:\d\d)$", r"\1\2:00", regex=True)
        full = full.str.replace(r",(\d)", r".\1", regex=True)
        return pd.TimedeltaIndex(pd.to_timedelta(full)).as_unit("us")
    _refuse(~text.map(is_clock), text, lines, "which is no time. Delete notes and totals.")
    parts = text.str.extract(f"^{_CLOCK}$", re.IGNORECASE)
    _refuse(parts["hour"].isna(), text, lines, "unlike the others. Write all like 14:00:05.")
    return _clock(parts)


def _clock(parts: pd.DataFrame) -> pd.TimedeltaIndex:
    def number(name: str) -> pd.Series:
        codes, spellings = pd.factorize(parts[name].fillna("0"))
        return pd.Series(spellings.str.replace(",", ".").astype(float)[codes])

    half = parts["half"].fillna("").str.lower()
    hour = number("hour").where(half == "", number("hour") % 12 + 12 * (half == "p"))
    offset = (60 * number("hours") + number("minutes")) * np.where(parts["sign"] == "-", -1, 1)
    return to_durations(60 * (60 * hour + number("minute") - offset) + number("seconds"))


def _dates(
    parts: pd.DataFrame,
    clock: pd.Index,
    text: pd.Series,
    lines: np.ndarray,
    day_first: bool | None,
) -> pd.Series:
    # Many rows share a day, which is parsed once.
    spelled = parts[["first", "second", "third"]]
    days = spelled.groupby(list(spelled), sort=False).ngroup().to_numpy()
    fields = [field for _, field in spelled.drop_duplicates(ignore_index=True).items()]
    readings = {
        order: _in_order(fields, order).take(days).set_axis(text.index) for order in _ORDERS
    }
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
