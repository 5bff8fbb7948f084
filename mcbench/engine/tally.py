"""A tally holds what is kept of a run of trials: histograms, sums and the first rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
KEPT_TRIALS = 10_000  # the first so many are also kept row by row


class Histogram(NamedTuple):
    """A sparse histogram holds the occupied bins, ascending, and their counts."""

    bins: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, dense: np.ndarray) -> "Histogram":
        """Keep the occupied bins of an array with a count for every bin."""
        bins = np.flatnonzero(dense != 0)
        return cls(bins, dense[bins].astype(np.int64))

    def plus(self, other: "Histogram") -> "Histogram":
        """Add the counts of two histograms."""
        bins = np.concatenate([self.bins, other.bins])
        order = np.argsort(bins, kind="stable")  # merges the two sorted runs in linear time
        bins, counts = bins[order], np.concatenate([self.counts, other.counts])[order]
        firsts = np.flatnonzero(np.diff(bins, prepend=-1))
        return Histogram(bins[firsts], np.add.reduceat(counts, firsts))


@dataclass(frozen=True)
class Tally:
    """A tally holds what has been counted of the trials 0 … trials − 1.

    Counts are integers, so the way that the trials were batched leaves no trace.
    """

    trials: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    histograms: dict[str, Histogram] = field(default_factory=dict)
    sums: dict[str, np.ndarray] = field(default_factory=dict)  # float64
    rows: dict[str, np.ndarray] = field(default_factory=dict)  # [kept trials, …] each

    def then(self, later: "Tally") -> "Tally":
        """Return this tally, continued by that of the trials that follow."""
        return Tally(
            self.trials + later.trials,
            self.seconds + later.seconds,
            self.compile_seconds + later.compile_seconds,
            _merged(self.histograms, later.histograms, Histogram.plus),
            _merged(self.sums, later.sums, np.add),
            _merged(self.rows, later.rows, lambda a, b: np.concatenate([a, b])),
        )


def _merged(a: dict[str, T], b: dict[str, T], join: Callable[[T, T], T]) -> dict[str, T]:
    """Merge two dictionaries, and join the values of the names that both have."""
    return a | b | {name: join(a[name], b[name]) for name in a if name in b}
