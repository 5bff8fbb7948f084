"""Decides which series still need trials, where a run stops by the `precision` of P_d."""

import logging
import math

from mcbench.studies.detection import rates
from mcbench.studies.detection.detector_series import DetectorSeries
from mcbench.studies.detection.series import Series, distribution

log = logging.getLogger(__name__)

FIRST_CHECK = 1000  # trials before P_d's precision is first checked; then each time they double
_INSTANCES_SHARE = 0.75**0.5  # of `precision`, beside the half that the trials may take in squares


def next_check(of_detector: DetectorSeries, most_trials: int) -> tuple[list[Series], int]:
    """Return the series whose P_d is not yet precise, and the trials to take them to next."""
    plain = of_detector.plain
    notes = plain[0].info  # an interrupted step is finished first, so it leaves no trace
    check, names = notes.check or (0, [])
    rough = [series for series in plain if series.name in names]
    if all(series.tally.trials >= min(check, most_trials) for series in rough):
        pairs = [pair for pair in of_detector.pairs if not _is_precise(of_detector, *pair)]
        rough, check = of_detector.with_nulls(pairs), FIRST_CHECK
        while rough and check <= min(series.tally.trials for series in rough):
            check *= 2
        notes.check = check, [series.name for series in rough]
    return rough, min(check, most_trials)


def warn_of_too_few_instances(of_detector: DetectorSeries) -> None:
    """Warn where `precision` was not reached because of the choice of instances."""
    precision, instances = of_detector.settings.precision, of_detector.scenario.instances
    if not precision or len(instances) == 1:
        return
    widest = 0.0
    for attack, null in of_detector.pairs:
        for threshold in of_detector.under_null(null).threshold(of_detector.settings.pfas).value:
            widest = max(widest, 2 * rates.alarm_scatter(attack, threshold).margin)
    if widest > _INSTANCES_SHARE * precision:
        wanted = len(instances) * (widest / (_INSTANCES_SHARE * precision)) ** 2
        log.warning(
            f"{of_detector.name}: the choice of {len(instances):,} instances leaves P_d's interval "
            f"{widest:.2g} wide, which more trials cannot narrow. precision={precision:g} "
            f"needs about instances={2 ** math.ceil(math.log2(1.5 * wanted))}."
        )


def _is_precise(of_detector: DetectorSeries, attack: Series, null: Series) -> bool:
    """Return whether P_d is as precise as was asked, or as more trials can make it."""
    if not attack.tally.trials or not null.tally.trials:
        return False
    pfas, precision = of_detector.settings.pfas, of_detector.settings.precision or 0
    under_null = of_detector.under_null(null)
    whole = rates.detection_rate(attack, null, under_null, pfas)
    of_trials = under_null.alarm_rate(distribution(attack), pfas)
    is_narrow = whole.high - whole.low < precision
    return bool((is_narrow | (of_trials.high - of_trials.low < precision / 2)).all())
