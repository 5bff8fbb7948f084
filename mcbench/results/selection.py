"""Picks results by their labels, with the values that a user has typed."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed, require_choice
from mcbench.results.result import PREFIX
from mcbench.settings import distinct

UNSET = "null"


class Labels(NamedTuple):
    """Holds the values by which one result can be picked."""

    of_point: Mapping[str, Any]
    own: Mapping[str, Any]  # that tell it from the point's other results


def plain(value: Any) -> Any:
    """Return a label's value as a number or as text, so that it can be sorted and grouped."""
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return UNSET
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return value if isinstance(value, int | float | Real) else str(value)


def typed_again(value: Any) -> Any:
    """Turn the text that `plain` gives for None, True and False back into those."""
    return {UNSET: None, "true": True, "false": False}.get(value, value)


def shown(value: Any) -> str:
    """Write a plain value for a title or a message."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def label_meant(key: str, labels: Collection[str], other_keys: Iterable[str] = ()) -> str:
    """Return the label that a keyword means. Any parameter may be given as `param_NAME`.

    `other_keys` are those that the caller takes itself, which a misspelt one may have meant.
    """
    if key not in labels and key.removeprefix(PREFIX) in labels:
        return key.removeprefix(PREFIX)
    require_choice("setting", key, [*labels, *sorted(other_keys)])
    return key


def select(
    labels: Sequence[Labels], wanted: Mapping[str, Any], other_keys: Iterable[str] = ()
) -> list[int]:
    """Return the positions of the results that have one of the wanted values of each key.

    A key that tells a point's results apart leaves in those that lack it: `size_rule` leaves the
    detectors that have none. `other_keys` are as for `label_meant`.
    """
    names = dict.fromkeys(name for of_point, own in labels for name in (*of_point, *own))
    kept = list(range(len(labels)))
    for given, values in wanted.items():
        key = label_meant(given, names, other_keys)
        is_of_point = any(key in result.of_point for result in labels)  # though some may lack it
        stored = {
            place: plain(labels[place].own.get(key, labels[place].of_point.get(key)))
            for place in kept
            if is_of_point or key in labels[place].own
        }
        meant = _values_meant(key, values, stored.values())
        kept = [place for place in kept if place not in stored or stored[place] in meant]
    return kept


def select_rows(table: pd.DataFrame, wanted: Mapping[str, Any], subject: str) -> pd.DataFrame:
    """Pick rows of a user's table by any of its columns, as `select` picks results.

    The column `subject` names the detector or the estimator.
    """
    for given, values in wanted.items():
        key = label_meant(given, list(map(str, table.columns)))
        column = pd.Series(list(map(plain, table[key])), table.index, object)
        lacks_it = (column == UNSET).groupby(table[subject]).transform("all")
        table = table[lacks_it | column.isin(_values_meant(key, values, column))]
    return table


def _values_meant(key: str, wanted: Any, stored: Iterable[Any]) -> set[Any]:
    """Return the stored values that the wanted ones mean, and refuse one that means none."""
    choices, meant = dict.fromkeys(stored), set()
    for value in map(plain, distinct(key, wanted)):
        if not (same := {choice for choice in choices if _same(value, choice)}):
            raise InputError(
                f"No results have {key}={shown(value)}; choose from: {listed(map(shown, choices))}."
            )
        meant |= same
    return meant


def _same(wanted: Any, stored: Any) -> bool:
    """Return whether two values are equal but for rounding, also where a number came as text."""
    if isinstance(wanted, str) and not isinstance(stored, str):
        with suppress(ValueError):
            wanted = int(wanted) if wanted.isdigit() else float(wanted)
    if isinstance(stored, float) and not isinstance(wanted, str):
        return math.isclose(wanted, stored)
    return bool(wanted == stored)
