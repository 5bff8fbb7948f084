"""A block of cells is held as columns, each an Arrow array. These are the operations on them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.access import NOT_UTF8

MAX_COLUMNS = 100_000
MAX_CELLS = 10**9  # 8 GB as numbers
ANY_BLANK_CELLS = 5 * 10**6  # up to this size, a table may be mostly blank
HEAD_ROWS = 30  # titles are looked for among so many rows
BAD_BYTE = "\uffff"  # stands for a byte that is not UTF-8; Unicode keeps it for such uses


@dataclass(frozen=True)
class Cells:
    """A block of rows, held as columns of trimmed text that is null where a cell is blank.

    The columns of a data frame or a Parquet file keep their numbers and times.
    """

    columns: list[pa.Array]
    lines: np.ndarray  # where each row stands in the file, from 1
    header: list[str] | None = None  # only where the format itself sets the names apart
    separator: str | None = None
    lengths: np.ndarray | None = None  # the cells written on each line of a text file
    comments: tuple[tuple[int, str], ...] = ()  # the first few, with their lines
    unfinished: bool = False  # the file ends here, without a line break
    follows_title: bool = False  # a row of one cell stood right above

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> Cells:
        """Return the block of the rows that a slice or a mask picks."""
        columns = [c[rows] if isinstance(rows, slice) else c.filter(rows) for c in self.columns]
        lengths = None if self.lengths is None else self.lengths[rows]
        return replace(self, columns=columns, lines=self.lines[rows], lengths=lengths)

    def row(self, index: int) -> list[str]:
        """Return one row as text, with "" for a blank."""
        return self[index:].head(1)[0]

    def head(self, rows: int = HEAD_ROWS) -> list[list[str]]:
        """Return the first rows as text, with "" for a blank."""
        columns = [as_text(column[:rows]).fill_null("").tolist() for column in self.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def filled(self) -> np.ndarray:
        """Count the cells of each row that are not blank."""
        blanks = (flags(column.is_null()) for column in self.columns if column.null_count)
        return len(self.columns) - sum(blanks, np.zeros(len(self), np.int32))

    def widened(self, width: int) -> Cells:
        """Return the block with blank columns added up to this width."""
        blank = pa.nulls(len(self), pa.string())
        return replace(self, columns=self.columns + [blank] * (width - len(self.columns)))

    def require_utf8(self) -> None:
        """Refuse a header or a cell that held a byte which is not UTF-8."""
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


def flags(booleans: pa.Array) -> np.ndarray:
    """Return Arrow's booleans as a NumPy mask, False where they are null."""
    return booleans.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the cells in which a regular expression is found."""
    return flags(pc.match_substring_regex(text, pattern))


def example(column: pa.Array, mask: np.ndarray, lines: np.ndarray) -> str | None:
    """Quote the first masked cell and its line for a message, or return None if there is none."""
    if not mask.any():
        return None
    row = mask.argmax()
    return f"{str(column[row].as_py())[:60]!r} (line {lines[row]})"


def blanked(column: pa.Array, where: np.ndarray) -> pa.Array:
    """Return the column with nulls in place of the masked cells."""
    # Not if_else, which garbles slices of text in PyArrow 17.
    return column.take(pa.array(np.arange(len(column)), mask=where)) if where.any() else column


def as_text(column: pa.Array) -> pa.Array:
    """Cast a column of any type to text."""
    return column.cast(pa.string())


def trimmed(text: pa.Array) -> pa.Array:
    """Strip the spaces round each cell, and make the empty cells null."""
    text = pc.utf8_trim_whitespace(text)
    return blanked(text, flags(pc.equal(pc.binary_length(text), 0)))


def require_size(rows: int, width: int) -> None:
    """Refuse a table with too many columns or cells."""
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns. Give a table of at most {MAX_COLUMNS:,}.")
    if rows * width > MAX_CELLS:
        raise InputError(f"it has more than {MAX_CELLS:,} cells. Split it into several files.")


def require_compact(rows: int, width: int, written: int) -> None:
    """Refuse a table whose rectangle would take far more memory than its cells."""
    if rows * width > max(ANY_BLANK_CELLS, 20 * written):
        raise InputError(
            f"its cells reach to row {rows:,} and column {width:,}, but nearly all are blank. "
            "Delete the stray cells below or beside the table."
        )
    require_size(rows, width)


def to_columns(rows: pa.ListArray) -> list[pa.Array]:
    """Turn rows of any lengths into columns of trimmed text, null where blank."""
    lengths = pc.list_value_length(rows).to_numpy()
    width = int(lengths.max(initial=0))
    require_compact(len(rows), width, int(lengths.sum()))
    cells, starts = trimmed(rows.flatten()), np.cumsum(lengths) - lengths
    # A few columns at a time: a call for each is slow, and one for all takes much memory.
    columns, step = [], max(2**16 // max(len(rows), 1), 1)
    for first in range(0, width, step):
        places = np.arange(first, min(first + step, width))[:, None]
        taken = cells.take(pa.array((starts + places).ravel(), mask=(lengths <= places).ravel()))
        columns += [taken.slice(index * len(rows), len(rows)) for index in range(len(places))]
    return columns
