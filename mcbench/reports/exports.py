"""Tables as CSV, in which users' text stays text."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from mcbench.files.writing import writing

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*$)\s*[=+\-@\t\r]")


def write_csv(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """At full precision. Text that a spreadsheet would run as a formula gets a leading '."""
    safe = pd.DataFrame({i: _inert_column(column) for i, (_, column) in enumerate(frame.items())})
    text = safe.to_csv(index=False, header=list(map(_inert, frame.columns)), lineterminator="\n")
    with writing(path):
        # Excel reads UTF-8 only after a byte-order mark.
        Path(path).write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))


def _inert_column(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "biufM" else column.astype(object).map(_inert)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
