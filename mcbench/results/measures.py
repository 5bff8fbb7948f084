"""Declares what a study measures. Each measure's columns, and how seeds pool it, follow from that.

A study's measures are the fields of a dataclass, each made by `measure`. A field that is None does
not apply to that result, and has no column.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from mcbench.results.metrics import Estimate, Z

SHARE = 0.0, 1.0  # the range of a rate
ENDS = "", "_low", "_high"  # after the name of an interval, in its columns


class Interval(NamedTuple):
    """Holds one value with its 95% interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, estimate: Estimate, index: Any = ()) -> "Interval":
        """Take the interval at one index out of an estimate, or its only one."""
        return cls(*(float(np.asarray(part)[index]) for part in estimate))

    @property
    def is_open(self) -> bool:
        """Tell whether the value is only bounded, as where failed trials could move it far."""
        return math.isnan(self.value) and not math.isnan(self.low)

    def columns(self, name: str) -> dict[str, float]:
        """Return the three numbers as `name`, `name_low` and `name_high`."""
        return {name + end: number for end, number in zip(ENDS, self, strict=True)}


class Mean(NamedTuple):
    """Holds a mean with its standard error."""

    value: float = math.nan
    se: float = math.nan

    @property
    def is_open(self) -> bool:
        """Tell whether the mean was measured, but failed trials could move it far."""
        return math.isnan(self.value) and not math.isnan(self.se)

    @property
    def interval(self) -> Interval:
        """Return the mean's 95% interval, which has no width if its error is not known."""
        margin = 0 if math.isnan(self.se) else Z * self.se
        return Interval(self.value, self.value - margin, self.value + margin)


def stacked(intervals: Iterable[Interval]) -> Estimate:
    """Join intervals into one estimate, whose arrays have an entry for each."""
    return Estimate(*np.array(list(intervals), float).reshape(-1, 3).T)


class Form(Enum):
    """Says what a measure holds, and so how the values of several seeds become one."""

    INTERVAL = "an `Interval`; seeds give their mean, with its interval"
    MEAN = "a `Mean`; likewise"
    NUMBER = "seeds give their mean"
    COUNT = "seeds give their sum"
    TEXT = "seeds give each distinct text"


class Measure(NamedTuple):
    """Describes one declared measure."""

    name: str
    form: Form
    within: tuple[float, float]  # the range to which its pooled interval is cut
    pooled: bool  # False where it says something only of one seed

    @property
    def columns(self) -> list[str]:
        """Return the names of the measure's columns, starting with that of its value."""
        ends = {Form.INTERVAL: ENDS, Form.MEAN: ("", "_se")}.get(self.form, ("",))
        return [self.name + end for end in ends]


def measure(
    form: Form, within: tuple[float, float] = (-math.inf, math.inf), pooled: bool = True
) -> Any:
    """Declare a measure, and return the field of a `Measures` dataclass that holds it."""
    return field(default=None, metadata={"measure": (form, within, pooled)})


@dataclass(kw_only=True)
class Measures:
    """Is the base of the dataclass that holds a study's measures for one result.

    A subclass declares each field with `measure`, in the order of the table's columns, and fills
    it with None or with the type that its `Form` names.
    """

    @classmethod
    def declared(cls) -> dict[str, Measure]:
        """Return the declaration of each measure, by its name."""
        return _declared_in(cls)  # type: ignore[arg-type]

    @classmethod
    def column_names(cls) -> list[str]:
        """Return every column that these measures can have."""
        return [column for measure in cls.declared().values() for column in measure.columns]

    @classmethod
    def of_columns(cls, row: Mapping[str, Any]) -> Self:
        """Read the measures back from a row of a table, which may lack any of their columns."""
        values: dict[str, Any] = {}
        for name, measure in cls.declared().items():
            if name not in row:
                continue
            cells = [row.get(column, math.nan) for column in measure.columns]
            if measure.form is Form.INTERVAL:
                values[name] = Interval(*map(_as_float, cells))
            elif measure.form is Form.MEAN:
                values[name] = Mean(*map(_as_float, cells))
            elif not isinstance(cells[0], float) or not math.isnan(cells[0]):
                values[name] = cells[0]
        return cls(**values)

    def columns(self) -> dict[str, Any]:
        """Return the measures that apply, as the cells of a table's row."""
        cells: dict[str, Any] = {}
        for name, measure in self.declared().items():
            if (value := getattr(self, name)) is not None:
                parts = value if isinstance(value, tuple) else [value]
                cells.update(zip(measure.columns, parts, strict=True))
        return cells


@cache
def _declared_in(cls: Any) -> dict[str, Measure]:
    """Collect the measures among the fields of a dataclass."""
    return {each.name: Measure(each.name, *each.metadata["measure"]) for each in fields(cls)}


def _as_float(cell: Any) -> float:
    """Return a table's cell as a float, which is NaN for an empty one."""
    return math.nan if cell is None else float(cell)
