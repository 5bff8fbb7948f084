"""The bins of a statistic, and the thresholds that come from them."""

import numpy as np
import pytest

from mcbench.engine.binning import Binning
from mcbench.engine.tally import Histogram
from mcbench.results.metrics import Distribution
from mcbench.results.null import Null


@pytest.mark.parametrize("constant", [0, -3.5, 1e7, 2.4e13, -2.4e13, 1e30])
def test_a_constant_statistic_raises_no_alarm(constant):
    statistics = np.full(1000, constant, np.float32)
    binning = Binning.fit(statistics[:32])
    histogram = Histogram(*np.unique(binning(statistics), return_counts=True))
    null = Null(Distribution.of(histogram, binning))
    assert null.threshold(0.01).value > float(statistics[0])
    assert null.reached(0.01) == 0
