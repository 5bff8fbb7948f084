"""The strength that a detector needs to reach a P_d."""

from collections.abc import Sequence

import numpy as np

from mcbench.results import metrics
from mcbench.results.crossing import Crossing, crossing
from mcbench.studies.detection import table
from mcbench.studies.detection.series import Series


def needed_onr(pairs: Sequence[tuple[Series, Series]], pfa: float, target: float) -> Crossing:
    """From the (attack, null) series of one detector at one point, in any order."""
    pairs = sorted(pairs, key=lambda pair: pair[0].key.onr)
    onrs = np.array([attack.key.onr for attack, _ in pairs])
    rates = [
        metrics.alarm_rate(table.distribution(attack), table.distribution(null), pfa)
        for attack, null in pairs
    ]
    return crossing(onrs, metrics.Estimate(*np.reshape(rates, (-1, 3)).T), pfa, target)
