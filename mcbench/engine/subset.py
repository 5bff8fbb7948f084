"""Subset simulation (Au and Beck) estimates the far tail of a statistic of standard normals.

Markov chains wander above a level. The share of their states that pass the next level is that
level's chance given this one, and the chains start again from such states. The chains form runs
that share only their levels, so the scatter between the runs measures the error.

The states stay on the device. Only a few numbers for each chain, such as its bin, reach the host.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mcbench.engine.devices import Hardware
from mcbench.engine.given import on_device
from mcbench.engine.random import Trials
from mcbench.engine.tally import Histogram
from mcbench.ops.arrays import barrier, floats, ints, take

RUNS = 16
LEVEL_STATES = 2**17
MAX_NORMALS = 2**20  # in a trial
KEPT_SHARE = 0.2  # of a level's states, that pass the next level

# A GPU gets no more chains: they would be too short to mix, and their states too large to store.
_CHAINS = (8 * RUNS, 256 * RUNS)
_STATE_NUMBERS = 2**23  # in all chains together, unless that leaves too few chains
_SAMPLED_STATES = 256 * RUNS  # of a level
_IDS = 2**24  # whole numbers that float32 holds
_NEW_ID_SHARE = 1 / 8  # of the moves
_ACCEPTED_SHARE, _SHORTEST_STEP = 0.35, 0.02
# Where the statistic has ties, few states may pass the next level. The chains then run for longer.
_LEAST_SHARE, _LONGEST_LEVEL = 0.05, 8

# A row holds a trial's normals and, last, its id, which sets the rest of its randomness.
States = Float[Array, "chains normals+1"]
Bins = Int[np.ndarray, " chains"]
BinsOf = Callable[[States], Bins]  # gives the bin of each state's statistic


class Chains(NamedTuple):
    """This holds each Markov chain's state and its bin. The chains of one run lie together."""

    states: States
    bins: Bins
    step: float = 1.0  # the share of new noise in a move, as a standard deviation

    @classmethod
    def blank(cls, hardware: Hardware, count: int, normals: int) -> "Chains":
        """Make chains that stand at zero. A move with a floor of 0 takes them to null trials."""
        states = hardware.replicate(np.zeros((count, normals + 1), np.float32))
        return cls(states, np.zeros(count, np.int32))

    def moved(self, bins_of: BinsOf, floor: int, rng: np.random.Generator) -> "Chains":
        """Move each Markov chain one random step, unless that takes its bin below `floor`.

        A proposal leaves the normals' law as it is, so it is taken if it stays on the level.
        """
        states, bins, step = self
        new_id = rng.random(len(bins)) < (_NEW_ID_SHARE if floor else 1)
        ids = floats(np.where(new_id, rng.integers(_IDS, size=len(bins)), -1))
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        proposed = _proposed(states, key, floats([math.sqrt(1 - step * step), step]), ids)
        new_bins = bins_of(proposed)
        refused = new_bins < floor
        if floor:  # a new id may be refused however short the step, so it has no say in that
            step *= math.exp(1 - refused[~new_id].mean() - _ACCEPTED_SHARE)
        step = min(max(step, _SHORTEST_STEP), 1)
        return Chains(proposed, new_bins, step).replaced(refused, states, bins)

    def replaced(self, chosen: Bool[np.ndarray, " chains"], states: States, bins: Bins) -> "Chains":
        """Return the chains, of which the chosen ones have taken these states and bins."""
        merged = _merged(states, self.states, chosen)
        return Chains(merged, np.where(chosen, bins, self.bins), self.step)


@on_device
def _proposed(states: States, key: Array, weights: Array, ids: Array) -> States:
    """Return a weighted sum of the states and new normals, with each new id that is not −1."""
    # One flat draw vectorises however few normals a state has.
    noise = Trials(key, jnp.arange(states.size, dtype=jnp.uint32)).normal(0, jnp.zeros(()))
    moved = weights[0] * states + weights[1] * barrier(noise).reshape(states.shape)
    return moved.at[:, -1].set(jnp.where(ids < 0, states[:, -1], ids))


@on_device
def _merged(states: States, others: States, chosen: Array) -> States:
    """Return the chosen rows of `states`, with those of `others` between them."""
    return jnp.where(chosen[:, None], states, others)


states_at = on_device(take)


def chain_count(normals: int) -> int:
    """Return how many chains fit the memory for trials of so many normals: a power of two."""
    count = int(np.clip(_STATE_NUMBERS // (normals + 1), *_CHAINS))
    return 1 << (count.bit_length() - 1)


def moving_seconds(hardware: Hardware, normals: int) -> float:
    """Time how long this hardware takes to move one state, apart from finding its bin."""
    timed = min(normals, _STATE_NUMBERS // _CHAINS[0])  # more would only take more memory
    chains, seconds = Chains.blank(hardware, chain_count(timed), timed), []
    for _ in range(3):  # the first compiles
        start = time.perf_counter()
        moved = chains.moved(lambda states: chains.bins, 0, np.random.default_rng(0))
        moved.states.block_until_ready()
        seconds.append(time.perf_counter() - start)
    return min(seconds) / len(chains.bins) * normals / timed


def expected_states(chance: float) -> int:
    """Return about how many states the chains must visit to reach a tail of this chance."""
    return math.ceil(math.log(chance) / math.log(KEPT_SHARE)) * LEVEL_STATES


class Visits:
    """This records the states that the chains visit on one level, and which pass the next floor.

    It keeps the bins of all, and for each chain one random state that passed.
    """

    def __init__(self, start: Chains, next_floor: int, wanted_states: int) -> None:
        """Start an empty record for chains that are to visit about `wanted_states` states."""
        self.next_floor, self.wanted_states = next_floor, wanted_states
        self.bins: list[Bins] = []
        self.passed = np.zeros(len(start.bins), int)
        self.kept = start

    @property
    def states(self) -> int:
        """Count the states that have been visited."""
        return len(self.bins) * len(self.passed)

    @property
    def too_few(self) -> bool:
        """Tell whether the chains have not yet visited enough states on this level.

        They need more where few states reach the next level.
        """
        few_passed = self.passed.sum() < _LEAST_SHARE * self.wanted_states
        return self.states < self.wanted_states * (_LONGEST_LEVEL if few_passed else 1)

    @property
    def passed_by_run(self) -> Int[np.ndarray, " runs"]:
        """Count, for each independent run of chains, the states that reached the next level."""
        return self.passed.reshape(RUNS, -1).sum(axis=1)

    def add(self, states: States, bins: Bins, rng: np.random.Generator) -> None:
        """Record each chain's current state as visited, and whether it reaches the next level."""
        self.bins.append(bins)
        passes = bins >= self.next_floor
        self.passed += passes
        replaces = passes & (rng.random(len(passes)) * self.passed < 1)
        self.kept = self.kept.replaced(replaces, states, bins)

    def below_next_floor(self) -> Histogram:
        """Return a histogram of the states that stayed below the next level, by bin and run.

        Its bins are coded as bin × RUNS + run.
        """
        bins = np.array(self.bins, np.int64).reshape(len(self.bins), RUNS, -1)
        codes = bins * RUNS + np.arange(RUNS)[:, None]
        return Histogram(*np.unique(codes[bins < self.next_floor], return_counts=True))

    def next_chains(self, step: float, rng: np.random.Generator) -> Chains:
        """Return the chains for the next level, started from states that reached it.

        Each takes a state of its own run, by systematic resampling. A run in which none passed
        counts for nothing from now on, and borrows from another.
        """
        totals = self.passed_by_run[:, None]
        size = len(self.passed) // RUNS
        offsets = (np.arange(size) + rng.random((RUNS, 1))) / size
        parents = np.searchsorted(self.passed.cumsum(), totals.cumsum()[:, None] - totals * offsets)
        parents = np.where(totals > 0, parents, self.passed.argmax()).ravel()
        return Chains(states_at(self.kept.states, ints(parents)), self.kept.bins[parents], step)


@dataclass(frozen=True)
class Levels:
    """This holds what the chains have counted on each level.

    Each level counts the bins from its floor up to the next.
    """

    floors: Int[np.ndarray, " levels+1"] = field(default_factory=lambda: np.zeros(1, int))
    states: Int[np.ndarray, " levels"] = field(default_factory=lambda: np.zeros(0, int))  # of a run
    passed: Int[np.ndarray, "levels runs"] = field(default_factory=lambda: np.zeros((0, RUNS), int))
    # The states that did not pass, under the code bin × RUNS + run.
    counted: Histogram = field(default_factory=lambda: Histogram.of(np.zeros(0)))

    @property
    def chances(self) -> Float[np.ndarray, "levels+1 runs"]:
        """Return each run's estimate of the chance to reach each level's lowest bin, its floor.

        The chances are given that the first floor is reached.
        """
        return np.cumprod(np.vstack([np.ones(RUNS), self.passed / self.states[:, None]]), axis=0)

    @property
    def bins(self) -> Int[np.ndarray, " bins"]:
        """Return, in ascending order, the bins in which the chains have counted states."""
        return np.unique(self.counted.bins // RUNS)

    def level_of(self, bins: np.ndarray) -> np.ndarray:
        """Return the level to which each bin belongs, as an index into `floors`."""
        return np.searchsorted(self.floors, bins, side="right") - 1

    def masses(self, bins: Int[np.ndarray, " bins"]) -> Float[np.ndarray, "bins+1 runs"]:
        """Return each run's estimate of the chance that the statistic falls in each bin.

        A last row holds the chance of reaching the last floor. The bins ascend, and include all
        that are occupied.
        """
        counted_bins, run = np.divmod(self.counted.bins, RUNS)
        level, chances = self.level_of(counted_bins), self.chances
        masses = np.zeros((len(bins) + 1, RUNS))
        share = self.counted.counts / self.states[level]
        masses[np.searchsorted(bins, counted_bins), run] = share * chances[level, run]
        masses[-1] = chances[-1]
        return masses


def climb(
    levels: Levels,
    chains: Chains,
    bins_of: BinsOf,
    rng: np.random.Generator,
    sample: Callable[[Chains], None] = lambda chains: None,
) -> tuple[Levels, Chains]:
    """Run the Markov chains one level further into the tail, as subset simulation does.

    Return the levels with the new one, and the chains that start the next. `sample` is shown the
    chains at even intervals, and sees as many states on every level.
    """
    interval = max(LEVEL_STATES // _SAMPLED_STATES, 1)
    ordered = np.sort(chains.bins)
    next_floor = max(ordered[int(len(ordered) * (1 - KEPT_SHARE))], ordered[0] + 1)
    visits = Visits(chains, next_floor, LEVEL_STATES)
    while visits.too_few:
        chains = chains.moved(bins_of, levels.floors[-1], rng)
        visits.add(chains.states, chains.bins, rng)
        if len(visits.bins) % interval == 0 and visits.states <= LEVEL_STATES:
            sample(chains)
    levels = Levels(
        np.append(levels.floors, next_floor),
        np.append(levels.states, visits.states // RUNS),
        np.vstack([levels.passed, visits.passed_by_run]),
        levels.counted.plus(visits.below_next_floor()),
    )
    return levels, visits.next_chains(chains.step, rng)
