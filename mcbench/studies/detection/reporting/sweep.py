"""Arranges the results of `mcbench run` along one strength and the false-alarm rates."""

from collections.abc import Sequence
from functools import cached_property

from mcbench.results.null import Null
from mcbench.results.result import Result
from mcbench.results.rows import Row, by_value, grouped
from mcbench.results.store import Store
from mcbench.results.sweep import Sweep
from mcbench.studies.detection.evaluation import Pair
from mcbench.studies.detection.measures import SCHEMA, DetectionMeasures
from mcbench.studies.detection.nulls import null_of

DetectionRow = Row[DetectionMeasures]


class DetectionSweep(Sweep[DetectionMeasures]):
    """Holds detection results along the strength `axis`, which is "onr" or "snr".

    Results that come from a table have no `store`, and no series behind them.
    """

    def __init__(
        self, results: Sequence[Result[DetectionMeasures]], axis: str, store: Store | None = None
    ) -> None:
        """Arrange the results along the strength and the P_fa, and keep their attacks' series."""
        super().__init__(SCHEMA, results, [axis, "pfa"])
        self.axis, self.store = axis, store
        self.attacks = [Pair.of(result).attack for result in results if result.series]

    @cached_property
    def pooled(self) -> list[DetectionRow]:
        """Return a row for each scenario, detector, strength and P_fa, with seeds pooled."""
        return self.pool(self.unpooled, needs="pd")

    @cached_property
    def pfa(self) -> float:
        """Return the P_fa of the figures, which is the lowest of those with the most results."""
        at_pfa = by_value(self.pooled, "pfa")
        return max(at_pfa, key=lambda pfa: sum(row.has("pd") for row in at_pfa[pfa]))

    @cached_property
    def drawn(self) -> list[DetectionRow]:
        """Return the pooled rows at the P_fa of the figures.

        A search adds other strengths for each seed. Between those that most seeds have, they would
        only make a curve jagged, and are left out.
        """
        rows = [row for row in self.pooled if row["pfa"] == self.pfa]
        drawn = []
        for curve in grouped(rows, lambda row: (row.scenario, row.title)).values():
            most_seeds = max(len(row.seeds) for row in curve)
            usual = [row[self.axis] for row in curve if 2 * len(row.seeds) > most_seeds]
            for row in curve:
                if row[self.axis] in usual or not min(usual) < row[self.axis] < max(usual):
                    drawn.append(row)
        return drawn


def pairs_of(row: Row) -> list[Pair]:
    """Return the series of the attack and of the null for each seed of a row."""
    return [Pair.of(seed) for seed in row.seeds]


def under_null(result: Result) -> Null:
    """Return the null behind a result, with its far tail if one is stored."""
    return null_of(Pair.of(result).null, result.series)


def without_probes(rows: Sequence[DetectionRow]) -> list[DetectionRow]:
    """Drop the rows at strengths that only the search of `needed` asked for."""
    return [row for row in rows if not all(seed.measures.probe for seed in row.seeds)]
