"""These functions read cells as numbers, minding gaps, decimal commas and thousands separators."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.columns import as_text, blanked, example, flags, matches

NUMBER = r"(?i)^[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
MISSING = (
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "?", "-", "--", "---"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # a spreadsheet's errors
)
_NDBC_MISSING = "MM"  # in capitals only, as "mm" is a unit
_LEADING = r"^[-+−]?[1-9]\d{0,2}"
_GROUPED = {",": _LEADING + r"(,\d{3})+(\.\d*)?$", ".": _LEADING + r"(\.\d{3})+(,\d*)?$"}
_GAP = "[ '’\u00a0\u202f\u2009]"
_SPACED = _LEADING + rf"({_GAP}\d{{3}})+([.,]\d*)?$"
_ANY_NUMBER = "|".join([NUMBER, _SPACED, *_GROUPED.values()])
_ONE_STYLE = "Save all numbers with one decimal mark and no thousands separator."


class GroupedDigits(InputError):
    """A number has shown which mark separates thousands, so the table must be read again."""

    def __init__(self, message: str, mark: str = "") -> None:
        """Keep the error's message, and the mark that separates thousands."""
        super().__init__(message)
        self.mark = mark


def is_number(cell: str) -> bool:
    """Return whether a cell is a plain number, with a decimal point or comma or neither."""
    return re.match(NUMBER, cell, re.ASCII) is not None


def as_number(cell: str) -> float:
    """Return the value of a plain number, and NaN for any other cell."""
    return float(cell.replace(",", ".").replace("−", "-")) if is_number(cell) else np.nan


def is_reading(cell: str) -> bool:
    """Return whether a cell is a number, with or without thousands separators."""
    return re.match(_ANY_NUMBER, cell, re.ASCII) is not None


def is_word(cell: str) -> bool:
    """Return whether a cell is neither blank, nor missing, nor a number."""
    return cell not in ("", _NDBC_MISSING) and cell.lower() not in MISSING and not is_reading(cell)


def _among(text: pa.Array, words: tuple[str | None, ...]) -> np.ndarray:
    """Return a mask of the cells that, in lower case, are one of these words."""
    return flags(pc.is_in(pc.utf8_lower(text), pa.array(words, pa.string())))


@dataclass
class NumberReader:
    """A reader converts the columns of one table, and checks that they agree on their marks."""

    separator: str | None = None
    missing: Collection[str] = ()  # further words that mean no reading, in lower case
    thousands: str = ""  # the mark between thousands, where it is known
    # The first number with a "point", a "comma", a "decimal comma" (one that cannot separate
    # thousands) or a "point beside comma" (in the same column).
    _examples: dict[str, str] = field(default_factory=dict)

    @property
    def decimal_mark(self) -> str:
        """Return "," if a decimal comma has been seen in the table, and otherwise "."."""
        return "," if "comma" in self._examples else "."

    @property
    def reads_plain_numbers(self) -> bool:
        """Return whether Arrow's own parser would have read every number so far."""
        return not self.thousands and self.decimal_mark == "."

    def convert(self, column: pa.Array, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, NaN where there is none, and a mask of the cells that hold words."""
        words = np.zeros(len(column), bool)
        if pa.types.is_temporal(column.type):
            return np.full(len(column), np.nan), flags(column.is_valid())
        if not pa.types.is_string(column.type):
            values = _floats(column)
            is_news = self.separator and "point" not in self._examples
            if is_news and (values > np.floor(values)).any():
                self._note("point", r"\.", as_text(column), lines)
            return values, words
        if self.thousands:
            column = _without(column, _GROUPED[self.thousands], re.escape(self.thousands))
        try:
            commas = "decimal comma" in self._examples
            plain = pc.replace_substring(column, ",", ".") if commas else column
            if len(plain) > 10_000:
                _floats(plain[:10])  # a cast is slow to fail on every row
            values = _floats(plain)
        except pa.ArrowInvalid:
            column, values, words = self._convert_mixed(column, lines)
        self._note("point", r"\.", column, lines)
        return values, words

    def check(self) -> None:
        """Refuse a table whose numbers mix decimal marks, or leave open what a comma means."""
        comma, point = self._examples.get("comma"), self._examples.get("point")
        if comma and point:
            problem = f"it mixes numbers like {comma} and {point}. {_ONE_STYLE}"
            doubts = self._examples.keys() & {"decimal comma", "point beside comma"}
            if not (doubts or self.thousands or self.separator == ";"):
                raise GroupedDigits(problem, ",")  # whole numbers like 5,987 beside 60.13
            raise InputError(problem)
        if stray := {",": comma, ".": point}.get(self.thousands):
            raise InputError(
                f"{self.thousands!r} separates thousands in some numbers, but not in {stray}. "
                f"{_ONE_STYLE}"
            )
        # Spreadsheets separate cells by semicolons just where the comma is the decimal mark.
        settled = "decimal comma" in self._examples or self.separator == ";" or self.thousands
        if comma and not settled:
            raise InputError(
                f"the comma in {comma} may mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )

    def _convert_mixed(
        self, column: pa.Array, lines: np.ndarray
    ) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """Convert a column that also has words, gaps or separators in its numbers.

        Return its numbers, values and words.
        """
        numeric = matches(column, NUMBER)
        if matches(column.filter(~numeric), _SPACED).any():
            column = _without(column, _SPACED, _GAP)
            numeric = matches(column, NUMBER)
        rest, numbers = column.filter(~numeric), blanked(column, ~numeric)
        self._note("comma", ",", numbers, lines)
        if "decimal comma" not in self._examples and matches(numbers, ",").any():
            self._note("point beside comma", r"\.", numbers, lines)
            self._note(
                "decimal comma", ",", blanked(numbers, matches(numbers, _GROUPED[","])), lines
            )
        plain = pc.replace_substring(pc.replace_substring(numbers, ",", "."), "−", "-")
        values = np.array(_floats(plain))  # Arrow's own is read-only
        true, false = _among(rest, ("true",)), _among(rest, ("false",))
        gaps = _among(rest, (*MISSING, *self.missing, None)) | flags(pc.equal(rest, _NDBC_MISSING))
        values[~numeric] = np.select([true, false], [1, 0], np.nan)
        words = np.zeros(len(column), bool)
        words[~numeric] = ~(true | false | gaps)
        for mark, pattern in _GROUPED.items():
            if words.any() and matches(column.filter(words), pattern).all():
                cell = example(column, words, lines)
                raise GroupedDigits(f"it has numbers like {cell}. {_ONE_STYLE}", mark)
        return numbers, values, words

    def _note(self, kind: str, pattern: str, column: pa.Array, lines: np.ndarray) -> None:
        """Keep the first cell that matches a pattern as the example of its kind."""
        if kind in self._examples:
            return
        if cell := example(column, matches(column, pattern), lines):
            self._examples[kind] = cell


def _without(column: pa.Array, grouped: str, mark: str) -> pa.Array:
    """Remove the thousands separator `mark` from the cells that match the pattern `grouped`."""
    is_grouped = matches(column, grouped)
    if not is_grouped.any():
        return column
    bare = pc.replace_substring_regex(column.filter(is_grouped), mark, "")
    return pc.replace_with_mask(column, is_grouped, bare)


def _floats(column: pa.Array) -> np.ndarray:
    """Cast a column to floats. Arrow raises `ArrowInvalid` at a cell that is no number."""
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
