"""The attack model `steady`, the bound `clairvoyant`, and the model assumed for an own attack."""

import itertools

import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers.brute_force import all_sets
from tests.helpers.draws import frames_of


@pytest.mark.parametrize(
    "case",
    [
        {"attack": "steady", "nodes": 16},
        pytest.param({"attack": "random", "assume": {"attack": "steady"}}, marks=pytest.mark.slow),
    ],
)
def test_steady_equals_brute_force(case, tmp_path):
    seen = {}

    def brute_force(z, graph):
        weights = z.sum(axis=1) ** 2 / z.shape[1]
        limits = {"max_nodes": 3, "max_inner_edges": 1}
        if not seen:
            seen.update({size: all_sets(graph, size, limits) for size in (1, 2, 3)})
        best = np.array([weights[:, sets].sum(axis=2).max(axis=1) for sets in seen.values()])
        sizes = np.arange(1, 4)[:, None]
        misses = stats.ncx2.cdf(stats.chi2.isf(0.01, sizes), sizes, best)
        return best[misses.argmin(axis=0), np.arange(len(z))]

    settings = {"nodes": 12, "max_nodes": 3, "snr": 1, "trials": 500, "pfa": 0.1} | case
    mcbench.run(detectors=["exact", brute_force], out=tmp_path, **settings)
    rows = mcbench.load_trials(tmp_path).pivot(index=["onr", "trial"], columns="detector")
    assert np.isclose(rows.statistic.exact, rows.statistic.brute_force, rtol=1e-4).mean() > 0.995


def test_a_steady_attack_adds_its_offsets_to_white_noise():
    scenario = Scenario(Settings(attack="steady", nodes=30, max_nodes=3, snr=4, instances=1))
    z = frames_of(scenario.attacked(scenario.onrs[0]), 4000)
    members, outliers = scenario.instances.members[0, 0], scenario.instances.outliers[0]
    assert (outliers == outliers[0]).all() and len(set(outliers[0])) == 3
    z[members] -= (2 * outliers / np.sqrt(np.mean(outliers**2))).T[:, :, None]
    noise = z.reshape(120, -1)
    np.testing.assert_allclose(noise @ noise.T / 4000, np.eye(120), atol=0.11)
    assert stats.kstest(noise.ravel()[::7], "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    "case",
    [
        {"attack": "moving"},
        {"attack": "steady", "nodes": 2000, "graph": "grid"},
        {"attack": "random", "noise": "colored", "graph_correlation": 0.7, "time_correlation": 0.5},
    ],
)
def test_clairvoyant_has_its_closed_form(case):
    settings = {"nodes": 12, "max_nodes": 3, "snr": 0.5, "instances": 8} | case
    row = mcbench.run(detectors="clairvoyant", trials=40_000, pfa=0.05, **settings).iloc[0]
    scenario = Scenario(Settings(**settings))
    drawn, colour, deflections = scenario.instances, scenario.colour, []
    for members, outliers in zip(drawn.members, drawn.outliers, strict=True):
        dense = np.zeros((4, scenario.graph.nodes))
        np.put_along_axis(dense, members, outliers * np.sqrt(0.5 / np.mean(outliers**2)), axis=1)
        deflections.append(np.linalg.norm(colour.frame_whitener @ dense @ colour.node_whitener))
    assert row.threshold == pytest.approx(stats.norm.isf(0.05), abs=0.035)
    assert row.pd == pytest.approx(stats.norm.sf(row.threshold, deflections).mean(), abs=0.007)


@pytest.mark.parametrize("case", [{"noise": "student"}, {"phi_error": 0.1}, {"signal_rank": 2}])
def test_clairvoyant_is_refused_where_it_would_be_no_bound(case):
    with pytest.raises(mcbench.InputError, match=f"no bound with {next(iter(case))}"):
        mcbench.run(detectors="clairvoyant", nodes=12, **case)


def offsets(rng, graph, frames, values=(1, 1, 1, 1, 1), flicker=0.0, leak=0.0):
    outliers = np.zeros((frames, len(graph)))
    nodes = rng.choice(len(graph), 6, replace=False)
    outliers[:, nodes[:5]] = np.add(values, flicker * rng.normal(size=(frames, 5)))
    outliers[0, nodes[5]], outliers[0, nodes[0]] = leak, 0 if leak else outliers[0, nodes[0]]
    return outliers


def hopping(rng, graph, frames):
    return np.array([rng.permutation(len(graph)) < 5 for _ in range(frames)])


@pytest.mark.parametrize(
    ("attack", "params", "model"),
    [
        (offsets, {}, "constant"),
        (offsets, {"values": (1, 1.01, 1, 0.9, 1.2)}, "constant"),
        (offsets, {"flicker": 0.1}, "constant"),
        (offsets, {"leak": 0.01}, "constant"),
        (offsets, {"values": (1, -1, 1, -1, 1), "flicker": 0.01}, "steady"),
        (offsets, {"flicker": 100}, "varying"),
        (hopping, {}, "moving"),
    ],
)
def test_detectors_assume_the_model_that_finds_an_own_attack_best(attack, params, model):
    settings = Settings(attack=attack, params=params, constraint="size", frames=20, instances=32)
    scenario = Scenario(settings)
    assert scenario.chosen_model(scenario.onr_of(1)).name == model


@pytest.mark.slow
def test_each_strength_has_its_model_and_python_says_so(caplog):
    common = {"attack": offsets, "params": {"values": (1, 1, 1, 1, -0.3)}, "constraint": "size"}
    table = mcbench.run(**common, detectors="topk", snr=[1, 400], trials=2000)
    assert table.attack_model.tolist() == ["constant", "steady"] and table.error[1] == 0
    assert "assume the model `constant` or, by the strength, `steady`" in caplog.text
    fixed = mcbench.run(
        **common, detectors="topk", snr=1, trials=2000, assume={"attack": "constant"}
    )
    assert (fixed.pd[0], fixed.threshold[0]) == (table.pd[0], table.threshold[0])


@pytest.mark.slow
@pytest.mark.parametrize("snr", [0.25, 0.5, 1])
@pytest.mark.parametrize(
    "params_at",
    [lambda t: {"values": (1, 1, 1, 1 - 2.1 * t, 1 - 2.1 * t)}, lambda t: {"flicker": 20 * t}],
)
def test_the_power_does_not_jump_where_the_assumed_model_changes(params_at, snr):
    common = {"attack": offsets, "constraint": "size", "frames": 20, "instances": 64, "snr": snr}

    def model_at(t):
        scenario = Scenario(Settings(params=params_at(t), **common))
        return scenario.chosen_model(scenario.onrs[0])

    ends, first = [0.0, 1.0], model_at(0)
    for _ in range(8):
        middle = sum(ends) / 2
        ends[model_at(middle) != first] = middle
    before, after = (
        mcbench.run(params=params_at(t), detectors="exact", trials=30_000, **common).iloc[0]
        for t in ends
    )
    assert before.attack_model != after.attack_model
    assert before.pd == pytest.approx(after.pd, abs=0.06)


def test_bayes_is_an_optimum_only_for_sets_that_are_known_to_be_uniform():
    def on_the_first_nodes(rng, graph, frames):
        return np.tile(np.arange(len(graph)) == rng.integers(3), (frames, 1))

    cases = [{}, {"targets": [3]}, {"attack": on_the_first_nodes}]
    common = {"nodes": 12, "constraint": "size", "max_nodes": 1, "snr": 2, "trials": 1000}
    tables = [mcbench.run(detectors="bayes", **common, **case) for case in cases]
    standings = list(itertools.chain(*(table.standing for table in tables)))
    assert standings == ["optimum", "uniform sets assumed", "uniform sets assumed"]


def skipping(rng, graph, frames):
    outliers = np.zeros((frames, len(graph)))
    outliers[[1, 2, 3], rng.choice(len(graph), 3, replace=False)] = 1
    return outliers


def one_or_nine(rng, graph, frames):
    outliers = np.zeros((frames, len(graph)))
    outliers[:, rng.choice(len(graph), rng.choice([1, 9]), replace=False)] = [[1], [-1], [1], [-1]]
    return outliers


@pytest.mark.parametrize(("attack", "degrees"), [(skipping, [3]), (one_or_nine, [4, 36])])
def test_uneven_sets_get_the_chi_square_test_from_oracle_and_no_bayes(attack, degrees):
    common = {"attack": attack, "nodes": 20, "constraint": "size", "max_nodes": 9, "snr": 3}
    row = mcbench.run(detectors="oracle", instances=2048, trials=40_000, **common).iloc[0]
    truth = stats.ncx2.sf(stats.chi2.isf(0.01, degrees), degrees, 3 * np.array(degrees)).mean()
    assert row.pd == pytest.approx(truth, abs=0.03) and row.error == 0
    assert np.isnan(row.pd_theory)  # the thesis has no formula for a normal score
    with pytest.raises(mcbench.InputError, match="knows the size of the attacked set"):
        mcbench.run(detectors="bayes", **common)


def test_one_named_set_is_scored_against_each_frame_of_a_moving_attack():
    def first_three(z):
        return z[:, 0, 0], np.tile([0, 1, 2], (len(z), 1))

    settings = {"attack": "moving", "nodes": 12, "max_nodes": 3, "snr": 1, "instances": 50}
    row = mcbench.run(detectors=first_three, trials=1000, **settings).iloc[0]
    hits = (Scenario(Settings(**settings)).instances.members < 3).sum(axis=2).mean()
    assert (row.named, row.error) == pytest.approx((3, 6 - 2 * hits))
