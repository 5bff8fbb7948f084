"""These functions find the header of a table of readings, and the row at which its data begin."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from mcbench.errors import InputError
from mcbench.files.names import match_names
from mcbench.files.tables.columns import Cells
from mcbench.files.tables.delimited import SPACES
from mcbench.files.tables.numbers import as_number, is_number, is_reading, is_word
from mcbench.files.tables.times import TIME_NAME, is_clock, is_date
from mcbench.files.tables.units import is_quantity, is_unit

SAMPLE_ROWS = 100
_MARK = re.compile(r"^\s*(#|%|//)+\s*((columns?|fields?|names?|header)\s*:\s*)?", re.IGNORECASE)
_SPACED_NAME = re.compile(r'"[^"]*"|\S+(?: [\[(].*?[\])])?')
_PROSE = re.compile(r"(?<!\S)(the|of|by|my|from|for|with|and|is|are|[Dd]ata|readings)(?!\S)|\.$")
_KINDS = ("time", "number", "quantity", "word")

Rows = list[list[str]]


@dataclass(frozen=True)
class Header:
    """A header gives the names of a table's columns, and says where the data begin."""

    names: list[str] | None  # None where the columns have no names
    start: int = 0  # the first row of data in the first block
    written: list[str] | None = None  # the row of names as it stands, which joined files repeat
    unit_lines: list[int] = field(default_factory=list)
    skipped_lines: list[int] = field(default_factory=list)  # other lines without numbers below it


def find_header(
    cells: Cells, has_header: bool | None, missing: Collection[str], signals: Collection[object]
) -> Header:
    """Find the header in a table's first block.

    `has_header` settles whether a first row of numbers holds names. `missing` are the caller's
    words for no reading, and `signals` the names that the caller expects.
    """
    if cells.header is not None:
        return Header(cells.header)
    rows = cells.head(SAMPLE_ROWS)
    if missing:  # only then, as a wide table has many cells
        rows = [["NA" if cell.lower() in missing else cell for cell in row] for row in rows]
    kinds = _column_kinds(rows)
    start = next((index for index, row in enumerate(rows) if _is_data(row, kinds)), None)
    if start is None:
        raise InputError(
            f"it has no row of numbers near its top; line {cells.lines[len(rows) - 1]} reads "
            f"{', '.join(rows[-1])[:60]!r}. Give one column of plain numbers for each signal."
        )
    if rows[0][0] == "TOA5":  # Campbell: the logger, names, units and processing
        return Header(cells.row(1), start, cells.row(1), cells.lines[2:start].tolist())
    commented = _commented_names(cells, rows, start, kinds)
    named = _row_of_names(rows[:start], kinds, cells.lines)
    if named is not None and "time" not in kinds and _are_readings(rows[named]):
        start, named = named, None  # with a stray word among them
    if commented and (named is None or _are_units(rows[named])):
        return Header(commented, start, None, cells.lines[:start].tolist())
    if named is not None:
        return _header_in_row(cells, rows, named, start)
    _refuse_lone_decimal_commas(cells, rows)
    if has_header is None:
        has_header = _is_row_of_ids(rows[start:], kinds, cells.lines[start], signals)
    if has_header:
        return Header(cells.row(start), start + 1, cells.row(start))
    return Header(None, start)


def _kind(cell: str) -> str:
    """Classify a cell as "number", "time", "quantity" or "word", or as "" for a gap."""
    if is_reading(cell):
        return "number"
    if is_date(cell) or is_clock(cell):
        return "time"
    if is_quantity(cell):
        return "quantity"
    return "word" if is_word(cell) else ""


def _column_kinds(rows: Rows) -> list[str]:
    """Return each column's commonest kind of cell: "time", "number", "quantity" or "word".

    It is judged from the last of these rows, which lie below any header. A blank column gets "".
    """
    sample: Rows = []
    for row in reversed(rows[len(rows) // 2 :]):
        kinds = list(map(_kind, row))
        if set(kinds) - {"word", ""} and not (sample and _are_units(row)):
            sample.append(kinds)
        elif sample and kinds.count("word") > 1:  # the header of a short table
            break
        if len(sample) > max(5, 5000 // len(row)):  # a wide table needs fewer
            break
    columns = zip(*sample or [[""] * len(rows[0])], strict=True)
    return [max(_KINDS, key=column.count) if any(column) else "" for column in columns]


def _is_data(row: list[str], kinds: list[str]) -> bool:
    """Return whether a row is data, and no header, given the kind of cell in each column.

    It is if it has a time or, in a table without times, numbers where they belong.
    """
    if "time" in kinds:
        return _kind(row[kinds.index("time")]) == "time" and _kind(row[0]) in (kinds[0], "")
    wanted = "number" if "number" in kinds else "quantity"
    held = {_kind(cell) for cell, kind in zip(row, kinds, strict=True) if kind == wanted}
    return bool(held) and held <= {wanted, "number", ""}


def _are_readings(row: list[str]) -> bool:
    """Return whether a row looks like readings, and so cannot be the header.

    It does if it has at least as many decimal numbers as words, and no time's name in front.
    """
    fractions = sum(is_number(cell) and not cell.isdigit() for cell in row)
    return fractions >= sum(map(is_word, row)) and not TIME_NAME.fullmatch(row[0])


def _are_units(row: list[str]) -> bool:
    """Return whether a row is headed `unit`, or most of its cells after the first are units."""
    cells = [cell for cell in row[1:200] if cell]
    units = [cell for cell in cells if is_unit(cell)]
    is_headed = row[0].lower().strip("#:") in ("unit", "units")
    return is_headed or (2 * len(units) > len(cells) and not all(map(is_number, units)))


def _row_of_names(above: Rows, kinds: list[str], lines: np.ndarray) -> int | None:
    """Return the index of the header among the rows above the data, or None if none is one.

    The others may be titles and units. Refuse a table in which two rows may equally be the header.
    """
    used = [place for place, kind in enumerate(kinds) if kind]
    counts = [sum(bool(row[place]) for place in used[1:] or used) for row in above]
    if 2 * max(counts, default=0) < max(len(used) - 1, 1):
        return None
    full = [row for row, count in enumerate(counts) if count == max(counts)]
    last = full[-1]
    for is_likelier in (
        lambda row: not is_number(above[row][used[0]]) and not _are_readings(above[row]),
        lambda row: len({above[row][place] for place in used}) == len(used),
        lambda row: not _are_units(above[row]),
        lambda row: lines[last] - lines[row] == last - row,  # no empty row sets it apart
        lambda row: not above[row][0].startswith("#"),
        lambda row: not any(any(map(is_number, r)) for r in above[row + 1 : last]),  # metadata
    ):
        full = list(filter(is_likelier, full)) or full
    if _are_units(above[full[0]]):  # sensors may be named like units
        return full[0]
    if len({tuple(above[row]) for row in full}) > 1:
        raise InputError(
            f"lines {lines[full[0]]} and {lines[full[-1]]} both hold words, and either may be "
            "the header. Keep one row of names above the numbers."
        )
    return full[-1]


def _header_in_row(cells: Cells, rows: Rows, named: int, start: int) -> Header:
    """Return the `Header` whose names stand in row `named`, above data from about row `start`.

    Below the names, only rows without readings are skipped.
    """
    dashed = [row for row in range(start, len(rows)) if "-" in rows[row]]
    if dashed == [start] and set(rows[start]) == {"-"} and start + 1 < len(rows):
        start += 1  # these say "no unit", as no gap is written so
    below = range(named + 1, start)
    units = [row for row in below if _are_units(rows[row])]
    others = [row for row in below if row not in units]
    start = next((row for row in others if any(map(is_reading, rows[row]))), start)
    skipped = [row for row in others if row < start and any(rows[row][1:])]
    written = cells.row(named)
    first, *rest = written
    is_marked = re.match(r"#[^\W\d]", first) or "".join(written)[1:].isdecimal()
    if is_marked and not any(name.startswith("#") for name in rest):  # as in `#time,a,b`
        first = first.removeprefix("#")
    unit_lines, skipped_lines = cells.lines[units].tolist(), cells.lines[skipped].tolist()
    return Header([first, *rest], start, written, unit_lines, skipped_lines)


def _commented_names(cells: Cells, rows: Rows, start: int, kinds: list[str]) -> list[str] | None:
    """Return the column names from the last comment above the data that has one for each column.

    NumPy writes its header so. Return None if no comment does.
    """
    widths = {1 + max(place for place, kind in enumerate(kinds) if kind)}
    if cells.lengths is not None:
        widths.add(int(cells.lengths[start]))
    headers = []
    for line, comment in cells.comments:
        if line >= cells.lines[start] or line in cells.lines[:start]:
            continue
        splits = _splits(_MARK.sub("", comment).strip(), cells.separator)
        if row := next((row for row in splits if len(row) in widths and _are_names(row)), None):
            row += [""] * (len(kinds) - len(row))
            if any(map(is_word, row)) or _is_row_of_ids([row, *rows[start:]], kinds, line):
                headers.append(row)
    names = [row for row in headers if not _are_units(row)] or headers[:1]
    return names[-1] if names else None


def _splits(comment: str, separator: str | None) -> Iterator[list[str]]:
    """Yield a comment line split into column names, once for each separator that it may use.

    NumPy writes a header as it is given, so its separator may differ from the table's.
    """
    for mark in dict.fromkeys([separator or ",", ",", "\t"]):
        if mark != SPACES:
            yield [name.strip(' "') for name in comment.split(mark)]
    if not _PROSE.search(comment):
        yield [name.strip('"') for name in _SPACED_NAME.findall(comment)]


def _are_names(row: list[str]) -> bool:
    """Return whether a comment's cells are names, and no setting, sentence or row of readings."""
    if len(row) == 1:
        return row[0].isidentifier()
    is_setting = any(re.search(r"=|:( |$)|^\W+$", name) for name in row[:-1])
    are_readings = "time" in map(_kind, row) or (any(map(is_word, row)) and _are_readings(row))
    return not (is_setting or are_readings) and len(set(row)) == len(row)


def _refuse_lone_decimal_commas(cells: Cells, rows: Rows) -> None:
    """Refuse rows like `55,2` under one name, which may be one column or two."""
    are_pairs = all(re.fullmatch(r"-?\d+,\d*", ",".join(row)) for row in rows)
    if are_pairs and cells.follows_title and cells.separator == ",":
        raise InputError(
            f"line {cells.lines[0]} ({','.join(rows[0])}) may be two numbers, or one with a "
            "decimal comma. Name both columns, or save the numbers with a decimal point."
        )


def _is_row_of_ids(
    rows: Rows, kinds: list[str], line: int, signals: Collection[object] = ()
) -> bool:
    """Return whether a table's first row holds the sensors' numeric ids, and not readings.

    Refuse it if it may be either, unless it matches `signals`, the names that the caller expects.
    """
    places = [place for place, cell in enumerate(rows[0]) if is_number(cell)]
    written = [rows[0][place] for place in places]
    numbers = np.array([[as_number(row[place]) for place in places] for row in rows])
    ids, below = numbers[0], numbers[1:]
    are_whole = (np.isfinite(ids) & (ids == np.floor(ids)) & (ids >= 0)).all()
    if "time" in kinds or not (below.size and are_whole) or len(set(ids)) < len(ids):
        return False
    are_digits = all(map(str.isdecimal, written))
    if are_digits and not rows[0][0] and all(row[0] for row in rows[1:]):
        return True  # pandas leaves the cell above its index blank
    unlike = _are_unlike(ids, np.where(np.isinf(below), np.nan, below), are_digits)
    if unlike is None and not (match_names(rows[0], signals) >= 0).all():
        raise InputError(
            f"line {line} ({', '.join(written[:6])}) may hold sensor ids or readings. If ids, add "
            "a first column of times, headed 'time'; if readings, add a header of names above them."
        )
    return unlike is not False


def _are_unlike(ids: np.ndarray, below: np.ndarray, are_digits: bool) -> bool | None:
    """Return whether a first row of whole numbers stands out from those below, as ids would.

    Return None if that cannot be told. `are_digits` says that the row is written without decimal
    marks.
    """
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    reach = 3 * (high - low) + 1
    are_far = len(below) > 1 and np.mean((ids < low - reach) | (ids > high + reach)) > 0.5
    if not are_digits:
        return None if are_far else False
    known = below[np.isfinite(below)]
    whole_share = (np.sum(known % 1 == 0) + 1) / (known.size + 2)
    count_up = len(ids) > 2 and ids[0] <= 1 and (np.diff(ids) == 1).all()
    are_huge = ids.min() > 100 * known.max(initial=1)
    if whole_share ** len(ids) < 1e-3 or (are_far and (whole_share < 0.5 or count_up or are_huge)):
        return True
    fit_in = whole_share >= 0.5 or ((low <= ids) & (ids <= high)).all()
    return False if fit_in and not (count_up or are_far) else None
