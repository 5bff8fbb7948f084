"""These functions split text into cells, minding separators, quotes and comment lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mcbench.errors import InputError
from mcbench.files.tables.access import ENCODING, NOT_UTF8
from mcbench.files.tables.columns import BAD_BYTE, Cells, matches, require_size, to_columns, trimmed

BLOCK_CHARACTERS = 1 << 24
FIRST_BLOCK_LINES = 1000
MAX_LINE_CHARACTERS = 10**7
SAMPLE_LINES = 200
SPACES = " "  # stands for any run of blanks and tabs
MARKED = r"^\s*(#|%|//)"
COMMENT = r"^\s*(#|%|//)+(\s|$)|^#(group|datatype|default),"  # the latter are InfluxDB's
_REMARK = r"\s#\s[^,;|\t]*$"  # after the cells of a line
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?\d+,\d+([eE][-+]?\d+)?(?!\S)")


@dataclass(frozen=True)
class Dialect:
    """A dialect says how the lines of a text file split into cells."""

    separator: str
    width: int  # the usual number of cells in a row
    quote: str = '"'


def open_text(path: Path) -> TextIO:
    """Open a file as UTF-8. Other bytes are kept, as they do no harm in a title or a comment."""
    return path.open(encoding=ENCODING, errors="surrogateescape")


def marked_bytes(text: str) -> str:
    """Put `BAD_BYTE` for each undecoded byte, and drop the byte order marks of joined files."""
    return text if text.isascii() else _UNDECODED.sub(BAD_BYTE, text).replace("\ufeff", "")


def find_dialect(stream: TextIO) -> Dialect:
    """Pick the separator that splits the most of the first lines into equally many cells."""
    sample = []
    while line := _next_line(stream):
        if line.strip() and not re.match(MARKED, line):
            sample.append(re.sub(_REMARK, "", re.sub(r'"[^"]*"', "x", line)).strip(" \r\n"))
            if len(sample) == SAMPLE_LINES:
                break
    encoded = [line.encode(errors="replace") for line in sample]  # a no-break space is no blank
    width, agreeing = {}, {}
    for separator in ("\t", ";", "|", ",", SPACES):
        pattern = None if separator == SPACES else separator.encode()
        counts = Counter(len(line.split(pattern)) for line in reversed(encoded))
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
    require_size(1, width[best])
    return Dialect(best, width[best])


def split_blocks(
    stream: TextIO, dialect: Dialect, line: int = 1, numeric: Collection[int] = ()
) -> Iterator[Cells]:
    """Yield a block of rows at a time, without the comments. See `read_blocks` for `numeric`."""
    # Titles make the top of a file ragged, which is slower to split, so the first block is short.
    text = _first_lines(stream)
    while text:
        if "\0" in text:
            raise InputError(f"it {NOT_UTF8}")
        text = marked_bytes(text)
        if columns := _split_rectangle(text, dialect, numeric):
            count = len(columns[0])
            numbers, lengths = np.arange(count) + line, np.full(count, len(columns))
            block = Cells(columns, numbers, None, dialect.separator, lengths, (), text[-1] != "\n")
        else:
            block, count = _split_ragged(text, stream, dialect, line)
        yield block
        line += count
        text = stream.read(BLOCK_CHARACTERS) + _next_line(stream)


def _next_line(stream: TextIO) -> str:
    """Read one line, unless it is longer than the limit."""
    line = stream.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"it has a line of more than {MAX_LINE_CHARACTERS:,} characters. "
            "Give a table with one row on each line."
        )
    return line


def _first_lines(stream: TextIO) -> str:
    """Read the whole lines that make the first block."""
    lines: list[str] = []
    size = 0
    while len(lines) < FIRST_BLOCK_LINES and size <= BLOCK_CHARACTERS:
        lines.append(_next_line(stream))
        size += len(lines[-1])
        if not lines[-1]:
            break
    return "".join(lines)


def _split_ragged(text: str, rest: TextIO, dialect: Dialect, first_line: int) -> tuple[Cells, int]:
    """Split text that may have comments and rows of any length. Also count the lines it took."""
    lines = pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").flatten()
    marked = matches(lines, MARKED)
    comments = tuple(
        (first_line + int(row), lines[row].as_py()) for row in np.flatnonzero(marked)[:SAMPLE_LINES]
    )
    lines = pc.if_else(matches(lines, COMMENT), "", lines) if comments else lines
    starts, count = np.arange(len(lines)), len(lines)
    if dialect.separator == SPACES:
        lines = pc.replace_substring_regex(lines, _REMARK, "") if "#" in text else lines
        lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, "\t", SPACES))
    if dialect.quote in text:
        rows, starts, count = _split_quoted(lines.to_pylist(), rest, dialect, first_line)
    elif dialect.separator == SPACES:
        rows = pc.ascii_split_whitespace(lines)
    else:
        rows = pc.split_pattern(lines, dialect.separator)
    # "#N/A,1,2" and "#4,#5" may be data: a bare mark makes no comment of a row of full width.
    lengths = pc.list_value_length(rows).to_numpy()
    keep = ~marked[starts] | (lengths == dialect.width)
    columns = to_columns(rows if keep.all() else rows.filter(keep))
    unfinished = text[-1] != "\n" and not marked[-1] and bool(lines[-1].as_py().strip())
    numbers = starts[keep] + first_line
    block = Cells(columns, numbers, None, dialect.separator, lengths[keep], comments, unfinished)
    return block, count


def _split_rectangle(
    text: str, dialect: Dialect, numeric: Collection[int]
) -> list[pa.Array] | None:
    """Split text with a row of full width on each line, quickly. Return None for other text."""
    quote = dialect.quote
    if quote in text and (f" {quote}" in text or text.count(quote) % 2):
        return None
    has_marks = (
        any(mark in text for mark in "#%/") and matches(pa.array([text]), f"(?m){MARKED}")[0]
    )
    if has_marks or dialect.separator == SPACES:
        return None
    data = text.encode()
    # The digits of a last line without a line break show whether it was cut.
    attempts = [numeric, ()] if numeric and text[-1] == "\n" else [()]
    for floats in attempts:
        with suppress(pa.ArrowInvalid):
            table = _read_csv(data, dialect, floats)
            columns = [column.combine_chunks() for column in table.columns]
            columns = [trimmed(c) if c.type == pa.string() else c for c in columns]
            spans_lines = quote in text and len(table) != text.count("\n", 0, -1) + 1
            return None if spans_lines else columns
    return None


def _read_csv(data: bytes, dialect: Dialect, floats: Collection[int]) -> pa.Table:
    """Parse CSV with Arrow, as text but for the columns at the positions `floats`."""
    types = {str(i): pa.float64() if i in floats else pa.string() for i in range(dialect.width)}
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(
            column_names=list(types), use_threads=False, block_size=len(data) + 1
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.separator, quote_char=dialect.quote, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[""]),
    )


def _split_quoted(
    lines: list[str], rest: TextIO, dialect: Dialect, first_line: int
) -> tuple[pa.ListArray, np.ndarray, int]:
    """Split lines with quotes into rows. Also return where each starts, and the lines read.

    A cell that is still open after the last line goes on in `rest`.
    """
    reader = csv.reader(
        chain((line.rstrip(" ") + "\n" for line in lines), map(marked_bytes, rest)),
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
