"""`read_table` finds the layout of a table of readings, says what it found, and reads by it."""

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
from mcbench.files.notes import warn
from mcbench.files.tables import tags
from mcbench.files.tables.access import naming, reading
from mcbench.files.tables.cells import SUFFIXES, Cells, frame_cells, read_blocks
from mcbench.files.tables.contents import Column, fill_columns
from mcbench.files.tables.header import find_header
from mcbench.files.tables.layout import TableLayout, find_layout
from mcbench.files.tables.numbers import GroupedDigits, NumberReader, as_number, is_number
from mcbench.files.tables.options import TableOptions
from mcbench.files.tables.order import row_order
from mcbench.files.tables.units import take_off_units

log = logging.getLogger(__name__)

# What AmeriFlux, Campbell's loggers and weather services write for no reading.
MISSING_CODES = (-999, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -99999)
_OpenBlocks = Callable[[set[int]], Generator[Cells, None, None]]
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Readings:
    """The readings of a table have a row for each time, oldest first, and a column a signal."""

    values: np.ndarray  # [rows, signals] float64, NaN where a reading is missing
    names: list[str] | None  # of the signals; None where there is no header
    times: pd.Index | None  # dates, durations (since midnight or a start), or plain numbers
    text: dict[str, np.ndarray]  # the columns that are left out, as text; "" where blank
    day_first: bool | None = None  # the order of dates like 31/03/24, if it has such dates
    time_columns: list[str] = field(default_factory=list)  # as `time` takes them
    blank_margins: tuple[int, int] = (0, 0)  # nameless, empty columns before and after the others
    summary: str = ""  # one line on how the table was read
    tag_columns: list[str] = field(default_factory=list)  # of a long table, which was made wide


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

    Each option sets a part of the layout. The other parts are settled from the table, or refused.

    time: the column or columns that tell the time, by name or by position from 1; or "none".
    missing: further words or numbers that mean no reading.
    text: columns to keep as text, whatever they hold.
    signals: columns of numbers that are signals, whatever their names and values suggest.
    header: whether a first row of whole numbers holds names.
    day_first: whether 01/02/2024 is in February.
    day_counts: whether a time like 45355.5 is a spreadsheet's count of days.
    matrix: the numbers are no readings, so none is taken for a label, a code or a time.

    >>> read_table(pd.DataFrame({"time": [0, 5], "level": [1.5, 1.6], "label": 0})).summary
    '2 rows; time from time (0 to 5); 1 signal (level); left out as labels: label.'
    """
    time = [str(time)] if isinstance(time, str | int) else list(map(str, time or ()))
    marks = [missing] if isinstance(missing, str | int | float) else list(missing or ())
    words = [str(mark).strip().lower() for mark in marks]
    options = TableOptions(time, words, text, list(signals), header, day_first, day_counts, matrix)
    if isinstance(source, str | os.PathLike):
        with reading(source, SUFFIXES) as file:
            table = _read(partial(read_blocks, file), options)
        log.info("%s: %s", printable(Path(source).name), table.summary)
        return table
    with naming("the table"):
        frame = source if isinstance(source, pd.DataFrame) else _array_frame(source)
        if frame.empty:
            raise InputError(
                "it is empty. Give one row for each time and a column for each signal."
            )
        numbered = isinstance(frame.columns, pd.RangeIndex) and frame.columns.start == 0
        options = replace(options, matrix=matrix or numbered)
        table = _read(lambda _: (cells for cells in [frame_cells(frame)]), options)
    if frame is source:
        log.info("The table: %s", table.summary)
    return replace(table, names=None) if numbered else table


def _array_frame(source: ArrayLike) -> pd.DataFrame:
    """Return a [rows, signals] array as a data frame, with gaps where it is masked."""
    try:
        array: np.ndarray = np.ma.filled(np.ma.asarray(source, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. Give a path, a data frame or an array of numbers.") from None
    if array.ndim != 2:
        raise InputError(f"its shape is {array.shape}. Give an array of [rows, signals].")
    return pd.DataFrame(array, copy=False)


def _read(open_blocks: _OpenBlocks, options: TableOptions, thousands: str = "") -> Readings:
    """Read a table, and read it again if a number shows which mark separates thousands."""
    numeric: set[int] = set()
    try:
        with closing(open_blocks(numeric)) as blocks:
            return _read_once(blocks, numeric, options, thousands)
    except GroupedDigits as grouped:
        if thousands:
            raise
        thousands = grouped.mark
    return _read(open_blocks, options, thousands)


def _read_once(
    blocks: Iterator[Cells], numeric: set[int], options: TableOptions, thousands: str
) -> Readings:
    """Load a table's columns, find its layout, and arrange the readings by it."""
    top = next(blocks)
    words = [mark for mark in options.missing if not is_number(mark)]
    header = find_header(top, options.header, words, options.signals)
    body = top[header.start :]
    columns = _empty_columns(header.names, body, options.text)
    reader = NumberReader(top.separator, words, thousands)
    numbers, lines = fill_columns(chain([body], blocks), columns, header.written, reader, numeric)
    units = take_off_units(columns, lines, reader, options.matrix)
    reader.check()
    layout = find_layout(header, reader, units, columns, lines, options)
    if header.skipped_lines:
        warn("Skipped line %s below the header: no numbers.", listed(header.skipped_lines))
    table, notes = _arranged(layout, numbers, lines, options)
    notes += _blank_codes(table.values, options)
    rows, width = table.values.shape
    has_no_names = not options.signals and (header.names is None or columns[0].first_word)
    if table.times is None and 1 < rows < width / 10 and has_no_names:
        notes.append("if its rows are the sensors, transpose it")
    used = [c.position for c in columns if c.name or c.holds_numbers or c.first_word]
    return replace(
        table,
        day_first=layout.time.day_first if layout.time else None,
        time_columns=[column.key for column in layout.time.columns] if layout.time else [],
        blank_margins=(used[0], len(columns) - 1 - used[-1]),
        summary=_summary(table, layout, notes),
        tag_columns=[column.key for column in layout.tags],
    )


def _empty_columns(names: list[str] | None, body: Cells, text: Collection[str]) -> list[Column]:
    """Make a column for each name of the header. Refuse a name that stands twice."""
    Cells([], body.lines, names).require_utf8()
    names = [printable(name) for name in names or [""] * len(body.columns)]
    names = ["" if _PANDAS_UNNAMED.fullmatch(name) else name for name in names]
    for name, count in Counter(filter(None, names)).most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}. Give each its own name.")
    if not len(body):
        raise InputError("it has a header but no readings. Export it again, with its rows.")
    as_text = set(match_names(text, names).tolist())
    columns = [Column(place, name, place in as_text) for place, name in enumerate(names)]
    if any(map(tags.has_value_name, columns)):
        for column in filter(tags.has_tag_name, columns):
            column.may_hold_tags = True
    return columns


def _arranged(
    layout: TableLayout, numbers: np.ndarray, lines: np.ndarray, options: TableOptions
) -> tuple[Readings, list[str]]:
    """Return the signals with their rows oldest first, and a note if the rows had to be sorted."""
    text = {column.key: column.cells for column in layout.left_out}
    times = layout.time.times.rename(None) if layout.time else None
    if layout.tags:
        wide = tags.widened(layout.tags, layout.signals[0], times, text, lines, options.text)
        return Readings(*wide), []
    order = row_order(times, lines)
    table = Readings(
        _moved_together(numbers, [column.position for column in layout.signals])[order],
        None if layout.header.names is None else [column.name for column in layout.signals],
        None if times is None else times[order],
        {key: cells[order] for key, cells in text.items()},
    )
    is_as_written = isinstance(order, slice) and order.step != -1
    return table, [] if is_as_written else ["rows put oldest first"]


def _moved_together(numbers: np.ndarray, columns: list[int]) -> np.ndarray:
    """Return these columns, moved together in place so that the table is never held twice."""
    kept = numbers.reshape(-1)[: len(numbers) * len(columns)].reshape(-1, len(columns))
    step, wanted = max(2**18 // len(columns), 1), np.array(columns)
    for start in range(0, len(numbers), step):
        kept[start : start + step] = numbers[start : start + step].take(wanted, axis=1)
    return kept


def _blank_codes(values: np.ndarray, options: TableOptions) -> list[str]:
    """Turn the numbers that mean no reading into gaps, and return a note on each."""
    gaps: Counter[float] = Counter()
    for code in map(as_number, filter(is_number, options.missing)):
        gaps[code] += int((is_code := values == code).sum())
        values[is_code] = np.nan
    lowest = np.array([]) if options.matrix else np.fmin.reduce(values, axis=0)
    for place in np.flatnonzero(np.isin(lowest, MISSING_CODES)):
        column, code = values[:, place], lowest[place]
        is_code = column == code
        if not (column[~is_code] < code / 2).any():  # no real reading comes near it
            gaps[code] += int(is_code.sum())
            column[is_code] = np.nan
    return [f"{code:g} taken as missing ({count:,}×)" for code, count in gaps.items() if count]


def _summary(table: Readings, layout: TableLayout, notes: list[str]) -> str:
    """Say in one line how a table was read."""
    rows, count = table.values.shape
    names = table.names or [column.key for column in layout.signals]
    shown = ", ".join(names if count <= 4 else [*names[:2], "…", names[-1]])
    time = "no time column"
    if layout.time and table.times is not None:
        ends = dict.fromkeys(map(_time_text, (table.times.min(), table.times.max())))
        source = " + ".join(column.key for column in layout.time.columns)
        time = f"time from {source} ({' to '.join(ends)})"
    sizes = f"{rows:,} row{'s' * (rows != 1)}; {time}; {count:,} signal{'s' * (count != 1)}"
    return printable("; ".join([f"{sizes} ({shown})", *layout.describe(), *notes])) + "."


def _time_text(time: object) -> str:
    """Write a date, a duration or a plain number for the summary."""
    if isinstance(time, pd.Timedelta):
        return f"{time.total_seconds():,.10g} s"
    return f"{time:.12g}" if isinstance(time, float) else str(time)
