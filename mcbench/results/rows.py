"""Defines a row of a sweep: results that differ only in the seed, pooled."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from mcbench.results.measures import Form, Interval, Mean, Measure, Measures, stacked
from mcbench.results.result import M, Result
from mcbench.results.seeds import mean_of_seeds

T = TypeVar("T")
Group = TypeVar("Group", bound=Hashable)
Other = TypeVar("Other", bound=Measures)


@dataclass(frozen=True, eq=False)
class Row(Generic[M]):
    """Holds the results of one scenario, subject and case, with one result for each seed.

    `row[key]` is a label, and `row.value(name)` a measure, so the two never meet.
    """

    scenario: int  # its number in the sweep
    title: str  # the subject's name with the parameters that vary, as in "scan radius=2"
    labels: Mapping[str, Any]  # plain settings, parameters and case; `UNSET` where it has none
    seeds: Sequence[Result[M]]

    def __getitem__(self, key: str) -> Any:
        """Return the value of one of the row's labels."""
        return self.labels[key]

    @property
    def name(self) -> str:
        """Return the name of the row's detector or estimator, without any parameters."""
        return self.seeds[0].name

    @property
    def measures(self) -> M:
        """Return the measures of the row's first seed, which may be its only one."""
        return self.seeds[0].measures

    def number(self, key: str) -> float:
        """Return a label as a number, or NaN where it is text or the row lacks it."""
        return math.nan if isinstance(self[key], str) else float(self[key])

    def with_measures(self, measures: Other) -> "Row[Other]":
        """Return a row with the same labels that holds something derived, such as a difference."""
        result: Any = replace(self.seeds[0], evaluate=lambda: measures)  # type: ignore[arg-type, return-value]
        return Row(self.scenario, self.title, self.labels, [result])

    def of_seeds(self, name: str) -> list[Any]:
        """Return a measure of each seed that has it."""
        values = (getattr(seed.measures, name) for seed in self.seeds)
        return [value for value in values if value is not None]

    def intervals_of_seeds(self, name: str) -> list[Interval]:
        """Return the interval of each seed that has the measure. A plain number has no width."""
        low, high = self._declared(name).within
        intervals = map(_as_interval, self.of_seeds(name))
        return [Interval(value, max(a, low), min(b, high)) for value, a, b in intervals]

    def interval(self, name: str) -> Interval:
        """Return a measure's mean over the seeds, with the 95% interval of that mean."""
        intervals = self.intervals_of_seeds(name)
        if len(intervals) <= 1:
            return intervals[0] if intervals else Interval()
        if self.is_open(name):
            return Interval()
        mean = mean_of_seeds(stacked(intervals), np.zeros(len(intervals), int))
        return Interval(*np.clip(np.ravel(mean), *self._declared(name).within).tolist())

    def value(self, name: str) -> float:
        """Return a measure's mean over the seeds that have a value, or NaN if none has.

        It is NaN too where a seed leaves it open, since the others alone would give a biased mean.
        """
        values = (_as_interval(value).value for value in self.of_seeds(name))
        known = [value for value in values if not math.isnan(value)]
        return sum(known) / len(known) if known and not self.is_open(name) else math.nan

    def is_open(self, name: str) -> bool:
        """Return whether the measure of any seed is left open, as by failed trials."""
        return any(getattr(value, "is_open", False) for value in self.of_seeds(name))

    def has(self, name: str) -> bool:
        """Return whether the seeds give a value of the measure."""
        return not math.isnan(self.value(name))

    def pooled_columns(self) -> dict[str, Any]:
        """Return each measure that applies, pooled as its form says, as the cells of a table."""
        cells: dict[str, Any] = {}
        for name, measure in self.measures.declared().items():
            if not measure.pooled or not (values := self.of_seeds(name)):
                continue
            if measure.form is Form.TEXT:
                cells[name] = "; ".join(dict.fromkeys(filter(None, values))) or None
            elif measure.form is Form.COUNT:
                cells[name] = sum(values)
            elif measure.form is Form.NUMBER:
                cells[name] = self.value(name)
            else:
                cells |= self.interval(name).columns(name)
        return cells

    def _declared(self, name: str) -> Measure:
        """Return the declaration of one of its measures."""
        return self.measures.declared()[name]


def grouped(items: Iterable[T], key: Callable[[T], Group]) -> dict[Group, list[T]]:
    """Collect the items that share a key. The groups stand in the order of their first items."""
    groups: dict[Group, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_title(rows: Iterable[Row[M]]) -> dict[str, list[Row[M]]]:
    """Collect the rows of each detector or estimator, with each set of its parameters apart."""
    return grouped(rows, lambda row: row.title)


def by_value(rows: Iterable[Row[M]], key: str) -> dict[float, list[Row[M]]]:
    """Collect the rows at each value of a numeric label, in rising order."""
    return dict(sorted(grouped(rows, lambda row: row[key]).items()))


def values_of(rows: Iterable[Row], key: str) -> list[Any]:
    """Return the distinct values of a label, in the order in which the rows have them."""
    return list(dict.fromkeys(row[key] for row in rows))


def _as_interval(value: Interval | Mean | float) -> Interval:
    """Return any numeric measure as an interval."""
    if isinstance(value, Interval):
        return value
    return value.interval if isinstance(value, Mean) else Interval(value, value, value)
