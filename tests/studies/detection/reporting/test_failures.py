"""Where failed trials leave P_d empty, what is built on it is empty too, and says why."""

import numpy as np
import pytest

import mcbench
from mcbench.results.metrics import Estimate
from mcbench.results.seeds import mean_of_rates
from mcbench.studies.detection.reporting import comparison
from mcbench.studies.detection.reporting.needed import pooled_needed
from mcbench.studies.detection.reporting.sources import pick

SMALL = {"nodes": 12, "max_nodes": 2, "pfa": 0.1, "trials": 2000}


def whole(z):
    return np.square(z).sum(axis=(1, 2)), np.square(z).sum(axis=1).argmax(axis=1)[:, None]


def fragile(z):
    """Answer as `whole` does, but fail on a loud reading."""
    statistic, named = whole(z)
    return np.where(np.abs(z).max(axis=(1, 2)) > 4.2, np.nan, statistic), named


def on_one_graph(z, graph):
    return fragile(z) if graph.number_of_edges() % 2 else whole(z)


def test_compare_and_needed_say_why_they_give_no_number(tmp_path, caplog):
    mcbench.run(detectors=[whole, fragile], snr=[1, 6], out=tmp_path, **SMALL)
    weak, strong = mcbench.compare(tmp_path, "fragile", "whole").itertuples()
    assert weak.difference == pytest.approx(0, abs=0.02)
    assert np.isnan([strong.difference, strong.error_difference]).all()
    assert -0.5 < strong.difference_low < -0.2 and 0 <= strong.difference_high < 0.05
    assert "Failed trials leave difference empty in 1 of 2 rows" in caplog.text

    (row,) = mcbench.needed(tmp_path, pd=0.8, detector="fragile").itertuples()
    assert np.isnan(row.snr) and row.found == "above 1; failed trials leave P_d empty at 6"


def test_a_search_says_why_it_ends_early(caplog):
    mcbench.run(detectors=fragile, needed=0.8, **SMALL)
    assert "the search for P_d = 0.8 ends early, since failed trials" in caplog.text


def test_the_other_seeds_do_not_stand_in_for_one_that_fails(tmp_path):
    for seed in range(4):
        mcbench.run(detectors=[whole, on_one_graph], snr=6, seed=seed, out=tmp_path, **SMALL)
    assert mcbench.load(tmp_path).query("detector != 'whole'").pd.isna().nunique() == 2

    sweep = pick(tmp_path, {})
    assert {row.name: row.has("pd") for row in sweep.pooled} == {
        "whole": True,
        "on_one_graph": False,
    }
    assert [row.name for row in sweep.pooled if row.has("error")] == ["whole"]
    (gain,) = sweep.pool(comparison.compared(sweep, ["on_one_graph"], ["whole"]))
    assert np.isnan([*gain.interval("difference"), *gain.interval("error_difference")]).all()
    found = {row.name: row.measures.found for row in pooled_needed(sweep, 0.9)}
    assert found["on_one_graph"] == "failed trials leave P_d empty at 6"


def test_a_mean_roc_passes_over_a_seed_without_a_threshold_but_not_one_that_fails():
    known = Estimate(*np.array([[0.5, 0.5], [0.4, 0.4], [0.6, 0.6]]))
    other = Estimate(*np.array([[np.nan, np.nan], [np.nan, 0.1], [np.nan, 0.9]]))
    np.testing.assert_equal(mean_of_rates([known, other]).value, [0.5, np.nan])
