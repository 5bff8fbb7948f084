"""Work out a detector's rates from its stored counts.

Each interval covers the noise, the threshold, the choice of instances and any outcome of the trials
that failed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcbench.results import metrics
from mcbench.results.groups import COARSE_BITS, NO_SCATTER, Scatter
from mcbench.results.measures import Interval, Mean
from mcbench.results.metrics import Estimate, Z
from mcbench.results.null import Null
from mcbench.studies.detection.series import Series, distribution


def detection_rate(attack: Series, null: Series, under_null: Null, pfas: ArrayLike) -> Estimate:
    """Return P_d at each of several false-alarm rates."""
    pfas, statistic = np.asarray(pfas, float), distribution(attack)
    rate = under_null.alarm_rate(statistic, pfas)
    thresholds = under_null.threshold(pfas).value
    rate = metrics.in_squares(rate, _left_by_instances(attack, thresholds, rate.value))

    if attack.config.get("phi_error"):  # the null then depends on each instance's σ
        _, fewer, more = _left_by_instances(null, thresholds, pfas)
        strict, lenient = (under_null.alarm_rate(statistic, pfa).value for pfa in (fewer, more))
        ends = np.nan_to_num(strict, nan=0), np.nan_to_num(lenient, nan=1)
        rate = metrics.in_squares(rate, Estimate(rate.value, *ends))

    missing, unknown = failed_share(attack), failed_share(null)
    if not missing and not unknown:
        return rate

    def change_at(other_pfas: np.ndarray, beyond: float) -> np.ndarray:
        """Return P_d at other false-alarm rates, less that at `pfas`.

        Where they have no threshold, P_d is taken to be `beyond`.
        """
        with np.errstate(invalid="ignore"):
            other = under_null.alarm_rate(statistic, np.clip(other_pfas, 1e-300, 1)).value
        return np.nan_to_num(other, nan=beyond) - rate.value

    # The failed null trials may all have been false alarms, or none of them.
    left = max(1 - unknown, 1e-300)
    down = np.minimum(change_at((pfas - unknown) / left, 0), 0)
    up = np.maximum(change_at(pfas / left, 1), 0)
    down -= missing * (rate.value + down)
    up += missing * (1 - rate.value - up)
    return _covering_failures(rate, down, up)


def area_under_roc(attack: Series, null: Series) -> Estimate:
    """Return the area under the ROC with its interval, from the trials without any far tail."""
    under_attack, under_null = distribution(attack), distribution(null)
    area = metrics.auc(under_attack, under_null)
    if np.isnan(area.value):
        return area
    scatter = _scatter_over_bins(attack)(under_attack.beaten_by(under_null))
    area = metrics.in_squares(area, scatter.around(float(area.value)))
    unknown = 1 - (1 - failed_share(attack)) * (1 - failed_share(null))
    area = _covering_failures(area, -unknown * area.value, unknown * (1 - area.value))
    return Estimate(*np.array(area))


def alarm_scatter(series: Series, threshold: float) -> Scatter:
    """Return how the rate of alarms at a threshold scatters between the groups of instances."""
    return _scatter_over_bins(series)(distribution(series).low >= threshold)


def failed_share(series: Series) -> float:
    """Return the share of the trials that gave NaN or a failed solve."""
    return float(series.tally.sums.get("failed", 0)) / max(series.tally.trials, 1)


class Outcomes(NamedTuple):
    """These are the distinct outcomes of naming nodes, with the trials that had each."""

    values: np.ndarray
    counts: np.ndarray
    groups: np.ndarray


def named_and_hits(series: Series) -> tuple[Outcomes, Outcomes] | None:
    """Return the distributions of how many nodes a trial names, and how many rightly.

    Both are summed over the frames. Return None for a detector that names no nodes, or if they
    were miscounted.
    """
    if "naming" not in series.tally.histograms or is_miscounted(series):
        return None
    return _named_and_hits(series)


def is_miscounted(series: Series) -> bool:
    """Return whether the counts of named nodes leave out what the kept trials have named.

    Up to 0.2.0, one named set was counted many times over against a moving attack.
    """
    if "naming" not in series.tally.histograms or "named" not in series.tally.rows:
        return False
    rows, (named, _) = series.tally.rows, _named_and_hits(series)
    in_a_frame = rows["named"][~np.isnan(rows["statistic"])]
    kept = np.bincount(np.rint(in_a_frame * series.config["frames"]).astype(int))
    return bool((kept > np.bincount(named.values, named.counts, len(kept))[: len(kept)]).any())


def _named_and_hits(series: Series) -> tuple[Outcomes, Outcomes]:
    """Decode the histogram `naming` into the counts of named nodes and of hits among them."""
    both = _outcomes(series, "naming")
    usual = series.config["max_nodes"] * series.config["frames"] + 1
    named, hits = np.divmod(both.values, series.info.hit_bins or usual)
    return both._replace(values=named), both._replace(values=hits)


def errors(series: Series) -> Outcomes | None:
    """Return the distribution of a trial's count of missed and wrongly named nodes a frame.

    Return None for a detector that names no nodes.
    """
    if (counted := named_and_hits(series)) is None:
        return None
    named, hits = counted
    if "errors" in series.tally.histograms:
        wrong = _outcomes(series, "errors")
    else:
        wrong = named._replace(values=named.values + attacked_cells(series) - 2 * hits.values)
    return wrong._replace(values=wrong.values / series.config["frames"])


class Naming(NamedTuple):
    """Holds how well a detector names the attacked nodes; NaN for one that names none."""

    error: Mean = Mean()
    named: float = np.nan
    precision: Interval = Interval()
    recall: Interval = Interval()
    recovered: Interval = Interval()


def naming_measures(attack: Series) -> Naming:
    """Return the error, precision, recall and recovery of the named nodes, with their intervals."""
    counted, wrong = named_and_hits(attack), errors(attack)
    if counted is None or wrong is None or not len(wrong.counts):
        return Naming()

    named, hits = counted
    frames, cells, missing = attack.config["frames"], attacked_cells(attack), failed_share(attack)
    is_right = wrong._replace(values=1.0 * (wrong.values == 0))
    recovered = metrics.proportion(is_right.values @ wrong.counts, wrong.counts.sum())
    recovered = metrics.in_squares(recovered, Scatter.of(*is_right).around(float(recovered.value)))
    rates = _ratio(hits, named.values), _ratio(hits, np.full(len(hits.values), cells)), recovered
    intervals = [
        Interval.of(_covering_failures(rate, -missing * rate.value, missing * (1 - rate.value)))
        for rate in rates
    ]

    error, error_se = metrics.mean(wrong.values, wrong.counts)
    margin = np.hypot(Z * error_se, Scatter.of(*wrong).margin)
    worst = (named.values.max() + cells) / frames
    if (doubt := missing * max(error, worst - error)) > margin:
        error = np.nan
    mean_named = metrics.mean(named.values / frames, named.counts)[0]
    return Naming(Mean(error, float(margin + doubt) / Z), mean_named, *intervals)


def attacked_cells(series: Series) -> float:
    """Return how many nodes a trial's attack holds, summed over its frames, on average."""
    return series.info.attacked_cells or int((np.array(series.info.attacked) >= 0).sum())


def _outcomes(series: Series, histogram: str) -> Outcomes:
    """Decode a histogram that is split by group of instances into values, counts and groups."""
    cells, counts = series.tally.histograms[histogram]
    values, groups = np.divmod(cells, series.info.naming_groups or 1)
    return Outcomes(values, counts, groups)


def _ratio(part: Outcomes, whole: np.ndarray) -> Estimate:
    """Return the ratio of two counts' totals over all trials, with its 95% interval."""
    ratio = metrics.ratio(part.values, whole, part.counts)
    if np.isnan(ratio.value):
        return ratio
    influence = (part.values - ratio.value * whole) / np.average(whole, weights=part.counts)
    scatter = Scatter.of(influence, part.counts, part.groups)
    return metrics.in_squares(ratio, scatter.around(float(ratio.value)))


def _left_by_instances(series: Series, thresholds: np.ndarray, rates: np.ndarray) -> Estimate:
    """Return the intervals that the choice of instances alone leaves around rates of alarms."""
    scatter_of, edges = _scatter_over_bins(series), distribution(series).low
    intervals = [
        scatter_of(edges >= threshold).around(rate)
        for threshold, rate in zip(thresholds, rates, strict=True)
    ]
    return Estimate(*np.transpose(intervals))


def _scatter_over_bins(series: Series) -> Callable[[np.ndarray], Scatter]:
    """Return a function that tells how a value's mean varies between the groups of instances.

    It takes the value for each occupied bin of the statistic. Groups are counted in coarser bins,
    each of which takes the mean value of its trials.
    """
    if not series.info.groups:
        return lambda values: NO_SCATTER
    bins, counts = series.tally.histograms["statistic"]
    coarse_of_bin = bins >> COARSE_BITS
    cells, cell_counts = series.tally.histograms["groups"]
    coarse, groups = np.divmod(cells, series.info.groups)
    trials = np.bincount(coarse_of_bin, counts)[coarse]

    def scatter_of(values: np.ndarray) -> Scatter:
        totals = np.bincount(coarse_of_bin, values * counts)
        return Scatter.of(totals[coarse] / trials, cell_counts, groups)

    return scatter_of


def _covering_failures(rate: Estimate, down: ArrayLike, up: ArrayLike) -> Estimate:
    """Widen an interval by what the failed trials could change.

    The rate is left empty where they could move it out of its own interval.
    """
    is_open = (rate.value + down < rate.low) | (rate.value + up > rate.high)
    low, high = np.clip([rate.low + down, rate.high + up], 0, 1)
    return Estimate(np.where(is_open, np.nan, rate.value), low, high)
