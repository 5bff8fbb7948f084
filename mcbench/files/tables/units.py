"""Units, in a row below the header or beside each number."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.columns import example, flags
from mcbench.files.tables.numbers import is_reading, is_word
from mcbench.files.tables.times import is_clock, is_date

_SYMBOL = (
    r"[kMGmµμunchd]?(?:Wh?|VAr?h?|[Vv][Aa][Rr]h?|V|A|Hz|Pa|bar[ag]?|m|g|s|[lL]|J|N|S|mol|B|Ω|[Oo]hm)"
    r"|(?i:(?:deg(?:rees?)?|°|º) ?[CFKT]?|[CFK%‰]|%RH|h|hr|min|sec|d|t|pp[mb]|rpm|psi[ag]?|p\.?u\.?"
    r"|ft|in|mph|kn|kts?|nmi|gpm|cfs|mgd|lux|ntu|dBm?|rad|volts?|amps?|watts?|[km]wh?|percent"
    r"|pct|celsius|fahrenheit|kelvin|knots|met(?:er|re)s?|seconds?|minutes?|hours?|feet|inches"
    r"|lit(?:er|re)s?|pascals?|hertz|amperes?|counts?|unitless|dimensionless|none|fraction)"
)
_POWER = r"(?:\^?-?[1-3]|[²³])?"
_UNIT = rf"(?:{_SYMBOL}){_POWER}(?:[ /·*.](?:{_SYMBOL}){_POWER})*"
# Loggers also say how a value was taken, and what kind of time they wrote.
_NOTE = r"[\[(].*[\])]|[-1]|(?i:avg|smp|max|tot|std|units?|utc|yr|mo|dy|mn|[ymdhs]{2,}\W.*)"
_QUANTITY = (
    r"^(?P<before>[$€£]?) ?(?P<number>[-+−]?\d(?:[\d.,'’]*\d)?(?:[eE][-+]\d+)?)"
    r"\s*(?P<after>(?:[^\d\s.,:/_+-]\S{0,11}(?: [^\d\s]\S{0,5})?)?)$"
)
_DRESSED = re.compile(
    r"(\W{0,3}|[\w.]+[(=] ?-?)\d[\d,]*[.,]\d+($|[^.\d])"  # <0.5 or 1.5D+03, but not 10.0.0.1
    r"|([(<>$€£-]+\d+\)?|\d+[-%$€£])$"
)


def is_unit(cell: str) -> bool:
    return re.fullmatch(f"{_UNIT}|{_NOTE}", cell) is not None


def is_quantity(cell: str) -> bool:
    """Whether a cell is like `60.1kW` or `5 kW`. `3rd` and `7f3a` are words."""
    found = re.match(_QUANTITY, cell)
    if not found or not (found["before"] or found["after"]) or not is_reading(found["number"]):
        return False
    return bool(found["before"] or re.search("[.,]", found["number"]) or is_unit(found["after"]))


def holds_quantities(cells: pa.Array, missing: Collection[str]) -> bool:
    """Whether a column of words is mostly numbers with units or signs, and so no labels."""
    words = pc.unique(cells.drop_null()[:10_000])[:1000].tolist()
    sample = [word for word in words if is_word(word) and word.lower() not in missing][:100]
    sample = [word for word in sample if not (is_date(word) or is_clock(word))]
    endings = {re.sub(r"^\d+ ?(?=[^\W\d_]+$)", "", word) for word in sample}
    if len(sample) > 4 and len(endings) == 1:  # whole numbers of a unit that is not known
        return True
    return 2 * sum(bool(is_quantity(word) or _DRESSED.match(word)) for word in sample) > len(sample)


def without_unit(cells: pa.Array, lines: np.ndarray, label: str) -> tuple[pa.Array, str]:
    """The numbers of such a column, and their one unit."""
    parts = pc.extract_regex(cells, _QUANTITY)
    before, numbers, after = parts.flatten()
    units = pc.binary_join_element_wise(before, after, "")
    usual = next(iter(units.drop_null()[:1].tolist()), "")
    usual = "" if re.match(r"[dD][-+]\d", usual) else usual  # Fortran's exponent
    fits = flags(pc.equal(units, usual)) & bool(usual)
    if cell := example(cells, flags(cells.is_valid()) & ~fits, lines):
        raise InputError(
            f"column {label} holds {cell}, which is no plain number"
            + (f" of {usual!r} like the others" if usual else "")
            + ". Save the numbers in one unit and without other signs, or exclude the column."
        )
    return numbers, usual
