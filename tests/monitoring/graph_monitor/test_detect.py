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
from mcbench.monitoring.graph_monitor.history import blank_wild
from mcbench.monitoring.graph_monitor.network import Network, strongest_pairs
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.predictor import Predictor
from mcbench.monitoring.graph_monitor.relations import RIDGE, Relations
from mcbench.monitoring.graph_monitor.series import run_lengths, window_sums
from mcbench.monitoring.graph_monitor.sets import SuspectSets
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.monitoring.graph_monitor.tones import tone_power
from tests.helpers.sensor_ring import HISTORY, NAMES, PHI, RING, UNITS, recording, states


def test_false_alarms_and_false_events_are_as_promised():
    result = mcbench.detect(recording(20_000, 1), RING, HISTORY, pfa=0.05)
    assert 0.025 < result.windows.alarm.mean() < 0.06
    assert len(result.events) / (20_000 / 24) == pytest.approx(result.false_events_per_day, rel=0.4)


def test_an_attack_is_one_event_with_its_nodes_and_how_far_their_readings_moved():
    readings = recording(200, 2, {2: 4, 7: 4})
    result = mcbench.detect(readings, RING, HISTORY, pfa=0.002)
    (event,) = result.events.itertuples()
    assert readings.index[97] <= event.start <= readings.index[100]
    # The readings take some frames to return to their range.
    assert readings.index[129] <= event.end <= readings.index[136]
    offsets = dict(zip(event.suspects, event.offsets, strict=True))
    moved = (readings[100:130].median() - readings[90:100].median())[["s2", "s7"]]
    assert offsets == pytest.approx(moved.to_dict(), rel=0.1)
    assert_allclose(result.nodes.sigma, UNITS, rtol=0.1)
    assert len(result.windows) == 200 - 4


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_smallest_error_in_a_reading_is_caught_as_often_as_stated():
    monitor, readings = mcbench.Monitor.fit(HISTORY, RING), recording(600, 3)
    result = monitor.detect(readings[:0])
    in_sigmas = result.smallest_offset[1] * result.nodes.sigma
    for errors in (result.nodes.smallest_offset, in_sigmas):
        caught = [
            mcbench.Monitor(monitor.model, []).update(readings + errors[at] * np.eye(12)[at]).alarm
            for at in range(12)
        ]
        assert np.mean(caught) == pytest.approx(0.8, abs=0.08)


def test_the_printed_rate_shows_a_history_that_changes_after_the_fit():
    history = HISTORY.copy()
    history.iloc[4000:] = 1000 + 1.5 * (history.iloc[4000:] - 1000)
    assert mcbench.detect(recording(50, 1), RING, history).false_alarm_rate > 0.05


def test_gaps_are_listed_and_raise_no_more_alarms():
    readings, rng = recording(6000, 5), np.random.default_rng(0)
    clean = mcbench.detect(readings, RING, HISTORY, pfa=0.05).windows.alarm.mean()
    for start in rng.integers(6000, size=400):
        readings.iloc[start : start + 12, rng.integers(1, 12)] = np.nan
    result = mcbench.detect(readings, RING, HISTORY, pfa=0.05)
    assert result.windows.alarm.mean() < 1.2 * clean
    assert_array_equal(result.nodes.missing, readings.isna().sum())
    assert any("Gaps" in note and "s1" in note for note in result.notes)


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


@pytest.mark.slow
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


def test_phi_as_a_data_frame_with_reordered_numeric_ids_gives_the_alarms_of_its_file(tmp_path):
    rng, ids = np.random.default_rng(0), [30, 4, 17, 9, 100, 2]
    phi = pd.DataFrame(0.9 * np.roll(np.eye(6), 1, axis=0) * rng.uniform(0.7, 1, 6), ids, ids)
    x = rng.standard_normal((400, 6))
    for frame in range(1, 400):
        x[frame] += phi.to_numpy() @ x[frame - 1]
    phi.sort_index().to_csv(tmp_path / "phi.csv")
    from_file, *from_frames = (
        mcbench.detect(pd.DataFrame(x, columns=ids), phi=source, sigma=1, pfa=0.02).windows
        for source in (
            tmp_path / "phi.csv",
            phi.sort_index(),
            pd.read_csv(tmp_path / "phi.csv", index_col=0),
        )
    )
    assert from_file.alarm.mean() < 0.05
    for windows in from_frames:
        assert_array_equal(windows.p_value, from_file.p_value)


def test_a_wrong_sigma_is_pointed_out():
    x = states(np.random.default_rng(6).standard_normal((500, 12)))
    (note,) = mcbench.detect(x, phi=PHI, sigma=0.5, pfa=0.02).notes
    assert "not sigma = 0.5" in note


@pytest.mark.parametrize(
    ("options", "feasible"),
    [
        ({}, lambda graph, nodes: True),
        ({"constraint": "spread", "max_inner_edges": 0}, lambda g, n: not g.subgraph(n).size()),
        ({"constraint": "clustered", "max_cut": 2}, lambda g, n: nx.cut_size(g, n) <= 2),
        ({"constraint": "connected"}, lambda g, n: nx.is_connected(g.subgraph(n))),
    ],
)
def test_the_best_set_is_that_of_brute_force_with_nodes_that_have_no_sensor(options, feasible):
    graph, positions = nx.cycle_graph(8), np.array([5, 0, 1, 2, 7, 4])
    sets = SuspectSets(
        Network(Graph.from_networkx(graph), positions), DetectSettings(max_nodes=3, **options)
    )
    scores = np.random.default_rng(0).standard_normal((50, 6)).astype(np.float32)
    weights = np.zeros((50, 8))
    weights[:, positions] = scores
    every = (list(nodes) for size in (1, 2, 3) for nodes in itertools.combinations(range(8), size))
    values = [
        np.abs(weights[:, s].sum(axis=1)) / len(s) ** 0.5 for s in every if feasible(graph, s)
    ]
    assert_allclose(sets.best(scores)[0], np.max(values, axis=0), rtol=1e-4)


def test_the_distance_is_that_of_the_readings_present_with_their_rounding():
    rng = np.random.default_rng(0)
    y = stats.zscore(states(rng.standard_normal((400, 12))))
    relations = Relations.fit(y, np.arange(400) == 0, [np.arange(12)], lags=2)
    stacks = np.hstack([y[:-2], y[1:-1], y[2:]])
    errors = np.outer(np.arange(20) >= 8, rng.random(12))
    gappy = np.where(rng.random((22, 12)) < 0.1, np.nan, y[:22])
    for frame, distance in enumerate(relations(gappy, errors)[0][:, 0]):
        covariance = stacks.T @ stacks / 398 + np.diag(np.tile(RIDGE + errors[frame], 3))
        x = gappy[frame : frame + 3].ravel()
        seen = ~np.isnan(x)
        squared = x[seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], x[seen])
        assert distance**2 == pytest.approx(squared / seen.sum(), rel=1e-5)


def test_a_tone_has_its_variance_and_noise_much_less():
    frames = np.random.default_rng(0).standard_normal((60, 10)).astype(np.float32)
    frames[:, 7] = 3 + 2 * np.cos(2 * np.pi * np.arange(60) / 6 + 1)
    power = tone_power(frames)
    assert_allclose(power[:, 7], 2, rtol=1e-4)
    assert np.delete(power, 7, axis=1).max() < 1


def test_window_sums_and_run_lengths_are_those_of_pandas():
    x = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 3)))
    for length in range(1, 14):
        assert_allclose(window_sums(x.to_numpy(), length), x.rolling(length).sum().dropna())
    flags = (x[0] > -0.5).to_numpy()
    expected = pd.Series(flags).groupby((~flags).cumsum()).cumsum().to_numpy()
    for cut in range(1, 40):
        assert_array_equal(
            run_lengths(flags[cut:, None], expected[[cut - 1]])[:, 0], expected[cut:]
        )


def test_the_fit_is_scikit_learns_ridge():
    x = HISTORY.to_numpy()[:300]
    breaks = np.arange(300) == 0
    predictor = Predictor.fit(x, breaks, Graph.from_networkx(RING))
    z = predictor.residuals(x, breaks, 4, predictor.start())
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


def test_normal_scores_follow_the_ranks():
    z = np.random.default_rng(0).standard_t(3, (2000, 70)).astype(np.float32)
    assert_allclose(
        NormalScores.fit(z)(z), stats.norm.ppf(stats.rankdata(z, axis=0) / 2001), atol=0.2
    )


def test_a_learned_graph_has_the_true_links():
    graph = Graph.from_pairs(12, strongest_pairs(HISTORY.to_numpy()), NAMES).to_networkx()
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
    assert windows.alarm[during.any(axis=0)].mean() >= 0.78
    assert windows.alarm[~during.any(axis=0)].mean() <= 0.022
