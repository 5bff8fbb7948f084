"""Long tables, which have a row of tag, value and time for each reading, are made wide here."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names, plain_number, printable
from mcbench.files.tables.columns import require_size
from mcbench.files.tables.contents import Column
from mcbench.files.tables.order import as_seconds, row_order
from mcbench.files.tables.time_sources import TimeSource

_SUFFIX = r"( ?(name|id|no|code|path))?"
_SENSOR_NAME = re.compile(
    r"(tag|sensor|entity|node|bus|station|site|device|meter|point|item|series|topic|name|id)"
    + _SUFFIX
)
_QUANTITY_NAME = re.compile(r"(variable|parameter|field|metric|channel|signal|key)" + _SUFFIX)
_VALUE_NAME = re.compile(r"(tag |sensor )?(value|val|reading|state|(mess)?wert|valeur|valor)")
_REMARK_NAME = re.compile(r"\b(status|state|quality|mode|units?|labels?|class|flags?)\b")


def has_tag_name(column: Column) -> bool:
    """Return whether a column is headed like one that says which sensor a row is from."""
    return any(name.fullmatch(column.name_words) for name in (_SENSOR_NAME, _QUANTITY_NAME))


def has_value_name(column: Column) -> bool:
    """Return whether a column is headed `value` or the like, which names no sensor."""
    return _VALUE_NAME.fullmatch(column.name_words) is not None


def find_tags(
    columns: list[Column], signals: list[Column], time: TimeSource | None, known: Collection[object]
) -> tuple[list[Column], list[Column]]:
    """Return the columns that name each row's sensor (its tags), and the column of values.

    Only a long table has tags: one with a row for each time and sensor. `columns` are those that
    may hold tags, `signals` those that would be read as signals, and `known` the names of sensors
    that the caller expects.
    """
    keys = [c for c in columns if c.holds_words or (has_tag_name(c) and _holds_ids(c))]
    measured = [c for c in signals if c not in keys and (c.holds_numbers or has_value_name(c))]
    named = list(filter(has_value_name, measured))
    if named:
        measured = [column for column in measured if column in named or not _is_remark(column)]
    if not measured or (match_names([column.name for column in measured], known) >= 0).any():
        return [], []
    keys = [column for column in keys if not _is_remark(column)]
    if len(measured) > 1:
        _refuse_further_numbers(keys, measured)
        return [], []
    tags = _named_tags(keys, measured[0], known)
    for column in keys:
        may_name = column.holds_words or _SENSOR_NAME.fullmatch(column.name_words)
        if may_name and time and _takes_turns(column, tags, time.times):
            tags.append(column)
    return tags, measured


def widened(
    tag_columns: list[Column],
    value: Column,
    times: pd.Index,
    text: dict[str, np.ndarray],
    lines: np.ndarray,
    as_text: Collection[str],
) -> tuple[np.ndarray, list[str], pd.Index, dict[str, np.ndarray]]:
    """Turn a table with a row for each reading into one with a column for each sensor.

    It has a row for each time. Return its values, tags, times and columns of text. A tag's second
    value at one time gets a second row, so that no value is lost. A column of `text` is blank where
    the rows that were merged disagree. The tags `as_text` join the text.
    """
    codes, tags = _tag_codes(tag_columns)
    _require_clear_tags(tag_columns, tags, lines)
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
    merged = {name: cells[order][firsts] for name, cells in text.items()}
    for name, cells in merged.items():
        cells[rows[text[name][order] != cells[rows]]] = ""
    if asked := [place for place in match_names(as_text, tags) if place >= 0]:
        written = np.where(np.isnan(values[:, asked]), "", values[:, asked].astype(str))
        merged |= {tags[place]: cells for place, cells in zip(asked, written.T, strict=True)}
        values, tags = np.delete(values, asked, axis=1), np.delete(tags, asked).tolist()
    return values, tags, times[firsts], merged


def _refuse_further_numbers(keys: list[Column], measured: list[Column]) -> None:
    """Refuse a table with a row for each sensor's value that has other columns of numbers too."""
    tags = [key for key in keys if has_tag_name(key) and len(key.text.unique()) > 1]
    if tags and any(column.name_words == "value" for column in measured):
        others = listed(column.key for column in measured if column.name_words != "value")
        raise InputError(
            f"column {tags[0].label} says which sensor a value is from, but there are also "
            f"numbers in {others}. Exclude those or, if all rows are of one source, that column."
        )


def _require_clear_tags(tag_columns: list[Column], tags: list[str], lines: np.ndarray) -> None:
    """Refuse a row that names no sensor, and two names that may be spellings of one."""
    for column in tag_columns:
        if (blank := column.cells == "").any():
            raise InputError(
                f"line {lines[blank.argmax()]} has no tag in column {column.label}. "
                "Give it one, or delete it."
            )
    spellings: dict[str, str] = {}
    for tag in tags:
        if (other := spellings.setdefault(tag.casefold(), tag)) != tag:
            raise InputError(
                f"the tags {other!r} and {tag!r} may be one sensor or two. "
                "Spell them alike, or let them differ in more than letter case."
            )


def _holds_ids(column: Column) -> bool:
    """Return whether a column holds whole numbers that do not merely number the rows."""
    numbers_rows = column.name_words == "id" and pd.Index(column.values).is_unique
    return column.holds_numbers and column.is_whole and not numbers_rows


def _is_remark(column: Column) -> bool:
    """Return whether a column is headed like a remark on a value, such as `status` or `unit`."""
    return _REMARK_NAME.search(column.name_words) is not None


def _named_tags(keys: list[Column], value: Column, known: Collection[object]) -> list[Column]:
    """Return those of the columns `keys` that say which sensor each row's `value` is from.

    A column that holds one of the `known` names of sensors is taken. Otherwise the headings decide,
    and not how the cells vary, so that a few new rows are read as a long history is.
    """
    for column in keys:
        if known and (match_names(pd.unique(column.cells), known) >= 0).any():
            return [column]
    tags = []
    for name in (_SENSOR_NAME, _QUANTITY_NAME):
        named = [column for column in keys if name.fullmatch(column.name_words)]
        # A bare `name` or `id` may only describe the tag beside it.
        tags += sorted(named, key=lambda column: column.name_words in ("name", "id"))[:1]
    if has_value_name(value):
        return tags
    tags = [tag for tag in tags if tag.holds_words]  # numbers under `meter` may be readings
    return tags if tags and 1 < len(_tag_codes(tags)[1]) <= len(value.values) / 2 else []


def _takes_turns(column: Column, tags: list[Column], times: pd.Index) -> bool:
    """Return whether a column tells sensors apart, as its values alternate from row to row.

    That is judged within the rows that share the `tags` found so far. A state such as `running`
    lasts for a while, but the names of sensors change from row to row. Rows at even steps are one
    series, unless they go through the sensors strictly in turn.
    """
    codes, labels = pd.factorize(column.cells)
    if len(labels) > len(codes) / 3:
        return False
    series = _tag_codes(tags)[0] if tags else np.zeros(len(codes), int)
    order = np.lexsort((as_seconds(times), series))
    in_series = np.diff(series[order]) == 0
    changes = np.diff(codes[order])[in_series] != 0
    steps = np.diff(as_seconds(times)[order])[in_series]
    if changes.sum() < 5:
        return False
    is_even = np.mean(abs(steps - np.median(steps)) < np.median(steps) / 10) > 0.9
    return bool(changes.mean() > (0.95 if is_even else 1 / 3))


def _tag_codes(tag_columns: list[Column]) -> tuple[np.ndarray, list[str]]:
    """Number the sensors that the rows name; return each row's number, and the names in order."""
    joined = tag_columns[0].cells
    for column in tag_columns[1:]:
        joined = joined + "." + column.cells
    codes, spellings = pd.factorize(joined)
    spaced = (" ".join(unicodedata.normalize("NFKC", tag).split()) for tag in spellings)
    merged, tags = pd.factorize(np.array([printable(plain_number(tag)) for tag in spaced]))
    return merged[codes], tags.tolist()


def _order_in_time(times: pd.Index, codes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Return the order that puts the rows oldest first, in a table with a row for each reading.

    In a log, the tags take turns and the time seldom steps back. Its moments are ordered by
    `row_order`, as the rows of a wide table are, so that a repeated hour is not mixed up.
    """
    starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
    steps_back = np.count_nonzero(np.diff(as_seconds(times[starts])) < 0)
    is_log = np.count_nonzero(np.diff(codes)) > len(codes) / 3
    if not is_log or steps_back > max(1, len(starts) / 20):
        return np.argsort(as_seconds(times), kind="stable")
    ranks = np.argsort(np.arange(len(starts))[row_order(times[starts], lines[starts])])
    return np.argsort(np.repeat(ranks, np.diff(starts, append=len(times))), kind="stable")
