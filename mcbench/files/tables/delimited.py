"""Delimited text as rows of cells: separators, quotes and comment lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.access import NOT_UTF8
from mcbench.files.tables.columns import matches

BLOCK_CHARACTERS = 1 << 24
SAMPLE_LINES = 200
SPACES = " "  # stands for any run of blanks and tabs
MARKED = r"^\s*(#|%|//)"
COMMENT = r"^\s*(#|%|//)+(\s|$)"
_REMARK = r"\s#\s[^,;|\t]*$"  # after the cells of a line
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?\d+,\d+([eE][-+]?\d+)?(?!\S)")


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int  # the usual number of cells in a row
    quote: str = '"'


def find_dialect(lines: Iterable[str]) -> Dialect:
    """Pick the separator that splits the most of the first lines into equally many cells."""
    sample = []
    for line in lines:
        if line.strip() and not re.match(MARKED, line):
            sample.append(re.sub(_REMARK, "", re.sub(r'"[^"]*"', "x", line)).strip(" \r\n"))
            if len(sample) == SAMPLE_LINES:
                break
    width, agreeing = {}, {}
    for separator in ("\t", ";", "|", ",", SPACES):
        pattern = None if separator == SPACES else separator
        counts = Counter(len(line.split(pattern)) for line in reversed(sample))
        width[separator] = max(counts.keys() - {1}, key=counts.__getitem__, default=1)
        if 2 * counts[1] < len(sample) or (2 * counts[1] == len(sample) and pattern):
            agreeing[separator] = counts[width[separator]]
    spaced = agreeing.pop(SPACES, 0)
    if spaced >= agreeing.get(",", 1) and not any(
        "," in _DECIMAL_COMMA.sub("", line) for line in sample[-spaced:]
    ):
        agreeing.pop(",", None)
    tabbed = ["\t" in line for line in sample]
    if spaced and tabbed != sorted(tabbed) and width[SPACES] == width["\t"]:
        agreeing.pop("\t", None)  # typed with tabs on some lines and blanks on others
    best = max(agreeing, key=agreeing.__getitem__, default=SPACES if spaced else ";")
    return Dialect(best, width[best])


def split_blocks(
    stream: TextIO, dialect: Dialect, line: int = 1
) -> Iterator[tuple[pa.ListArray, np.ndarray]]:
    """Yield rows of cells and their line numbers, a block at a time, without the comments."""
    while text := stream.read(BLOCK_CHARACTERS) + stream.readline():
        if "\0" in text:
            raise InputError(NOT_UTF8)
        lines = pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").flatten()
        marked = matches(lines, MARKED)
        lines = pc.if_else(matches(lines, COMMENT), "", lines) if marked.any() else lines
        if dialect.separator == SPACES:
            lines = pc.replace_substring_regex(lines, _REMARK, "") if "#" in text else lines
            lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, "\t", SPACES))
        quoted = dialect.quote in text
        if quoted and _needs_quotes(lines, dialect):
            rows, starts, count = _split_quoted(lines.to_pylist(), stream, dialect, line)
        else:
            lines = pc.replace_substring(lines, dialect.quote, "") if quoted else lines
            rows, starts, count = _split_plain(lines, dialect), np.arange(len(lines)), len(lines)
        # "#N/A,1,2" and "#4,#5" may be data: a bare mark makes no comment of a row of full width.
        keep = ~marked[starts] | (pc.list_value_length(rows).to_numpy() == dialect.width)
        yield (rows, starts + line) if keep.all() else (rows.filter(keep), starts[keep] + line)
        line += count


def _needs_quotes(lines: pa.Array, dialect: Dialect) -> bool:
    """Whether the quotes do more than wrap whole cells. Most do not, and are quicker to drop."""
    quote, separator = dialect.quote, f"[{dialect.separator}]"
    plain = f"[^{quote}{dialect.separator}]*"
    cell = f"({quote}{plain}{quote}|{plain})"
    return dialect.separator == SPACES or not matches(lines, f"^{cell}({separator}{cell})*$").all()


def _split_plain(lines: pa.Array, dialect: Dialect) -> pa.ListArray:
    if dialect.separator == SPACES:
        return pc.utf8_split_whitespace(lines)
    return pc.split_pattern(lines, dialect.separator)


def _split_quoted(
    lines: list[str], rest: TextIO, dialect: Dialect, first_line: int
) -> tuple[pa.ListArray, np.ndarray, int]:
    """Split a block's lines, and as many more as a cell that is still open takes."""
    reader = csv.reader(
        chain((line.rstrip(" ") + "\n" for line in lines), rest),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        skipinitialspace=True,
        strict=True,
    )
    rows, starts = [], []
    try:
        while reader.line_num < len(lines):
            starts.append(reader.line_num)
            rows.append(next(reader))
    except csv.Error:
        raise InputError(
            f"a quote on line {first_line + starts[-1]} does not close at the end of its cell. "
            "Close it or remove it."
        ) from None
    return pa.array(rows, pa.list_(pa.string())), np.array(starts), reader.line_num
