"""Any table file as blocks of cells. What the cells mean is left to the caller."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.access import ENCODING, parsing
from mcbench.files.tables.columns import as_text, flags, trimmed
from mcbench.files.tables.delimited import Dialect, find_dialect, split_blocks

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (*TEXT, *PARQUET, *WORKBOOKS, ".arff")
HEAD_ROWS = 30  # titles and the header are looked for among so many rows
MAX_COLUMNS = 100_000
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """Columns of trimmed text, null where blank; typed sources keep their numbers and times."""

    columns: list[pa.Array]
    lines: np.ndarray  # where each row stands in the file, from 1
    header: list[str] | None = None  # only where the format itself sets the names apart
    separator: str | None = None
    lengths: np.ndarray | None = None  # the cells written on each line of a text file

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> Cells:
        columns = [c[rows] if isinstance(rows, slice) else c.filter(rows) for c in self.columns]
        lengths = None if self.lengths is None else self.lengths[rows]
        return replace(self, columns=columns, lines=self.lines[rows], lengths=lengths)

    def row(self, index: int) -> list[str]:
        return self[index:].head(1)[0]

    def head(self, rows: int = HEAD_ROWS) -> list[list[str]]:
        """The first rows, with "" for a blank."""
        columns = [as_text(column[:rows]).fill_null("").tolist() for column in self.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def filled(self) -> np.ndarray:
        """The number of cells in each row that are not blank."""
        blanks = (flags(column.is_null()) for column in self.columns if column.null_count)
        return len(self.columns) - sum(blanks, np.zeros(len(self), np.int32))

    def widened(self, width: int) -> Cells:
        blank = pa.nulls(len(self), pa.string())
        return replace(self, columns=self.columns + [blank] * (width - len(self.columns)))

    def without_repeats_of(self, header: list[str]) -> Cells:
        """Drop the copies of the header that joining files leaves."""
        same = np.ones(len(self), bool)
        for name, column in zip(header, self.columns, strict=False):
            same &= flags(pc.equal(as_text(column), name) if name else column.is_null())
            if not same.any():
                return self
        return self[~same]


def read_blocks(path: Path) -> Generator[Cells, None, None]:
    """Yield a table's rows in blocks, without comments, empty rows and one-cell titles.

    Close it after use: it holds a thread, on which the garbage collector could deadlock.
    """
    suffix = path.suffix.lower()
    reader = _parquet if suffix in PARQUET else _workbook if suffix in WORKBOOKS else _text
    started = False
    for block in _arff(path) if suffix == ".arff" else reader(path):
        filled = block.filled()
        keep = filled > 0
        if not started and block.header is None:
            keep[: _title_rows(block, filled)] = False
        if keep.any():
            started = True
            yield block if keep.all() else block[keep]
    if not started:
        raise InputError("it holds no rows of data. Export it again, with its rows.")


def read_cells(path: Path) -> Cells:
    """Read a whole table as text, without its empty columns."""
    blocks = list(read_blocks(path))
    width = max(len(block.columns) for block in blocks)
    parts = zip(*(block.widened(width).columns for block in blocks), strict=True)
    columns = [pa.concat_arrays([as_text(piece) for piece in part]) for part in parts]
    if blocks[0].header is None:
        columns = [column for column in columns if column.null_count < len(column)]
    lines = np.concatenate([block.lines for block in blocks])
    return Cells(columns, lines, blocks[0].header, blocks[0].separator)


def frame_cells(frame: pd.DataFrame) -> Cells:
    """A data frame's columns, after its index unless that only numbers the rows."""
    named = [(str(name).strip(), column) for name, column in frame.items()]
    for at, name in reversed(list(enumerate(frame.index.names))):
        level = frame.index.get_level_values(at).to_series()
        if name is not None or not pd.api.types.is_integer_dtype(level):
            named.insert(0, ("" if name is None else str(name), level))
    columns = [
        pa.array(column)
        if column.dtype.kind in "iufbM"
        else trimmed(pa.array(column.astype("string"), pa.string()))
        for _, column in named
    ]
    columns = [c.combine_chunks() if isinstance(c, pa.ChunkedArray) else c for c in columns]
    return Cells(columns, np.arange(len(frame)) + 1, [name for name, _ in named])


def _title_rows(block: Cells, filled: np.ndarray) -> int:
    """Count the leading rows that hold only one cell, of words, above a wider table."""
    for index in np.flatnonzero(filled)[:HEAD_ROWS]:
        if filled[index] > 1:
            return int(index)
        if not re.search(r"[^\W\d_]{2}", "".join(block.row(index))):
            return int(index) if filled.max() > 1 else 0
    return 0


def _columns(rows: pa.ListArray) -> list[pa.Array]:
    lengths = pc.list_value_length(rows).to_numpy()
    if (width := lengths.max(initial=0)) > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns. Give a table of at most {MAX_COLUMNS:,}.")
    cells, starts = trimmed(rows.flatten()), np.cumsum(lengths) - lengths
    # A few columns at a time: a call for each is slow, and one for all takes much memory.
    columns, step = [], max(2**16 // max(len(rows), 1), 1)
    for first in range(0, width, step):
        at = np.arange(first, min(first + step, width))[:, None]
        some = cells.take(pa.array((starts + at).ravel(), mask=(lengths <= at).ravel()))
        columns += [some.slice(index * len(rows), len(rows)) for index in range(len(at))]
    return columns


def _text(path: Path) -> Iterator[Cells]:
    with path.open(encoding=ENCODING) as stream:
        dialect = find_dialect(stream)
        stream.seek(0)
        blocks = (
            Cells(_columns(rows), lines, None, dialect.separator, rows.value_lengths().to_numpy())
            for rows, lines in split_blocks(stream, dialect)
        )
        # Arrow works outside the interpreter lock, so another core splits the next block.
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, blocks, None)
            while (block := coming.result()) is not None:
                coming = pool.submit(next, blocks, None)
                yield block


def _arff(path: Path) -> Iterator[Cells]:
    # SciPy's reader of ARFF refuses text attributes and names no line in its errors.
    with path.open(encoding=ENCODING) as stream:
        names, line = [], 1
        for text in iter(stream.readline, ""):
            line += 1
            if found := _ATTRIBUTE.match(text):
                names.append("".join(found.groups("")))
            elif text.strip().lower().startswith("@data"):
                break
        for rows, lines in split_blocks(stream, Dialect(",", len(names), "'"), line):
            columns = [trimmed(pc.utf8_trim(column, '"')) for column in _columns(rows)]
            if columns and pc.any(pc.starts_with(columns[0], "{")).as_py():
                raise InputError("it is sparse ARFF. Save it with every value, or as CSV.")
            yield Cells(columns, lines, names, ",").widened(len(names))


def _parquet(path: Path) -> Iterator[Cells]:
    with parsing("Parquet"), path.open("rb") as stream:
        frame = pd.read_parquet(stream)
    yield frame_cells(frame)


def _workbook(path: Path) -> Iterator[Cells]:
    from python_calamine import CalamineWorkbook

    with parsing("spreadsheet data"), path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    # A sheet of notes is a single column.
    tables = [name for name in sheets if sheets[name].width > 1]
    tables = tables or [name for name in sheets if sheets[name].width]
    if len(tables) > 1:
        raise InputError(
            f"it has tables on several sheets ({', '.join(tables)}). "
            "Save the one to read as a file of its own."
        )
    for name in tables:
        rows = [
            [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
            for row in sheets[name].to_python(skip_empty_area=False)
        ]
        yield Cells(_columns(pa.array(rows)), np.arange(len(rows)) + 1)
