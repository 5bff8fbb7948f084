"""Matching names across files: nodes, sensors, columns and the rows of matrices."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from mcbench.errors import InputError, listed

# As pandas, spreadsheets, NumPy and R write a whole number that they took for a float.
_FLOAT = re.compile(r"-?((0|[1-9]\d*)\.\d+([eE][-+]\d\d)?|[1-9]e\+\d\d)", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LINE_BREAK = re.compile(r" *[\t-\r\x85\u2028\u2029]\s*")
_SPACE_BESIDE_NO_DIGIT = re.compile(r"(?<!\d) | (?!\d)")


def folded(name: str) -> str:
    """A name in lower case, with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def printable(name: str) -> str:
    """A name with a space for each line break or tab, and other control characters spelled out."""
    if name.isprintable():
        return name
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _LINE_BREAK.sub(" ", name))


def plain_number(name: str) -> str:
    """Give `101` for `101.0` or `1.01e+02`, and any other name, such as `007`, as it is."""
    if _FLOAT.fullmatch(name) and (number := Decimal(name)) == int(number):
        return str(int(number))
    return name


def counts_up(names: Sequence[str]) -> bool:
    """Tell whether names are 0, 1, … or 1, 2, …, as a program numbers things."""
    return any(
        all(plain_number(name) == str(number) for number, name in enumerate(names, first))
        for first in (0, 1)
    )


def _loose(name: str) -> str:
    return plain_number(folded(name))


def _loosest(name: str) -> str:
    # "line 1 12" and "line 11 2" are two lines.
    return plain_number(_SPACE_BESIDE_NO_DIGIT.sub("", folded(name)))


def match_names(wanted: Iterable[object], names: Iterable[object]) -> np.ndarray:
    """For each wanted name, its position among `names`, or −1.

    Letter case, spacing and the spelling of a whole number count only where they alone tell two
    names of one side apart. A name that `names` holds twice matches nothing.
    """
    wanted_names, given_names = list(map(str, wanted)), list(map(str, names))
    positions = _positions_of_unique(given_names)
    found = np.array([positions.get(name, -1) for name in wanted_names], int)
    for spelling in (plain_number, _loose, _loosest):
        if (found >= 0).all():
            break
        positions = _positions_of_unique(list(map(spelling, given_names)))
        spellings = Counter(map(spelling, set(wanted_names)))
        for at in np.flatnonzero(found < 0):
            if spellings[key := spelling(wanted_names[at])] == 1:
                found[at] = positions.get(key, -1)
    return found


def require_names(wanted: Iterable[object], names: Iterable[object], lacks: str) -> np.ndarray:
    """Like `match_names`, but all must match. `lacks` opens the message: "z.csv has no row"."""
    wanted, names = list(wanted), list(names)
    found = match_names(wanted, names)
    if absent := [repr(str(name)) for name, at in zip(wanted, found, strict=True) if at < 0]:
        raise InputError(
            f"{lacks} for {listed(absent, 6)}; it has {listed(names, 6)}. "
            "Use the same names on both sides, each once."
        )
    return found


def _positions_of_unique(names: list[str]) -> dict[str, int]:
    counts = Counter(names)
    return {name: at for at, name in enumerate(names) if counts[name] == 1}
