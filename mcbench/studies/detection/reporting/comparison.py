"""Whether one detector beats another: the difference in P_d and in error, with its interval."""

from collections.abc import Callable
from functools import cache
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.detectors.registry import DETECTORS
from mcbench.errors import InputError, require_choice
from mcbench.results import differences, metrics
from mcbench.results.differences import KeptStatistics
from mcbench.results.groups import NO_SCATTER, Scatter
from mcbench.results.metrics import Estimate
from mcbench.results.null import SUBSET
from mcbench.results.seeds import estimate_in, pooled_columns
from mcbench.results.selection import UNSET
from mcbench.results.store import Store
from mcbench.studies.detection import rates
from mcbench.studies.detection.reporting.kept import KeptSets
from mcbench.studies.detection.reporting.pooling import PooledResults
from mcbench.studies.detection.reporting.sources import pick
from mcbench.studies.detection.reporting.user_tables import labels_of
from mcbench.studies.detection.series import Series

DIFFERENCES = ("difference", "error_difference")


def compare(out: str | PathLike[str], detector: str, baseline: str, **choice: Any) -> pd.DataFrame:
    """P_d and the error of `detector` less those of `baseline`, with 95% intervals.

    There is a row for each point, strength and P_fa that both have. `difference` is that of P_d,
    and its interval includes the noise of both thresholds. `error_difference` is that of the error.
    `shared_noise` says whether the two saw the same noise, and `correlation` is that of their
    alarms under attack: the higher it is, the narrower the interval.

    A name stands for each of a detector's parameter values; "scan radius=2" stands for one.
    choice: only the results with these values, as in `nodes=500, pfa=0.001`.
    """
    if isinstance(out, pd.DataFrame):
        raise InputError(
            "A table lacks the single trials that compare needs; give the `out` folder."
        )
    sweep = pick(out, choice)
    found = compared(sweep, variants(sweep, detector), variants(sweep, baseline))
    if not len(found):
        raise InputError(
            f"No point has both {detector} and another detector called {baseline} at one strength; "
            "run them together."
        )
    measures = [name for name in found if name.startswith(DIFFERENCES)]
    columns = ["baseline", "onr", "snr", "pfa", "pd", "baseline_pd", *measures]
    return labels_of(sweep, found, [*columns, "shared_noise", "correlation", "point"])


def variants(sweep: PooledResults, name: str) -> list[str]:
    """The detectors that a name means. It may also be `mine.py:scan`, or the function."""
    rows = sweep.rows
    known = dict.fromkeys([*rows.name.unique(), *sweep.detectors])
    name = getattr(name, "__name__", name)
    if not isinstance(name, str):
        raise InputError(f"A detector is {name!r}; give its name, one of: {', '.join(known)}.")
    name = name if name in known else name.rpartition(":")[2]
    require_choice("detector", name, known)
    return list(rows.detector[(rows.name == name) | (rows.detector == name)].unique())


def usual_baseline(sweep: PooledResults) -> str:
    """`exact`, or else the detector with the most points; a built-in one before a user's."""
    rows = sweep.rows.groupby("detector")
    names, points = rows.name.first(), rows.point.nunique()

    def merit(detector: str) -> tuple:
        name = names[detector]
        is_fair = name not in DETECTORS or not DETECTORS[name].knows_attack
        return (
            name == "exact",
            is_fair,
            points[detector],
            name in DETECTORS,
        )

    return max(sweep.detectors, key=merit)


def compared(sweep: PooledResults, detectors: list[str], baselines: list[str]) -> pd.DataFrame:
    """The detectors' rows, each with its differences from a baseline's."""
    assert sweep.store is not None
    rows = sweep.rows.reset_index(drop=True)
    keys = ["point", "onr", "pfa"]
    left, right = (rows[rows.detector.isin(n)][keys].reset_index() for n in (detectors, baselines))
    matched = left.merge(right, on=keys).query("index_x != index_y")
    first, second = (rows.iloc[matched[at]].reset_index(drop=True) for at in ("index_x", "index_y"))

    found = np.zeros((len(first), len(_Correlations._fields)))
    sides = [list(map(_Side._make, _sides(rows).to_numpy())) for rows in (first, second)]
    for places in first.groupby("point").indices.values():
        correlate = _correlating(sweep.store, sides[0][places[0]].pair[0])
        found[places] = [correlate(sides[0][place], sides[1][place]) for place in places]
    shared = _Correlations(*found.T)

    ours, theirs = _Uncertainties.of(first), _Uncertainties.of(second)
    gain = differences.difference(
        (ours.trials, theirs.trials, shared.alarms),
        (ours.threshold, theirs.threshold, shared.thresholds),
    )
    gain = _with_instances(gain, ours.alarms, theirs.alarms, shared.alarms)
    errors = differences.difference((ours.error, theirs.error, shared.errors))
    errors = _with_instances(errors, ours.errors, theirs.errors, shared.errors)
    kept = [*sweep.settings, "scenario", "seed", "detector", "name", "snr", *keys, "pd"]
    return first[kept].assign(
        **{key: first[key].where(first[key] != UNSET, second[key]) for key in sweep.options},
        baseline=second.detector,
        baseline_pd=second.pd,
        **Estimate(*np.clip(gain, -1, 1)).columns("difference"),
        **errors.columns("error_difference"),
        shared_noise=~(_has_own_noise(first) | _has_own_noise(second)),
        correlation=shared.alarms,
    )


def pooled_comparison(sweep: PooledResults, baseline: str) -> pd.DataFrame:
    """Every other detector against the baseline, with each seed counting once."""
    rows = compared(sweep, sweep.detectors, [baseline])
    if not len(rows):
        return rows
    keys = ["scenario", "detector", "pfa", sweep.axis]
    seeds = rows.groupby(keys)
    groups = seeds.ngroup().to_numpy()
    firsts = rows.iloc[np.unique(groups, return_index=True)[1]]
    return sweep.in_order(
        firsts[[*keys, *sweep.settings, "baseline"]].assign(
            **{k: v for name in DIFFERENCES for k, v in pooled_columns(rows, name, groups).items()},
            shared_noise=seeds.shared_noise.all().to_numpy(),
            seeds=seeds.size().to_numpy(),
        )
    )


class _Side(NamedTuple):
    pair: tuple[Series, Series]
    pd: float
    pfa: float
    error: float
    threshold_method: str


class _Correlations(NamedTuple):
    """Between two detectors' estimates."""

    alarms: Any
    thresholds: Any
    errors: Any


def _has_own_noise(rows: pd.DataFrame) -> np.ndarray:
    return np.array([attack.info.own_noise for attack, _ in rows.pair], bool)


def _sides(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reindex(columns=list(_Side._fields))


def _correlating(store: Store, of_point: Series) -> Callable[[_Side, _Side], _Correlations]:
    """For the detectors of one point. What several comparisons need is worked out once."""
    series: dict[str, Series] = {}
    sets = cache(lambda: KeptSets(store, of_point))
    errors = cache(lambda name: sets().errors(series[name]))
    kept = cache(lambda name: KeptStatistics(series[name].tally.rows["statistic"]))

    @cache
    def of_thresholds(first: str, second: str, pfa: float) -> float:
        return differences.threshold_correlation(kept(first), kept(second), pfa)

    def correlate(first: _Side, second: _Side) -> _Correlations:
        series.update((one.name, one) for one in (*first.pair, *second.pair))
        attacks, nulls = zip(first.pair, second.pair, strict=True)
        (a, b), (null_a, null_b) = ([one.name for one in both] for both in (attacks, nulls))
        overlap, null_overlap = (
            differences.overlap(*(one.tally.trials for one in both)) for both in (attacks, nulls)
        )
        alarms = differences.alarm_correlation(kept(a).alarms(first.pd), kept(b).alarms(second.pd))
        thresholds = wrong = 0.0
        if any(map(rates.failed_share, (*first.pair, *second.pair))):
            return _Correlations(0.0, 0.0, 0.0)  # what failures leave open does not cancel
        if SUBSET not in (first.threshold_method, second.threshold_method):
            thresholds = of_thresholds(null_a, null_b, first.pfa)
        both_name = not np.isnan(first.error + second.error)
        if both_name and (ours := errors(a)) is not None and (theirs := errors(b)) is not None:
            wrong = differences.count_correlation(ours, theirs)
        return _Correlations(overlap * alarms, null_overlap * thresholds, overlap * wrong)

    return correlate


class _Uncertainties(NamedTuple):
    """These are the independent parts of the intervals of some rows, which add in squares."""

    trials: Estimate  # of P_d, from the trials under attack
    threshold: Estimate  # of P_d, from the null
    alarms: list[Scatter]  # of P_d, from the choice of instances
    error: Estimate  # from the trials
    errors: list[Scatter]  # from the choice of instances

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "_Uncertainties":
        attacks = [attack for attack, _ in rows.pair]
        whole, trials = estimate_in(rows, "pd"), rows.trials.to_numpy()
        counted = metrics.proportion(whole.value * trials, trials)
        alarms = list(map(rates.alarm_scatter, attacks, rows.threshold))
        drawn = np.reshape(list(map(Scatter.around, alarms, whole.value)), (-1, 3))
        threshold = _without(_without(whole, counted), Estimate(*drawn.T))

        wrong = map(rates.errors, attacks)
        errors = [NO_SCATTER if outcomes is None else Scatter.of(*outcomes) for outcomes in wrong]
        value = rows.error.to_numpy(float)
        error = _without(
            _symmetric(value, metrics.Z * rows.error_se.to_numpy(float)),
            _symmetric(value, np.array([scatter.margin for scatter in errors])),
        )
        return cls(counted, threshold, alarms, error, errors)


def _with_instances(
    difference: Estimate, first: list[Scatter], second: list[Scatter], correlations: np.ndarray
) -> Estimate:
    """Widen the intervals of differences by what the choice of instances leaves uncertain."""
    margins = np.array(list(map(Scatter.margin_of_difference, first, second, correlations)))
    value, low, high = difference
    return Estimate(
        value, value - np.hypot(value - low, margins), value + np.hypot(high - value, margins)
    )


def _without(whole: Estimate, part: Estimate) -> Estimate:
    """Take a part out of an interval to which it was added in squares."""
    down, up = (
        np.sqrt(np.maximum((total - whole.value) ** 2 - (end - whole.value) ** 2, 0))
        for total, end in zip(whole[1:], part[1:], strict=True)
    )
    return Estimate(whole.value, whole.value - down, whole.value + up)


def _symmetric(value: np.ndarray, margin: np.ndarray) -> Estimate:
    return Estimate(value, value - margin, value + margin)
