"""These functions recognise units, in a row below the header or beside each number."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.tables.columns import blanked, example, flags
from mcbench.files.tables.contents import Column
from mcbench.files.tables.numbers import NumberReader, is_word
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
    """Return whether a cell is a unit, or a note that loggers put in the row of units."""
    return re.fullmatch(f"{_UNIT}|{_NOTE}", cell) is not None


def is_quantity(cell: str) -> bool:
    """Return whether a cell is like `60.1kW` or `5 kW`. `3rd` and `7f3a` are words."""
    parts = re.match(_QUANTITY, cell)
    return bool(parts and (parts["before"] or is_unit(parts["after"])))


def take_off_units(
    columns: list[Column], lines: np.ndarray, reader: NumberReader, matrix: bool
) -> dict[str, str]:
    """Replace columns like `60.1kW` by columns of numbers, and return the unit of each."""
    units = {}
    for column in columns:
        if not column.first_word or column.may_hold_tags:
            continue
        if not _holds_quantities(column.text, reader.missing):
            continue
        if matrix and all(map(str.isalnum, column.cells)):  # rows may be labelled 1A, 2A
            continue
        _, words = NumberReader(missing=reader.missing).convert(column.text, lines)
        numbers, units[column.key] = _without_unit(
            blanked(column.text, ~words), lines, column.label
        )
        bare = columns[column.position] = Column(column.position, column.name, values=column.values)
        bare.values[:] = bare.add(numbers, lines, reader)
    return units


def _holds_quantities(cells: pa.Array, missing: Collection[str]) -> bool:
    """Return whether a column of words is mostly numbers with units or signs, and so no labels."""
    words = pc.unique(cells.drop_null()[:10_000])[:1000].tolist()
    sample = [word for word in words if is_word(word) and word.lower() not in missing][:100]
    sample = [word for word in sample if not (is_date(word) or is_clock(word))]
    endings = {re.sub(r"^\d+ ?(?=[^\W\d_]+$)", "", word) for word in sample}
    if len(sample) > 4 and len(endings) == 1:  # whole numbers of a unit that is not known
        return True
    return 2 * sum(bool(is_quantity(word) or _DRESSED.match(word)) for word in sample) > len(sample)


def _without_unit(cells: pa.Array, lines: np.ndarray, label: str) -> tuple[pa.Array, str]:
    """Split cells like `60.1kW` into their numbers and their one unit. Refuse mixed units."""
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
