import itertools
import logging

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csgraph

import mcbench
from mcbench.detectors import graph_aware
from mcbench.detectors.size_rules import SizeRule
from mcbench.engine import kernels, pilot
from mcbench.engine.binning import Binning
from mcbench.engine.devices import Hardware
from mcbench.engine.tally import Histogram
from mcbench.graphs.generators import GENERATORS, generate
from mcbench.results import metrics
from mcbench.results.null import Null
from mcbench.solvers.exact.cascade import on_host
from tests.helpers.brute_force import all_sets


@pytest.mark.parametrize("name", GENERATORS)
@pytest.mark.parametrize("nodes", [2, 7, 53, 3000])
def test_generators_are_sparse_and_seeded(name, nodes):
    graph = generate(name, nodes, np.random.default_rng(1))
    assert graph == generate(name, nodes, np.random.default_rng(1))
    assert graph.nodes == nodes and len(graph.edges) <= 4.5 * nodes
    if name not in ("random", "small_world"):
        assert csgraph.connected_components(graph.adjacency)[0] == 1
    if name == "community":
        clique = graph.edges // 5
        assert np.bincount(clique[clique[:, 0] != clique[:, 1]].ravel()).max(initial=0) <= 5


def test_far_tail_matches_its_closed_form():
    result = mcbench.run(
        graph="grid", nodes=100_000, max_nodes=1, detectors="exact", snr=1, pfa=0.002
    )
    assert result.threshold[0] == pytest.approx(stats.norm.isf(0.002 / 2 / 100_000), abs=0.12)


def test_size_rules_match_scipy_and_never_underflow():
    degrees, energy = np.array([1, 4, 20, 400]), np.float32([0.5, 8, 40, 150, 300, 1e6, 1e9])
    energies = np.tile(energy, (4, 1))
    power = np.asarray(SizeRule.power(degrees)(energies))
    penalised = np.asarray(SizeRule.penalised(degrees, np.full(4, 3.0))(energies))
    d, e = degrees[:, None], energy[:5].astype(float)
    miss = np.log(stats.ncx2.cdf(stats.chi2.isf(0.01, d), d, e))
    np.testing.assert_allclose(power[:, :5], -miss, rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(penalised[:, :5], -stats.chi2.logsf(e, d) - 3, rtol=1e-3, atol=5e-3)
    assert np.isfinite(power).all() and (np.diff(power[:, 5:], axis=0) < 0).all()


@pytest.mark.parametrize("degrees", [1, 7, 400, 2048])
def test_the_power_rule_matches_a_poisson_mixture_where_a_series_takes_over(degrees):
    threshold = stats.chi2.isf(0.01, degrees)
    energy = np.float32((np.sqrt(threshold) + np.array([7, 8.5, 10, 12])) ** 2)
    score = SizeRule.power(np.array([degrees]))(energy[None])[0]
    count = np.arange(2000)[:, None]  # in logarithms, since SciPy's ncx2 underflows here
    terms = stats.poisson.logpmf(count, energy / 2.0) + stats.chi2.logcdf(
        threshold, degrees + 2 * count
    )
    np.testing.assert_allclose(score, -np.logaddexp.reduce(terms), rtol=1e-4)


def test_a_slow_pilot_tells_the_time_of_the_run_before_it_ends(monkeypatch, caplog):
    def total(z):
        logging.getLogger("mcbench.user").info("called")
        return np.asarray(z).sum(axis=(1, 2))

    monkeypatch.setattr(pilot, "SLOW_SECONDS", 0)
    with caplog.at_level("INFO", "mcbench"):
        mcbench.run(nodes=12, max_nodes=2, detectors=[total], snr=1, trials=10, pfa=0.5)
    later = caplog.text.partition("total is slow here: 20 trials may take about 0:00:")[2]
    assert later.count("called") >= 3  # the rest of the pilot, the null and the attack


@pytest.mark.parametrize("attack", ["constant", "varying", "moving"])
# On 8 nodes every weight is drawn, and on 45 the heaviest come first.
@pytest.mark.parametrize("nodes", [8, pytest.param(45, marks=pytest.mark.slow)])
def test_exact_detector_equals_a_search_written_out(attack, nodes, tmp_path):
    graph, frames = nx.gnp_random_graph(nodes, 0.4, seed=2), 2
    limits = {"max_nodes": 3, "max_inner_edges": 0}
    sets = [s for size in (1, 2, 3) for s in all_sets(graph, size, limits)]
    inside = np.array([np.isin(range(nodes), s) for s in sets], float)
    sizes, rivals = inside.sum(axis=1), {}

    def by_hand(z):
        z = np.asarray(z, float)
        if attack == "constant":
            return (np.abs(z.sum(axis=1) @ inside.T) / np.sqrt(frames * sizes)).max(axis=1)
        best = np.stack([(z**2 @ inside[sizes == k].T).max(axis=2) for k in (1, 2, 3)])
        energy, degrees = (z**2).sum(axis=1) @ inside.T, frames * sizes
        if attack == "moving":
            pairs = list(itertools.product(range(3), repeat=2))
            energy = np.stack([best[a, :, 0] + best[b, :, 1] for a, b in pairs], axis=1)
            degrees = np.sum(pairs, axis=1) + 2
        miss = stats.ncx2.cdf(stats.chi2.isf(0.01, degrees), degrees, np.minimum(energy, 300))
        chosen = energy[np.arange(len(z)), miss.argmin(axis=1)]
        for one, energies, logs in zip(chosen, energy, np.log(miss), strict=True):
            rivals[np.float32(one)] = energies, logs - logs.min()
        return chosen

    detectors = ["exact", by_hand]
    mcbench.run(
        graph=graph,
        attack=attack,
        frames=frames,
        onr=0.5,
        trials=300,
        detectors=detectors,
        out=tmp_path,
        **limits,
    )
    rows = mcbench.load_trials(tmp_path).groupby("detector")
    ours, theirs = (rows.get_group(name).statistic.to_numpy() for name in ("exact", "by_hand"))
    differ = ~np.isclose(ours, theirs, rtol=1e-4)
    assert (~differ).mean() >= 0.995  # the rule is tabulated
    for one, other in zip(ours[differ], theirs[differ], strict=True):
        energies, behind = rivals[np.float32(other)]
        assert behind[np.isclose(energies, one, rtol=1e-4)].min() < 1e-4  # only near ties


@pytest.mark.slow
@pytest.mark.parametrize("case", [{"attack": "moving", "frames": 2}, {"signal_rank": 2}], ids=str)
def test_trials_left_to_the_host_get_the_same_answer(case, tmp_path, monkeypatch):
    detector = "smooth" if "signal_rank" in case else "exact"
    settings = {"nodes": 30, "max_nodes": 3, "onr": 0.2, "trials": 4, "detectors": detector} | case
    settings["tail_seconds"] = 0  # else only the quick one would get more trials of the null
    mcbench.run(**settings, out=tmp_path / "device")
    monkeypatch.setattr(graph_aware, "exact_cascade", lambda family, for_gpu: [on_host(family)])
    monkeypatch.setattr(pilot, "PILOT_TRIALS", 2)
    monkeypatch.setattr(pilot, "_FIRST_TRIALS", 1)
    assert mcbench.run(**settings, out=tmp_path / "host").unproved[0] == 0
    device, host = (mcbench.load_trials(tmp_path / name) for name in ("device", "host"))
    np.testing.assert_allclose(host.statistic, device.statistic, rtol=1e-4)
    assert list(host.named) == list(device.named)


@pytest.fixture(scope="module")
def thesis_run():
    detectors = ["exact", "lasso", "energy", "topk", "oracle"]
    return mcbench.run(detectors=detectors, trials=40_000, onr=[1e-9, 0.01, 0.1, 0.2, 0.5])


@pytest.mark.slow
def test_errors_match_known_values(thesis_run):
    error = thesis_run[thesis_run.onr >= 0.01].groupby("detector").error
    np.testing.assert_allclose(error.get_group("lasso"), [8.845, 7.637, 6.501, 4.047], atol=0.025)
    np.testing.assert_allclose(error.get_group("exact"), [8.32, 3.98, 1.82, 0.17], atol=0.15)
    assert (error.get_group("oracle") == 0).all() and error.get_group("energy").isna().all()


def test_thresholds_hold_on_fresh_noise(thesis_run):
    no_attack = thesis_run[thesis_run.onr == 1e-9]
    np.testing.assert_allclose(no_attack.pd, 0.01, atol=0.0025)
    assert (no_attack.set_index("detector").pfa_theory[["exact", "lasso"]] > 0.9).all()


def test_closed_forms(thesis_run):
    rows = thesis_run[thesis_run.onr == 0.1].set_index("detector")
    energy, oracle = rows.loc["energy"], rows.loc["oracle"]
    assert energy.pd == pytest.approx(stats.ncx2.sf(energy.threshold, 200, 20), abs=0.005)
    assert oracle.pd == pytest.approx(stats.ncx2.sf(oracle.threshold**2, 1, 20), abs=0.003)
    assert oracle.pfa_theory == pytest.approx(0.01, abs=0.004)  # it searches nothing
    assert oracle.pd_theory == pytest.approx(stats.norm.sf((2.576 - 20**0.5) / 2**0.5), abs=0.01)


def test_counts_ignore_company_batch_and_axis(thesis_run):
    alone = mcbench.run(detectors="exact", trials=40_000, snr=1, batch=1).iloc[0]
    together = thesis_run.query("detector == 'exact' and onr == 0.1").iloc[0]
    columns = ["onr", "snr", "threshold", "pd", "auc", "error"]
    assert alone[columns].tolist() == together[columns].tolist()


def test_one_wide_tile_as_on_a_gpu_gives_the_same_trials(tmp_path, monkeypatch):
    settings = {"detectors": "topk", "trials": 40_000, "onr": 0.1}
    narrow = mcbench.run(**settings, out=tmp_path / "narrow")
    monkeypatch.setattr(Hardware, "block", lambda self, footprint: (1, 2**14))
    wide = mcbench.run(**settings, out=tmp_path / "wide")
    columns = ["threshold", "pd", "error"]
    np.testing.assert_allclose(wide[columns], narrow[columns], rtol=1e-3)
    wide, narrow = (mcbench.load_trials(tmp_path / name) for name in ("wide", "narrow"))
    np.testing.assert_allclose(wide.statistic, narrow.statistic, rtol=1e-5)


def test_a_new_seed_or_onr_compiles_nothing(thesis_run, monkeypatch):
    monkeypatch.setattr(kernels, "_compile", lambda *_: pytest.fail("A kernel was compiled."))
    table = mcbench.run(detectors=["exact", "lasso"], seed=2**40, onr=0.3, trials=1000)
    assert list(table.trials) == [1000, 1000]


@pytest.mark.slow
def test_penalised_rule_names_fewer_innocent_nodes():
    power, penalised = (
        mcbench.run(attack="varying", detectors="exact", size_rule=rule, onr=0.2).iloc[0]
        for rule in ("power", "penalised")
    )
    assert penalised.precision > power.precision + 0.1 and penalised.auc > power.auc - 0.04


def test_too_few_trials_and_no_time_for_more_leave_pd_empty(caplog):
    result = mcbench.run(detectors="lasso", trials=500, onr=0.1, pfa=[0.01, 0.02], tail_seconds=0)
    assert result.pd.isna().tolist() == [True, False] and result.auc.notna().all()
    assert "trials=1000" in caplog.text


@pytest.mark.slow
def test_own_detectors_run_on_the_device_or_the_host(tmp_path):
    def traced(z):
        score = jnp.abs(z.sum(axis=1))
        return score.max(axis=1) / 2, score.argmax(axis=1)[:, None]

    def in_numpy(z):
        return tuple(map(np.asarray, traced(np.asarray(z))))

    result = mcbench.run(detectors=["exact", traced, in_numpy], max_nodes=1, trials=2000, onr=0.05)
    for column in ("pd", "error", "recall"):
        np.testing.assert_allclose(result[column], result[column][0], atol=1e-3)

    def scaled(factor):
        return lambda z: factor * z.max(axis=(1, 2))

    first, second = (mcbench.run(detectors=scaled(f), trials=1000, out=tmp_path) for f in (1, 2))
    assert second.threshold[0] == pytest.approx(2 * first.threshold[0])


def test_interval_of_pd_covers_the_truth():
    rng, binning, covered = np.random.default_rng(0), Binning.of(0, 1), 0
    bins = jax.jit(Binning.__call__)

    def distribution(shift):
        found = np.unique(bins(binning, rng.normal(shift, size=2000)), return_counts=True)
        return metrics.Distribution.of(Histogram(*found), binning)

    truth = stats.norm.sf(stats.norm.isf(0.01) - 2.3)
    for _ in range(400):
        _, low, high = Null(distribution(0)).alarm_rate(distribution(2.3), 0.01)
        covered += low <= truth <= high
    assert 0.93 <= covered / 400 <= 0.995


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": "sensr"}, "Did you mean 'sensor'"),
        ({"graph": "missing.csv"}, "missing.csv"),
        ({"graph": nx.complete_graph(30), "constraint": "clustered"}, "No set of nodes"),
        ({"nodes": 2_000_000}, "1,000,000"),
        ({"max_cut": 3}, "constraint=clustered"),
        ({"onr": [0.1, -1]}, "onr is -1"),
        ({"trials": 0.5}, "trials is 0.5"),
        ({"detectors": ["exact", "laso"]}, "Did you mean 'lasso'"),
        ({"detectors": lambda z: z.sum()}, "one number for each trial"),
        (
            {
                "graph": "grid",
                "nodes": 90_000,
                "constraint": "clustered",
                "max_nodes": 30,
                "max_cut": 30,
            },
            "relaxed",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.run(**arguments)
