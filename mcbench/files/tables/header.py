"""Where the header of a table of readings is, and where its data begin."""

from __future__ import annotations

import logging
import re

import numpy as np

from mcbench.errors import InputError
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.numbers import is_number, is_word
from mcbench.files.tables.times import is_clock, is_date

SAMPLE_ROWS = 100
_UNIT = re.compile(r"[\[(].*[\])]|")


def split_header(cells: Cells, has_header: bool | None) -> tuple[list[str] | None, Cells]:
    """Give the names of the columns, if there are any, and the rows of data below them."""
    if cells.header is not None:
        return cells.header, cells
    rows = cells.head(SAMPLE_ROWS)
    sample = rows[len(rows) // 2 :: 1 + min(len(rows[0]) // 500, 9)]  # a wide table needs fewer
    kinds = [_column_kind(column) for column in zip(*sample, strict=True)]
    start = next((at for at, row in enumerate(rows) if _is_data(row, kinds)), None)
    if start is None:
        raise InputError(
            f"it has no row of numbers near its top; line {cells.lines[len(rows) - 1]} reads "
            f"{', '.join(rows[-1])[:60]!r}. Give one column of plain numbers for each signal."
        )
    at = _header_row(rows[:start], kinds, cells.lines)
    if at is not None and "time" not in kinds and _has_fractions(rows[at]):
        start, at = at, None  # readings with a stray word among them
    if at is not None:
        numeric = (row for row in range(at + 1, start) if any(map(is_number, rows[row])))
        start = next(numeric, start)
        if at + 1 < start:
            logging.getLogger(__name__).warning(
                "Skipped line %d below the header, which holds no numbers: %s",
                cells.lines[at + 1],
                ", ".join(rows[at + 1])[:60],
            )
        return rows[at], cells[start:]
    if has_header is None:
        has_header = _is_row_of_ids(rows[start:], kinds, cells.lines[start])
    return (rows[start], cells[start + 1 :]) if has_header else (None, cells[start:])


def _kind(cell: str) -> str:
    if is_number(cell):
        return "number"
    return "time" if is_date(cell) or is_clock(cell) else "word" if is_word(cell) else ""


def _column_kind(cells: tuple[str, ...]) -> str:
    kinds = [kind for kind in map(_kind, cells) if kind]
    return max(("number", "time", "word"), key=kinds.count) if kinds else ""


def _is_data(row: list[str], kinds: list[str]) -> bool:
    if "time" in kinds:
        return _kind(row[kinds.index("time")]) == "time" and _kind(row[0]) in (kinds[0], "")
    cells = [cell for cell, kind in zip(row, kinds, strict=True) if kind == "number"]
    return bool(cells) and not any(map(is_word, cells))


def _has_fractions(row: list[str]) -> bool:
    return sum(is_number(cell) and not cell.isdigit() for cell in row) >= sum(map(is_word, row))


def _header_row(above: list[list[str]], kinds: list[str], lines: np.ndarray) -> int | None:
    """Pick the header among titles, names of groups and units."""
    used = [at for at, kind in enumerate(kinds) if kind]
    named = [sum(bool(row[at]) for at in used[1:] or used) for row in above]
    if 2 * max(named, default=0) < max(len(used) - 1, 1):
        return None
    full = [at for at, count in enumerate(named) if count == max(named)]
    last = full[-1]
    for is_likelier in (
        lambda at: not is_number(above[at][used[0]]),
        lambda at: not all(_UNIT.fullmatch(cell) for cell in above[at][1:]),
        lambda at: len({above[at][column] for column in used}) == len(used),
        lambda at: bool(above[at][used[0]]),
        lambda at: lines[last] - lines[at] == last - at,  # no empty row sets it apart
    ):
        full = list(filter(is_likelier, full)) or full
    if len({tuple(above[at]) for at in full}) > 1:
        raise InputError(
            f"lines {lines[full[0]]} and {lines[full[-1]]} both hold words, and either may be "
            "the header. Keep one row of names above the numbers."
        )
    return full[-1]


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
