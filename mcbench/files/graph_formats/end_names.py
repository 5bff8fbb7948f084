"""The names that a header gives to the two ends of an edge."""

from __future__ import annotations

import re
from itertools import product

_NOUN = r"(?:node|bus|vertex|station|stop|sensor|junction|site)"
_SUFFIX = r"(?:n?id|idx|index|name|label|number|no)?"


def _either_order(*ends: str) -> tuple[str, ...]:
    return tuple(rf"{_NOUN}?(?:{end}){_NOUN}?{_SUFFIX}" for end in ends)


# In lower case, letters and digits only. The surest come first: "start" and "end" may be times.
_PATTERNS = [
    ("source", "target"),
    _either_order("source|src|from", "target|tgt|dst|dest|destination|sink|to"),
    (rf"{_NOUN}(?:id)?0", rf"{_NOUN}(?:id)?1"),
    (
        rf"{_NOUN}(?:id)?[aiu1]{_SUFFIX}|id1|fbus",
        rf"{_NOUN}(?:id)?[bjv2]{_SUFFIX}|id2|tbus",
    ),
    _either_order(
        "origin|start|upstream|parent|tail", "destination|dest|end|downstream|child|head"
    ),
]
_SURE_PAIRS = (["source", "target"], ["from", "to"])
_LETTER_PAIRS = (["u", "v"], ["i", "j"], ["row", "col"])


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def known_pairs(header: list[str]) -> list[tuple[int, int]]:
    """The positions of the columns with the surest names of two ends."""
    names = list(map(squeezed, header))
    for patterns in _PATTERNS:
        ends = [[at for at, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
        if pairs := list(product(ends[0], ends[1])):
            return pairs
    return []


def is_sure_pair(names: list[str]) -> bool:
    """Whether two names are a header even if nodes have them too."""
    return list(map(squeezed, names)) in _SURE_PAIRS


def is_pair(names: list[str]) -> bool:
    """Whether two names may head the ends if they come first: `u,v`, `V1,V2`, `city_a,city_b`."""
    first, second = map(squeezed, names)
    if [first, second] in _LETTER_PAIRS:
        return True
    counts = first[-1:] + second[-1:] in ("01", "12") or all(
        re.search(f"(?i)[\\W_]{letter}$", name) for name, letter in zip(names, "ab", strict=True)
    )
    return counts and first[:-1] == second[:-1] and first[:-1].isalpha()


def continues(pair: list[str], name: str) -> bool:
    """Whether a name goes on as a pair began: `bus3` after `bus1` and `bus2`."""
    first, second = pair
    stem, ending = first[:-1], r"\d+" if first[-1:].isdecimal() else r"[a-zA-Z]"
    return bool(stem and stem == second[:-1] and re.fullmatch(re.escape(stem) + ending, name))
