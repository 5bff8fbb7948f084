"""Subset simulation (Au and Beck): the far tail of a statistic of standard normals.

Markov chains wander above a level. The share of their states that pass the next level is that
level's chance given this one, and the chains start again from such states. The chains form runs
that share only their levels, so the scatter between the runs measures the error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mcbench.engine.random import generator
from mcbench.engine.tally import Histogram, Tally

RUNS = 16
LEVEL_STATES = 2**17
MAX_NORMALS = 2**20  # in a trial
KEPT_SHARE = 0.2  # of a level's states, that pass the next level

_CHAINS = (8 * RUNS, 256 * RUNS)
_STATE_NUMBERS = 2**23  # in all chains together, unless that leaves too few chains
_IDS = 2**24  # whole numbers that float32 holds
_NEW_ID_SHARE = 1 / 8  # of the moves
_ACCEPTED_SHARE, _SHORTEST_STEP = 0.35, 0.02
# Where the statistic has ties, few states may pass the next level. The chains then run for longer.
_LEAST_SHARE, _LONGEST_LEVEL = 0.05, 8

# A row holds a trial's normals and, last, its id, which sets the rest of its randomness.
States = Float[np.ndarray, "chains normals+1"]
Bins = Int[np.ndarray, " chains"]


class Chains(NamedTuple):
    """Those of one run lie together."""

    states: States
    bins: Bins
    step: float = 1.0  # the share of new noise in a move, as a standard deviation


@dataclass(frozen=True)
class Levels:
    """What the chains have found. Each level counts the bins from its floor up to the next."""

    floors: Int[np.ndarray, " levels+1"] = field(default_factory=lambda: np.zeros(1, int))
    states: Int[np.ndarray, " levels"] = field(default_factory=lambda: np.zeros(0, int))  # of a run
    passed: Int[np.ndarray, "levels runs"] = field(default_factory=lambda: np.zeros((0, RUNS), int))
    counted: Histogram = field(
        default_factory=lambda: Histogram.of(np.zeros(0))
    )  # bin × RUNS + run

    @classmethod
    def of(cls, tally: Tally) -> "Levels":
        if not tally.trials:
            return cls()
        floors, states, passed = (tally.sums[n].astype(int) for n in ("floors", "states", "passed"))
        return cls(floors, states, passed, tally.histograms["levels"])

    @property
    def chances(self) -> Float[np.ndarray, "levels+1 runs"]:
        """Of reaching each floor."""
        return np.cumprod(np.vstack([np.ones(RUNS), self.passed / self.states[:, None]]), axis=0)

    def masses(self) -> tuple[Int[np.ndarray, " bins"], Float[np.ndarray, "bins runs"]]:
        """The occupied bins below the last floor, and the chance of each."""
        every, run = np.divmod(self.counted.bins, RUNS)
        level = np.searchsorted(self.floors, every, side="right") - 1
        bins, row = np.unique(every, return_inverse=True)
        masses = np.zeros((len(bins), RUNS))
        masses[row, run] = self.counted.counts * self.chances[level, run] / self.states[level]
        return bins, masses


def expected_states(chance: float) -> int:
    """About how many states it takes to come from certainty down to this chance."""
    return math.ceil(math.log(chance) / math.log(KEPT_SHARE)) * LEVEL_STATES


@dataclass(frozen=True)
class SubsetSimulation:
    bins_of: Callable[[States], Bins]  # the statistic's
    normals: int
    seed: int
    purpose: str

    def add_level(self, tally: Tally) -> Tally:
        """The tally holds all that is needed to go on, so an interruption leaves no trace."""
        levels, chains = Levels.of(tally), _stored_chains(tally)
        if chains is None or chains.states.shape[1] != self.normals + 1:
            levels, chains = Levels(), self._independent_chains()
        rng = generator(self.seed, self.purpose, len(levels.floors))
        floor = levels.floors[-1]
        ordered = np.sort(chains.bins)
        next_floor = max(ordered[int(len(ordered) * (1 - KEPT_SHARE))], ordered[0] + 1)

        visits = _Visits(chains, next_floor)
        while visits.too_few:
            chains = self._moved(chains, floor, rng)
            visits.add(chains, rng)
        levels = Levels(
            np.append(levels.floors, next_floor),
            np.append(levels.states, visits.states // RUNS),
            np.vstack([levels.passed, visits.passed.reshape(RUNS, -1).sum(axis=1)]),
            levels.counted.plus(visits.below()),
        )
        parents, copies = np.unique(_resampled(visits.passed, rng), return_inverse=True)
        sums = {"floors": levels.floors, "states": levels.states, "passed": levels.passed}
        return Tally(
            tally.trials + visits.states,
            histograms={"levels": levels.counted},
            sums={name: np.array(x, float) for name, x in (sums | {"step": [chains.step]}).items()},
            rows={
                # As integers, which a reader of the results can leave on the disk.
                "states": visits.kept_states[parents].view(np.int32),
                "bins": visits.kept_bins[parents],
                "copies": copies,
            },
        )

    def _independent_chains(self) -> Chains:
        count = int(np.clip(_STATE_NUMBERS // (self.normals + 1), *_CHAINS))
        count = 1 << (count.bit_length() - 1)
        rng = generator(self.seed, self.purpose, 0)
        states = rng.standard_normal((count, self.normals + 1), np.float32)
        states[:, -1] = rng.integers(_IDS, size=count)
        return Chains(states, self.bins_of(states))

    def _moved(self, chains: Chains, floor: int, rng: np.random.Generator) -> Chains:
        """A proposal leaves the normals' law as it is, so it is taken if it stays on the level."""
        states, bins, step = chains
        proposed = rng.standard_normal(states.shape, np.float32)
        proposed *= step
        proposed += math.sqrt(1 - step * step) * states
        new_id = rng.random(len(states)) < (_NEW_ID_SHARE if floor else 1)
        proposed[:, -1] = np.where(new_id, rng.integers(_IDS, size=len(states)), states[:, -1])
        found = self.bins_of(proposed)
        refused = found < floor
        proposed[refused] = states[refused]
        if floor:  # a new id may be refused however short the step, so it has no say in that
            step *= math.exp(1 - refused[~new_id].mean() - _ACCEPTED_SHARE)
        return Chains(proposed, np.where(refused, bins, found), min(max(step, _SHORTEST_STEP), 1))


class _Visits:
    """A level's states: all their bins, and for each chain a random one that passed."""

    def __init__(self, start: Chains, next_floor: int) -> None:
        self.next_floor = next_floor
        self.bins: list[Bins] = []
        self.passed = np.zeros(len(start.bins), int)
        self.kept_states, self.kept_bins = start.states.copy(), start.bins.copy()

    @property
    def states(self) -> int:
        return len(self.bins) * len(self.passed)

    @property
    def too_few(self) -> bool:
        few_passed = self.passed.sum() < _LEAST_SHARE * LEVEL_STATES
        return self.states < LEVEL_STATES * (_LONGEST_LEVEL if few_passed else 1)

    def add(self, chains: Chains, rng: np.random.Generator) -> None:
        self.bins.append(chains.bins)
        passes = chains.bins >= self.next_floor
        self.passed += passes
        kept = passes & (rng.random(len(passes)) * self.passed < 1)
        self.kept_states[kept], self.kept_bins[kept] = chains.states[kept], chains.bins[kept]

    def below(self) -> Histogram:
        bins = np.array(self.bins, np.int64).reshape(len(self.bins), RUNS, -1)
        codes = bins * RUNS + np.arange(RUNS)[:, None]
        return Histogram(*np.unique(codes[bins < self.next_floor], return_counts=True))


def _resampled(weights: np.ndarray, rng: np.random.Generator) -> Int[np.ndarray, " chains"]:
    """Each chain's parent, from its own run, by systematic resampling.

    A run with no weight counts for nothing from now on; it borrows parents to keep its shape.
    """
    runs = weights.reshape(RUNS, -1)
    size = runs.shape[1]
    totals = runs.sum(axis=1, keepdims=True)
    places = totals.cumsum()[:, None] - totals * (np.arange(size) + rng.random((RUNS, 1))) / size
    parents = np.searchsorted(weights.cumsum(), places)
    return np.where(totals > 0, parents, weights.argmax()).ravel()


def _stored_chains(tally: Tally) -> Chains | None:
    if not tally.trials:
        return None
    rows, copies = tally.rows, tally.rows["copies"]
    step = float(tally.sums["step"][0])
    return Chains(rows["states"].view(np.float32)[copies], rows["bins"][copies], step)
