"""Pick stored series, or the rows of a table, by their settings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed, require_choice
from mcbench.results.series import Series
from mcbench.settings import distinct

UNSET = "null"


class Labelled(NamedTuple):
    """A series, and the values by which it can be picked."""

    series: Series
    of_point: dict[str, Any]
    own: dict[str, Any]  # that tell it from the point's other series


def plain(value: Any) -> Any:
    """A setting as a number or as text, so that it can be sorted, grouped and shown."""
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return UNSET
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return value if isinstance(value, Real) else str(value)


def shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def select(
    labelled: Sequence[Labelled], wanted: Mapping[str, Any], other_keys: Iterable[str] = ()
) -> list[Series]:
    """The series with one of the wanted values of each key.

    A key that tells a point's series apart leaves in those that lack it: a strength leaves the
    nulls in, and `size_rule` the detectors that have none. `other_keys` are those that the caller
    takes itself, which a misspelt one may have meant.
    """
    found = [
        (series, {name: plain(value) for name, value in (of_point | own).items()})
        for series, of_point, own in labelled
    ]
    for key, values in wanted.items():
        names = {name: None for _, known in found for name in known}
        require_choice("setting", key, [*names, *sorted(other_keys)])
        if any(key in one.of_point for one in labelled):  # some points may not store it
            found = [(one, {key: UNSET} | known) for one, known in found]
        values = _stored(key, values, (known[key] for _, known in found if key in known))
        found = [(one, known) for one, known in found if key not in known or known[key] in values]
    return [one for one, _ in found]


def select_rows(rows: pd.DataFrame, wanted: Mapping[str, Any], name: str) -> pd.DataFrame:
    """As `select`, in a table whose column `name` holds the detector or the estimator."""
    for key, values in wanted.items():
        require_choice("setting", key, map(str, rows.columns))
        column = pd.Series(list(map(plain, rows[key])), rows.index, object)
        lacking = (column == UNSET).groupby(rows[name]).transform("all")
        rows = rows[lacking | column.isin(_stored(key, values, column))]
    return rows


def _stored(key: str, wanted: Any, stored: Iterable[Any]) -> set[Any]:
    """The stored values that the wanted ones mean."""
    choices, found = dict.fromkeys(stored), set()
    for value in map(plain, distinct(key, wanted)):
        if not (same := {choice for choice in choices if _same(value, choice)}):
            raise InputError(
                f"No results have {key}={shown(value)}; choose from: {listed(map(shown, choices))}."
            )
        found |= same
    return found


def require_one(rows: pd.DataFrame, keys: Iterable[str]) -> None:
    """Refuse to guess among the values that the rows still have."""
    choices = [
        f"{key} ({listed(map(shown, rows[key].drop_duplicates()))})"
        for key in keys
        if rows[key].nunique() > 1
    ]
    if choices:
        raise InputError(f"The results differ in {' and '.join(choices)}; choose with keywords.")


def _same(wanted: Any, stored: Any) -> bool:
    """Also where a number was given as text."""
    if isinstance(wanted, str) and not isinstance(stored, str):
        with suppress(ValueError):
            wanted = int(wanted) if wanted.isdigit() else float(wanted)
    if isinstance(stored, float) and not isinstance(wanted, str):
        return math.isclose(wanted, stored)
    return bool(wanted == stored)
