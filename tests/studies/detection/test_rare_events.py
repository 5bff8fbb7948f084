"""Thresholds far in the tail, against closed forms."""

import time

import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.engine import subset
from mcbench.engine.binning import Binning
from mcbench.engine.subset import Levels, SubsetSimulation
from mcbench.engine.tally import Tally
from mcbench.results.tail import Tail

SMALL = {"nodes": 6, "max_nodes": 1, "frames": 1, "graph": "grid", "snr": 40, "instances": 4}
SAME = ["threshold", "threshold_low", "threshold_high", "pd", "pd_low", "pd_high", "pfa_reached"]


@pytest.fixture
def short_levels(monkeypatch):
    """A quarter of the states, and so twice the error."""
    monkeypatch.setattr(subset, "LEVEL_STATES", subset.LEVEL_STATES // 4)


def tail_of(statistic, normals, pfa, seed=0):
    binning = Binning.of(0, 1)
    edges = binning.edges(np.arange(1, binning.count))

    def bins_of(states):
        return np.searchsorted(edges, statistic(states[:, :-1], states[:, -1]), side="right")

    simulation, tally = SubsetSimulation(bins_of, normals, seed, "tail"), Tally()
    while True:
        tally = simulation.add_level(tally)
        tail = Tail.of(Levels.of(tally), binning)
        if tail.lowest_pfa <= pfa or tail.ended:
            return tail


def assert_real_rate(result, survival):
    assert (result.threshold_method == "subset").all()
    ratio = survival(result.threshold) / result.pfa
    assert ratio.between(1 / 1.5, 1.5).all(), ratio
    assert np.allclose(result.pfa_reached, result.pfa, rtol=0.05, atol=0)


def test_the_interval_covers_the_truth(short_levels):
    truth, covered = stats.norm.isf(1e-6), 0
    for seed in range(20):
        _, low, high = tail_of(lambda x, ids: x.sum(axis=1) / 2, 4, 1e-6, seed).threshold(1e-6)
        covered += low <= truth <= high
        assert high - low < 0.1
    assert covered >= 17


def test_a_mode_that_is_rare_at_first_takes_over():
    """One id in 16 has wider noise, which is nearly all of the far tail."""
    tail = tail_of(lambda x, ids: x[:, 0] * np.where(ids % 16 == 0, 1.2, 1), 1, 1e-12)
    real = stats.norm.sf(tail.threshold(1e-12).value / np.array([1.2, 1])) @ [1 / 16, 15 / 16]
    assert real == pytest.approx(1e-12, rel=0.2, abs=0)


def test_a_statistic_that_stops_rising_ends_the_tail():
    tail = tail_of(lambda x, ids: np.minimum(x[:, 0], 3), 1, 1e-12)
    assert tail.ended and 1e-12 < tail.lowest_pfa < 1e-5
    assert tail.rate(3).value == pytest.approx(stats.norm.sf(3), rel=0.1)
    assert tail.rate(tail.threshold(1e-4).value).value == 0


def test_bins_reach_the_thresholds_of_heavy_tails():
    binning, values = Binning.of(0, 1), np.geomspace(1, 1e16, 200, dtype=np.float32)
    bins = np.asarray(binning(values))
    low, high = binning.edges(bins), binning.edges(bins + 1)
    assert (low <= values * (1 + 1e-6)).all() and (values < high).all()
    assert (high / low < 1.005).all()


def test_ranked_nodes_of_a_large_graph(short_levels):
    result = mcbench.run(**SMALL | {"nodes": 10_000}, detectors="topk", pfa=[1e-6, 1e-12])
    assert_real_rate(result, lambda level: 2 * 10_000 * stats.norm.sf(level))


def test_student_noise_and_the_real_rate_of_a_gaussian_threshold(short_levels):
    result = mcbench.run(**SMALL, detectors="topk", noise="student", dof=5, pfa=[1e-6, 1e-9])

    def survival(level):
        return 2 * 6 * stats.t.sf(level / 0.6**0.5, 5)

    assert_real_rate(result, survival)
    assumed = survival(stats.norm.isf(result.pfa / 12))
    assert np.allclose(result.pfa_assumed, assumed, rtol=0.35)


def test_an_own_function_with_ties(short_levels, caplog):
    def loud(z):
        return (np.asarray(z) > 2).sum(axis=(1, 2))

    row = mcbench.run(**SMALL, detectors=loud, pfa=1e-6).iloc[0]
    assert row.threshold_method == "subset" and 4 < row.threshold <= 5
    exact = stats.binom.sf(4, 6, stats.norm.sf(2))
    assert row.pfa_reached == pytest.approx(exact, rel=0.3) and "same statistic" in caplog.text


def test_the_tail_is_stored_and_goes_on_as_if_never_stopped(short_levels, tmp_path, monkeypatch):
    case = SMALL | {"detectors": "energy", "trials": 2000}
    straight = mcbench.run(**case, pfa=[1e-6, 1e-9])
    assert_real_rate(straight, lambda level: stats.chi2.sf(level, 6))
    truth = stats.ncx2.sf(stats.chi2.isf(straight.pfa, 6), 6, 40)
    assert (straight.pd_low < truth).all() and (truth < straight.pd_high).all()

    add_level, levels = SubsetSimulation.add_level, []

    def counted(simulation, tally):
        levels.append(tally.trials)
        if len(levels) == 4:
            raise KeyboardInterrupt
        return add_level(simulation, tally)

    monkeypatch.setattr(SubsetSimulation, "add_level", counted)
    with pytest.raises(KeyboardInterrupt):
        mcbench.run(**case, pfa=1e-6, out=tmp_path)
    mcbench.run(**case, pfa=1e-6, out=tmp_path)
    assert mcbench.load(tmp_path, pfa=1e-9).pd.isna().all()
    for _ in range(2):
        resumed = mcbench.run(**case, pfa=[1e-6, 1e-9], out=tmp_path)
        assert resumed[SAME].equals(straight[SAME])
    assert len(levels) == len(set(levels)) + 1  # only the interrupted level was run twice

    loaded = mcbench.load(tmp_path, pfa=[0.01, 1e-8, 1e-12])
    assert list(loaded.threshold_method) == ["trials", "subset", ""]
    assert_real_rate(loaded[1:2], lambda level: stats.chi2.sf(level, 6))
    assert len(mcbench.load_trials(tmp_path)) == 2 * 2000


def test_the_search_for_a_strength_uses_the_tail(short_levels):
    case = SMALL | {"snr": None, "detectors": "energy", "trials": 500}
    result = mcbench.run(**case, pfa=1e-6, needed=0.9)
    truth = stats.ncx2.sf(stats.chi2.isf(1e-6, 6), 6, result.snr)
    assert np.abs(truth - 0.9).min() < 0.04 and np.allclose(result.pd, truth, atol=0.08)


@pytest.mark.parametrize(("pfa", "null_trials"), [(0.01, 1000), (2e-4, 500_000)])
def test_a_modest_pfa_gets_more_plain_trials_of_the_null(pfa, null_trials):
    row = mcbench.run(**SMALL, detectors="energy", trials=100, pfa=pfa).iloc[0]
    assert (row.trials, row.null_trials, row.threshold_method) == (100, null_trials, "trials")
    assert (
        row.threshold
        == mcbench.run(**SMALL, detectors="energy", trials=null_trials, pfa=pfa).threshold[0]
    )


def test_a_slow_detector_says_what_it_would_take(caplog):
    def slow(z):
        time.sleep(0.01 * len(np.asarray(z)))
        return z.sum(axis=(1, 2))

    result = mcbench.run(**SMALL, detectors=slow, trials=20, pfa=[0.01, 1e-9, 1e-13])
    assert result.pd.isna().all() and (result.null_trials == 20).all()
    assert (result.threshold_method == "").all() and result.auc.notna().all()
    for words in ("trials=1000, or tail_seconds=", "hours, for 1,703,936 trials", "down to 1e-12"):
        assert words in caplog.text


def test_a_negative_time_limit_is_refused():
    with pytest.raises(mcbench.InputError, match="tail_seconds"):
        mcbench.run(tail_seconds=-1)
