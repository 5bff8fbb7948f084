"""Writes tables as CSV files, in which users' text stays text."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from mcbench.files.writing import writing

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*$)\s*[=+\-@\t\r]")


def write_csv(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write the frame as a CSV file, at full precision and without its index.

    Text that a spreadsheet would run as a formula gets a leading '.
    """
    columns = (_inert_column(column) for _, column in frame.items())
    safe = pd.DataFrame(dict(enumerate(columns)))  # by position, since two columns may share a name
    text = safe.to_csv(index=False, header=list(map(_inert, frame.columns)), lineterminator="\n")
    with writing(path):
        # Excel reads UTF-8 only after a byte-order mark.
        Path(path).write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))


def _inert_column(column: pd.Series) -> pd.Series:
    """Return the column with a ' before each text that a spreadsheet would run as a formula."""
    return column if column.dtype.kind in "biufM" else column.astype(object).map(_inert)


def _inert(value: Any) -> Any:
    """Put a ' before text that a spreadsheet would run as a formula; return the rest as it is."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
