"""`mcbench.detect` on simulated networks whose truth is known."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import Ridge

import mcbench
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.judges import _NormalScores
from mcbench.monitoring.graph_monitor.network import Network, learned
from mcbench.monitoring.graph_monitor.predictor import Predictor
from mcbench.monitoring.graph_monitor.search import Search
from mcbench.monitoring.graph_monitor.sensors import blank_wild
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.solvers.best_sets import implied_constraint

NAMES = [f"s{at}" for at in range(12)]
RING = nx.cycle_graph(NAMES)
PHI = 0.5 * np.eye(12) + 0.2 * nx.to_numpy_array(RING)
UNITS = 10.0 ** (np.arange(12) % 4 - 1)


def states(inputs):
    x = inputs.copy()
    for frame in range(1, len(x)):
        x[frame] += PHI @ x[frame - 1]
    return x


def recording(frames, seed, attack=None):
    """Heavy-tailed, in units and at levels that differ. `attack` maps nodes to offsets."""
    noise = np.random.default_rng(seed).standard_t(5, (frames, 12)) / (5 / 3) ** 0.5
    for node, offset in (attack or {}).items():
        noise[100:130, node] += offset
    times = pd.date_range(f"{2000 + seed}-03-01", periods=frames, freq="h")
    return pd.DataFrame(1000 + UNITS * states(noise), times, NAMES)


HISTORY = recording(5000, 0)


def test_false_alarms_and_false_events_are_as_promised():
    result = mcbench.detect(recording(20_000, 1), RING, HISTORY, pfa=0.05)
    assert 0.025 < result.windows.alarm.mean() < 0.06
    assert len(result.events) / (20_000 / 24) == pytest.approx(result.false_events_per_day, rel=0.4)


def test_an_attack_is_one_event_with_its_nodes_and_offsets_in_their_units():
    readings = recording(200, 2, {2: 4, 7: 4})
    result = mcbench.detect(readings, RING, HISTORY, pfa=0.002)
    (event,) = result.events.itertuples()
    assert readings.index[97] <= event.start <= readings.index[100]
    assert readings.index[129] <= event.end <= readings.index[132]
    offsets = dict(zip(event.suspects, event.offsets, strict=True))
    assert offsets == pytest.approx({"s2": 4 * UNITS[2], "s7": 4 * UNITS[7]}, rel=0.2)
    assert_allclose(result.nodes.sigma, UNITS, rtol=0.1)
    assert len(result.windows) == 200 - 4


def test_nodes_of_another_sign_or_strength_are_named_too():
    noise = np.random.default_rng(2).standard_normal((200, 12))
    noise[100:130, [1, 5, 9]] += [60, -20, 5]
    result = mcbench.detect(states(noise), phi=PHI, sigma=1, pfa=0.02)
    assert result.strongest_events(1).suspects.item() == [1, 5, 9]


def test_a_single_wild_reading_names_its_sensor_alone():
    readings = recording(200, 2)
    readings.iloc[100, 4] += 100 * UNITS[4]
    (suspect,) = mcbench.detect(readings, RING, HISTORY, pfa=0.002).suspects.itertuples()
    assert (suspect.node, suspect.peak) == ("s4", pytest.approx(100 * UNITS[4], rel=0.05))


def test_a_sensor_that_reads_off_is_named_without_its_neighbours():
    readings = recording(200, 3)
    readings["s4"] += 50 * UNITS[4]
    result = mcbench.detect(readings, RING, HISTORY)
    assert result.windows.alarm.all()
    assert result.windows.suspects.map(["s4"].__eq__).mean() > 0.95


def test_the_smallest_offset_is_caught_as_often_as_stated():
    least = mcbench.detect(recording(200, 3), RING, HISTORY, pfa=0.05).smallest_offset[1]
    noise = np.random.default_rng(4).standard_t(5, (3000, 12)) / (5 / 3) ** 0.5
    noise[:, 3] += least
    attacked = mcbench.detect(1000 + UNITS * states(noise), RING, HISTORY.to_numpy(), pfa=0.05)
    assert attacked.windows.alarm.mean() == pytest.approx(0.8, abs=0.12)


def test_gaps_and_stuck_sensors_are_listed_and_raise_no_more_alarms():
    readings, rng = recording(6000, 5), np.random.default_rng(0)
    clean = mcbench.detect(readings, RING, HISTORY, pfa=0.05).windows.alarm.mean()
    for start in rng.integers(6000, size=400):
        readings.iloc[start : start + 12, rng.integers(1, 12)] = np.nan
    readings.iloc[1000:4000, 0] = 1000 + 6 * UNITS[0]
    result = mcbench.detect(readings, RING, HISTORY, pfa=0.05)
    assert result.windows.alarm.mean() < 1.2 * clean
    assert list(result.nodes.stuck) == [2999] + [0] * 11
    assert_array_equal(result.nodes.missing, readings.isna().sum())
    assert any("Stuck" in note and "s0" in note for note in result.notes)


def test_gaps_in_the_history_alone_raise_no_more_alarms():
    history = HISTORY.mask(np.random.default_rng(0).random(HISTORY.shape) < 0.3)
    assert mcbench.detect(recording(6000, 5), RING, history, 0.05).windows.alarm.mean() < 0.06


def test_a_meter_and_a_code_in_the_history_change_little():
    meter = np.random.default_rng(0).random(8000).cumsum()
    history, readings = HISTORY.assign(meter=meter[:5000]), recording(3000, 5)
    history.iloc[70, 0] = -9999
    result = mcbench.detect(readings.assign(meter=meter[5000:]), history=history, pfa=0.05)
    assert result.windows.alarm.mean() < 0.06
    assert_allclose(result.nodes.sigma, [*UNITS, 12**-0.5], rtol=0.1)


@pytest.mark.parametrize("code", [-9999, -999, 32767, 3.4e38])
def test_frequent_codes_in_the_history_do_not_dull_their_sensor(code):
    history = HISTORY.copy()
    history.iloc[::30, 2] = code
    assert_allclose(mcbench.detect(recording(200, 2), RING, history).nodes.sigma, UNITS, rtol=0.1)


def test_a_state_far_from_the_usual_readings_or_a_code_among_them_is_kept():
    history = 999 + np.random.default_rng(0).normal(0, 0.3, (1000, 2)).round(1)
    history[:100, 0] = 0  # a pump is off
    assert not blank_wild(history).any()


def test_a_gap_does_not_hide_the_jump_that_follows_it():
    readings = recording(200, 2)
    readings.iloc[100:103, 4] = np.nan
    readings.iloc[103, 4] += 100 * UNITS[4]
    events = mcbench.detect(readings, RING, HISTORY, pfa=0.002).events
    assert ["s4"] in list(events.suspects)


def test_a_constant_sensor_alarms_exactly_while_it_is_off():
    readings = recording(200, 2).assign(valve=2.5)
    readings.iloc[50:52, -1] = 2.6
    result = mcbench.detect(readings, history=HISTORY.assign(valve=2.5), pfa=0.001)
    named = result.windows.suspects.map(lambda names: "valve" in names)
    assert list(result.windows.start[named]) == list(readings.index[47:52])
    assert result.windows.alarm[named].all()
    assert result.suspects.set_index("node").peak["valve"] == pytest.approx(0.1)


@pytest.mark.parametrize("attack", ["constant", "varying", "moving"])
def test_a_known_model_gives_uniform_p_values_and_finds_its_attack(attack):
    noise = np.random.default_rng(6).standard_normal((20_000, 12))
    signs = 1 if attack == "constant" else (-1) ** np.arange(30)[:, None]
    noise[-30:, [2, 7]] += 5 * signs
    result = mcbench.detect(states(0.5 * noise), phi=PHI, sigma=0.5, attack=attack, pfa=0.02)
    assert stats.kstest(result.windows.p_value[:-40:4], "uniform").pvalue > 0.001
    assert result.windows.alarm[-27:].all()
    assert set(result.events.suspects.iloc[-1]) == {2, 7}
    assert len(result.events) == pytest.approx(20 * result.false_events_per_1000_frames, rel=0.25)
    assert not result.notes


def test_a_wrong_sigma_is_pointed_out():
    x = states(np.random.default_rng(6).standard_normal((500, 12)))
    (note,) = mcbench.detect(x, phi=PHI, sigma=0.5, pfa=0.02).notes
    assert "not sigma = 0.5" in note


@pytest.mark.parametrize("limit", [{"max_inner_edges": 0}, {"max_cut": 2}])
def test_the_search_is_that_of_brute_force_with_nodes_that_have_no_sensor(limit):
    graph, positions = nx.cycle_graph(8), np.array([5, 0, 1, 2, 7, 4])
    settings = Settings(
        None, history=[], max_nodes=3, constraint=implied_constraint(**limit).name, **limit
    )
    search = Search(Network(Graph.from_networkx(graph), positions), settings, "power")
    scores = np.random.default_rng(0).standard_normal((50, 6)).astype(np.float32)
    weights = np.zeros((50, 8))
    weights[:, positions] = scores
    feasible = [
        list(nodes)
        for size in (1, 2, 3)
        for nodes in itertools.combinations(range(8), size)
        if graph.subgraph(nodes).size() <= limit.get("max_inner_edges", 9)
        and nx.cut_size(graph, nodes) <= limit.get("max_cut", 9)
    ]
    best = np.max([np.abs(weights[:, s].sum(axis=1)) / len(s) ** 0.5 for s in feasible], axis=0)
    assert_allclose(search(scores[:, None])[0], best, rtol=1e-4)


def test_the_fit_is_scikit_learns_ridge():
    x = HISTORY.to_numpy()[:300]
    breaks = np.arange(300) == 0
    z = Predictor.fit(x, breaks, Graph.from_networkx(RING)).residuals(x, breaks, 4)
    inputs = stats.zscore(x)[:-1, [4, 5, 6]]
    residual = x[1:, 5] - Ridge(0.01 * 299).fit(inputs, x[1:, 5]).predict(inputs)
    assert_allclose(z[1:, 5], residual / residual.std(), atol=1e-5)


def test_what_a_misreading_explains_is_a_least_squares_fit():
    phi = PHI * np.random.default_rng(1).random((12, 12))
    z = np.random.default_rng(0).standard_normal((6, 12))
    predictor = Predictor(sparse.csr_array(phi), 0 * UNITS, UNITS, 0 * UNITS, UNITS)
    errors = np.eye(4)[:, :, None] * np.eye(12)[5]  # one frame of sensor 5 at a time
    design = ((errors[:, 1:] - errors[:, :-1] @ phi.T) / UNITS).reshape(4, -1).T
    fitted = design @ np.linalg.lstsq(design, z[2:5].ravel())[0]
    (explained,) = predictor.explained_by_misreading(z, np.array([2]), np.array([5]), 3)
    assert explained == pytest.approx(fitted @ fitted, rel=1e-3)


def test_residuals_do_not_depend_on_where_chunks_end(monkeypatch):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((200, 12)) < 0.02, np.nan, states(rng.standard_normal((200, 12))))
    predictor, breaks = Predictor.known(sparse.csr_array(PHI), 1, x), np.arange(200) % 90 == 0
    whole = predictor.residuals(x, breaks, 4)
    assert_array_equal(np.isnan(whole), np.isnan(x) | breaks[:, None])
    monkeypatch.setattr("mcbench.monitoring.graph_monitor.predictor._CHUNK", 12 * 7)
    assert_allclose(predictor.residuals(x, breaks, 4), whole)


def test_normal_scores_follow_the_ranks():
    z = np.random.default_rng(0).standard_t(3, (2000, 70)).astype(np.float32)
    assert_allclose(_NormalScores(z)(z), stats.norm.ppf(stats.rankdata(z, axis=0) / 2001), atol=0.2)


def test_a_learned_graph_has_the_true_links():
    graph = learned(HISTORY.to_numpy(), NAMES).to_networkx()
    assert nx.utils.edges_equal(graph.edges, nx.power(RING, 2).edges)


def test_the_batadal_attacks_are_all_hit(shared_data):
    ics = shared_data / "ics"
    windows = mcbench.detect(
        ics / "BATADAL_dataset04.csv", history=ics / "BATADAL_dataset03.csv"
    ).windows
    attacks = pd.read_csv(ics / "BATADAL_dataset04_attacks.csv", parse_dates=["start", "end"])
    during = np.array(
        [(windows.end >= a.start) & (windows.start <= a.end) for a in attacks.itertuples()]
    )
    assert (during & windows.alarm.to_numpy()).any(axis=1).all()
    assert windows.alarm[during.any(axis=0)].mean() >= 0.43
    assert windows.alarm[~during.any(axis=0)].mean() <= 0.03
