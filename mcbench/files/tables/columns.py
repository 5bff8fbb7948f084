"""Small operations on a column of cells, which is an Arrow array."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError

MAX_COLUMNS = 100_000
MAX_CELLS = 10**9  # 8 GB as numbers
ANY_BLANK_CELLS = 5 * 10**6  # up to this size, a table may be mostly blank


def flags(booleans: pa.Array) -> np.ndarray:
    return booleans.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


def example(column: pa.Array, found: np.ndarray, lines: np.ndarray) -> str | None:
    """The first of the found cells and its place, for a message."""
    if not found.any():
        return None
    at = found.argmax()
    return f"{str(column[at].as_py())[:60]!r} (line {lines[at]})"


def blanked(column: pa.Array, where: np.ndarray) -> pa.Array:
    # Not if_else, which garbles slices of text in PyArrow 17.
    return column.take(pa.array(np.arange(len(column)), mask=where)) if where.any() else column


def as_text(column: pa.Array) -> pa.Array:
    return column.cast(pa.string())


def trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return blanked(text, flags(pc.equal(pc.binary_length(text), 0)))


def require_size(rows: int, width: int) -> None:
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
    """Rows of any lengths as columns of trimmed text, null where blank."""
    lengths = pc.list_value_length(rows).to_numpy()
    width = int(lengths.max(initial=0))
    require_compact(len(rows), width, int(lengths.sum()))
    cells, starts = trimmed(rows.flatten()), np.cumsum(lengths) - lengths
    # A few columns at a time: a call for each is slow, and one for all takes much memory.
    columns, step = [], max(2**16 // max(len(rows), 1), 1)
    for first in range(0, width, step):
        at = np.arange(first, min(first + step, width))[:, None]
        some = cells.take(pa.array((starts + at).ravel(), mask=(lengths <= at).ravel()))
        columns += [some.slice(index * len(rows), len(rows)) for index in range(len(at))]
    return columns
