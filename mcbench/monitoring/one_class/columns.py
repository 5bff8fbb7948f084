"""Finds which columns belong to which device, and finds them again in another table."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from jaxtyping import Bool, Float

from mcbench.errors import InputError, listed
from mcbench.files.names import folded, match_names
from mcbench.files.tables.readings import Readings
from mcbench.monitoring.one_class.settings import Patterns, pattern_list

Values = Float[np.ndarray, "rows columns"]  # NaN where a reading is missing

FUSED = "fused"  # stands for the vote in the tables of groups
_RELAY = re.compile(r"(R\d+)[-:]", re.IGNORECASE)  # R1-PA1:VH or R1:F, in the MSU/ORNL data
_RELAY_ANGLE = re.compile(r".*-PA(\d+):[VI]H", re.IGNORECASE)


def has_readings(values: Values) -> Bool[np.ndarray, " rows"]:
    """Tell for each row whether it has at least one reading."""
    return ~np.isnan(values).all(axis=1)


def numbered(count: int) -> list[str]:
    """Return the names that stand for the columns of a table without a header."""
    return [f"column {number}" for number in range(1, count + 1)]


def names_of(table: Readings) -> list[str]:
    """Return the names of the table's columns of numbers, numbered if it has no header."""
    return table.names or numbered(table.values.shape[1])


def matching(patterns: Patterns, names: Sequence[str]) -> list[str]:
    """Return the names that fit a pattern such as `R1*`, in any letter case.

    A pattern that fits no name is refused.
    """
    matched: set[str] = set()
    for pattern in pattern_list(patterns):
        if (place := match_names([pattern], names)[0]) >= 0:
            fits = {names[place]}
        else:
            fits = {name for name in names if fnmatchcase(folded(name), folded(pattern))}
        if not fits:
            raise InputError(
                f"No column fits {pattern!r}. Give a name, or a pattern with * for any text; "
                f"the columns are {listed(names)}."
            )
        matched.update(fits)
    return [name for name in names if name in matched]


def find_groups(
    names: Sequence[str], values: Values, patterns: Mapping[str, Patterns] | None
) -> dict[str, list[str]]:
    """Return the columns of each group, as the user's `patterns` give them.

    Without patterns, each relay of the MSU/ORNL data is a group. Other data form a single group.
    """
    if patterns:
        groups = {str(group): matching(fits, names) for group, fits in patterns.items()}
        if FUSED in groups or not all(groups.values()):
            raise InputError(f"Give each group some columns, and a name other than {FUSED!r}.")
        return groups
    relays: dict[str, list[str]] = {}
    for name in names:
        if match := _RELAY.match(name):
            relays.setdefault(match[1].upper(), []).append(name)
    if len(relays) > 1 and 2 * sum(map(len, relays.values())) > len(names):
        return relays
    signals = np.array(names)[~_is_row_counter(values)].tolist()
    return {"all": signals or list(names)}


def _is_row_counter(values: Values) -> Bool[np.ndarray, " columns"]:
    """Tell for each column whether it numbers the rows, which would make every later row novel."""
    if len(values) < 10:
        return np.zeros(values.shape[1], bool)
    return (values[1:] == values[:-1] + 1).mean(axis=0) > 0.9


def find_angles(names: Sequence[str], patterns: bool | Patterns) -> list[str]:
    """Return the columns that are phase angles, with each group's reference before its others.

    They are those that fit `patterns`. True stands for the angles of the MSU/ORNL relays.
    """
    if patterns is not True:
        return matching(patterns or (), names)
    numbers = {name: int(match[1]) for name in names if (match := _RELAY_ANGLE.fullmatch(name))}
    if not numbers:
        raise InputError(
            "No column is named like a relay's phase angle, R1-PA1:VH. Give --relative-angles a "
            f"pattern such as 'angle*'; the columns are {listed(names)}."
        )
    return sorted(numbers, key=lambda name: numbers[name] != 1)


def positions(wanted: Sequence[str], names: Sequence[str], source: object) -> list[int]:
    """Return the position of each wanted column among `names`. Refuse `source` if it lacks one."""
    places = match_names(wanted, names)
    if missing := [name for name, place in zip(wanted, places, strict=True) if place < 0]:
        raise InputError(
            f"{source} has no numbers under {listed(missing)}. Give the columns of the training "
            "rows under the same names, or train without them."
        )
    return places.tolist()


def aligned(
    values: Values, names: list[str], columns: list[str], used: np.ndarray, source: object
) -> Values:
    """Rearrange `values`, whose columns are `names`, into the order of `columns`.

    Only the columns at the positions `used` must be there. The others come out as NaN.
    """
    rows = np.full((len(values), len(columns)), np.nan)
    rows[:, used] = values[:, positions([columns[place] for place in used], names, source)]
    return rows
