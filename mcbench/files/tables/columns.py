"""Small operations on a column of cells, which is an Arrow array."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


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
