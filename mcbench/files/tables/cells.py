"""Any table file as blocks of cells. What the cells mean is left to the caller."""

from __future__ import annotations

import re
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.access import NOT_UTF8
from mcbench.files.tables.binary import read_parquet, read_sheet
from mcbench.files.tables.columns import MAX_COLUMNS as MAX_COLUMNS
from mcbench.files.tables.columns import as_text, flags, require_compact, to_columns, trimmed
from mcbench.files.tables.delimited import (
    BAD_BYTE,
    Dialect,
    find_dialect,
    marked_bytes,
    open_text,
    split_blocks,
)
from mcbench.files.tables.numbers import is_word

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (*TEXT, *PARQUET, *WORKBOOKS, ".arff")
HEAD_ROWS = 30  # titles and the header are looked for among so many rows
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """Columns of trimmed text, null where blank; typed sources keep their numbers and times."""

    columns: list[pa.Array]
    lines: np.ndarray  # where each row stands in the file, from 1
    header: list[str] | None = None  # only where the format itself sets the names apart
    separator: str | None = None
    lengths: np.ndarray | None = None  # the cells written on each line of a text file
    comments: tuple[tuple[int, str], ...] = ()  # the first few, with their lines
    unfinished: bool = False  # the file ends here, without a line break
    follows_title: bool = False  # a row of one cell stood right above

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

    def require_utf8(self) -> None:
        if BAD_BYTE in "".join(self.header or ()):
            raise InputError(f"its header {NOT_UTF8}")
        for column in self.columns:
            if (bad := flags(pc.match_substring(as_text(column), BAD_BYTE))).any():
                raise InputError(f"line {self.lines[bad.argmax()]} {NOT_UTF8}")

    def without_repeats_of(self, header: list[str]) -> Cells:
        """Drop the copies of the header that joining files leaves."""
        same = np.ones(len(self), bool)
        for name, column in zip(header, self.columns, strict=False):
            same &= flags(pc.equal(as_text(column), name) if name else column.is_null())
            if not same.any():
                return self
        return self[~same]


def read_blocks(path: Path, numeric: Collection[int] = ()) -> Generator[Cells, None, None]:
    """Yield a table's rows in blocks, without comments, empty rows and one-cell titles.

    The caller may add to `numeric` the columns in which the first block held plain numbers. Later
    blocks of text then give these as floats where they can, which is quicker.

    Close it after use: it holds a thread, on which the garbage collector could deadlock.
    """
    suffix = path.suffix.lower()
    readers = {
        ".arff": _arff,
        **dict.fromkeys(PARQUET, _parquet),
        **dict.fromkeys(WORKBOOKS, _workbook),
    }
    started = False
    for block in readers[suffix](path) if suffix in readers else _text(path, numeric):
        filled = block.filled()
        keep = filled > 0
        if not started and block.header is None:
            titles = _title_rows(block, filled)
            keep[:titles] = False
            block = replace(block, follows_title=bool(titles and filled[titles - 1]))
        if keep.any():
            started = True
            yield block if keep.all() else block[keep]
    if not started:
        raise InputError("it holds no rows of data. Export it again, with its rows.")


def read_cells(path: Path) -> Cells:
    """Read a whole table as text, without its empty columns."""
    blocks = list(read_blocks(path))
    width = max(len(block.columns) for block in blocks)
    require_compact(sum(map(len, blocks)), width, sum(len(b) * len(b.columns) for b in blocks))
    parts = zip(*(block.widened(width).columns for block in blocks), strict=True)
    columns = [pa.concat_arrays([as_text(piece) for piece in part]) for part in parts]
    if blocks[0].header is None:
        columns = [column for column in columns if column.null_count < len(column)]
    lines = np.concatenate([block.lines for block in blocks])
    cells = Cells(columns, lines, blocks[0].header, blocks[0].separator)
    cells.require_utf8()
    return cells


def frame_cells(frame: pd.DataFrame) -> Cells:
    """A data frame's columns, after its index unless that only numbers the rows."""
    named = [(str(name).strip(), column) for name, column in frame.items()]
    for at, name in reversed(list(enumerate(frame.index.names))):
        level = frame.index.get_level_values(at).to_series()
        if name is not None or not _numbers_the_rows(level):
            named.insert(0, ("" if name is None else str(name), level))
    columns = [
        pa.array(column)
        if column.dtype.kind in "iufbM"
        else trimmed(pa.array(column.astype("string"), pa.string()))
        for _, column in named
    ]
    columns = [c.combine_chunks() if isinstance(c, pa.ChunkedArray) else c for c in columns]
    return Cells(columns, np.arange(len(frame)) + 1, [name for name, _ in named])


def _numbers_the_rows(index: pd.Series) -> bool:
    """WNTR's index holds seconds, and others hold Unix times."""
    if not pd.api.types.is_integer_dtype(index):
        return False
    rises = len(index) > 1 and index.is_monotonic_increasing and index.is_unique
    return not (rises and ((index % 60 == 0).all() or index.iloc[0] > 10**9))


def _title_rows(block: Cells, filled: np.ndarray) -> int:
    """Count the leading rows that hold only one cell, of words, above a wider table."""
    for index in np.flatnonzero(filled)[:HEAD_ROWS]:
        if filled[index] > 1:
            return int(index)
        if not re.search(r"[^\W\d_]{2}", "".join(block.row(index))):
            return int(index) if filled.max() > 1 else 0
        if _heads_a_series(block[int(index) :].head(2)):
            return int(index)
    return 0


def _heads_a_series(rows: list[list[str]]) -> bool:
    """pandas heads one column with its name, and leaves the cell above the index blank."""
    top, below = ([at for at, cell in enumerate(row) if cell] for row in (rows[0], rows[-1]))
    return len(below) == 2 and below[1:] == top and not is_word(rows[-1][top[0]])


def _text(path: Path, numeric: Collection[int]) -> Iterator[Cells]:
    with open_text(path) as stream:
        dialect = find_dialect(stream)
        stream.seek(0)
        blocks = (
            Cells(b.columns, b.lines, None, dialect.separator, b.lengths, b.comments, b.unfinished)
            for b in split_blocks(stream, dialect, numeric=numeric)
        )
        yield from islice(blocks, 1)
        # Arrow works outside the interpreter lock, so another core splits the next block.
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, blocks, None)
            while (block := coming.result()) is not None:
                coming = pool.submit(next, blocks, None)
                yield block


def _arff(path: Path) -> Iterator[Cells]:
    # SciPy's reader of ARFF refuses text attributes and names no line in its errors.
    with open_text(path) as stream:
        names, line = [], 1
        for text in iter(stream.readline, ""):
            line += 1
            if found := _ATTRIBUTE.match(text):
                names.append(marked_bytes("".join(found.groups(""))))
            elif text.strip().lower().startswith("@data"):
                break
        for block in split_blocks(stream, Dialect(",", len(names), "'"), line):
            columns = [trimmed(pc.utf8_trim(column, '"')) for column in block.columns]
            if columns and pc.any(pc.starts_with(columns[0], "{")).as_py():
                raise InputError("it is sparse ARFF. Save it with every value, or as CSV.")
            yield Cells(columns, block.lines, names, ",").widened(len(names))


def _parquet(path: Path) -> Iterator[Cells]:
    yield frame_cells(read_parquet(path))


def _workbook(path: Path) -> Iterator[Cells]:
    if rows := read_sheet(path):
        yield Cells(to_columns(pa.array(rows)), np.arange(len(rows)) + 1)
