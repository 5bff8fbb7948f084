"""Delays and ARLs against Markov chains, brute force and plain simulation."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.studies.delay.streams import WhiteFrames
from tests.helpers.charts import charts, jax_max, mean_length, numpy_max

SMALL = {"nodes": 12, "max_nodes": 2, "snr": 1, "arl": 100, "trials": 300}
CURVE = ["threshold", "delay", "delay_low", "delay_high", "arl_low", "arl_high"]


def assert_oracle_follows_its_chain(row, deflection, first_means=()):
    """At the threshold that it reports, within one and a half of its intervals."""
    arl = mean_length(row.threshold, 0, deflection)
    delay = mean_length(row.threshold, deflection, deflection, first_means)
    assert arl == pytest.approx(row.arl, abs=0.75 * (row.arl_high - row.arl_low))
    assert delay == pytest.approx(row.delay, abs=0.75 * (row.delay_high - row.delay_low))


def test_the_oracle_has_the_published_run_lengths():
    assert mean_length(4, 0) == pytest.approx(335.4, rel=1e-3)
    rows = mcbench.delay(max_nodes=1, detectors="oracle", snr=1, arl=[335.4, 930.9], trials=4000)
    assert ((rows.threshold_low < [4, 5]) & (rows.threshold_high > [4, 5])).all()
    assert ((rows.delay_low < [8.383, 10.376]) & (rows.delay_high > [8.383, 10.376])).all()
    assert (rows.delay_high - rows.delay_low < 0.5).all() and (rows.recall == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("detector", "attacked", "arl", "threshold", "delay"),
    [("oracle", 1, 335.4, 4, 8.383), ("max", 5, 1e3, 9.647, 11.83), ("sum", 5, 535, 74, 11.30)],
)
def test_the_intervals_cover_in_36_of_40_seeds(detector, attacked, arl, threshold, delay):
    settings = {"detectors": detector, "arl": arl, "snr": 1, "trials": 200}
    settings |= {
        "graph": nx.path_graph(50),
        "max_nodes": attacked,
        "targets": range(0, 2 * attacked, 2),
    }
    rows = [mcbench.delay(seed=seed, **settings).iloc[0] for seed in range(40)]
    assert sum(row.delay_low < delay < row.delay_high for row in rows) >= 36
    assert sum(row.threshold_low < threshold < row.threshold_high for row in rows) >= 36


def test_a_late_onset_counts_only_the_runs_without_an_earlier_alarm():
    (row,) = mcbench.delay(**SMALL | {"trials": 8000}, detectors="oracle", onset=40).itertuples()
    assert_oracle_follows_its_chain(row, 2**0.5, first_means=[0] * 40)
    assert row.early == pytest.approx(1 - np.exp(-40 / 100), abs=0.04)


def test_the_last_frame_of_a_users_attack_lasts():
    def late(rng, graph, frames):
        outliers = np.zeros((frames, len(graph)))
        outliers[-1, 3] = 1
        return outliers

    def first_node(z, state):  # alarms with the chance P(z > threshold) in each frame
        return z[:, 3], None

    settings = SMALL | {"trials": 2000, "frames": 3, "snr": 4 / 3}
    (row,) = mcbench.delay(attack=late, detectors=first_node, **settings).itertuples()
    quiet, loud = stats.norm.sf(row.threshold - np.array([0, 2]))  # all of 3 frames' energy
    assert row.threshold_low < stats.norm.isf(0.01) < row.threshold_high
    assert row.delay_low < 1 + (1 - quiet) + (1 - quiet) ** 2 / loud < row.delay_high


def test_copies_of_max_in_numpy_and_jax_give_its_curve():
    rows = mcbench.delay(detectors=["max", numpy_max, jax_max], attack="steady", **SMALL)
    assert np.allclose(rows[CURVE], rows[CURVE].iloc[0], rtol=2e-3)
    assert rows.named[0] == 1 and rows.error[1:].isna().all()


@pytest.mark.parametrize(
    "limits",
    [
        {"max_inner_edges": 0},
        pytest.param({"constraint": "clustered", "max_cut": 4}, marks=pytest.mark.slow),
        pytest.param({"constraint": "connected"}, marks=pytest.mark.slow),
    ],
)
def test_exact_and_topk_are_brute_force(limits):
    graph = nx.circular_ladder_graph(4) if "max_cut" not in limits else nx.ladder_graph(4)

    def is_feasible(nodes):
        inside = graph.subgraph(nodes)
        if "max_inner_edges" in limits:
            return not inside.number_of_edges()
        return nx.cut_size(graph, nodes) <= 4 if "max_cut" in limits else nx.is_connected(inside)

    every = [nodes for size in (1, 2, 3) for nodes in itertools.combinations(graph, size)]

    def best_of(sets):
        table = np.array([np.isin(list(graph), nodes) for nodes in sets], float).T

        def brute(z, state):
            higher, state = charts(z, state)
            return (higher @ table).max(axis=1), state

        return brute

    detectors = {"exact": "exact", "feasible": best_of(filter(is_feasible, every))}
    detectors |= {"topk": "topk", "any": best_of(every)}
    settings = SMALL | limits | {"graph": graph, "max_nodes": 3, "arl": [20, 100]}
    rows = mcbench.delay(detectors=detectors, **settings).set_index("detector")
    assert np.allclose(rows.loc["exact", CURVE], rows.loc["feasible", CURVE], rtol=2e-3)
    assert np.allclose(rows.loc["topk", CURVE], rows.loc["any", CURVE], rtol=2e-3)
    assert (rows.threshold["exact"].values < rows.threshold["topk"].values).all()


def test_the_suspects_are_those_of_a_plain_simulation():
    rows = mcbench.delay(detectors=["max", "sum"], targets=[0, 7], **SMALL | {"trials": 3000})
    rng, signal = np.random.default_rng(0), np.isin(np.arange(12), [0, 7])
    for row, statistic, count in zip(rows.itertuples(), (np.max, np.sum), (1, 2), strict=True):
        state, hits = None, np.full(20_000, -1)
        while (hits < 0).any():
            higher, state = charts(signal + rng.normal(size=(len(hits), 12)), state)
            alarms = (hits < 0) & (statistic(higher, axis=1) > row.threshold)
            hits[alarms] = signal[np.argsort(-higher[alarms])[:, :count]].sum(axis=1)
        assert row.recall == pytest.approx(hits.mean() / 2, abs=0.02)
        assert row.error == pytest.approx(count + 2 - 2 * hits.mean(), abs=4 * row.error_se)


def test_white_frames_are_independent_normals():
    keys = np.array([np.arange(500), np.full(500, 7)], np.uint32)
    z = np.asarray(WhiteFrames(5)(keys, np.arange(200)[:, None] + np.zeros(500, np.int32)))
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    series = np.vstack([z[1:, :, 1:].swapaxes(0, 1).reshape(5, -1), z[:-1, 0, 1:].ravel()])
    series = np.vstack([series, z[1:, 0, :-1].ravel()])  # the nodes, a frame ago, the next run
    for values in series, series**2:
        assert np.abs(np.corrcoef(values) - np.eye(7)).max() < 0.015


@pytest.mark.parametrize(
    ("settings", "law"),
    [
        ({"noise": "student", "dof": 5}, stats.t(5, scale=0.6**0.5)),
        pytest.param({"measurement": np.ones((3, 12))}, stats.norm, marks=pytest.mark.slow),
    ],
)
def test_a_users_chart_gets_the_readings_of_the_noise_law(settings, law):
    def first_meter(z, state):
        return z[:, 0], None

    (row,) = mcbench.delay(
        detectors=first_meter, **SMALL | settings | {"trials": 2000}
    ).itertuples()
    assert row.threshold_low < law.isf(0.01) < row.threshold_high


@pytest.mark.slow
def test_the_oracle_knows_the_meters_and_the_colour(tmp_path):
    settings = SMALL | {"trials": 4000, "targets": [0], "detectors": "oracle"}
    covariance = 0.5 + 0.5 * np.eye(12)
    np.savetxt(tmp_path / "covariance.csv", covariance, delimiter=",")
    (row,) = mcbench.delay(
        noise="colored", covariance=tmp_path / "covariance.csv", **settings
    ).itertuples()
    assert_oracle_follows_its_chain(row, np.linalg.inv(covariance)[0, 0] ** 0.5)
    (row,) = mcbench.delay(measurement=np.vstack([np.eye(12)] * 3), **settings).itertuples()
    assert_oracle_follows_its_chain(row, 1)


@pytest.mark.slow
def test_other_measurements_of_the_nodes_give_the_delay_of_direct():
    def meters(rng, outliers):
        return outliers + rng.normal(size=outliers.shape)

    settings = SMALL | {"detectors": "max", "trials": 1000, "arl": 50}
    direct = mcbench.delay(**settings).iloc[0]
    for measurement in meters, np.vstack([np.eye(12)] * 2):
        row = mcbench.delay(measurement=measurement, **settings).iloc[0]
        assert row.delay == pytest.approx(direct.delay, abs=direct.delay_high - direct.delay_low)
        assert row.precision == pytest.approx(direct.precision, abs=0.06)


@pytest.mark.slow
def test_the_interval_covers_the_choice_of_instances():
    def weak_or_strong(rng, graph, frames):
        return np.eye(1, len(graph)).repeat(frames, 0) * rng.choice([1, 3])

    settings = SMALL | {"attack": weak_or_strong, "rescale": False, "detectors": "max"}
    few, many = (mcbench.delay(instances=n, **settings | {"trials": 4000}) for n in (16, 4000))
    assert np.ptp(few[CURVE[1:4]].values) > 3 * np.ptp(many[CURVE[1:4]].values)
    assert few.delay_low[0] < many.delay[0] < few.delay_high[0]
