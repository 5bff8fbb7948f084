"""These functions read the rows below a header as columns of numbers and columns of words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from mcbench.errors import InputError
from mcbench.files.notes import warn
from mcbench.files.tables.columns import Cells, as_text, blanked, example, require_size
from mcbench.files.tables.delimited import SPACES
from mcbench.files.tables.numbers import NumberReader, is_number
from mcbench.shell import command_line

_EVIDENCE_ROWS = 10  # that must agree on their decimals before a shorter number counts as cut


@dataclass(eq=False)
class Column:
    """A column of a table holds either numbers or words, and is filled a block at a time."""

    position: int
    name: str
    is_text: bool = False  # whatever it holds, as the caller asked
    may_hold_tags: bool = False  # so its cells are kept as written, and may mix numbers and words
    first_number: str | None = None  # quoted with its line, for messages
    first_word: str | None = None
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # NaN where there is no number
    _texts: list[pa.Array] = field(default_factory=list)
    _bare_word: str = ""

    @property
    def key(self) -> str:
        """Return the name by which results and options know the column."""
        return self.name or f"column {self.position + 1}"

    @property
    def label(self) -> str:
        """Return the name or the position, as messages put it after the word "column"."""
        return repr(self.name) if self.name else str(self.position + 1)

    @cached_property
    def name_words(self) -> str:
        """Return the name as words in lower case: `lastUpdated_TS` gives `last updated ts`."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

    @property
    def holds_numbers(self) -> bool:
        """Return whether a number has been seen in the column."""
        return self.first_number is not None

    @property
    def holds_words(self) -> bool:
        """Return whether a word has been seen in the column, or the caller declared it text."""
        return self.is_text or self.first_word is not None

    @property
    def is_whole(self) -> bool:
        """Return whether none of the column's numbers has a fraction."""
        return not (self.values > np.floor(self.values)).any()

    @cached_property
    def text(self) -> pa.Array:
        """Return the cells as text, null where blank."""
        if self.holds_numbers and not self.may_hold_tags:
            return as_text(pa.array(self.values, from_pandas=True))
        return pa.concat_arrays(self._texts)

    @cached_property
    def cells(self) -> np.ndarray:
        """Return the cells as Python strings, "" where blank."""
        return self.text.fill_null("").to_numpy(zero_copy_only=False)

    def add(self, cells: pa.Array, lines: np.ndarray, reader: NumberReader) -> np.ndarray | float:
        """Take the next cells and return their numbers. Refuse a mix of numbers and words."""
        values: np.ndarray | float = np.nan
        if not self.is_text:
            values, words = reader.convert(cells, lines)
            self.first_number = self.first_number or example(cells, ~np.isnan(values), lines)
            if not self.first_word and words.any():
                self.first_word = example(cells, words, lines)
                self._bare_word = str(cells[words.argmax()].as_py())[:60]
        if self.holds_words:
            Cells([cells], lines).require_utf8()
            if self.may_hold_tags:
                self.first_number = None
        if self.first_number and self.first_word:
            raise InputError(
                f"column {self.label} holds both numbers, like {self.first_number}, and "
                f"{self.first_word}. If that means no reading, add --missing "
                f"{command_line(self._bare_word)} or leave the cell blank; otherwise write it as a "
                "plain number."
            )
        if self.may_hold_tags or not self.holds_numbers:
            self._texts.append(as_text(cells))
        return values


def fill_columns(
    blocks: Iterator[Cells],
    columns: list[Column],
    header: list[str] | None,
    reader: NumberReader,
    numeric: set[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the columns, and return all their numbers as [rows, columns] and each row's line.

    Each column's `values` is a view of these numbers. See `read_blocks` for `numeric`.
    """
    numbers = np.empty((0, len(columns)))
    lines: list[np.ndarray] = []
    for block in _whole_rows(blocks, columns, header):
        start = len(numbers)
        require_size(start + len(block), len(columns))
        values = np.empty((len(columns), len(block)))
        for row, column, cells in zip(values, columns, block.columns, strict=False):
            row[:] = column.add(cells, block.lines, reader)
        numbers.resize((start + len(block), len(columns)), refcheck=False)  # in place
        numbers[start:] = values.T
        if not lines and reader.reads_plain_numbers:
            numeric.update(c.position for c in columns if c.holds_numbers and not c.may_hold_tags)
        lines.append(block.lines)
    pa.default_memory_pool().release_unused()
    for column in columns:
        column.values = numbers[:, column.position]
    return numbers, np.concatenate(lines)


def _whole_rows(
    blocks: Iterator[Cells], columns: list[Column], header: list[str] | None
) -> Iterator[Cells]:
    """Yield the blocks without copies of the header or a cut last cell. Refuse ragged rows."""
    length = 0
    for block in blocks:
        block = block.widened(len(columns))
        if header:
            block = block.without_repeats_of(header)
        if block.lengths is not None and len(block):
            named = max((column.position + 1 for column in columns if column.name), default=0)
            length = length or max(block.lengths[0], named if len(block) == 1 else 0)
            block = _without_cut_cell(block, length)
        ragged = Cells(block.columns[len(columns) :], block.lines).filled() > 0
        # Here a cell too few or too many would put readings under the wrong signal unnoticed.
        if block.lengths is not None and (header is None or block.separator == SPACES):
            ragged |= block.lengths != length
        if ragged.any():
            raise InputError(
                f"line {block.lines[ragged.argmax()]} has another number of cells than the first "
                "row. Give each row one cell for each column, with NA for a missing reading."
            )
        yield block


def _without_cut_cell(block: Cells, length: int) -> Cells:
    """Drop the last cell of a file that was copied while a logger wrote it, with a warning."""
    assert block.lengths is not None
    if not block.unfinished or (block.lengths[:-1] != length).any():
        return block
    cut = int(block.lengths[-1]) - 1
    if cut + 1 >= length and not _has_lost_decimals(block.columns[cut]):
        return block
    is_last = np.arange(len(block)) == len(block) - 1
    keeps_row = len(block) == 1 or any(map(is_number, block.row(len(block) - 1)[1:cut]))
    warn(
        "The file ends within line %d, so %s is left out.",
        block.lines[-1],
        f"its last cell, {block.columns[cut][-1].as_py() or ''!r}," if keeps_row else "that line",
    )
    if not keeps_row:
        return block[~is_last]
    columns = list(block.columns)
    columns[cut] = blanked(columns[cut], is_last)
    return replace(block, columns=columns, lengths=np.full(len(block), length))


def _has_lost_decimals(column: pa.Array) -> bool:
    """Return whether a column's last number has fewer decimals than those above it allow."""
    *above, last = (cell or "" for cell in column[-1000:].tolist())
    decimals = [len(cell.replace(",", ".").partition(".")[2]) for cell in above if is_number(cell)]
    if len(decimals) < _EVIDENCE_ROWS or not (is_number(last) or last == "-"):
        return False
    kept = len(last.replace(",", ".").partition(".")[2])
    return kept < min(decimals) and (kept == 0 or min(decimals) == max(decimals))
