"""Which columns belong to which device, and finding them again in another table."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from jaxtyping import Float

from mcbench.errors import InputError, listed
from mcbench.files.names import folded, match_names
from mcbench.files.tables.readings import Readings
from mcbench.monitoring.one_class.settings import Patterns

Values = Float[np.ndarray, "rows columns"]  # NaN where a reading is missing

FUSED = "fused"
_RELAY = re.compile(r"(R\d+)[-:]", re.IGNORECASE)  # R1-PA1:VH or R1:F, in the MSU/ORNL data
_RELAY_ANGLE = re.compile(r".*-PA(\d+):[VI]H", re.IGNORECASE)


def numbered(count: int) -> list[str]:
    return [f"column {at + 1}" for at in range(count)]


def names_of(table: Readings) -> list[str]:
    return table.names or numbered(table.values.shape[1])


def matching(patterns: Patterns, names: Sequence[str]) -> list[str]:
    """The names that fit a pattern such as `R1*`, in any letter case. Each pattern must fit one."""
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if (at := match_names([pattern], names)[0]) >= 0:
            fits = {names[at]}
        else:
            fits = {name for name in names if fnmatchcase(folded(name), folded(pattern))}
        if not fits:
            raise InputError(
                f"No column fits {pattern!r}. Give a name, or a pattern with * for any text; "
                f"the columns are {listed(names)}."
            )
        found.update(fits)
    return [name for name in names if name in found]


def find_groups(
    names: Sequence[str], values: Values, patterns: Mapping[str, Patterns] | None
) -> dict[str, list[str]]:
    """By the patterns; failing those, one group for each relay; failing those, a single group."""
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
    # A column that numbers the rows would make every later row novel.
    counts = (values[1:] == values[:-1] + 1).mean(axis=0) > 0.9 if len(values) > 9 else False
    signals = np.array(names)[~np.broadcast_to(counts, len(names))].tolist()
    return {"all": signals or list(names)}


def find_angles(names: Sequence[str], patterns: bool | Patterns) -> list[str]:
    """The phase angles, each group's reference before its others. True finds the relays' own."""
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
    found = match_names(wanted, names)
    if missing := [name for name, at in zip(wanted, found, strict=True) if at < 0]:
        raise InputError(
            f"{source} has no numbers under {listed(missing)}. Give the columns of the training "
            "rows under the same names, or train without them."
        )
    return found.tolist()


def aligned(
    values: Values, names: list[str], columns: list[str], used: np.ndarray, source: object
) -> np.ndarray:
    """The values under `columns`. Only the `used` ones must be there; the others are NaN."""
    rows = np.full((len(values), len(columns)), np.nan)
    rows[:, used] = values[:, positions([columns[at] for at in used], names, source)]
    return rows
