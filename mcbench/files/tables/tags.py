"""Long tables, which have a row of tag, value and time for each reading, are made wide here."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.files.names import match_names, plain_number, printable
from mcbench.files.tables.columns import require_size
from mcbench.files.tables.contents import Column
from mcbench.files.tables.order import as_seconds, row_order

_SUFFIX = r"( ?(name|id|no|code|path))?"
_SENSOR_NAME = re.compile(
    r"(tag|sensor|entity|node|bus|station|site|device|meter|point|item|series|topic|name|id)"
    + _SUFFIX
)
_QUANTITY_NAME = re.compile(r"(variable|parameter|field|metric|channel|signal|key)" + _SUFFIX)
_VALUE_NAME = re.compile(r"(tag |sensor )?(value|val|reading|state|(mess)?wert|valeur|valor)")
_REMARK_NAME = re.compile(r"\b(status|state|quality|mode|units?|labels?|class|flags?)\b")


@dataclass(frozen=True)
class WideTable:
    """A long table after reshaping, with a column for each tag."""

    values: np.ndarray  # [rows, tags], NaN where a tag has no value
    tags: list[str]
    times: pd.Index
    text: dict[str, np.ndarray]


def has_tag_name(column: Column) -> bool:
    """Return whether a column is headed like one that says which sensor a row is from."""
    return any(name.fullmatch(column.name_words) for name in (_SENSOR_NAME, _QUANTITY_NAME))


def has_value_name(column: Column) -> bool:
    """Return whether a column is headed `value` or the like, which names no sensor."""
    return _VALUE_NAME.fullmatch(column.name_words) is not None


def find_tags(
    columns: list[Column], signals: list[Column], times: pd.Index | None, known: Collection[object]
) -> tuple[list[Column], Column] | None:
    """Return the tag columns and the value column of a long table, or None for a wide table.

    `columns` are those that may hold tags, `signals` those that would be read as signals, and
    `known` the names of sensors that the caller expects.
    """
    keys = [c for c in columns if c.word or (c.number and has_tag_name(c) and _is_whole(c))]
    measured = [column for column in signals if column not in keys]
    if any(map(has_value_name, measured)):
        measured = [c for c in measured if has_value_name(c) or not _is_remark(c)]
    if len(measured) != 1 or match_names([measured[0].name], known)[0] >= 0:
        return None
    value = measured[0]
    keys = [column for column in keys if not _is_remark(column)]
    tags = _named_tags(keys, value, known)
    for column in keys:
        if column not in tags and times is not None and _takes_turns(column, tags, times):
            tags.append(column)
    return (tags, value) if tags else None


def widened(
    tag_columns: list[Column],
    value: Column,
    times: pd.Index,
    text: dict[str, np.ndarray],
    lines: np.ndarray,
) -> WideTable:
    """Give each tag a column and each time a row, oldest first.

    A tag's second value at one time gets a second row, so that no value is lost. A column of
    `text` is blank where the rows that were merged disagree.
    """
    for column in tag_columns:
        if (blank := column.cells == "").any():
            raise InputError(
                f"line {lines[blank.argmax()]} has no tag in column {column.label}. "
                "Give it one, or delete it."
            )
    codes, tags = _tag_codes(tag_columns)
    order = _order_in_time(times, codes, lines)
    times, codes = times[order], codes[order]
    moments = np.cumsum(np.r_[True, times[1:] != times[:-1]])
    repeats = pd.Series(codes).groupby([moments, codes]).cumcount().to_numpy()
    _, firsts, rows = np.unique(
        moments * (repeats.max() + 1) + repeats, return_index=True, return_inverse=True
    )
    require_size(len(firsts), len(tags))
    values = np.full((len(firsts), len(tags)), np.nan)
    values[rows, codes] = value.values[order]
    merged = {}
    for name, cells in text.items():
        cells = cells[order]
        merged[name] = cells[firsts]
        merged[name][rows[cells != merged[name][rows]]] = ""
    return WideTable(values, tags, times[firsts], merged)


def _is_whole(column: Column) -> bool:
    return not (column.values % 1 > 0).any()


def _is_remark(column: Column) -> bool:
    return _REMARK_NAME.search(column.name_words) is not None


def _named_tags(keys: list[Column], value: Column, known: Collection[object]) -> list[Column]:
    """Return the columns that are tags by their header, or because they name known sensors.

    The header goes before the cells, so that a few new rows get the names of a long history.
    """
    for column in keys:
        if known and (match_names(pd.unique(column.cells), known) >= 0).any():
            return [column]
    tags = []
    for name in (_SENSOR_NAME, _QUANTITY_NAME):
        named = [column for column in keys if name.fullmatch(column.name_words)]
        # A bare `id` may number the rows, and a bare `name` may describe the tag.
        named.sort(key=lambda column: (column.name_words == "id", column.name_words == "name"))
        tags += named[:1]
    if has_value_name(value):
        return [tag for tag in tags if not _numbers_the_rows(tag)]
    repeat = bool(tags) and 1 < len(_tag_codes(tags)[1]) <= len(value.values) / 2
    return tags if repeat and any(tag.word for tag in tags) else []


def _numbers_the_rows(column: Column) -> bool:
    return column.name_words == "id" and not column.word and pd.Index(column.values).is_unique


def _takes_turns(column: Column, tags: list[Column], times: pd.Index) -> bool:
    """Return whether a column splits the rows of each tag into series that run side by side.

    A state such as `running` lasts for a while, but the names of sensors change from row to row.
    """
    codes, labels = pd.factorize(column.cells)
    if len(labels) > len(codes) / 3:
        return False
    series = _tag_codes(tags)[0] if tags else np.zeros(len(codes), int)
    order = np.lexsort((as_seconds(times), series))
    changes = (np.diff(codes[order]) != 0) & (np.diff(series[order]) == 0)
    return bool(changes.sum() > max(len(codes) / 3, 4))


def _tag_codes(tag_columns: list[Column]) -> tuple[np.ndarray, list[str]]:
    """Return each row's number of its tag, and the tags in the order in which they first come."""
    joined = tag_columns[0].cells
    for column in tag_columns[1:]:
        joined = joined + "." + column.cells
    codes, spellings = pd.factorize(joined)
    merged, tags = pd.factorize(np.array([printable(plain_number(tag)) for tag in spellings]))
    return merged[codes], tags.tolist()


def _order_in_time(times: pd.Index, codes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Sort the rows by time, but order a log that was written as it came like a wide table."""
    starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
    steps_back = np.count_nonzero(np.diff(as_seconds(times[starts])) < 0)
    is_log = np.count_nonzero(np.diff(codes)) > len(codes) / 3
    if not is_log or steps_back > max(1, len(starts) / 20):
        return np.argsort(as_seconds(times), kind="stable")
    ranks = np.argsort(np.arange(len(starts))[row_order(times[starts], lines[starts])])
    return np.argsort(np.repeat(ranks, np.diff(starts, append=len(times))), kind="stable")
