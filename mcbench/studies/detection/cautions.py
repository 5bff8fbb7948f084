"""Warns of what makes a detector's finished results weaker than they look."""

import logging

import numpy as np

from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import rates
from mcbench.studies.detection.detector_series import DetectorSeries

log = logging.getLogger(__name__)


def warn_of_flags(of_detector: DetectorSeries) -> None:
    """Warn of trials that failed, or whose sets were unproved or infeasible."""
    plain = of_detector.plain
    trials = sum(series.tally.trials for series in plain)
    for flag, meaning in FLAGS.items():
        if count := int(sum(series.tally.sums.get(flag, 0) for series in plain)):
            log.warning(f"{of_detector.name}: {count:,} of {trials:,} trials {meaning}.")


def warn_of_ties(of_detector: DetectorSeries) -> None:
    """Warn where tied null statistics keep the false-alarm rate well under the one asked."""
    null = of_detector.under_null(of_detector.pairs[0][1])
    for pfa in of_detector.settings.pfas:
        if (reached := float(null.reached(pfa))) < 0.8 * pfa:
            log.warning(
                f"{of_detector.name}: many null trials have one and the same statistic, so no "
                f"threshold gives P_fa {pfa:g}. P_d is at the next lower rate, {reached:.3g} "
                "(pfa_reached). A score on a finer scale, or in float64, would avoid that."
            )


def warn_of_a_stopped_search(of_detector: DetectorSeries) -> None:
    """Warn where the search for `needed` cannot go on, since failed trials leave P_d empty."""
    if (target := of_detector.settings.needed) is None:
        return
    for attack, null in of_detector.pairs:
        under_null = of_detector.under_null(null)
        rate = rates.detection_rate(attack, null, under_null, of_detector.settings.pfas)
        if attack.info.probe and (np.isnan(rate.value) & ~np.isnan(rate.low)).any():
            log.warning(
                f"{of_detector.name}: the search for P_d = {target:g} ends early, since failed "
                "trials leave P_d empty. Return a number for every trial."
            )
            return
