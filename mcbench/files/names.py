"""Matches names across files: those of nodes, sensors, columns and the rows of matrices."""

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
    """Return a name in lower case and with single plain spaces, to compare it with others."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def printable(name: str) -> str:
    """Return a name with a space for each line break or tab, and other controls spelled out."""
    if name.isprintable():
        return name
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], _LINE_BREAK.sub(" ", name))


def plain_number(name: str) -> str:
    """Return `101` for `101.0` or `1.01e+02`, and any other name, such as `007`, as it is."""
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
    """Return a name without regard to case, runs of spaces and the spelling of a number."""
    return plain_number(folded(name))


def _loosest(name: str) -> str:
    """Return a name for comparing, without regard to case, spaces or a number's spelling.

    Only a space between two digits is kept.
    """
    # "line 1 12" and "line 11 2" are two lines.
    return plain_number(_SPACE_BESIDE_NO_DIGIT.sub("", folded(name)))


def match_names(wanted: Iterable[object], names: Iterable[object]) -> np.ndarray:
    """Return each wanted name's position among `names`, or −1 where it is not there.

    Letter case, spacing and the spelling of a whole number count only where they alone tell two
    names of one side apart. A name that `names` holds twice matches nothing.
    """
    wanted_names, given_names = list(map(str, wanted)), list(map(str, names))
    positions = _positions_of_unique(given_names)
    matched = np.array([positions.get(name, -1) for name in wanted_names], int)
    for spelling in (plain_number, _loose, _loosest):
        if (matched >= 0).all():
            break
        positions = _positions_of_unique(list(map(spelling, given_names)))
        spellings = Counter(map(spelling, set(wanted_names)))
        for index in np.flatnonzero(matched < 0):
            if spellings[key := spelling(wanted_names[index])] == 1:
                matched[index] = positions.get(key, -1)
    return matched


def require_names(wanted: Iterable[object], names: Iterable[object], lacks: str) -> np.ndarray:
    """Return each wanted name's position among `names`, and refuse a name that is not there.

    `lacks` opens the message, as "z.csv has no row" does.
    """
    wanted, names = list(wanted), list(names)
    matched = match_names(wanted, names)
    if absent := [repr(str(name)) for name, row in zip(wanted, matched, strict=True) if row < 0]:
        raise InputError(
            f"{lacks} for {listed(absent, 6)}; it has {listed(names, 6)}. "
            "Use the same names on both sides, each once."
        )
    return matched


def _positions_of_unique(names: list[str]) -> dict[str, int]:
    """Return the position of each name that the list holds only once."""
    counts = Counter(names)
    return {name: index for index, name in enumerate(names) if counts[name] == 1}
