"""What each column of a table is: the time, a signal, or something to leave out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names
from mcbench.files.tables import labels, tags
from mcbench.files.tables.contents import Column
from mcbench.files.tables.time_columns import TimeFinder
from mcbench.files.tables.times import is_clock, is_date

NO_TIME = "none"
_TRANSPOSE = "Transpose it, to a row for each time and a column for each sensor."


@dataclass(frozen=True)
class Roles:
    times: pd.Index | None
    time_columns: list[Column]
    signals: list[Column]
    left_out: dict[Column, str]  # with the reason
    tags: list[Column] = field(default_factory=list)  # of a long table, whose signal is the value


def assign_roles(
    columns: list[Column],
    lines: np.ndarray,
    time: Sequence[str],
    signals: Collection[object],
    day_first: bool | None,
    matrix: bool,
    day_counts: bool | None,
) -> Roles:
    """`time` and `signals` are the caller's word, and go before all that the table suggests."""
    found = match_names(signals, [column.name for column in columns])
    kept = {columns[at] for at in found[found >= 0] if not columns[at].holds_words}
    given = _given_time_columns(time, columns)
    free = [column for column in columns if column not in kept and not column.is_text]
    finder = TimeFinder(
        free,
        [c for c in columns if c in kept],
        lines,
        day_first,
        by_values=not matrix and given != [],
        day_counts=day_counts,
    )
    if given is None:
        times, time_columns = finder.find()
    else:
        times, time_columns = finder.given(given) if given else None, given
    left_out = dict.fromkeys(finder.others(times, time_columns) if given != [] else [], "times")
    rest = [column for column in columns if column not in left_out and column not in time_columns]
    named = any(column.name for column in columns)
    for column in rest:
        if column.holds_words:
            left_out[column] = "asked" if column.is_text else "words"
    for column in free:
        if column.word or column in time_columns or (column in left_out and not column.name):
            continue
        if reason := _reason_to_leave_out(column, columns, named, matrix):
            left_out[column] = reason
    if times is None and not matrix:
        _refuse_transposed(columns, len(lines))
    chosen = _without_margins([column for column in rest if column not in left_out], named, times)
    if not chosen:
        found_instead = f" besides {listed(c.key for c in [*time_columns, *left_out] if c.number)}"
        raise InputError(
            f"it has no column of numbers{found_instead.removesuffix(' besides ')}. "
            "Give one such column for each signal."
        )
    untimed = [c for c in free if c not in time_columns and left_out.get(c) != "times"]
    long = None if matrix or given == [] else tags.find_tags(untimed, chosen, times, signals)
    if long is None:
        return Roles(times, time_columns, chosen, left_out)
    tag_columns, value = long
    if times is None:  # a time that stands still is no time of a wide table
        time_columns = [column for column in free if left_out.get(column) == "times"]
        if not time_columns:
            raise InputError(
                f"column {tag_columns[0].label} says which sensor a row is from, but no column "
                "tells the time. Name one with --time, or add --time none if all rows are of one "
                "sensor."
            )
        times = finder.given(time_columns)
    left_out |= {column: "labels" for column in chosen if column is not value}
    left_out = {c: why for c, why in left_out.items() if c not in [*tag_columns, *time_columns]}
    return Roles(times, time_columns, [value], left_out, tag_columns)


def _given_time_columns(time: Sequence[str], columns: list[Column]) -> list[Column] | None:
    """None where the time is to be found, and no columns where the user says that there is none."""
    if not time:
        return None
    keys = [column.key for column in columns]
    if len(time) == 1 and match_names(time, keys)[0] < 0:
        if time[0].lower() == NO_TIME:
            return []
        time = time[0].split(",")
    given = []
    for name, at in zip(time, match_names(time, keys), strict=True):
        position = name.removeprefix("column").strip()
        if at < 0 and position.isdecimal() and int(position) <= len(columns):
            at = int(position) - 1
        if at < 0:
            raise InputError(
                f"it has no column {name!r} for the time. Give --time one of: {listed(keys)}."
            )
        given.append(columns[at])
    return given


def _reason_to_leave_out(
    column: Column, columns: list[Column], named: bool, matrix: bool
) -> str | None:
    if named and not column.name and column.number:
        leads = not any(before.number and before.name for before in columns[: column.position])
        if leads and (labels.counts_up(column.values) or _is_index(column)):
            return "row numbers"
        raise InputError(
            f"column {column.label} holds {column.number} but has no name. Name it in the "
            "header ('time' for times), or remove the extra separator from that line."
        )
    if matrix:
        return None
    if labels.is_label(column):
        return "labels"
    if column.name and column.number and labels.is_row_number(column):
        return "row numbers"
    if column.position == 0 and len(column.values) > 4 and (np.diff(column.values) == 1).all():
        # Where every column is a ramp, the first is one like the others.
        others = (other.values for other in columns[1:] if other.number)
        return "row numbers" if any(np.diff(values, 2).any() for values in others) else None
    return None


def _is_index(column: Column) -> bool:
    """pandas' numbers of the rows, after sorting or sampling."""
    values = column.values
    return column.position == 0 and not (values % 1).any() and len(set(values)) == len(values)


def _without_margins(signals: list[Column], named: bool, times: pd.Index | None) -> list[Column]:
    used = [column.position for column in signals if column.number]
    if named:  # a new row may have only its time
        return [column for column in signals if column.name and (used or times is not None)]
    # An empty column in between keeps the others in their positions.
    return [column for column in signals if used and used[0] <= column.position <= used[-1]]


def _refuse_transposed(columns: list[Column], rows: int) -> None:
    names = [column.name for column in columns[1:20]]
    dated = [name for name in names if is_date(name) or is_clock(name)]
    if len(dated) > 1 and 2 * len(dated) > len(names):
        raise InputError(f"its columns are times ({dated[0]}, {dated[1]}). {_TRANSPOSE}")
    first = columns[0]
    unnamed = all(not name or name.replace(".", "").isdigit() for name in names)
    wide = rows > 1 and len(columns) > max(20, 3 * rows)
    if wide and unnamed and first.word and len(set(first.cells)) == rows:
        raise InputError(
            f"it has {rows} named rows ({listed(first.cells, 3)}) of {len(columns) - 1:,} numbers "
            f"each, so its rows seem to be the sensors. {_TRANSPOSE}"
        )
