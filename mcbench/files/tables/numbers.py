"""Cells as numbers: missing values, decimal commas, and true and false as 1 and 0."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.columns import blanked, example, flags, matches

NUMBER = r"(?i)^[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
MISSING = (
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "?", "-", "--"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # a spreadsheet's errors
)
_THOUSANDS = r"^[-+−]?[1-9]\d{0,2},\d{3}$"


def is_number(cell: str) -> bool:
    return re.match(NUMBER, cell, re.ASCII) is not None


def is_word(cell: str) -> bool:
    """Neither blank, nor missing, nor a number."""
    return bool(cell) and cell.lower() not in MISSING and not is_number(cell)


def _among(text: pa.Array, words: tuple[str | None, ...]) -> np.ndarray:
    return flags(pc.is_in(pc.utf8_lower(text), pa.array(words, pa.string())))


@dataclass
class NumberReader:
    """Converts the columns of one table, and then checks that they agree on the decimal mark."""

    separator: str | None = None
    missing: Collection[str | float] = ()  # further words and numbers that mean no reading
    _examples: dict[str, str] = field(default_factory=dict)

    def convert(self, column: pa.Array, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the values, NaN where there is none, and a mask of the cells that hold words."""
        values, words = self._convert(column, lines)
        if self.missing:
            marks = tuple(str(mark).strip().lower() for mark in self.missing)
            codes = [float(mark.replace(",", ".")) for mark in marks if is_number(mark)]
            values = np.where(np.isin(values, codes), np.nan, values)
            words = words & ~_among(column.cast(pa.string()), marks)
        return values, words

    def _convert(self, column: pa.Array, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = np.zeros(len(column), bool)
        if pa.types.is_temporal(column.type):
            return np.full(len(column), np.nan), flags(column.is_valid())
        if not pa.types.is_string(column.type):
            return _floats(column), words
        try:
            commas = "decimal comma" in self._examples
            values = _floats(pc.replace_substring(column, ",", ".") if commas else column)
        except pa.ArrowInvalid:
            numeric = matches(column, NUMBER)
            rest, column = column.filter(~numeric), blanked(column, ~numeric)
            self._note("comma", ",", column, lines)
            if "comma" in self._examples and "decimal comma" not in self._examples:
                plain = blanked(column, matches(column, _THOUSANDS))
                self._note("decimal comma", ",", plain, lines)
            values = _floats(pc.replace_substring(pc.replace_substring(column, ",", "."), "−", "-"))
            true, false = _among(rest, ("true",)), _among(rest, ("false",))
            words[~numeric] = ~(true | false | _among(rest, (*MISSING, None)))
            values = np.array(values)  # Arrow's own is read-only
            values[~numeric] = np.select([true, false], [1, 0], np.nan)
        self._note("point", r"\.", column, lines)
        return values, words

    def check(self) -> None:
        comma, point = self._examples.get("comma"), self._examples.get("point")
        remedy = "Save all numbers with one decimal mark and no thousands separator."
        if comma and point:
            raise InputError(f"it mixes numbers like {comma} and {point}. {remedy}")
        # Spreadsheets separate cells by semicolons just where the comma is the decimal mark.
        if comma and "decimal comma" not in self._examples and self.separator != ";":
            raise InputError(
                f"the comma in {comma} may mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )

    def _note(self, kind: str, pattern: str, column: pa.Array, lines: np.ndarray) -> None:
        if kind not in self._examples and (
            cell := example(column, matches(column, pattern), lines)
        ):
            self._examples[kind] = cell


def _floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
