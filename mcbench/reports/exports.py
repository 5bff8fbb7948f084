"""Tables as CSV and LaTeX, in which users' text stays text."""

import re
import unicodedata
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcbench.files.writing import writing

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*$)\s*[=+\-@\t\r]")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # else read as options of the \\ before them
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "−": "$-$",
    "∞": r"$\infty$",
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
}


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


def cell(value: Any) -> str:
    """A value as people read it: four significant digits, and a dash for none."""
    if isinstance(value, str | bool | np.bool_ | list | tuple):
        return str(value)
    if pd.isna(value):
        return "–"
    if isinstance(value, Integral) or (
        isinstance(value, Real) and 1000 <= abs(float(value)) < 1e12
    ):
        return f"{value:.0f}"
    return f"{value:.4g}" if isinstance(value, Real) else str(value)


def cells(frame: pd.DataFrame) -> list[list[str]]:
    return [list(map(cell, row)) for row in frame.itertuples(index=False, name=None)]


def numeric(frame: pd.DataFrame) -> list[bool]:
    return [kind.kind in "iuf" for kind in frame.dtypes]


def latex(frame: pd.DataFrame) -> str:
    """A tabular for the booktabs package."""

    def line(texts: Any) -> str:
        return " & ".join(map(_latex_text, texts)) + r" \\"

    alignment = "".join("r" if number else "l" for number in numeric(frame))
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(frame.columns), r"\midrule"]
    return "\n".join([*head, *map(line, cells(frame)), r"\bottomrule", r"\end{tabular}", ""])


def _latex_text(text: object) -> str:
    printable = "".join(sign if sign.isprintable() else " " for sign in str(text))
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(sign, sign) for sign in printable))
