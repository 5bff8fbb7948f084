from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.engine.tally import KEPT_TRIALS, Histogram, Tally
from mcbench.errors import InputError
from mcbench.results import differences, metrics
from mcbench.results.seeds import mean_of_seeds
from mcbench.results.store import Store
from mcbench.studies.detection import table
from mcbench.studies.detection.reporting.comparison import compared
from mcbench.studies.detection.reporting.sources import of_series
from mcbench.studies.detection.series import Hypothesis
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.study import stored_series

RUN = {"nodes": 12, "max_nodes": 2, "snr": [0.5, 2], "trials": 4000}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    mcbench.run(detectors=["exact", "topk", "energy"], out=folder, **RUN)
    return folder


def normal_detectors(out, seeds, correlation, trials, pfa, shifts=(3, 3)):
    """The comparisons of two statistics that are normal, and shifted under attack."""
    stored = [one for one in stored_series(DETECTION, out) if one.key.detector == "energy"]
    null = next(one for one in stored if one.key.hypothesis is Hypothesis.NULL)
    attack = next(one for one in stored if one.key.hypothesis is Hypothesis.ATTACK)
    info = replace(null.info, binning=[0, 1])
    binning, rng = table.binning(replace(null, info=info)), np.random.default_rng(0)
    edges, series = binning.edges(np.arange(binning.count)), []
    for seed in range(seeds):
        for like, moved in (null, (0, 0)), (attack, shifts):
            first, other = rng.normal(size=(2, trials[0]))
            second = correlation * first + np.sqrt(1 - correlation**2) * other
            for name, values, shift, count in zip("ab", (first, second), moved, trials, strict=True):
                values = values[:count] + shift
                bins = np.searchsorted(edges, np.sort(values), side="right") - 1
                tally = Tally(
                    trials=count,
                    seconds=1,
                    histograms={"statistic": Histogram(*np.unique(bins, return_counts=True))},
                    rows={"statistic": values[:KEPT_TRIALS]},
                )
                key, config = replace(like.key, detector=name), like.config | {"seed": seed}
                series.append(replace(like, key=key, config=config, info=info, tally=tally))
    sweep = of_series(series, Store(out), [pfa])
    widths = (sweep.rows.pd_high - sweep.rows.pd_low).to_numpy().reshape(-1, 2)
    return compared(sweep, ["a"], ["b"]).assign(unpaired=np.hypot(*widths.T))
