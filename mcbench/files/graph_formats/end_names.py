"""Knows the headings that people and programs give to the two ends of an edge."""

import re
from itertools import product

_NOUN = r"(?:node|bus|vertex|station|stop|sensor|junction|site)"
_SUFFIX = r"(?:n?id|idx|index|name|label|number|no)?"
_WORD = _NOUN + "?(?:{})" + _NOUN + "?" + _SUFFIX  # as in "from_bus" and "BusFromId"
# In lower case, letters and digits only. The surest come first: "start" and "end" may be times.
_PAIRS = [
    ("source", "target"),
    (_WORD.format("source|src|from"), _WORD.format("target|tgt|dst|dest|destination|sink|to")),
    (rf"{_NOUN}(?:id)?0", rf"{_NOUN}(?:id)?1"),
    (rf"{_NOUN}(?:id)?[aiu1]{_SUFFIX}|id1|fbus", rf"{_NOUN}(?:id)?[bjv2]{_SUFFIX}|id2|tbus"),
    (
        _WORD.format("origin|start|upstream|parent|tail"),
        _WORD.format("destination|dest|end|downstream|child|head"),
    ),
]
_LEADING_PAIR = r"u,v|i,j|row,col|([^\W\d]+)(0,(?:\1)1|1,(?:\1)2|_a,\1_b)"


def known_pairs(header: list[str]) -> list[tuple[int, int]]:
    """Return the pairs of columns whose headings name an edge's ends, as `source` and `target`.

    Only the surest kind of heading that the header has is used.
    """
    headings = list(enumerate(map(_squeezed, header)))
    for patterns in _PAIRS:
        firsts, seconds = (
            [column for column, heading in headings if re.fullmatch(pattern, heading)]
            for pattern in patterns
        )
        if firsts and seconds:
            return list(product(firsts, seconds))
    return []


def is_sure_pair(headings: list[str]) -> bool:
    """Tell whether the headings are `source,target` or `from,to`, which always mean a header."""
    return list(map(_squeezed, headings)) in (["source", "target"], ["from", "to"])


def is_pair(headings: list[str]) -> bool:
    """Tell whether two words head the ends if they come first: `u,v`, `V1,V2`, `city_a,city_b`."""
    spelled = ",".join(re.sub(r"[\W_]+", "_", word.lower()).strip("_") for word in headings)
    return bool(re.fullmatch(_LEADING_PAIR, spelled))


def continues(pair: list[str], name: str) -> bool:
    """Tell whether a name goes on as a pair began: `bus3` after `bus1` and `bus2`."""
    first, second = pair
    stem, ending = first[:-1], r"\d+" if first[-1:].isdecimal() else r"[a-zA-Z]"
    return bool(stem and stem == second[:-1] and re.fullmatch(re.escape(stem) + ending, name))


def _squeezed(heading: str) -> str:
    """Return only the letters and digits of a heading, in lower case."""
    return re.sub(r"[\W_]", "", heading.lower())
