"""These functions read any table file as cells. What the cells mean is left to the caller."""

from __future__ import annotations

import re
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.engine.waiting import result_of
from mcbench.errors import InputError
from mcbench.files.tables.binary import read_parquet, read_sheet
from mcbench.files.tables.columns import (
    HEAD_ROWS,
    Cells,
    as_text,
    require_compact,
    to_columns,
    trimmed,
)
from mcbench.files.tables.columns import MAX_COLUMNS as MAX_COLUMNS
from mcbench.files.tables.delimited import (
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
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE)


def read_blocks(path: Path, numeric: Collection[int] = ()) -> Generator[Cells, None, None]:
    """Yield a table's rows in blocks, without comments, empty rows and one-cell titles.

    The caller may add to `numeric` the columns in which the first block held plain numbers. Later
    blocks of text then give these as floats where they can, which is quicker.

    Close it after use: it holds a thread, on which the garbage collector could deadlock.
    """
    started = False
    for block in _raw_blocks(path, numeric):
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
    """Return a data frame's columns as cells, after its index unless that only numbers the rows."""
    named = [(str(name).strip(), column) for name, column in frame.items()]
    for depth, name in reversed(list(enumerate(frame.index.names))):
        level = frame.index.get_level_values(depth).to_series()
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
    """Return whether an index holds row numbers, and neither WNTR's seconds nor Unix times."""
    if not pd.api.types.is_integer_dtype(index):
        return False
    rises = len(index) > 1 and index.is_monotonic_increasing and index.is_unique
    return not (rises and ((index % 60 == 0).all() or index.iloc[0] > 10**9))


def _title_rows(block: Cells, filled: np.ndarray) -> int:
    """Count the leading rows that hold only one cell, of words, above a wider table.

    `filled` counts each row's cells that are not blank.
    """
    for index in np.flatnonzero(filled)[:HEAD_ROWS]:
        if filled[index] > 1:
            return int(index)
        if not re.search(r"[^\W\d_]{2}", "".join(block.row(index))):
            return int(index) if filled.max() > 1 else 0
        if _heads_a_series(block[int(index) :].head(2)):
            return int(index)
    return 0


def _heads_a_series(rows: list[list[str]]) -> bool:
    """Return whether a row of one cell is pandas' header of one column beside its index."""
    top, below = ([place for place, cell in enumerate(row) if cell] for row in (rows[0], rows[-1]))
    return len(below) == 2 and below[1:] == top and not is_word(rows[-1][top[0]])


def _raw_blocks(path: Path, numeric: Collection[int]) -> Iterator[Cells]:
    """Yield a file's cells a block of rows at a time, still with titles and empty rows.

    Its extension gives its format. In text, the columns at the positions `numeric` come as floats
    where they can.
    """
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        yield frame_cells(read_parquet(path))
    elif suffix == ".arff":
        yield from _arff_blocks(path)
    elif suffix not in WORKBOOKS:
        yield from _text_blocks(path, numeric)
    elif rows := read_sheet(path):
        yield Cells(to_columns(pa.array(rows)), np.arange(len(rows)) + 1)


def _text_blocks(path: Path, numeric: Collection[int]) -> Iterator[Cells]:
    """Yield the cells of a delimited text file, a block of rows at a time.

    The columns at the positions `numeric` come as floats where they can.
    """
    with open_text(path) as stream:
        dialect = find_dialect(stream)
        stream.seek(0)
        blocks = split_blocks(stream, dialect, numeric=numeric)
        yield from islice(blocks, 1)
        # Arrow works outside the interpreter lock, so another core splits the next block.
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, blocks, None)
            while (block := result_of(coming)) is not None:
                coming = pool.submit(next, blocks, None)
                yield block


def _arff_blocks(path: Path) -> Iterator[Cells]:
    """Yield the blocks of an ARFF file. SciPy's reader refuses text, and names no bad line."""
    with open_text(path) as stream:
        names, line = [], 1
        for text in iter(stream.readline, ""):
            line += 1
            if attribute := _ATTRIBUTE.match(text):
                names.append(marked_bytes("".join(attribute.groups(""))))
            elif text.strip().lower().startswith("@data"):
                break
        for block in split_blocks(stream, Dialect(",", len(names), "'"), line):
            columns = [trimmed(pc.utf8_trim(column, '"')) for column in block.columns]
            if columns and pc.any(pc.starts_with(columns[0], "{")).as_py():
                raise InputError("it is sparse ARFF. Save it with every value, or as CSV.")
            yield Cells(columns, block.lines, names, ",").widened(len(names))
