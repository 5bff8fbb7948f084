"""Tells whether one detector beats another: the differences in P_d and in error, with intervals."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import InputError, require_choice
from mcbench.results import differences, metrics
from mcbench.results.differences import KeptStatistics
from mcbench.results.groups import NO_SCATTER, Scatter
from mcbench.results.measures import Form, Interval, Measures, measure, stacked
from mcbench.results.metrics import Estimate
from mcbench.results.null import SUBSET
from mcbench.results.rows import Row, by_title, grouped
from mcbench.results.selection import UNSET
from mcbench.results.store import Store
from mcbench.studies.detection import rates, roles
from mcbench.studies.detection.evaluation import Pair
from mcbench.studies.detection.measures import SCHEMA
from mcbench.studies.detection.reporting.kept import KeptSets
from mcbench.studies.detection.reporting.sources import pick
from mcbench.studies.detection.reporting.sweep import DetectionRow, DetectionSweep
from mcbench.studies.detection.series import Series

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Comparison(Measures):
    """Holds a detector's measures less those of a baseline. docs/compare.md explains each."""

    baseline: str = measure(Form.TEXT)
    pd: float = measure(Form.NUMBER)
    baseline_pd: float = measure(Form.NUMBER)
    difference: Interval = measure(Form.INTERVAL)
    error_difference: Interval = measure(Form.INTERVAL)
    shared_noise: bool = measure(Form.NUMBER)
    correlation: float = measure(Form.NUMBER)


def compare(out: str | PathLike[str], detector: str, baseline: str, **choice: Any) -> pd.DataFrame:
    """Return P_d and the error of one detector less those of another, with 95% intervals.

    Args:
        out: The `out` folder of `mcbench.run`.
        detector: A detector's name, which stands for each of its parameter values. A name such as
            "scan radius=2" stands for one.
        baseline: Likewise, the detector whose measures are subtracted.
        **choice: Values that pick the results, as in `nodes=500, pfa=0.001`.

    Returns:
        A table with a row for each point, strength and P_fa that both have. `difference` is that of
        P_d, and its interval includes the noise of both thresholds. `error_difference` is that of
        the error. `shared_noise` says whether the two saw the same noise, and `correlation` is that
        of their alarms under attack: the higher it is, the narrower the interval.

    Example:
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     both = ["exact", "energy"]
        ...     _ = mcbench.run(nodes=12, detectors=both, snr=1, trials=1000, pfa=0.1, out=out)
        ...     gain = mcbench.compare(out, "exact", "energy")
        >>> (gain.difference_low > 0).tolist()  # the gain is real
        [True]
    """
    if isinstance(out, pd.DataFrame):
        raise InputError(
            "A table lacks the single trials that compare needs; give the `out` folder."
        )
    sweep = pick(out, choice)
    if not (rows := compared(sweep, titles_meant(sweep, detector), titles_meant(sweep, baseline))):
        raise InputError(
            f"No point has both {detector} and another detector called {baseline} at one strength; "
            "run them together."
        )
    for name in "difference", "error_difference":
        if count := sum(row.is_open(name) for row in rows):
            log.warning(
                f"Failed trials leave {name} empty in {count} of {len(rows)} rows, and its "
                "interval covers any outcome of them. Return a number for every trial."
            )
    return sweep.table(rows, SCHEMA.cases)


def titles_meant(sweep: DetectionSweep, name: str) -> list[str]:
    """Return the titles of the detectors that a name, `mine.py:scan` or a function means."""
    names = {row.title: row.name for row in sweep.unpooled}
    known = dict.fromkeys([*names.values(), *sweep.titles])
    name = getattr(name, "__name__", name)
    if not isinstance(name, str):
        raise InputError(f"A detector is {name!r}; give its name, one of: {', '.join(known)}.")
    name = name if name in known else name.rpartition(":")[2]
    require_choice("detector", name, known)
    return [title for title in names if name in (title, names[title])]


def usual_baseline(sweep: DetectionSweep) -> str:
    """Return the title of the detector to compare the others with: `exact`, if it was run.

    Otherwise it is the one that ran at the most points, among those that are not told the attack.
    Of equals, a built-in one goes first.
    """
    rows_of = by_title(sweep.unpooled)

    def merit(title: str) -> tuple:
        """Return the key that ranks a detector as a baseline; the highest is the best.

        In order, it favours `exact`, not being told the attack, having run at more points, and
        being built in.
        """
        name = rows_of[title][0].name
        points = len({_pair(row).attack.point for row in rows_of[title]})
        is_fair = not roles.is_told_the_attack(name)
        return name == roles.OPTIMUM, is_fair, points, name in SCHEMA.built_in

    return max(sweep.titles, key=merit)


def compared(
    sweep: DetectionSweep, titles: Collection[str], baselines: Collection[str]
) -> list[Row[Comparison]]:
    """Return these detectors' differences from the baselines, with a row for each pair.

    Two results form a pair if they have the same point, strength and P_fa.
    """
    assert sweep.store is not None

    def place(row: Row) -> tuple:
        """Return the point, the ONR and the P_fa, which two compared rows must share."""
        return _pair(row).attack.point, row["onr"], row["pfa"]

    baselines_at = grouped((row for row in sweep.unpooled if row.title in baselines), place)
    matches = [
        (row, baseline)
        for row in sweep.unpooled
        for baseline in baselines_at.get(place(row), ())
        if row.title in titles and baseline is not row
    ]
    if not matches:
        return []
    shared = _correlations(sweep.store, matches)
    ours, theirs = (_Uncertainties.of(side) for side in zip(*matches, strict=True))
    gains = differences.difference(
        (ours.trials, theirs.trials, shared.alarms),
        (ours.threshold, theirs.threshold, shared.thresholds),
    )
    gains = _with_instances(gains, ours.alarms, theirs.alarms, shared.alarms)
    gains = Estimate(*np.clip(gains, -1, 1))
    errors = differences.difference((ours.error, theirs.error, shared.errors))
    errors = _with_instances(errors, ours.errors, theirs.errors, shared.errors)

    rows = []
    for index, (row, baseline) in enumerate(matches):
        gain, more_errors = Interval.of(gains, index), Interval.of(errors, index)
        if row.is_open("pd") or baseline.is_open("pd"):
            first, second = row.measures.pd, baseline.measures.pd
            gain = Interval(math.nan, first.low - second.high, first.high - second.low)
        if all(side.has("named") for side in (row, baseline)) and math.isnan(more_errors.value):
            more_errors = Interval(math.nan, -math.inf, math.inf)  # failed trials leave it open
        comparison = Comparison(
            baseline=baseline.title,
            pd=row.measures.pd.value,
            baseline_pd=baseline.measures.pd.value,
            difference=gain,
            error_difference=more_errors,
            shared_noise=not any(_pair(side).attack.info.own_noise for side in (row, baseline)),
            correlation=float(shared.alarms[index]),
        )
        of_baseline = {key: baseline[key] for key in sweep.params if row[key] == UNSET}
        rows.append(replace(row, labels={**row.labels, **of_baseline}).with_measures(comparison))
    return rows


def _pair(row: Row) -> Pair:
    """Return the attack's and the null's series from which a row of one seed comes."""
    return Pair.of(row.seeds[0])


class _Correlations(NamedTuple):
    """Holds the correlations between two detectors' estimates, for one match or for many."""

    alarms: Any
    thresholds: Any
    errors: Any


def _correlations(
    store: Store, matches: Sequence[tuple[DetectionRow, DetectionRow]]
) -> _Correlations:
    """Return, for each pair of rows, how the two detectors' estimates are correlated.

    Only one point's trials are in memory at a time.
    """
    values = np.zeros((len(matches), len(_Correlations._fields)))
    attacks = [_pair(row).attack for row, _ in matches]
    for places in grouped(range(len(matches)), lambda place: attacks[place].point).values():
        trials = _PairedTrials(store, attacks[places[0]])
        values[places] = [trials.correlations(*matches[place]) for place in places]
    return _Correlations(*values.T)


class _PairedTrials:
    """Correlates the kept trials of one point. What several comparisons need is worked out once."""

    def __init__(self, store: Store, of_point: Series) -> None:
        """Keep the store and a series of the point; no trials are read until needed."""
        self._store, self._of_point = store, of_point
        self._statistics: dict[str, KeptStatistics] = {}
        self._errors: dict[str, np.ndarray | None] = {}
        self._thresholds: dict[tuple[str, str, float], float] = {}

    def correlations(self, row: DetectionRow, baseline: DetectionRow) -> _Correlations:
        """Return the correlations between two detectors' alarms, thresholds and naming errors."""
        ours, theirs = _pair(row), _pair(baseline)
        if any(map(rates.failed_share, (*ours, *theirs))):
            return _Correlations(0.0, 0.0, 0.0)  # what failures leave open does not cancel
        alarms = differences.alarm_correlation(
            self._kept(ours.attack).alarms(row.value("pd")),
            self._kept(theirs.attack).alarms(baseline.value("pd")),
        )
        thresholds = errors = 0.0
        if SUBSET not in (row.measures.threshold_method, baseline.measures.threshold_method):
            thresholds = self._of_thresholds(ours.null, theirs.null, row["pfa"])
        if row.has("error") and baseline.has("error"):
            errors = self._of_errors(ours.attack, theirs.attack)
        overlap = differences.overlap(ours.attack.tally.trials, theirs.attack.tally.trials)
        null_overlap = differences.overlap(ours.null.tally.trials, theirs.null.tally.trials)
        return _Correlations(overlap * alarms, null_overlap * thresholds, overlap * errors)

    def _kept(self, series: Series) -> KeptStatistics:
        """Return the statistics of a series' kept trials."""
        if series.name not in self._statistics:
            self._statistics[series.name] = KeptStatistics(series.tally.rows["statistic"])
        return self._statistics[series.name]

    def _of_thresholds(self, first: Series, second: Series, pfa: float) -> float:
        """Return the correlation of the thresholds that two nulls give."""
        if (key := (first.name, second.name, pfa)) not in self._thresholds:
            kept = self._kept(first), self._kept(second)
            self._thresholds[key] = differences.threshold_correlation(*kept, pfa)
        return self._thresholds[key]

    def _of_errors(self, first: Series, second: Series) -> float:
        """Return the correlation of how many nodes two detectors get wrong in the same trials.

        It is 0 where the sets that they named are not stored.
        """
        for attack in first, second:
            if attack.name not in self._errors:
                self._errors[attack.name] = self._sets.errors(attack)
        ours, theirs = self._errors[first.name], self._errors[second.name]
        if ours is None or theirs is None:
            return 0.0
        return differences.count_correlation(ours, theirs)

    @cached_property
    def _sets(self) -> KeptSets:
        """Read the point's named and attacked sets, on first use."""
        return KeptSets(self._store, self._of_point)


class _Uncertainties(NamedTuple):
    """Holds the independent parts of the intervals of some rows, which add in squares."""

    trials: Estimate  # of P_d, from the trials under attack
    threshold: Estimate  # of P_d, from the null
    alarms: list[Scatter]  # of P_d, from the choice of instances
    error: Estimate  # from the trials
    errors: list[Scatter]  # from the choice of instances

    @classmethod
    def of(cls, rows: Sequence[DetectionRow]) -> "_Uncertainties":
        """Split the intervals of P_d and of the error into their independent sources.

        The rows have one seed each.
        """
        attacks, measures = [_pair(row).attack for row in rows], [row.measures for row in rows]
        whole = stacked(each.pd for each in measures)
        trials = np.array([each.trials for each in measures])
        counted = metrics.proportion(whole.value * trials, trials)
        alarms = list(map(rates.alarm_scatter, attacks, (m.threshold.value for m in measures)))
        drawn = np.reshape(list(map(Scatter.around, alarms, whole.value)), (-1, 3))
        threshold = _without(_without(whole, counted), Estimate(*drawn.T))

        wrong = map(rates.errors, attacks)
        errors = [NO_SCATTER if outcomes is None else Scatter.of(*outcomes) for outcomes in wrong]
        value, standard_error = np.transpose([each.error for each in measures])
        error = _without(
            _symmetric(value, metrics.Z * standard_error),
            _symmetric(value, np.array([scatter.margin for scatter in errors])),
        )
        return cls(counted, threshold, alarms, error, errors)


def _with_instances(
    difference: Estimate, first: list[Scatter], second: list[Scatter], correlations: np.ndarray
) -> Estimate:
    """Widen the intervals of differences by what the choice of instances leaves uncertain.

    `first` and `second` hold each detector's scatter over the instances, one for each difference.
    """
    margins = np.array(list(map(Scatter.margin_of_difference, first, second, correlations)))
    value, low, high = difference
    return Estimate(
        value, value - np.hypot(value - low, margins), value + np.hypot(high - value, margins)
    )


def _without(whole: Estimate, part: Estimate) -> Estimate:
    """Return an interval without one of its independent sources of uncertainty.

    The squares of that part's margins are taken off those of the whole.
    """
    down, up = (
        np.sqrt(np.maximum((total - whole.value) ** 2 - (end - whole.value) ** 2, 0))
        for total, end in zip(whole[1:], part[1:], strict=True)
    )
    return Estimate(whole.value, whole.value - down, whole.value + up)


def _symmetric(value: np.ndarray, margin: np.ndarray) -> Estimate:
    """Return the intervals that reach so far to either side of the values."""
    return Estimate(value, value - margin, value + margin)
