"""The rows below a header as columns of numbers and columns of words."""

from __future__ import annotations

import logging
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from mcbench.errors import InputError
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import as_text, blanked, example, require_size
from mcbench.files.tables.delimited import SPACES
from mcbench.files.tables.numbers import NumberReader, is_number

log = logging.getLogger(__name__)

_EVIDENCE_ROWS = 10  # that must agree on their decimals before a shorter number counts as cut


@dataclass(eq=False)
class Column:
    position: int
    name: str
    is_text: bool = False  # whatever it holds, as the caller asked
    may_hold_tags: bool = False  # so its cells are kept as written, and may mix numbers and words
    number: str | None = None  # the first of each kind, and where it is
    word: str | None = None
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # a view of all the numbers
    _texts: list[pa.Array] = field(default_factory=list)
    _first_word: str = ""

    @property
    def key(self) -> str:
        return self.name or f"column {self.position + 1}"

    @property
    def label(self) -> str:
        """For messages, after the word "column"."""
        return repr(self.name) if self.name else str(self.position + 1)

    @cached_property
    def name_words(self) -> str:
        """The name as words in lower case: `lastUpdated_TS` gives `last updated ts`."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

    @property
    def holds_words(self) -> bool:
        return self.is_text or self.word is not None

    @cached_property
    def text(self) -> pa.Array:
        """The cells as text, null where blank."""
        if self.number and not self.may_hold_tags:
            return as_text(pa.array(self.values, from_pandas=True))
        return pa.concat_arrays(self._texts)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.text.fill_null("").to_numpy(zero_copy_only=False)

    def add(self, cells: pa.Array, lines: np.ndarray, reader: NumberReader) -> np.ndarray | float:
        """Take the next cells, and give their numbers."""
        values, words = (np.nan, None) if self.is_text else reader.convert(cells, lines)
        if words is not None:
            self.number = self.number or example(cells, ~np.isnan(values), lines)
        if words is not None and not self.word and words.any():
            self.word = example(cells, words, lines)
            self._first_word = str(cells[words.argmax()].as_py())[:60]
        if (self.word and self.number) or (words is None or words.any()):
            Cells([cells], lines).require_utf8()
        if self.word and self.may_hold_tags:
            self.number = None
        if self.number and self.word:
            raise InputError(
                f"column {self.label} holds both numbers, like {self.number}, and {self.word}. "
                f"If that means no reading, add --missing {shlex.quote(self._first_word)} or "
                "leave the cell blank; otherwise write it as a plain number."
            )
        if not self.number or self.may_hold_tags:
            self._texts.append(as_text(cells))
        return values


def fill_columns(
    blocks: Iterator[Cells],
    columns: list[Column],
    header: list[str] | None,
    reader: NumberReader,
    numeric: set[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers as [rows, columns], and the line of every row. Add to `numeric` too."""
    numbers, length = np.empty((0, len(columns))), 0
    lines: list[np.ndarray] = []
    for block in blocks:
        reader.separator = block.separator
        block = block.widened(len(columns))
        block = block.without_repeats_of(header) if header and not block.header else block
        if block.lengths is not None and len(block):
            named = max((column.position + 1 for column in columns if column.name), default=0)
            length = length or max(block.lengths[0], named if len(block) == 1 else 0)
            block = _without_cut_cell(block, length)
        wrong = Cells(block.columns[len(columns) :], block.lines).filled() > 0
        # Here a cell too few or too many would put readings under the wrong signal unnoticed.
        if block.lengths is not None and (header is None or block.separator == SPACES):
            wrong |= block.lengths != length
        if wrong.any():
            raise InputError(
                f"line {block.lines[wrong.argmax()]} has another number of cells than the first "
                "row. Give each row one cell for each column, with NA for a missing reading."
            )
        start = len(numbers)
        require_size(start + len(block), len(columns))
        values = np.empty((len(columns), len(block)))
        for row, column, cells in zip(values, columns, block.columns, strict=False):
            row[:] = column.add(cells, block.lines, reader)
        # In place, unlike a join.
        numbers.resize((start + len(block), len(columns)), refcheck=False)
        numbers[start:] = values.T
        if not lines and reader.reads_plain_numbers:
            numeric.update(c.position for c in columns if c.number and not c.may_hold_tags)
        lines.append(block.lines)
    pa.default_memory_pool().release_unused()
    for column in columns:
        column.values = numbers[:, column.position]
    return numbers, np.concatenate(lines)


def _without_cut_cell(block: Cells, length: int) -> Cells:
    """A file that is copied while a logger writes may end within a number."""
    assert block.lengths is not None
    if not block.unfinished or (block.lengths[:-1] != length).any():
        return block
    at = int(block.lengths[-1]) - 1
    if at + 1 >= length and not _has_lost_decimals(block.columns[at]):
        return block
    is_last = np.arange(len(block)) == len(block) - 1
    keeps_row = len(block) == 1 or any(map(is_number, block.row(len(block) - 1)[1:at]))
    log.warning(
        "The file ends within line %d, so %s is left out.",
        block.lines[-1],
        f"its last cell, {block.columns[at][-1].as_py() or ''!r}," if keeps_row else "that line",
    )
    if not keeps_row:
        return block[~is_last]
    columns = list(block.columns)
    columns[at] = blanked(columns[at], is_last)
    return replace(block, columns=columns, lengths=np.full(len(block), length))


def _has_lost_decimals(column: pa.Array) -> bool:
    *above, last = (cell or "" for cell in column[-1000:].tolist())
    decimals = [len(cell.replace(",", ".").partition(".")[2]) for cell in above if is_number(cell)]
    if len(decimals) < _EVIDENCE_ROWS or not (is_number(last) or last == "-"):
        return False
    kept = len(last.replace(",", ".").partition(".")[2])
    return kept < min(decimals) and (kept == 0 or min(decimals) == max(decimals))
