"""Thresholds far in the tail, against closed forms."""

import time

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.engine import attempts, devices, jobs, subset
from mcbench.engine.tail_search import TailSearch
from mcbench.simulation.latent import share_within_degree
from tests.helpers.mock_gpu import use_small_mock_gpu

SMALL = {"nodes": 6, "max_nodes": 1, "frames": 1, "graph": "grid", "snr": 40, "instances": 4}
SAME = ["threshold", "threshold_low", "threshold_high", "pd", "pd_low", "pd_high", "pfa_reached"]


@pytest.fixture
def short_levels(monkeypatch):
    """A quarter of the states, and so twice the error."""
    monkeypatch.setattr(subset, "LEVEL_STATES", subset.LEVEL_STATES // 4)


def assert_real_rate(result, survival):
    assert (result.threshold_method == "subset").all()
    ratio = survival(result.threshold) / result.pfa
    assert ratio.between(1 / 1.5, 1.5).all(), ratio
    assert np.allclose(result.pfa_reached, result.pfa, rtol=0.05, atol=0)


@pytest.mark.slow
def test_ranked_nodes_of_a_large_graph(short_levels):
    result = mcbench.run(**SMALL | {"nodes": 10_000}, detectors="topk", pfa=[1e-6, 1e-12])
    assert_real_rate(result, lambda level: 2 * 10_000 * stats.norm.sf(level))


@pytest.mark.slow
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


def test_the_share_of_sets_within_a_degree_limit():
    degrees = np.array([1] * 10 + [5] * 90)
    assert share_within_degree(degrees, 3, None) == 1
    assert share_within_degree(degrees, 3, 15) == pytest.approx(1)
    assert share_within_degree(degrees, 3, 3) == pytest.approx(0.1**3)
    assert share_within_degree(degrees, 3, 7) == pytest.approx(0.1**3 + 3 * 0.1**2 * 0.9)
    assert share_within_degree(np.array([1] + [5] * 999), 3, 10) == pytest.approx(1)  # of pairs


@pytest.mark.slow
def test_a_degree_limit_that_few_nodes_fit(monkeypatch):
    """Only the 100 leaves fit, five at a time, so `exact` is `topk` on 100 nodes."""
    monkeypatch.setattr(subset, "LEVEL_STATES", subset.LEVEL_STATES // 16)
    monkeypatch.setattr(subset, "_CHAINS", (128, 512))
    graph = nx.circulant_graph(1001, [1, 2, 3])
    graph.add_edges_from((1001 + leaf, 5 * leaf) for leaf in range(100))
    case = {"constraint": "size", "frames": 1, "snr": 1, "trials": 100, "instances": 1, "pfa": 1e-5}
    limited = mcbench.run(**case, graph=graph, max_degree=6, detectors="exact")
    leaves = mcbench.run(**case, nodes=100, detectors="topk")
    assert limited.threshold[0] == pytest.approx(leaves.threshold[0], abs=0.08)


@pytest.mark.slow
def test_each_strength_gets_its_tail_where_jobs_would_share_noise(short_levels, monkeypatch):
    monkeypatch.setattr(jobs, "SHARING_SECONDS", 0)
    monkeypatch.setattr(jobs, "ROUND_SECONDS", 0.01)
    result = mcbench.run(**SMALL | {"snr": [20, 40]}, detectors="bayes", trials=100, pfa=1e-5)
    assert (result.threshold_method == "subset").all() and result.threshold.nunique() == 2


def either_rule(z):
    return np.maximum(z.sum((1, 2)) / z[0].size ** 0.5, 30 * (np.abs(z).max((1, 2)) - 6))


def test_a_second_rule_is_found_and_stored(short_levels, tmp_path):
    def survival(level):
        return stats.norm.sf(level) + 12 * stats.norm.sf(6 + level / 30)

    result = mcbench.run(**SMALL, detectors=either_rule, pfa=[1e-9, 1e-12], out=tmp_path)
    assert_real_rate(result, survival)
    loaded = mcbench.load(tmp_path, pfa=[1e-6, 1e-8, 1e-9, 1e-12])
    assert_real_rate(loaded, survival)
    assert list(loaded.threshold[2:]) == list(result.threshold)


def test_plain_trials_refute_a_tail_that_missed_a_narrow_window(short_levels, caplog):
    def windowed(z):
        total = np.asarray(z).sum(axis=(1, 2))
        return np.where(np.abs(total + 3) < 3e-5, 100, total)  # in 4.6e-6 of the trials

    result = mcbench.run(**SMALL, detectors=windowed, trials=3_000_000, pfa=[0.01, 1e-8])
    assert list(result.threshold_method) == ["trials", ""] and np.isnan(result.pd[1])
    assert "too many of the plain null trials reach the threshold" in caplog.text


def test_a_gpu_runs_no_more_lanes_than_there_are_chains(short_levels, monkeypatch):
    use_small_mock_gpu(monkeypatch)
    monkeypatch.setitem(devices._TILE_TRIALS, "gpu", (32, 2**14))
    run, widths = attempts.Attempt.run, set()

    def noting(attempt, deadline):
        if not attempt.bins:  # only the chains' passes fill no histogram
            widths.add(attempt.stride)
        return run(attempt, deadline)

    monkeypatch.setattr(attempts.Attempt, "run", noting)
    result = mcbench.run(**SMALL, detectors="topk", trials=100, pfa=1e-6)
    assert_real_rate(result, lambda level: 2 * 6 * stats.norm.sf(level))
    assert widths == {4096}


# Plain trials see the first limit, and only a tail the second.
@pytest.mark.parametrize(("limit", "value"), [(10, np.inf), (38, np.inf), (38, np.nan)])
def test_a_statistic_that_is_not_finite_gets_no_threshold(limit, value, short_levels, caplog):
    def overflowing(z):
        energy = (z**2).sum(axis=(1, 2))
        return np.where(energy > limit, value, energy)

    share = stats.chi2.sf(limit, 6)
    result = mcbench.run(**SMALL, detectors=overflowing, pfa=[0.3, share / 10])
    assert stats.chi2.sf(result.threshold[0], 6) == pytest.approx(0.3, abs=0.02)
    assert result.loc[1, ["threshold", "pd", "pd_high", "pfa_reached"]].isna().all()
    assert result.threshold_method[1] == "" and "overflows to +inf" in caplog.text


@pytest.mark.parametrize(
    "squash",
    [
        lambda energy: np.where(energy > 20, energy, -np.inf),
        lambda energy: np.tanh(energy),  # crowds under 1, and then ties there
        lambda energy: -np.exp(-50 * energy),  # crowds under 0, through the denormals
        lambda energy: np.minimum(np.floor(energy / 5), 3) * 1e300,
        lambda energy: 1e15 + energy,
    ],
)
def test_ties_and_crowded_values_never_raise_the_real_rate(squash):
    def squashed(z):
        with np.errstate(over="ignore"):
            return squash((z**2).sum(axis=(1, 2)))

    result = mcbench.run(**SMALL, detectors=squashed, pfa=[0.01, 0.05])
    fresh = squashed(np.random.default_rng(0).normal(size=(200_000, 1, 6)))
    for row in result.dropna(subset="threshold").itertuples():
        assert (fresh >= row.threshold).mean() <= 1.3 * row.pfa
        assert (fresh >= row.threshold).mean() == pytest.approx(row.pfa_reached, abs=0.3 * row.pfa)
    assert result.threshold.notna().any()


def test_the_more_precise_of_trials_and_tail_gives_each_threshold(short_levels, tmp_path):
    case = SMALL | {"detectors": "energy", "out": tmp_path}
    pfas = np.geomspace(1e-4, 0.1, 13).tolist()
    mcbench.run(**case, trials=10_000, pfa=1e-5)
    few = mcbench.load(tmp_path, pfa=pfas)
    assert_real_rate(few, lambda level: stats.chi2.sf(level, 6))
    mcbench.run(**case, trials=1_000_000, pfa=1e-5)
    many = mcbench.load(tmp_path, pfa=[0.1, 1e-5])
    assert list(many.threshold_method) == ["trials", "subset"]


def test_the_tail_is_stored_and_goes_on_as_if_never_stopped(short_levels, tmp_path, monkeypatch):
    case = SMALL | {"detectors": "energy", "trials": 2000}
    straight = mcbench.run(**case, pfa=[1e-6, 1e-9])
    assert_real_rate(straight, lambda level: stats.chi2.sf(level, 6))
    truth = stats.ncx2.sf(stats.chi2.isf(straight.pfa, 6), 6, 40)
    assert (straight.pd_low < truth).all() and (truth < straight.pd_high).all()

    take, levels = TailSearch.take, []

    def counted(search, step, tally):
        levels.append(tally.trials)
        if len(levels) == 4:
            raise KeyboardInterrupt
        return take(search, step, tally)

    monkeypatch.setattr(TailSearch, "take", counted)
    with pytest.raises(KeyboardInterrupt):
        mcbench.run(**case, pfa=1e-6, out=tmp_path)
    mcbench.run(**case, pfa=1e-6, out=tmp_path)
    assert mcbench.load(tmp_path, pfa=1e-9).pd.isna().all()
    for _ in range(2):
        resumed = mcbench.run(**case, pfa=[1e-6, 1e-9], out=tmp_path)
        assert resumed[SAME].equals(straight[SAME])
    assert len(levels) == len(set(levels)) + 1  # only the interrupted level was run twice

    loaded = mcbench.load(tmp_path, pfa=[0.01, 1e-8, 1e-12])
    assert list(loaded.threshold_method) == ["subset", "subset", ""]
    assert_real_rate(loaded[:2], lambda level: stats.chi2.sf(level, 6))
    assert len(mcbench.load_trials(tmp_path)) == 2 * 2000


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_slow_detector_says_what_it_would_take(caplog):
    def slow(z):
        time.sleep(0.01 * len(np.asarray(z)))
        return z.sum(axis=(1, 2))

    result = mcbench.run(**SMALL, detectors=slow, trials=20, pfa=[0.01, 1e-9, 1e-13])
    assert result.pd.isna().all() and (result.null_trials == 20).all()
    assert (result.threshold_method == "").all() and result.auc.notna().all()
    for words in ("trials=1000, or tail_seconds=", "hours, for 2,044,723 trials", "down to 1e-12"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("trials", "remedy"),
    [(2000, "trials_for.energy=1000"), (50, "trials=1000 trials_for.energy=1000")],
)
def test_the_remedy_names_each_limit_that_binds(trials, remedy, caplog):
    limits = {"trials": trials, "trials_for": {"energy": 4}, "tail_seconds": 0}
    mcbench.run(**SMALL, **limits, detectors="energy", pfa=0.01)
    assert f"Set {remedy}, or tail_seconds=" in caplog.text


def test_a_negative_time_limit_is_refused():
    with pytest.raises(mcbench.InputError, match="tail_seconds"):
        mcbench.run(tail_seconds=-1)
