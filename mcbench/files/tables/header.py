"""Where the header of a table of readings is, and where its data begin."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from mcbench.errors import InputError
from mcbench.files.names import match_names
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.delimited import SPACES
from mcbench.files.tables.numbers import is_number, is_reading, is_word
from mcbench.files.tables.time_signs import TIME_NAME
from mcbench.files.tables.times import is_clock, is_date
from mcbench.files.tables.units import is_quantity, is_unit

SAMPLE_ROWS = 100
_MARK = re.compile(r"^\s*(#|%|//)+\s*((columns?|fields?|names?|header)\s*:\s*)?", re.IGNORECASE)
_SPACED_NAME = re.compile(r'"[^"]*"|\S+(?: [\[(].*?[\])])?')
_PROSE = re.compile(r"(?<!\S)(the|of|by|my|from|for|with|and|is|are|[Dd]ata|readings)(?!\S)|\.$")


@dataclass(frozen=True)
class Header:
    names: list[str] | None
    body: Cells
    written: list[str] | None = None  # the row itself, which joined files repeat
    unit_lines: list[int] = field(default_factory=list)
    skipped_lines: list[int] = field(default_factory=list)  # other lines without numbers below it


def find_header(
    cells: Cells, has_header: bool | None, missing: Collection[str], signals: Collection[object]
) -> Header:
    """`missing` and `signals` are the words for no reading and the names that the caller knows."""
    if cells.header is not None:
        return Header(cells.header, cells)
    rows = cells.head(SAMPLE_ROWS)
    if missing:
        rows = [["NA" if cell.lower() in missing else cell for cell in row] for row in rows]
    kinds = _column_kinds(rows)
    start = next((at for at, row in enumerate(rows) if _is_data(row, kinds)), None)
    if start is None:
        raise InputError(
            f"it has no row of numbers near its top; line {cells.lines[len(rows) - 1]} reads "
            f"{', '.join(rows[-1])[:60]!r}. Give one column of plain numbers for each signal."
        )
    if rows[0][0] == "TOA5" and start > 1:  # Campbell: the logger, names, units and processing
        names = cells.row(1)
        return Header(names, cells[start:], names, cells.lines[2:start].tolist())
    commented = _commented_header(cells, rows, start, kinds)
    at = _header_row(rows[:start], kinds, cells.lines)
    if at is not None and "time" not in kinds and _are_readings(rows[at]):
        start, at = at, None  # with a stray word among them
    if commented and (at is None or _are_units(rows[at])):
        return Header(commented, cells[start:], None, cells.lines[:start].tolist())
    if at is not None:
        return _with_rows_below(cells, rows, at, start)
    _refuse_lone_decimal_commas(cells, rows)
    if has_header is None:
        try:
            has_header = _is_row_of_ids(rows[start:], kinds, cells.lines[start])
        except InputError:
            if not (has_header := bool((match_names(rows[start], signals) >= 0).all())):
                raise
    if has_header:
        return Header(cells.row(start), cells[start + 1 :], cells.row(start))
    return Header(None, cells[start:])


def _refuse_lone_decimal_commas(cells: Cells, rows: list[list[str]]) -> None:
    pairs = all(re.fullmatch(r"-?\d+,\d*", ",".join(row)) for row in rows)
    if pairs and cells.follows_title and cells.separator == ",":
        raise InputError(
            f"line {cells.lines[0]} ({','.join(rows[0])}) may be two numbers, or one with a "
            "decimal comma. Name both columns, or save the numbers with a decimal point."
        )


def _with_rows_below(cells: Cells, rows: list[list[str]], at: int, start: int) -> Header:
    """Between the header and the data, only rows without readings may be skipped."""
    dashed = [row for row in range(start, len(rows)) if "-" in rows[row]]
    if dashed == [start] and set(rows[start]) == {"-"} and start + 1 < len(rows):
        start += 1  # these say "no unit", as no gap is written so
    below = range(at + 1, start)
    units = [row for row in below if _are_units(rows[row])]
    numeric = (row for row in below if row not in units and any(map(is_reading, rows[row])))
    start = next(numeric, start)
    others = [row for row in range(at + 1, start) if row not in units and any(rows[row][1:])]
    written = cells.row(at)
    names = list(written)
    like_others = re.match(r"#[^\W\d]", names[0]) or "".join(names)[1:].isdecimal()
    if like_others and [name for name in names if name.startswith("#")] == names[:1]:
        names[0] = names[0][1:]
    lines = cells.lines
    return Header(names, cells[start:], written, lines[units].tolist(), lines[others].tolist())


def _commented_header(
    cells: Cells, rows: list[list[str]], start: int, kinds: list[str]
) -> list[str] | None:
    """The last comment above the data that has a name for each column, as NumPy writes one."""
    width = len(kinds) if cells.lengths is None else int(cells.lengths[start])
    widths = {width, 1 + max(at for at, kind in enumerate(kinds) if kind)}
    found = []
    for line, comment in cells.comments:
        if line >= cells.lines[start] or line in cells.lines[:start]:
            continue
        for row in _splits(_MARK.sub("", comment).strip(), cells.separator):
            if len(row) in widths and _are_names(row):
                row += [""] * (len(kinds) - len(row))
                if any(map(is_word, row)) or _is_row_of_ids([row, *rows[start:]], kinds, line):
                    found.append(row)
                break
    names = [row for row in found if not _are_units(row)]
    return names[-1] if names else found[0] if found else None


def _splits(comment: str, separator: str | None) -> Iterator[list[str]]:
    """NumPy writes the header as it is given, whatever separates the numbers."""
    for mark in dict.fromkeys([separator or ",", ",", "\t"]):
        if mark != SPACES:
            yield [name.strip(' "') for name in comment.split(mark)]
    if not _PROSE.search(comment):
        yield [name.strip('"') for name in _SPACED_NAME.findall(comment)]


def _are_names(row: list[str]) -> bool:
    """Neither a setting, nor a row of readings that was commented out."""
    if len(set(row)) < len(row) or any(re.search(r"=|:( |$)|^\W+$", name) for name in row[:-1]):
        return False
    is_sentence = len(row) == 1 and not row[0].isidentifier()
    if is_sentence or any(is_date(name) or is_clock(name) for name in row):
        return False
    return not (any(map(is_word, row)) and _are_readings(row))


def _kind(cell: str) -> str:
    if is_reading(cell):
        return "number"
    if is_date(cell) or is_clock(cell):
        return "time"
    return "quantity" if is_quantity(cell) else "word" if is_word(cell) else ""


def _column_kinds(rows: list[list[str]]) -> list[str]:
    """What each column mostly holds in the last rows, which lie below any header."""
    sample: list[list[str]] = []
    for row in rows[: len(rows) // 2 - 1 if len(rows) > 1 else None : -1]:
        kinds = list(map(_kind, row))
        if {"number", "time", "quantity"} & set(kinds) and not (sample and _are_units(row)):
            sample.append(kinds)
        elif sample and kinds.count("word") > 1:
            break
        if len(sample) > max(5, 5000 // len(row)):  # a wide table needs fewer
            break
    order = ("time", "number", "quantity", "word")
    columns = zip(*sample, strict=True) if sample else [()] * len(rows[0])
    return [max(order, key=column.count) if any(column) else "" for column in columns]


def _is_data(row: list[str], kinds: list[str]) -> bool:
    if "time" in kinds:
        return _kind(row[kinds.index("time")]) == "time" and _kind(row[0]) in (kinds[0], "")
    wanted = "number" if "number" in kinds else "quantity"
    found = [_kind(cell) for cell, kind in zip(row, kinds, strict=True) if kind == wanted]
    return bool(found) and set(found) <= {wanted, "number", ""}


def _are_readings(row: list[str]) -> bool:
    fractions = sum(is_number(cell) and not cell.isdigit() for cell in row)
    return fractions >= sum(map(is_word, row)) and not TIME_NAME.fullmatch(row[0])


def _are_units(row: list[str]) -> bool:
    cells = [cell for cell in row[1:200] if cell]
    units = [cell for cell in cells if is_unit(cell)]
    named = row[0].lower().strip("#:") in ("unit", "units")
    return named or (2 * len(units) > len(cells) and not all(map(is_number, units)))


def _header_row(above: list[list[str]], kinds: list[str], lines: np.ndarray) -> int | None:
    """Pick the header among titles, names of groups and units."""
    used = [at for at, kind in enumerate(kinds) if kind]
    named = [sum(bool(row[at]) for at in used[1:] or used) for row in above]
    if 2 * max(named, default=0) < max(len(used) - 1, 1):
        return None
    full = [at for at, count in enumerate(named) if count == max(named)]
    last = full[-1]
    for is_likelier in (
        lambda at: not is_number(above[at][used[0]]) and not _are_readings(above[at]),
        lambda at: len({above[at][column] for column in used}) == len(used),
        lambda at: not _are_units(above[at]),
        lambda at: lines[last] - lines[at] == last - at,  # no empty row sets it apart
        lambda at: not above[at][0].startswith("#"),
        lambda at: not any(any(map(is_number, row)) for row in above[at + 1 : last]),  # metadata
    ):
        full = list(filter(is_likelier, full)) or full
    if len({tuple(above[at]) for at in full}) > 1 and not all(_are_units(above[at]) for at in full):
        raise InputError(
            f"lines {lines[full[0]]} and {lines[full[-1]]} both hold words, and either may be "
            "the header. Keep one row of names above the numbers."
        )
    return full[0] if _are_units(above[full[0]]) else full[-1]


def _is_row_of_ids(rows: list[list[str]], kinds: list[str], line: int) -> bool:
    """Tell a header of numbered sensors from a first row of readings."""
    columns = [at for at, cell in enumerate(rows[0]) if is_number(cell)]
    top = [rows[0][at] for at in columns]
    table = np.array([[_value(row[at]) for at in columns] for row in rows])
    table[np.isinf(table)] = np.nan
    ids, below = table[0], table[1:]
    finite = ids[np.isfinite(ids)]
    if "time" in kinds or not (len(below) and finite.size) or len(set(top)) < len(top):
        return False
    if (finite % 1).any() or finite.min() < 0:
        return False
    if not rows[0][0] and all(row[0] for row in rows[1:]) and all(map(str.isdecimal, top)):
        return True  # pandas leaves the cell above its index blank
    known, low, high = below[np.isfinite(below)], np.fmin.reduce(below), np.fmax.reduce(below)
    reach = 3 * (high - low) + 1
    far = len(below) > 1 and np.mean((ids < low - reach) | (ids > high + reach)) > 0.5
    if all(map(str.isdecimal, top)):
        whole = (np.sum(known % 1 == 0) + 1) / (known.size + 2)  # the chance of a whole reading
        counts_up = len(ids) > 2 and ids[0] <= 1 and (np.diff(ids) == 1).all()
        huge = ids.min() > 100 * known.max(initial=1)
        if whole ** len(ids) < 1e-3 or (far and (whole < 0.5 or counts_up or huge)):
            return True
        like_readings = not counts_up and (whole >= 0.5 or ((low <= ids) & (ids <= high)).all())
    else:
        like_readings = True
    if like_readings and not far:
        return False
    raise InputError(
        f"line {line} ({', '.join(top[:6])}) may hold sensor ids or readings. If ids, add a first "
        "column of times, headed 'time'; if readings, add a header of names above them."
    )


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-")) if is_number(cell) else np.nan
