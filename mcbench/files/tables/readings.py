"""Tables of readings: one column a signal, with optional names, times and labels."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names, printable
from mcbench.files.tables import tags
from mcbench.files.tables.access import naming, reading
from mcbench.files.tables.cells import SUFFIXES, Cells, frame_cells, read_blocks
from mcbench.files.tables.columns import blanked
from mcbench.files.tables.contents import Column, fill_columns
from mcbench.files.tables.header import Header, find_header
from mcbench.files.tables.numbers import GroupedDigits, NumberReader, is_number
from mcbench.files.tables.order import row_order
from mcbench.files.tables.roles import Roles, assign_roles
from mcbench.files.tables.times import day_comes_first
from mcbench.files.tables.units import holds_quantities, without_unit

log = logging.getLogger(__name__)

# What AmeriFlux, Campbell's loggers and weather services write for no reading.
MISSING_CODES = (-999, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -99999)
_OpenBlocks = Callable[[set[int]], Generator[Cells, None, None]]
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Readings:
    values: np.ndarray  # [rows, signals] float64, NaN where a reading is missing
    names: list[str] | None  # of the signals; None where there is no header
    times: pd.Index | None  # dates, durations (since midnight or a start), or plain numbers
    text: dict[str, np.ndarray]  # the columns that are left out, as text; "" where blank
    day_first: bool | None = None  # the order of dates like 31/03/24, if it has such dates
    time_columns: list[str] = field(default_factory=list)  # as `time` takes them
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each column of `text`
    blank_margins: tuple[int, int] = (0, 0)  # nameless, empty columns before and after the others
    summary: str = ""  # one line on how the table was read
    tag_columns: list[str] = field(default_factory=list)  # of a long table, which was made wide


@dataclass(frozen=True)
class _Request:
    time: list[str]
    missing_words: list[str]
    missing_numbers: list[float]
    text: Collection[str]
    signals: Collection[object]
    header: bool | None
    day_first: bool | None
    matrix: bool
    day_counts: bool | None


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame | ArrayLike,
    *,
    time: str | Sequence[str] | None = None,
    missing: str | float | Collection[str | float] | None = (),
    text: Collection[str] = (),
    signals: Collection[object] = (),
    header: bool | None = None,
    day_first: bool | None = None,
    day_counts: bool | None = None,
    matrix: bool = False,
) -> Readings:
    """Read a table of readings from a file, a data frame or a [rows, signals] array.

    What is left out below is settled from the table, or refused.

    time: the column or columns that tell the time, by name or by position from 1; or "none".
    missing: further words or numbers that mean no reading.
    text: columns to keep as text, whatever they hold.
    signals: columns of numbers that are signals, whatever their names and values suggest.
    header: whether a first row of whole numbers holds names.
    day_first: whether 01/02/2024 is in February.
    day_counts: whether a time like 45355.5 is a spreadsheet's count of days.
    matrix: the numbers are no readings, so none is taken for a label, a code or a time.
    """
    marks = [missing] if isinstance(missing, str | int | float) else list(missing or ())
    words = [str(mark).strip().lower() for mark in marks]
    request = _Request(
        [str(time)] if isinstance(time, str | int) else list(map(str, time or ())),
        [word for word in words if not is_number(word)],
        [float(word.replace(",", ".").replace("−", "-")) for word in words if is_number(word)],
        text,
        list(signals),
        header,
        day_first,
        matrix,
        day_counts,
    )
    if isinstance(source, str | os.PathLike):
        with reading(source, SUFFIXES) as file:
            table = _read(partial(read_blocks, file), request)
        log.info("%s: %s", printable(Path(source).name), table.summary)
        return table
    with naming("the table"):
        frame = source if isinstance(source, pd.DataFrame) else _array_frame(source)
        if frame.empty:
            raise InputError(
                "it is empty. Give one row for each time and a column for each signal."
            )
        numbered = isinstance(frame.columns, pd.RangeIndex) and frame.columns.start == 0
        request = replace(request, matrix=matrix or numbered)
        table = _read(lambda _: (cells for cells in [frame_cells(frame)]), request)
    if frame is source:
        log.info("The table: %s", table.summary)
    return replace(table, names=None) if numbered else table


def _array_frame(source: ArrayLike) -> pd.DataFrame:
    try:
        array: np.ndarray = np.ma.filled(np.ma.asarray(source, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. Give a path, a data frame or an array of numbers.") from None
    if array.ndim != 2:
        raise InputError(f"its shape is {array.shape}. Give an array of [rows, signals].")
    return pd.DataFrame(array, copy=False)


def _read(open_blocks: _OpenBlocks, request: _Request, thousands: str = "") -> Readings:
    numeric: set[int] = set()
    try:
        with closing(open_blocks(numeric)) as blocks:
            return _read_once(blocks, numeric, request, thousands)
    except GroupedDigits as found:
        if thousands:
            raise
        thousands = found.mark
    return _read(open_blocks, request, thousands)


def _read_once(
    blocks: Iterator[Cells], numeric: set[int], request: _Request, thousands: str
) -> Readings:
    header = find_header(next(blocks), request.header, request.missing_words, request.signals)
    columns = _columns(header, request)
    reader = NumberReader(missing=request.missing_words, thousands=thousands)
    numbers, lines = fill_columns(
        chain([header.body], blocks), columns, header.written, reader, numeric
    )
    notes = _take_off_units(columns, lines, reader, request.matrix)
    reader.check()
    roles = assign_roles(
        columns,
        lines,
        request.time,
        request.signals,
        request.day_first,
        request.matrix,
        request.day_counts,
    )
    first = next((column for column in roles.time_columns if column.holds_words), None)
    day_first = day_comes_first(first.text, roles.times) if first else None
    text = {column.key: column.cells for column in roles.left_out}
    left_out = {column.key: reason for column, reason in roles.left_out.items()}
    order: slice | np.ndarray = slice(None)
    if roles.tags:
        wide = tags.widened(roles.tags, roles.signals[0], roles.times, text, lines)
        values, names, times, text = wide.values, wide.tags, wide.times, wide.text
        asked = [at for at in match_names(request.text, names) if at >= 0]
        for at in asked:
            text[names[at]] = pd.Series(values[:, at]).astype("string").fillna("").to_numpy(object)
            left_out[names[at]] = "asked"
        if asked:
            values, names = np.delete(values, asked, 1), np.delete(names, asked).tolist()
        source = " + ".join(column.key for column in roles.tags)
        notes.append(f"a signal for each {source}, read from {roles.signals[0].key}")
        keys = names
    else:
        order = row_order(roles.times, lines)
        text = {key: cells[order] for key, cells in text.items()}
        values = _only(numbers, [column.position for column in roles.signals])[order]
        names, keys = [c.name for c in roles.signals], [c.key for c in roles.signals]
        times = None if roles.times is None else roles.times[order]
    notes += _blank_codes(values, request)
    if header.unit_lines:
        notes.append(f"units on line {listed(header.unit_lines)}")
    if header.skipped_lines:
        log.warning("Skipped line %s below the header: no numbers.", listed(header.skipped_lines))
    if not isinstance(order, slice) or order.step == -1:
        notes.append("rows put oldest first")
    is_wide = roles.times is None and 1 < len(values) < values.shape[1] / 10
    if is_wide and not request.signals and (header.names is None or columns[0].word):
        notes.append("if its rows are the sensors, transpose it")
    used = [column.position for column in columns if column.name or column.number or column.word]
    return Readings(
        values,
        None if header.names is None and not roles.tags else names,
        None if times is None else times.rename(None),
        text,
        day_first,
        [column.key for column in roles.time_columns],
        left_out,
        (used[0], len(columns) - 1 - used[-1]),
        _summary(roles, keys, len(values), notes),
        [column.key for column in roles.tags],
    )


def _columns(header: Header, request: _Request) -> list[Column]:
    Cells([], header.body.lines, header.names).require_utf8()
    names = [printable(name) for name in header.names or [""] * len(header.body.columns)]
    names = ["" if _PANDAS_UNNAMED.fullmatch(name) else name for name in names]
    for name, count in Counter(filter(None, names)).most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}. Give each its own name.")
    if not len(header.body):
        raise InputError("it has a header but no readings. Export it again, with its rows.")
    text = set(match_names(request.text, names).tolist())
    columns = [Column(at, name, at in text) for at, name in enumerate(names)]
    if any(map(tags.has_value_name, columns)):
        for column in filter(tags.has_tag_name, columns):
            column.may_hold_tags = True
    return columns


def _take_off_units(
    columns: list[Column], lines: np.ndarray, reader: NumberReader, matrix: bool
) -> list[str]:
    """Turn columns like `60.1kW` into numbers, and give a note on them."""
    found = []
    for column in columns:
        if not column.word or column.may_hold_tags:
            continue
        if not holds_quantities(column.text, reader.missing):
            continue
        if matrix and all(map(str.isalnum, column.cells)):  # rows may be labelled 1A, 2A
            continue
        _, words = NumberReader(missing=reader.missing).convert(column.text, lines)
        numbers, unit = without_unit(blanked(column.text, ~words), lines, column.label)
        bare = columns[column.position] = Column(column.position, column.name, values=column.values)
        bare.values[:] = bare.add(numbers, lines, reader)
        found.append(f"{column.key} in {unit}")
    return [listed(found, 4)] if found else []


def _blank_codes(values: np.ndarray, request: _Request) -> list[str]:
    """Turn the numbers that mean no reading into gaps, and give a note on them."""
    gaps: Counter[float] = Counter()
    for code in request.missing_numbers:
        gaps[code] += int((found := values == code).sum())
        values[found] = np.nan
    lowest = np.array([]) if request.matrix else np.fmin.reduce(values, axis=0)
    for at in np.flatnonzero(np.isin(lowest, MISSING_CODES)):
        column, code = values[:, at], lowest[at]
        found = column == code
        if not (column[~found] < code / 2).any():  # no real reading comes near it
            gaps[code] += int(found.sum())
            column[found] = np.nan
    return [f"{code:g} taken as missing ({count:,}×)" for code, count in gaps.items() if count]


def _summary(roles: Roles, names: list[str], rows: int, notes: list[str]) -> str:
    count = len(names)
    shown = ", ".join(names if count <= 4 else [*names[:2], "…", names[-1]])
    parts = [f"{rows:,} {'row' if rows == 1 else 'rows'}"]
    if roles.times is None:
        parts.append("no time column")
    else:
        ends = dict.fromkeys(map(_time_text, (roles.times.min(), roles.times.max())))
        source = " + ".join(column.key for column in roles.time_columns)
        parts.append(f"time from {source} ({' to '.join(ends)})")
    parts.append(f"{count:,} {'signal' if count == 1 else 'signals'} ({shown})")
    reasons: dict[str, list[str]] = {}
    for column, reason in roles.left_out.items():
        reasons.setdefault(reason, []).append(column.key)
    parts += [f"left out as {reason}: {listed(keys, 6)}" for reason, keys in reasons.items()]
    return printable("; ".join(parts + notes)) + "."


def _time_text(time: object) -> str:
    if isinstance(time, pd.Timedelta):
        return f"{time.total_seconds():,.10g} s"
    return f"{time:.12g}" if isinstance(time, float) else str(time)


def _only(numbers: np.ndarray, columns: list[int]) -> np.ndarray:
    """Move these columns together in place, so that the table is never held twice."""
    kept = numbers.reshape(-1)[: len(numbers) * len(columns)].reshape(-1, len(columns))
    step, wanted = max(2**18 // len(columns), 1), np.array(columns)
    for start in range(0, len(numbers), step):
        kept[start : start + step] = numbers[start : start + step].take(wanted, axis=1)
    return kept
