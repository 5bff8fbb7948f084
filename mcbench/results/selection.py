"""Pick stored series by their settings."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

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
    if value is None:
        return UNSET
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, Real) else str(value)


def shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def select(labelled: Sequence[Labelled], wanted: Mapping[str, Any]) -> list[Series]:
    """The series with one of the wanted values of each key.

    A key that tells a point's series apart leaves in those that lack it: a strength leaves the
    nulls in, and `size_rule` the detectors that have none.
    """
    found = [
        (series, {name: plain(value) for name, value in (of_point | own).items()})
        for series, of_point, own in labelled
    ]
    for key, values in wanted.items():
        require_choice("setting", key, {name: None for _, known in found for name in known})
        if any(key in one.of_point for one in labelled):  # some points may not store it
            found = [(one, {key: UNSET} | known) for one, known in found]
        stored = dict.fromkeys(known[key] for _, known in found if key in known)
        values = [plain(value) for value in distinct(key, values)]
        for value in values:
            if not any(_same(value, other) for other in stored):
                raise InputError(
                    f"No results have {key}={shown(value)}; choose from: "
                    f"{listed(map(shown, stored))}."
                )
        found = [
            (one, known)
            for one, known in found
            if key not in known or any(_same(value, known[key]) for value in values)
        ]
    return [one for one, _ in found]


def _same(wanted: Any, stored: Any) -> bool:
    """Also where a number was given as text."""
    if isinstance(wanted, str) and not isinstance(stored, str):
        with suppress(ValueError):
            wanted = int(wanted) if wanted.isdigit() else float(wanted)
    if isinstance(stored, float) and not isinstance(wanted, str):
        return math.isclose(wanted, stored)
    return bool(wanted == stored)
