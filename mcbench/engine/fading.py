"""Estimate the chance of a rare alarm in a second way: amplify part of the noise, and fade it.

Subset simulation follows the cause of the moderate alarms, and cannot see a rule that says nothing
until one reading is far out. Here the loudest group of a trial's normals, such as those of one
node, is amplified until such a rule fires often. The gain then falls to 1 in steps, while Markov
chains stay among the trials that still alarm. The shares that survive multiply to the chance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from scipy import special

from mcbench.engine.given import on_device
from mcbench.engine.subset import RUNS, Bins, BinsOf, Chains, States, Visits
from mcbench.ops.arrays import pytree, static

# A gain g is held as the fade 1 / g², in which the logarithm of the chance is about linear.
_FIRST_FADE, _FIRST_STRIDE, _SHORTEST_STRIDE = 1 / 64, 1 / 8, 1e-4
_SURVIVING_SHARES = (0.15, 0.45)  # of the chains, at which a step is halved or the next is doubled
_MOVES = 2  # for each state that is tried at the next gain
_NEGLIGIBLE = 0.03  # of the P_fa
# The total energy of an amplified trial is capped where it is so many times likelier than the P_fa.
_ENERGY_MARGIN = 10


@pytree
class Grouping:
    """A grouping divides a trial's normals into groups, such as those of each node.

    The normals form blocks of the shape [outer, groups, inner], one block after another. A group
    holds the normals that have its index on the middle axis, in any block.
    """

    blocks: tuple[tuple[int, int, int], ...] = static()

    @property
    def normals(self) -> int:
        """Return the number of normals in a trial."""
        return int(np.prod(self.blocks, axis=1).sum())

    def labels(self) -> Int[np.ndarray, " normals"]:
        """Return the group of each normal, counted from 0."""
        return np.concatenate([np.indices(block, np.int32)[1].ravel() for block in self.blocks])

    def loudness(self, states: States) -> Float[np.ndarray, " chains"]:
        """Return each state's loudness: the largest sum of squared normals in any one group."""
        return np.asarray(_loudness(states, self))

    def energies(self, states: States) -> Float[Array, "chains groups"]:
        """Add up the squares of each state's normals within each group."""
        most, start, sums = max(groups for _, groups, _ in self.blocks), 0, []
        for outer, groups, inner in self.blocks:
            normals = states[:, start : (start := start + outer * groups * inner)]
            squares = jnp.square(normals).reshape(-1, outer, groups, inner)
            sums.append(jnp.pad(squares.sum(axis=(1, 3)), ((0, 0), (0, most - groups))))
        return sum(sums[1:], sums[0])


@on_device
def _loudness(states: States, grouping: Grouping) -> Float[Array, " chains"]:
    """Return the energy of each state's loudest group."""
    return grouping.energies(states).max(axis=1)


@on_device
def _amplified(states: States, grouping: Grouping, gain: float, most_energy: float) -> States:
    """Return the states with their loudest group multiplied by the gain.

    Where that takes the total energy past `most_energy`, all is scaled down again. Otherwise a
    rule on the total energy would fire in every trial, and hide the others.
    """
    energies, scale = grouping.energies(states), jnp.ones(())
    if energies.shape[1] > 1:
        before = energies.sum(axis=1, keepdims=True)
        after = before + (gain**2 - 1) * energies.max(axis=1, keepdims=True)
        scale = jnp.sqrt(jnp.minimum(jnp.maximum(before, most_energy) / after, 1))
    labels = np.append(grouping.labels(), -1)  # the id belongs to no group, and stays as it is
    factors = jnp.where(labels == energies.argmax(axis=1)[:, None], gain * scale, scale)
    return jnp.where(labels < 0, states, factors * states)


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
        self, chains: Chains, step_states: int, rng: np.random.Generator
    ) -> tuple[Float[np.ndarray, " runs"], Chains] | None:
        """Estimate the chance of an alarm, by amplifying the noise and fading the gain back to 1.

        Return each run's estimate, and Markov chains among the alarms at a gain of 1. They start as
        the blank `chains`, and each step tries about `step_states` states. Return None once the
        chance is negligible.
        """
        fade, stride, floor = _FIRST_FADE, _FIRST_STRIDE, self.floor
        chances, visits = np.ones(RUNS), Visits(chains, floor, step_states)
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
        most_energy = float(special.chdtri(self.grouping.normals, chance))

        def bins_of(states: States) -> Bins:
            """Return the bin of each amplified state's statistic, or 0 if `counts` rejects it."""
            bins = self.bins_of(_amplified(states, self.grouping, fade**-0.5, most_energy))
            return np.where(self.counts(states), bins, 0)

        return bins_of
