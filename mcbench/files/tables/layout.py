"""A table's layout says where its header is, how it writes numbers, and what each column is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names
from mcbench.files.tables.contents import Column
from mcbench.files.tables.header import Header
from mcbench.files.tables.numbers import NumberReader
from mcbench.files.tables.options import TableOptions
from mcbench.files.tables.order import counts_up
from mcbench.files.tables.tags import find_tags
from mcbench.files.tables.time_columns import TimeFinder
from mcbench.files.tables.time_sources import TimeSource
from mcbench.files.tables.times import is_clock, is_date

NO_TIME = "none"
_TRANSPOSE = "Transpose it, to a row for each time and a column for each sensor."
_LABEL = (
    r"labels?|lable|flags?|attack(ed)?|anomal(y|ous)|outlier|change ?point|ground ?truth|marker"
    r"|class"
)
_ALWAYS_LABEL = re.compile(rf"((is|att|attack|anomaly|normal) ?)?({_LABEL})")
# These need whole numbers too: `temp_anomaly` and `air_quality` may be readings.
_LABEL_IF_WHOLE = re.compile(
    rf"(.* )?({_LABEL}|qc|qa|qf|qcflag)( .*)?"
    r"|(is )?(fault|faulty|normal|abnormal|malicious|intrusion)( (number|no|type|id|code|class))?"
    r"|quality( code)?|scenario|simulation run|event|table|result"
    r"|(station|site|logger|device) (id|no)"
)
_LABEL_IF_BINARY = re.compile(r"target|y( true)?|gt")
_ROW_NUMBER_IF_WHOLE = re.compile(
    r"(id|index|idx|row|record|rec ?nbr|scan)( (id|no|nr|num|number))?|level 0"
)
_ROW_NUMBER_IF_COUNTING = re.compile(r"(n|no|nr|i|sample|seq|sequence|line|step)( (no|number))?")


@dataclass(frozen=True)
class TableLayout:
    """A layout holds all that was settled about a table, by the options or from its cells."""

    header: Header
    numbers: NumberReader  # with the marks for decimals and thousands
    units: dict[str, str]  # of the columns that write one beside each number
    time: TimeSource | None
    signals: list[Column]  # in a long table, the one column of values
    tags: list[Column]  # these say which sensor a row of a long table is from
    left_out: dict[Column, str]  # with the reason

    def describe(self) -> list[str]:
        """Return phrases that tell the user what was unusual in how the table was read."""
        reasons: dict[str, list[str]] = {}
        for column, reason in self.left_out.items():
            reasons.setdefault(reason, []).append(column.key)
        phrases = [f"left out as {reason}: {listed(keys, 6)}" for reason, keys in reasons.items()]
        if self.tags:
            tags = " + ".join(column.key for column in self.tags)
            phrases.append(f"a signal for each {tags}, read from {self.signals[0].key}")
        if self.units:
            phrases.append(listed((f"{key} in {unit}" for key, unit in self.units.items()), 4))
        if self.numbers.decimal_mark == ",":
            phrases.append("decimal comma")
        if self.numbers.thousands:
            phrases.append(f"{self.numbers.thousands!r} between thousands")
        if self.header.names is None:
            phrases.append("no header")
        if self.header.unit_lines:
            phrases.append(f"units on line {listed(self.header.unit_lines)}")
        return phrases


def find_layout(
    header: Header,
    numbers: NumberReader,
    units: dict[str, str],
    columns: list[Column],
    lines: np.ndarray,
    options: TableOptions,
) -> TableLayout:
    """Give each column its role: the time, a signal, a sensor's name, or one to leave out."""
    asked = match_names(options.signals, [column.name for column in columns])
    known = {columns[place] for place in asked if place >= 0 and not columns[place].holds_words}
    free = [column for column in columns if column not in known and not column.is_text]
    finder = TimeFinder(free, [column for column in columns if column in known], lines, options)
    given = _given_time_columns(options.time, columns)
    time, left_out = None, {}
    if given != []:
        time = finder.given(given) if given else finder.find()
        left_out = dict.fromkeys(finder.others(time), "times")
    timed = {*left_out, *(time.columns if time else ())}
    for column in columns:
        is_open = column not in timed and column not in known
        if is_open and (reason := _reason_to_leave_out(column, columns, options.matrix)):
            left_out[column] = reason
    if time is None and not options.matrix:
        _refuse_transposed(columns, len(lines))
    signals = _signals(columns, {*timed, *left_out}, has_time=time is not None)
    may_be_long = given != [] and not options.matrix
    untimed = [column for column in free if column not in timed and may_be_long]
    tags, values = find_tags(untimed, signals, time, options.signals)
    if tags:
        time = time or _standing_time(finder, tags[0])
        left_out |= dict.fromkeys(signals, "remarks")
        signals = values
        left_out = {c: why for c, why in left_out.items() if c not in tags + values + time.columns}
    return TableLayout(header, numbers, units, time, signals, tags, left_out)


def _given_time_columns(time: Sequence[str], columns: list[Column]) -> list[Column] | None:
    """Return the columns that the option `time` names: [] for "none", and None if it is unset."""
    if not time:
        return None
    keys = [column.key for column in columns]
    if len(time) == 1 and match_names(time, keys)[0] < 0:
        if time[0].lower() == NO_TIME:
            return []
        time = time[0].split(",")
    given = []
    for name, place in zip(time, match_names(time, keys), strict=True):
        position = name.removeprefix("column").strip()
        if place < 0 and position.isdecimal() and int(position) <= len(columns):
            place = int(position) - 1
        if place < 0:
            raise InputError(
                f"it has no column {name!r} for the time. Give --time one of: {listed(keys)}."
            )
        given.append(columns[place])
    return given


def _standing_time(finder: TimeFinder, tag: Column) -> TimeSource:
    """Find the time's columns in a table with a row for each sensor, though all times are equal.

    `tag` is the column that names the sensors. Refuse the table if no column tells the time.
    """
    if time := finder.find(may_stand_still=True):
        return time
    raise InputError(
        f"column {tag.label} says which sensor a row is from, but no column tells the time. "
        "Name one with --time, or add --time none if all rows are of one sensor."
    )


def _reason_to_leave_out(column: Column, columns: list[Column], matrix: bool) -> str | None:
    """Return why a column that tells no time is no signal either, or None if it is a signal.

    The reason is a word or two, such as "words", "labels" or "row numbers". If the table is read as
    a `matrix`, no named column of numbers is left out. Refuse numbers with no name in the header,
    unless they are an index.
    """
    if column.holds_words:
        return "asked" if column.is_text else "words"
    if column.holds_numbers and not column.name and any(other.name for other in columns):
        leads = not any(other.holds_numbers and other.name for other in columns[: column.position])
        is_shuffled = column.position == 0 and column.is_whole and pd.Index(column.values).is_unique
        if is_shuffled or (leads and counts_up(column.values)):  # pandas' index
            return "row numbers"
        raise InputError(
            f"column {column.label} holds {column.first_number} but has no name. Name it in the "
            "header ('time' for times), or remove the extra separator from that line."
        )
    if matrix:
        return None
    if _is_label(column):
        return "labels"
    return "row numbers" if column.holds_numbers and _numbers_the_rows(column, columns) else None


def _is_label(column: Column) -> bool:
    """Return whether a column's name and numbers are those of a label or a quality flag."""
    name, values = column.name_words, column.values
    if _LABEL_IF_BINARY.fullmatch(name):
        return bool(np.isin(values[np.isfinite(values)], (-1, 0, 1)).all())
    is_flag = _LABEL_IF_WHOLE.fullmatch(name) and column.is_whole
    return bool(is_flag or _ALWAYS_LABEL.fullmatch(name))


def _numbers_the_rows(column: Column, columns: list[Column]) -> bool:
    """Return whether a column counts rows. An `Id` with fractions is a current, and does not."""
    if _ROW_NUMBER_IF_WHOLE.fullmatch(column.name_words):
        return column.is_whole
    is_long = len(column.values) > 4
    if column.name == "#" or (is_long and _ROW_NUMBER_IF_COUNTING.fullmatch(column.name_words)):
        return counts_up(column.values)
    if column.position > 0 or not is_long or (np.diff(column.values) != 1).any():
        return False
    # Where every column is a ramp, the first is one like the others.
    return any(np.diff(other.values, 2).any() for other in columns[1:] if other.holds_numbers)


def _signals(columns: list[Column], taken: set[Column], has_time: bool) -> list[Column]:
    """Return the columns of readings: those not `taken`, but for empty ones at the edges.

    Refuse the table if none is left.
    """
    rest = [column for column in columns if column not in taken]
    filled = [column.position for column in rest if column.holds_numbers]
    if any(column.name for column in columns):  # a new row may have only its time
        signals = [column for column in rest if column.name and (filled or has_time)]
    else:  # an empty column in between keeps the others in their positions
        signals = [c for c in rest if filled and filled[0] <= c.position <= filled[-1]]
    if not signals:
        others = listed(column.key for column in columns if column.holds_numbers)
        besides = f" besides {others}" if others else ""
        raise InputError(f"it has no column of numbers{besides}. Give one for each signal.")
    return signals


def _refuse_transposed(columns: list[Column], rows: int) -> None:
    """Refuse a table whose columns are times, or whose few named rows are very long."""
    names = [column.name for column in columns[1:20]]
    dated = [name for name in names if is_date(name) or is_clock(name)]
    if len(dated) > 1 and 2 * len(dated) > len(names):
        raise InputError(f"its columns are times ({dated[0]}, {dated[1]}). {_TRANSPOSE}")
    first = columns[0]
    are_unnamed = all(not name or name.replace(".", "").isdigit() for name in names)
    is_wide = rows > 1 and len(columns) > max(20, 3 * rows)
    if is_wide and are_unnamed and first.first_word and len(set(first.cells)) == rows:
        raise InputError(
            f"it has {rows} named rows ({listed(first.cells, 3)}) of {len(columns) - 1:,} numbers "
            f"each, so its rows seem to be the sensors. {_TRANSPOSE}"
        )
