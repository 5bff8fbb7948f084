"""Tables of readings: one column a signal, with optional names, times and labels."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from mcbench.errors import InputError
from mcbench.files.names import folded, require_names
from mcbench.files.tables.access import naming, reading
from mcbench.files.tables.cells import SUFFIXES, Cells, frame_cells, read_blocks
from mcbench.files.tables.columns import as_text, example
from mcbench.files.tables.delimited import SPACES
from mcbench.files.tables.header import split_header
from mcbench.files.tables.numbers import NumberReader
from mcbench.files.tables.times import (
    day_comes_first,
    is_clock,
    is_date,
    numbered_times,
    parse_times,
)

TIME_NAME = re.compile(
    r"#?(unix|epoch|elapsed)?[\W_]*"
    r"(date|time|date[\W_]*time|time[\W_]*stamp|epoch|elapsed|frame|(?P<short>(?-i:ts?)))"
    r"([\W_]+(s|sec|ms|min|h|utc)\W*)?",
    re.IGNORECASE,
)
# Numbers with units, signs or thousands separators, which are no labels.
_DRESSED_NUMBER = re.compile(r"[-+−(<>$€£]*\d[\d.,'’\s]*(\s[^\d\s]{1,6}|[-%)$€£]|°\w?)?")


@dataclass(frozen=True, eq=False)
class Readings:
    values: np.ndarray  # [rows, signals] float64, NaN where a reading is missing
    names: list[str] | None  # of the signals; None where there is no header
    times: pd.Index | None  # dates, times of day, or the plain numbers of a column named "time"
    text: dict[str, np.ndarray]  # columns of labels, "" where blank
    day_first: bool | None = None  # the order of dates like 31/03/24, if it has such dates


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame | ArrayLike,
    *,
    time: str | Sequence[str] | None = None,
    missing: Collection[str | float] = (),
    text: Collection[str] = (),
    header: bool | None = None,
    day_first: bool | None = None,
) -> Readings:
    """Read a table of readings from a file, a data frame or a [rows, signals] array.

    `time` names the column or columns that tell the time, and `missing` gives further words or
    numbers that mean no reading.
    Columns named in `text`, in any letter case, are kept as text whatever they hold. `header`
    settles whether a first row of whole numbers holds names, and `day_first` whether 01/02/2024
    is in February; left out, both are settled from the data or refused.
    """
    time = [time] if isinstance(time, str) else list(time or ())
    if isinstance(source, str | os.PathLike):
        with reading(source, SUFFIXES) as file, closing(read_blocks(file)) as blocks:
            return _read(blocks, time, missing, text, header, day_first)
    with naming("the table"):
        if not isinstance(source, pd.DataFrame):
            source = _array_frame(source)
        if source.empty:
            raise InputError(
                "it is empty. Give one row for each time and a column for each signal."
            )
        table = _read(iter([frame_cells(source)]), time, missing, text, header, day_first)
    numbered = isinstance(source.columns, pd.RangeIndex) and source.columns.start == 0
    return replace(table, names=None) if numbered else table


def _array_frame(source: ArrayLike) -> pd.DataFrame:
    try:
        array: np.ndarray = np.ma.filled(np.ma.asarray(source, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. Give a path, a data frame or an array of numbers.") from None
    if array.ndim != 2:
        raise InputError(f"its shape is {array.shape}. Give an array of [rows, signals].")
    return pd.DataFrame(array, copy=False)


@dataclass
class _Column:
    """What one column has held so far. Its numbers are kept elsewhere."""

    name: str
    label: str
    is_text: bool
    number: str | None = None  # the first of each kind, and where it is
    word: str | None = None
    texts: list[pa.Array] = field(default_factory=list)

    def add(self, column: pa.Array, lines: np.ndarray, reader: NumberReader) -> np.ndarray | float:
        if self.is_text:
            self.texts.append(as_text(column))
            return np.nan
        values, words = reader.convert(column, lines)
        self.number = self.number or example(column, ~np.isnan(values), lines)
        self.word = self.word or example(column, words, lines)
        if self.number and self.word:
            raise InputError(
                f"column {self.label} holds both numbers, like {self.number}, and {self.word}. "
                "Write that cell as a plain number, or leave it blank for a missing reading."
            )
        if not self.number:
            self.texts.append(as_text(column))
        return values

    def cells(self) -> np.ndarray:
        return pa.concat_arrays(self.texts).fill_null("").to_numpy(zero_copy_only=False)


def _read(
    blocks: Iterator[Cells],
    time: list[str],
    missing: Collection[str | float],
    text: Collection[str],
    header: bool | None,
    day_first: bool | None,
) -> Readings:
    names, first = split_header(next(blocks), header)
    for name, count in Counter(filter(None, names or ())).most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}. Give each its own name.")
    if not len(first):
        raise InputError("it has a header but no readings. Export it again, with its rows.")
    spelled = {folded(name): name for name in names or ()}
    text = {name if name in (names or ()) else spelled.get(folded(name), name) for name in text}
    columns = [
        _Column(name, repr(name) if name else str(at + 1), name in text)
        for at, name in enumerate(names or [""] * len(first.columns))
    ]
    numbers, lines = _convert(chain([first], blocks), columns, names, missing)
    texts = {
        at: column.cells() for at, column in enumerate(columns) if column.word or column.is_text
    }
    time_columns = require_names(time, names or (), "it has no column").tolist()
    if not time_columns:
        times, time_columns = _times(columns, texts, numbers, lines, day_first)
    elif all(at in texts for at in time_columns):
        stamps = np.array(
            list(map(" ".join, zip(*(texts[at] for at in time_columns), strict=True))), object
        )
        times = parse_times(stamps, lines, day_first)
    else:
        times = numbered_times(numbers[:, time_columns[0]].copy(), lines, False)
    dates = [texts[at] for at in time_columns if at in texts]
    texts = {at: cells for at, cells in texts.items() if at not in time_columns}
    for at, cells in texts.items():
        if not columns[at].is_text:
            _refuse_dressed_numbers(columns[at], cells)
    signals = [at for at in range(len(columns)) if at not in texts and at not in time_columns]
    signals = _real_signals(signals, columns, numbers, names is not None)
    order = _row_order(times, lines)
    return Readings(
        _only(numbers, signals)[order],
        None if names is None else [names[at] for at in signals],
        None if times is None else times[order],
        {columns[at].name or f"column {at + 1}": cells[order] for at, cells in texts.items()},
        day_comes_first(dates[0], times) if dates else None,
    )


def _convert(
    blocks: Iterator[Cells],
    columns: list[_Column],
    names: list[str] | None,
    missing: Collection[str | float],
) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers as [rows, columns], and the line of every row."""
    numbers, lines, reader, length = (
        np.empty((0, len(columns))),
        [],
        NumberReader(missing=missing),
        0,
    )
    for block in blocks:
        reader.separator = block.separator
        block = block.widened(len(columns))
        block = block.without_repeats_of(names) if names and not block.header else block
        wrong = Cells(block.columns[len(columns) :], block.lines).filled() > 0
        # Here a cell too few or too many would put readings under the wrong signal unnoticed.
        if block.lengths is not None and (names is None or block.separator == SPACES):
            length = length or block.lengths[0]
            wrong |= block.lengths != length
        if wrong.any():
            raise InputError(
                f"line {block.lines[wrong.argmax()]} has another number of cells than the first "
                "row. Give each row one cell for each column, with NA for a missing reading."
            )
        values = np.empty((len(columns), len(block)))
        for row, column, cells in zip(values, columns, block.columns, strict=False):
            row[:] = column.add(cells, block.lines, reader)
        start = len(numbers)
        numbers.resize(
            (start + len(block), len(columns)), refcheck=False
        )  # in place, unlike a join
        numbers[start:] = values.T
        lines.append(block.lines)
    reader.check()
    pa.default_memory_pool().release_unused()
    return numbers, np.concatenate(lines)


def _times(
    columns: list[_Column],
    texts: dict[int, np.ndarray],
    numbers: np.ndarray,
    lines: np.ndarray,
    day_first: bool | None,
) -> tuple[pd.Index | None, list[int]]:
    """Give the times, and the one or two columns that hold them."""
    free = {at: cells for at, cells in texts.items() if not columns[at].is_text}
    dates = [at for at, cells in free.items() if any(map(is_date, cells[:20]))]
    clocks = [at for at, cells in free.items() if any(map(is_clock, cells[:20]))]
    if dates and clocks and ":" not in texts[dates[0]][0]:
        stamps = texts[dates[0]] + " " + texts[clocks[0]]
        return parse_times(stamps, lines, day_first), [dates[0], clocks[0]]
    for at in dates + clocks:
        return parse_times(texts[at], lines, day_first), [at]
    for at, column in enumerate(columns):
        if (named := TIME_NAME.fullmatch(column.name)) and not column.is_text:
            if at in texts:
                return parse_times(texts[at], lines, day_first), [at]
            values = numbers[:, at].copy()
            steps = np.sign(np.diff(values))
            if named["short"] and abs(np.nansum(steps)) < 0.9 * np.count_nonzero(steps):
                continue  # it goes up and down, as a temperature does
            return numbered_times(values, lines, "date" in column.name.lower()), [at]
    return None, []


def _refuse_dressed_numbers(column: _Column, cells: np.ndarray) -> None:
    for cell in cells[cells != ""][:100]:
        if _DRESSED_NUMBER.fullmatch(cell) and not is_date(cell):
            raise InputError(
                f"column {column.label} holds {cell!r}, which is no plain number. "
                "Save the numbers without units, brackets or thousands separators."
            )


def _real_signals(
    signals: list[int], columns: list[_Column], numbers: np.ndarray, named: bool
) -> list[int]:
    """Leave out empty margins, and a first column without a name that only numbers the rows."""
    used = [at for at in signals if columns[at].number]
    if not used or (named and not any(columns[at].name for at in signals)):
        raise InputError("it has no column of numbers. Give one such column for each signal.")
    if not named:  # an empty column in between keeps the others in their positions
        return [at for at in signals if used[0] <= at <= used[-1]]
    for at in used:
        if not columns[at].name and (at > used[0] or (np.diff(numbers[:, at]) != 1).any()):
            raise InputError(
                f"column {at + 1} holds {columns[at].number} but has no name. Name it in the "
                "header ('time' for times), or remove the extra separator from that line."
            )
    return [at for at in signals if columns[at].name]


def _row_order(times: pd.Index | None, lines: np.ndarray) -> slice | np.ndarray:
    """Oldest first. Where times repeat, as when clocks go back, sorting would mix two stretches."""
    if times is None or times.is_monotonic_increasing:
        return slice(None)
    if isinstance(times, pd.TimedeltaIndex):  # times of day start again at midnight
        back = (times[1:] - times[:-1]) % pd.Timedelta(days=1) > pd.Timedelta(hours=12)
        return slice(None, None, -1 if back.mean() > 0.5 else 1)
    if times.is_unique and not times.is_monotonic_decreasing:
        return times.argsort()
    if np.mean(times[1:] < times[:-1]) > 3 * np.mean(times[1:] > times[:-1]):
        return slice(None, None, -1)
    line = lines[1 + np.argmax(times[1:] < times[:-1])]
    logging.getLogger(__name__).warning(
        "The time goes back at line %d; rows keep their order.", line
    )
    return slice(None)


def _only(numbers: np.ndarray, columns: list[int]) -> np.ndarray:
    """Move these columns together in place, so that the table is never held twice."""
    kept = numbers.reshape(-1)[: len(numbers) * len(columns)].reshape(-1, len(columns))
    step, wanted = max(2**18 // len(columns), 1), np.array(columns)
    for start in range(0, len(numbers), step):
        kept[start : start + step] = numbers[start : start + step].take(wanted, axis=1)
    return kept
