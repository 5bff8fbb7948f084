"""Estimate the chance of a rare alarm in a second way: amplify part of the noise, and fade it.

Subset simulation follows the cause of the moderate alarms, and cannot see a rule that says nothing
until one reading is far out. Here the loudest group of a trial's normals, such as those of one
node, is amplified until such a rule fires often. The gain then falls to 1 in steps, while Markov
chains stay among the trials that still alarm. The shares that survive multiply to the chance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from mcbench.engine.subset import RUNS, Bins, BinsOf, Chains, States, Visits

# A gain g is held as the fade 1 / g², in which the logarithm of the chance is about linear.
_FIRST_FADE, _FIRST_STRIDE, _SHORTEST_STRIDE = 1 / 64, 1 / 8, 1e-4
_SURVIVING_SHARES = (0.15, 0.45)  # of the chains, at which a step is halved or the next is doubled
_MOVES = 2  # for each state that is tried at the next gain
_NEGLIGIBLE = 0.03  # of the P_fa
# The total energy of an amplified trial is capped where it is so many times likelier than the P_fa.
_ENERGY_MARGIN = 10


@dataclass(frozen=True)
class Grouping:
    """A grouping divides a trial's normals into groups, such as those of each node."""

    labels: Int[np.ndarray, " normals"]  # the group of each normal, counted from 0

    def loudness(self, states: States) -> Float[np.ndarray, " chains"]:
        """Return each state's loudness: the largest sum of squared normals in any one group."""
        return self._energies(states).max(axis=1)

    def amplified(self, states: States, gain: float, most_energy: float) -> States:
        """Return the states with their loudest group multiplied by the gain.

        Where that takes the total energy past `most_energy`, all is scaled down again. Otherwise a
        rule on the total energy would fire in every trial, and hide the others.
        """
        energies = self._energies(states)
        loudest = energies.argmax(axis=1)[:, None]
        scale = np.ones((len(states), 1), np.float32)
        if energies.shape[1] > 1:
            before = energies.sum(axis=1, keepdims=True)
            after = before + (gain**2 - 1) * np.take_along_axis(energies, loudest, axis=1)
            scale = np.sqrt(np.minimum(np.maximum(before, most_energy) / after, 1))
        amplified = states.copy()
        amplified[:, :-1] *= np.where(self.labels == loudest, gain * scale, scale)
        return amplified

    def _energies(self, states: States) -> Float[np.ndarray, "chains groups"]:
        """Add up the squares of each state's normals within each group."""
        squares = np.square(states[:, :-1])
        return squares if self._members is None else squares @ self._members

    @cached_property
    def _members(self) -> sparse.csr_array | None:
        """Return the [normals, groups] matrix that sums the groups; None if each normal is one."""
        normals = np.arange(len(self.labels))
        if np.array_equal(self.labels, normals):
            return None
        return sparse.csr_array((np.ones(len(normals), np.float32), (normals, self.labels)))


@dataclass(frozen=True)
class Fading:
    """This estimates the chance, about `pfa` or more, that the statistic reaches the bin `floor`.

    It may miss a cause that the grouping does not favour, so it errs only on the low side.
    """

    bins_of: BinsOf
    counts: Callable[[States], Bool[np.ndarray, " chains"]]  # the other states never alarm
    grouping: Grouping
    floor: int
    pfa: float

    def run(
        self, chains_count: int, step_states: int, rng: np.random.Generator
    ) -> tuple[Float[np.ndarray, " runs"], Chains] | None:
        """Estimate the chance of an alarm, by amplifying the noise and fading the gain back to 1.

        Return each run's estimate, and Markov chains among the alarms at a gain of 1. Each step
        tries about `step_states` states. Return None once the chance is negligible.
        """
        fade, stride, floor = _FIRST_FADE, _FIRST_STRIDE, self.floor
        normals, chances = len(self.grouping.labels), np.ones(RUNS)
        chains = Chains.independent(chains_count, normals, self._bins_at(fade), rng)
        visits = Visits(chains, floor, step_states)
        while visits.too_few:
            chains = chains.moved(self._bins_at(fade), 0, rng)
            visits.add(chains.states, chains.bins, rng)

        while True:
            chances *= visits.passed_by_run / (visits.states / RUNS)
            if chances.mean() < _NEGLIGIBLE * self.pfa:
                return None
            chains = visits.next_chains(chains.step, rng)
            if fade == 1:
                return chances, chains
            next_fade, stride = self._next_fade(chains.states, fade, stride)
            visits = Visits(chains, floor, step_states)
            while visits.too_few:
                for _ in range(_MOVES):
                    chains = chains.moved(self._bins_at(fade), floor, rng)
                visits.add(chains.states, self._bins_at(next_fade)(chains.states), rng)
            fade = next_fade

    def _next_fade(self, states: States, fade: float, stride: float) -> tuple[float, float]:
        """Choose how far to lower the gain next, so that a fair share of the states still alarm.

        Return the new fade, which is 1 once nothing is amplified, and the stride to try after it.
        """
        least, ample = _SURVIVING_SHARES
        while True:
            next_fade = min(fade + stride, 1)
            share = np.mean(self._bins_at(next_fade)(states) >= self.floor)
            if share >= least or stride < _SHORTEST_STRIDE:
                return next_fade, stride * (2 if share > ample else 1)
            stride = (next_fade - fade) / 2

    def _bins_at(self, fade: float) -> BinsOf:
        """Return a function that bins each state's statistic, after amplifying its loudest group.

        The gain is 1 / √fade, and the total energy is capped. A state that `counts` rejects gets
        bin 0, so it never alarms.
        """
        chance = min(_ENERGY_MARGIN * self.pfa, 0.5)
        most_energy = float(special.chdtri(len(self.grouping.labels), chance))

        def bins_of(states: States) -> Bins:
            """Return the bin of each amplified state's statistic, or 0 if `counts` rejects it."""
            bins = self.bins_of(self.grouping.amplified(states, fade**-0.5, most_energy))
            return np.where(self.counts(states), bins, 0)

        return bins_of
