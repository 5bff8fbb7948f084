"""These functions read cells as times. A spelling is accepted only if it fits the whole column."""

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

TIME_NAME = re.compile(
    r"[#_@]?(unix|epoch|elapsed|utc|local)?[\W_]*"
    r"(date|time|date[\W_]*time|time[\W_]*stamp|epoch|elapsed|frame|zeit|datum|zeitstempel|fecha"
    r"|unix|(?P<short>(?-i:ts?)))"
    r"([\W_]+(s|secs?|seconds|ms|us|ns|min|minutes|h|hrs?|hours|d|days|utc|local|start|end)\W*)?",
    re.IGNORECASE,
)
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
MINUTES = re.compile(r"[0-5]?\d:[0-5]\d[.,]\d+")  # Excel's format for times with fractions
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # places of year, month, day
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_USE_ISO = "Write the times like 2024-03-31 14:00."


class AmbiguousDates(InputError):
    """The dates are valid with the day first and with the month first."""


def is_date(cell: str) -> bool:
    """Return whether a cell is a written date, with or without a time of day."""
    return not is_number(cell) and _match_stamp(cell) is not None


def is_clock(cell: str) -> bool:
    """Return whether a cell is a time of day, or an elapsed time."""
    if _ELAPSED.fullmatch(cell) or MINUTES.fullmatch(cell):
        return True
    return ":" in cell and re.fullmatch(_CLOCK, cell, re.IGNORECASE) is not None


def other_format(cell: str) -> str | None:
    """Return the `strftime` format of a rarer spelling of a date, or None if the cell is none.

    Examples are `2024-03` and `Sun Mar 31 14:00:00 2024`.
    """
    if not re.search(r"(^|\D)(19|20)\d\d(\D|$)", cell):  # pandas is slow to guess
        return None
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(cell[:50]) or ""
    # A month in digits before the year could as well be the day.
    return form if "%Y" in form and re.search("%[bB]|^%Y.%m|^%m.%Y", form) else None


def parse_times(
    stamps: pa.Array, lines: np.ndarray, day_first: bool | None = None
) -> tuple[pd.Index, bool | None]:
    """Read text as dates (in UTC where they have offsets), or as durations where it has no date.

    Also return whether the day came before the month, for dates like 31/03/24 that show it.
    """
    for unit, zone in (("us", None), ("us", "UTC"), ("ns", None), ("ns", "UTC")):
        with suppress(pa.ArrowInvalid):  # ISO 8601 needs none of the slow steps below
            kind = pa.timestamp(unit, zone)
            stamps[:1].cast(kind)  # a cast is slow to fail on every row
            return pd.DatetimeIndex(stamps.cast(kind).to_numpy(), tz=zone).as_unit("us"), None
    cells = stamps.tolist()
    text = pd.Series(cells, lines, dtype=str)
    if is_clock(cells[0]):
        return _durations(text), None
    if not is_date(cells[0]) and (form := other_format(cells[0])):
        return _dates_in_format(text, form), None
    blank = (None,) * _STAMP.groups
    groups = [match.groups() if match else blank for match in map(_match_stamp, cells)]
    parts = pd.DataFrame(groups, columns=list(_STAMP.groupindex), dtype=object)
    _refuse(parts["first"].isna(), text, f"which is no time. {_USE_ISO} Delete notes and totals.")
    zoned = parts["zone"].fillna("") != ""
    if text.str.contains(r"\b(?:BST|IST|WEST)$").any():  # the summer of those whose winter is GMT
        zoned &= parts["sign"].notna()
    _refuse(zoned != zoned[0], text, "but only some times have a zone. Give all or none one.")
    clock = _clock(parts)
    days, day_first = _days(parts, clock, text, day_first)
    times = pd.DatetimeIndex(days + clock).as_unit("us")
    return times.tz_localize("UTC") if zoned[0] else times, day_first


def numbered_dates(values: np.ndarray) -> pd.DatetimeIndex | None:
    """Return the dates that Unix times or numbers like 202403311400 stand for, if all do."""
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
    """Return the dates of years, months and days, NaT where the calendar has no such day."""
    fields = pd.DataFrame({"year": year, "month": month, "day": day})
    return pd.DatetimeIndex(pd.to_datetime(fields, errors="coerce")).as_unit("us")


def spreadsheet_dates(values: np.ndarray) -> pd.DatetimeIndex | None:
    """Return the dates that a spreadsheet's day counts stand for, if all can be such."""
    if values.min() > 30_000 and values.max() < 70_000:  # 1982 to 2091
        return pd.to_datetime(values, unit="D", origin="1899-12-30").round("s").as_unit("us")
    return None


def clock_seconds(hhmmss: np.ndarray) -> np.ndarray | None:
    """Return the seconds since midnight of numbers like 143000, if all are such."""
    hours, minutes, seconds = hhmmss // 10_000, hhmmss // 100 % 100, hhmmss % 100
    valid = (hhmmss >= 0) & (hhmmss <= 240_000) & (minutes < 60) & (seconds < 60)
    return 3600 * hours + 60 * minutes + seconds if valid.all() else None


def to_durations(seconds: Iterable[float]) -> pd.TimedeltaIndex:
    """Return seconds as durations, rounded to microseconds."""
    micro = np.round(1e6 * np.asarray(seconds, float)).astype(np.int64)
    return pd.to_timedelta(micro, unit="us").as_unit("us")


def _match_stamp(cell: str) -> re.Match[str] | None:
    """Match a cell as a date with an optional time of day, respelling it first if need be."""
    if match := _STAMP.match(cell):
        return match
    for pattern, replacement in _RESPELLINGS:
        cell = pattern.sub(replacement, cell)
    return _STAMP.match(cell.strip())


def _dates_in_format(text: pd.Series, form: str) -> pd.DatetimeIndex:
    """Read dates that are all in one `strftime` format."""
    for spelling in (form, form.replace("%B", "%b")):  # "May" may be a shortened month
        times = pd.to_datetime(text, format=spelling, errors="coerce", utc="%z" in form.lower())
        if not times.hasnans:
            break
    _refuse(times.isna(), text, f"unlike the first. {_USE_ISO}")
    return pd.DatetimeIndex(times).as_unit("us")


def _durations(text: pd.Series) -> pd.Index:
    """Parse times without dates as durations: minutes and seconds, elapsed or clock times."""
    if text.str.fullmatch(MINUTES.pattern).all():
        within_hour = pd.TimedeltaIndex(pd.to_timedelta("0:" + text.str.replace(",", ".")))
        return to_durations(np.unwrap(within_hour.total_seconds(), period=3600))
    if text.str.fullmatch(_ELAPSED.pattern).all():
        full = text.str.replace(r"(^| )(\d+:\d\d)$", r"\1\2:00", regex=True)
        full = full.str.replace(r",(\d)", r".\1", regex=True)
        return pd.TimedeltaIndex(pd.to_timedelta(full)).as_unit("us")
    _refuse(~text.map(is_clock), text, "which is no time. Delete notes and totals.")
    parts = text.str.extract(f"^{_CLOCK}$", re.IGNORECASE).reset_index(drop=True)
    _refuse(parts["hour"].isna(), text, "unlike the others. Write all like 14:00:05.")
    return _clock(parts)


def _clock(parts: pd.DataFrame) -> pd.TimedeltaIndex:
    """Return each time since midnight, less its zone's offset, from its hour, minute and so on.

    `parts` has a column for each named group of the pattern `_CLOCK`.
    """

    def number(group: str) -> pd.Series:
        """Return the numbers in one named group of the times, with 0 where it is absent."""
        codes, spellings = pd.factorize(parts[group].fillna("0"))
        return pd.Series(spellings.str.replace(",", ".").astype(float)[codes])

    half = parts["half"].fillna("").str.lower()
    hour = number("hour").where(half == "", number("hour") % 12 + 12 * (half == "p"))
    offset = (60 * number("hours") + number("minutes")) * np.where(parts["sign"] == "-", -1, 1)
    return to_durations(60 * (60 * hour + number("minute") - offset) + number("seconds"))


def _days(
    parts: pd.DataFrame, clock: pd.Index, text: pd.Series, day_first: bool | None
) -> tuple[pd.Series, bool | None]:
    """Parse the dates, in the one order of day, month and year that fits them all.

    Also return whether the day is first, or None if the dates do not show it. Refuse dates that fit
    no order, or several that disagree.
    """
    # Many rows share a day, which is parsed once.
    spelled = parts[["first", "second", "third"]]
    codes = spelled.groupby(list(spelled), sort=False).ngroup().to_numpy()
    fields = [field for _, field in spelled.drop_duplicates(ignore_index=True).items()]
    are_digits = (fields[0] + fields[1]).str.fullmatch(r"\d{2,4}").all()
    orders = list(_ORDERS)
    if are_digits and day_first is not None:
        orders = ["dmy" if day_first else "mdy"]
    elif are_digits and parts["mark"][0] == ".":  # nobody puts the month first with dots
        orders.remove("mdy")
    tried = {order: _in_order(fields, order).take(codes).set_axis(parts.index) for order in orders}
    valid = {order: days for order, days in tried.items() if days.notna().all()}
    if not valid:
        nearest = max(tried.values(), key=pd.Series.count)
        _refuse(nearest.isna(), text, f"which is no date in the others' order. {_USE_ISO}")
    # Day follows day in only one order, but a few bare dates may as well be monthly.
    if clock.nunique() > 1 or len(clock) > 12:
        valid = {order: days for order, days in valid.items() if _is_daily(days)} or valid
    if len(valid) > 1 and (parts["mark"][0] != "-" or not are_digits):
        valid.pop("ymd", None)  # a short year seldom comes first, except in 24-03-31
    (order, chosen), *others = valid.items()
    for _, other in others:
        row = (other != chosen).argmax()
        both = f"{chosen[row]:%d %B %Y} or {other[row]:%d %B %Y}"
        _refuse(other != chosen, text, f"which may be {both}. {_USE_ISO}", AmbiguousDates)
    shows_order = are_digits and order != "ymd" and (chosen.dt.day != chosen.dt.month).any()
    return chosen, order == "dmy" if shows_order else None


def _is_daily(days: pd.Series) -> bool:
    """Return whether most of the different days follow one another directly."""
    steps = days.drop_duplicates().diff().dropna().abs()
    return 2 * (steps == pd.Timedelta(days=1)).sum() > len(steps)


def _in_order(fields: list[pd.Series], order: str) -> pd.Series:
    """Read three columns of text as dates, with day, month and year in an `order` like "dmy".

    A row that is no date in that order gets NaT.
    """
    year, month, day = (fields[place] for place in _ORDERS[order])
    spelled = year + "-" + month.str[:3] + "-" + day
    dates = pd.Series(pd.NaT, spelled.index, "datetime64[us]")
    for form in ("%Y-%m-%d", "%Y-%b-%d", "%y-%m-%d", "%y-%b-%d"):
        fits = (year.str.len() == (4 if "Y" in form else 2)) & dates.isna()
        dates[fits] = pd.to_datetime(spelled[fits], format=form, errors="coerce")
    return dates


def _refuse(
    wrong: pd.Series, text: pd.Series, problem: str, kind: type[InputError] = InputError
) -> None:
    """Raise an error that quotes the first time marked as `wrong`, if there is one.

    The index of `text` holds the lines.
    """
    if wrong.any():
        row = wrong.argmax()
        raise kind(f"line {text.index[row]} has {text.iloc[row]!r} for its time, {problem}")
