"""The likelihood-ratio test, and the search for the strength that a detector needs."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import optimize, special, stats

import mcbench
from mcbench.detectors import bayes
from tests.helpers.brute_force import all_sets


@pytest.mark.slow
@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("attack", ["constant", "random"])
def test_it_is_the_sum_over_the_sets_written_out(attack, listed, tmp_path, monkeypatch):
    graph = nx.cycle_graph(9)
    monkeypatch.setattr(bayes, "MOST_SETS", 1000 if listed else 1)
    limits = {"max_nodes": 3, "max_inner_edges": 0}
    sets = all_sets(graph, 3, limits) if listed else list(itertools.combinations(graph, 3))
    inside = np.array([np.isin(range(9), nodes) for nodes in sets], float)

    def by_hand(z):
        if attack == "constant":
            sums = z.sum(axis=1) * 1.5**0.5
            logs = np.hstack([(sign * sums - 3) @ inside.T for sign in (1, -1)])
        else:
            energy = np.square(z).sum(axis=1)
            logs = (stats.ncx2.logpdf(energy, 4, 6) - stats.chi2.logpdf(energy, 4)) @ inside.T
        posterior = special.softmax(logs, axis=1) @ np.resize(inside, (logs.shape[1], 9))
        return special.logsumexp(logs, axis=1), np.where(posterior > 0.5, np.arange(9), -1)

    settings = {"graph": graph, "attack": attack, "snr": 1.5, "trials": 1000, "out": tmp_path}
    table = mcbench.run(detectors=["bayes", by_hand], **settings, **limits)
    assert table.standing[0] == ("optimum" if listed else "conflicts ignored")
    ours, theirs = (rows for _, rows in mcbench.load_trials(tmp_path).groupby("detector"))
    ours, theirs = (rows.sort_values(["onr", "trial"]) for rows in (ours, theirs))
    np.testing.assert_allclose(ours.statistic, theirs.statistic, atol=1e-3)
    assert np.mean(ours.named.to_numpy() == theirs.named.to_numpy()) > 0.998


@pytest.mark.parametrize("degrees", [1, 4, 40, 2048])
def test_the_ratio_of_an_energy_holds_for_any_number_of_frames(degrees):
    x = np.array([0, 1e-3, 1, 30, 300])
    expected = np.log(special.hyp0f1(degrees / 2, x**2 / 4))
    np.testing.assert_allclose(bayes._log_mean_over_directions(x, degrees), expected, atol=1e-4)


@pytest.mark.slow
def test_it_has_the_known_power_with_no_graph_constraint():
    table = mcbench.run(constraint="size", detectors="bayes", onr=[0.1, 0.2], trials=40_000)
    assert (table.standing == "optimum").all()
    np.testing.assert_allclose(table.pd, [0.45, 0.93], atol=0.02)
    np.testing.assert_allclose(table.error, [3.55, 1.83], atol=0.04)


def test_the_search_brackets_the_needed_strength_and_repeats_nothing(tmp_path, monkeypatch):
    settings = {"needed": 0.9, "detectors": "energy", "attack": "varying", "out": tmp_path}
    table = mcbench.run(**settings)
    level = stats.chi2.isf(0.01, 200)
    truth = optimize.brentq(lambda snr: stats.ncx2.sf(level, 200, 20 * snr) - 0.9, 1, 20)
    below, above = table.snr[table.trials == table.trials.max()].iloc[[0, -1]]
    assert 0.99 * below < truth < 1.01 * above < 1.2 * below
    monkeypatch.setattr(mcbench.engine.runner.Runner, "run", None)
    assert set(mcbench.run(**settings).snr) <= set(table.snr)
