"""The search for a tail, on statistics of standard normals whose tails have closed forms."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

from mcbench.engine import fading, subset, tail_search
from mcbench.engine.binning import Binning
from mcbench.engine.devices import Hardware
from mcbench.engine.fading import Grouping
from mcbench.engine.tail_search import TailSearch, next_step
from mcbench.engine.tail_state import TailState
from mcbench.engine.tally import Tally
from mcbench.results.tail import Tail

BINNING = Binning.of(0, 1)
EDGES = BINNING.edges(np.arange(1, BINNING.count))
FRAMES, NODES = 3, 6
READINGS = FRAMES * NODES
above = stats.norm.sf


@pytest.fixture(autouse=True)
def short_levels(monkeypatch):
    """A quarter of the states, and so twice the error."""
    monkeypatch.setattr(subset, "LEVEL_STATES", subset.LEVEL_STATES // 4)


def searched(statistic, blocks, pfas, seed=0, tally=None):
    def bins_of(states):
        states = np.asarray(states)
        return np.searchsorted(EDGES, statistic(states[:, :-1], states[:, -1]), side="right")

    def is_known():
        return Tail.of(TailState.of(tally), BINNING).reach <= min(pfas)

    groupings, tally = [Grouping((block,)) for block in blocks], tally or Tally()
    search = TailSearch(Hardware.choose("cpu"), bins_of, groupings, seed, "tail")
    while (step := next_step(TailState.of(tally), pfas, is_known)) is not None:
        tally = search.take(step, tally)
    return tally


def tail_of(statistic, normals, pfa, seed=0):
    return Tail.of(TailState.of(searched(statistic, [(1, normals, 1)], [pfa], seed)), BINNING)


def tail_of_rules(rules, pfas, seed=0):
    def statistic(normals, ids):
        return np.max([rule(normals.reshape(-1, FRAMES, NODES)) for rule, _ in rules], axis=0)

    blocks = (1, READINGS, 1), (FRAMES, NODES, 1), (1, FRAMES, NODES), (1, 1, READINGS)
    return Tail.of(TailState.of(searched(statistic, blocks, pfas, seed)), BINNING)


def assert_real_rates(rules, seed=0):
    tail, pfas = tail_of_rules(rules, [1e-9, 1e-12], seed), 10.0 ** -np.arange(4, 13)
    threshold = tail.threshold(pfas).value
    ratio = sum(survival(threshold) for _, survival in rules) / pfas
    assert tail.serves(pfas).all() and (ratio > 1 / 1.6).all() and (ratio < 1.6).all(), ratio


# Each rule comes with the chance that it reaches a level.
SUM = lambda z: z.sum(axis=(1, 2)) / READINGS**0.5, above
ENERGY = lambda z: (z**2).sum(axis=(1, 2)) / 6 - 3, lambda t: stats.chi2.sf(6 * t + 18, READINGS)
WEIGHTS = np.array([1, -1, 2, 0, -1, 1]) / 8**0.5
SECOND_RULES = {
    "any reading": (
        lambda z: 30 * (np.abs(z).max(axis=(1, 2)) - 6),
        lambda t: 2 * READINGS * above(6 + t / 30),
    ),
    "any node's energy": (
        lambda z: 5 * ((z**2).sum(axis=1).max(axis=1) - 42),
        lambda t: NODES * stats.chi2.sf(42 + t / 5, FRAMES),
    ),
    "one node's step": (
        lambda z: 30 * ((z[:, 1, 3] - z[:, 0, 3]) / 2**0.5 - 5.5),
        lambda t: above(5.5 + t / 30),
    ),
    "one frame's pattern": (
        lambda z: 30 * (z[:, 0] @ WEIGHTS - 5.5),
        lambda t: above(5.5 + t / 30),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((SUM, second) for second in SECOND_RULES),
        (ENERGY, "one node's step"),
        (ENERGY, "one frame's pattern"),
    ],
)
def test_a_second_rule_counts_at_every_pfa(first, second):
    assert_real_rates([first, SECOND_RULES[second]])


@pytest.mark.slow
def test_three_rules_add_up():
    assert_real_rates([SUM, SECOND_RULES["any reading"], SECOND_RULES["one frame's pattern"]])


def test_a_flag_gives_the_chains_nothing_to_climb_and_is_found():
    flag = lambda z: np.where(np.abs(z).max(axis=(1, 2)) > 6.8, 50, -50), None
    tail = tail_of_rules([SUM, flag], [1e-12])
    assert tail.serves(1e-12) and 50 < tail.threshold(1e-12).value < 50.1
    assert tail.rate(40).value == pytest.approx(2 * READINGS * above(6.8), rel=0.3, abs=0)


def test_too_many_causes_leave_no_threshold(monkeypatch):
    monkeypatch.setattr(tail_search, "MAX_CAUSES", 0)
    assert not tail_of_rules([SUM, SECOND_RULES["any reading"]], [1e-9]).serves([1e-5, 1e-9]).any()


def test_a_tail_that_was_never_checked_opens_and_is_run_again():
    def statistic(normals, ids):
        return normals[:, 0]

    checked = searched(statistic, [(1, 1, 1)], [1e-5])
    sums = {name: checked.sums[name] for name in ("floors", "states", "passed", "step")}
    released = replace(checked, sums=sums, rows={})
    assert Tail.of(TailState.of(released), BINNING).serves(1e-5)
    again = searched(statistic, [(1, 1, 1)], [1e-5], tally=released)
    assert again.trials == 2 * checked.trials and TailState.of(again).checked == (1e-5,)


@pytest.mark.slow
def test_the_interval_covers_the_truth():
    truth, covered = stats.norm.isf(1e-6), 0
    for seed in range(20):
        _, low, high = tail_of(lambda x, ids: x.sum(axis=1) / 2, 4, 1e-6, seed).threshold(1e-6)
        covered += low <= truth <= high
        assert high - low < 0.1
    assert covered >= 17


def test_a_mode_that_is_rare_at_first_takes_over():
    """One id in 16 has wider noise, which is nearly all of the far tail."""
    tail = tail_of(lambda x, ids: x[:, 0] * np.where(ids % 16 == 0, 1.2, 1), 1, 1e-12)
    real = above(tail.threshold(1e-12).value / np.array([1.2, 1])) @ [1 / 16, 15 / 16]
    assert real == pytest.approx(1e-12, rel=0.2, abs=0)


def test_a_statistic_that_stops_rising_ends_the_tail():
    tail = tail_of(lambda x, ids: np.minimum(x[:, 0], 3), 1, 1e-12)
    assert tail.ended and 1e-12 < tail.lowest_pfa < 1e-5
    assert tail.rate(3).value == pytest.approx(above(3), rel=0.1)
    assert tail.rate(tail.threshold(1e-4).value).value == 0


def test_moves_keep_the_law_above_a_floor_and_leave_the_states_on_the_device():
    def bins_of(states):
        assert isinstance(states, jax.Array) and states.dtype == np.float32
        return (np.asarray(states)[:, 0] > 1).astype(int)

    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        chains = subset.Chains.blank(Hardware.choose("cpu"), 4096, 3).moved(bins_of, 0, rng)
        visits = subset.Visits(chains, 1, 4096)
        visits.add(chains.states, chains.bins, rng)
        chains = visits.next_chains(1.0, rng)
        for _ in range(100):
            chains = chains.moved(bins_of, 1, rng)
    first, second, third, ids = np.asarray(chains.states).T
    assert stats.kstest(first, stats.truncnorm(1, np.inf).cdf).pvalue > 0.01
    assert stats.kstest((second + third) / 2**0.5, stats.norm.cdf).pvalue > 0.01
    assert (ids % 1 == 0).all() and stats.kstest(ids / 2**24, stats.uniform.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("blocks", "labels"),
    [
        (((1, 3, 2), (1, 2, 1)), [0, 0, 1, 1, 2, 2, 0, 1]),
        (((3, 2, 1), (2, 1, 1)), [0, 1, 0, 1, 0, 1, 0, 0]),
    ],
)
def test_the_loudest_group_is_amplified_across_blocks(blocks, labels):
    values = np.random.default_rng(0).standard_normal((64, 9), np.float32)
    states, grouping = Hardware.choose("cpu").replicate(values), Grouping(blocks)
    energies = np.array([np.bincount(labels, row[:-1] ** 2) for row in values])
    np.testing.assert_allclose(grouping.loudness(states), energies.max(axis=1), rtol=1e-5)
    gains = np.where(np.array([*labels, -1]) == energies.argmax(axis=1)[:, None], 3, 1)
    np.testing.assert_allclose(fading._amplified(states, grouping, 3.0, 1e9), gains * values, 1e-6)
    capped = np.asarray(fading._amplified(states, grouping, 3.0, 0.0))
    np.testing.assert_allclose((capped[:, :-1] ** 2).sum(axis=1), energies.sum(axis=1), rtol=1e-5)
    assert (capped[:, -1] == values[:, -1]).all()


def test_bins_reach_the_thresholds_of_heavy_tails():
    values = np.geomspace(1, 1e16, 200, dtype=np.float32)
    bins = np.asarray(BINNING(values))
    low, high = BINNING.edges(bins), BINNING.edges(bins + 1)
    assert (low <= values * (1 + 1e-6)).all() and (values < high).all()
    assert (high / low < 1.005).all()
