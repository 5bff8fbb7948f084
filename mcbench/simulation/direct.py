"""The direct route: with white noise and a known Φ, the residuals are o + n and need no trajectory.

Each node's weight is drawn from its own law, and frames, where a detector needs them, are drawn
given that weight. All detectors so see the same noise, and most never pay for the frames.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from mcbench.arrays import Table, pytree, static
from mcbench.engine.random import Trials
from mcbench.simulation.attacks import Attack
from mcbench.simulation.residuals import Frames, Residuals

_WEIGHTS, _FRAMES = 0, 1  # streams


@pytree
class Direct:
    attacked: Table  # [rows] every node that is attacked in some frame; filled up with `nodes`
    outliers: Table  # [rows, frames], in units of σ
    nodes: int = static()
    model: str = static()  # the attack model, whose weights are drawn first

    @classmethod
    def of(cls, attack: Attack, sigma: float, nodes: int, model: str, rows: int) -> "Direct":
        """With an infinite σ, the null. `rows` fixes the shape, whichever nodes were drawn."""
        return cls(*attack.by_node(attack.outliers / sigma, nodes, rows), nodes, model)

    @property
    def frames(self) -> int:
        return self.outliers.shape[1]

    def footprint(self, needs_frames: bool) -> int:
        return self.nodes * (2 * self.frames if needs_frames else 1)

    def __call__(self, trials: Trials) -> Residuals:
        if self.model == "constant":
            return _GivenSums(self, trials)
        if self.model == "varying":
            return _GivenEnergies(self, trials)
        return Frames(trials, self.add_outliers(self.white(trials, jnp.arange(self.nodes))))

    def white(self, trials: Trials, nodes: Array) -> Array:
        return trials.normal(_FRAMES, nodes[:, None] * self.frames + jnp.arange(self.frames))

    def add_outliers(self, noise: Array) -> Array:
        return noise.at[self.attacked].add(self.outliers[:, :, None], mode="drop")


@dataclass(frozen=True)
class _GivenSums:
    source: Direct
    trials: Trials

    def sums(self) -> Array:
        shift = self.source.outliers.sum(axis=1, keepdims=True) / self.source.frames**0.5
        return self._noise_sums().at[self.source.attacked].add(shift, mode="drop")

    def frames(self) -> Array:
        white = self.source.white(self.trials, jnp.arange(self.source.nodes))
        level = self._noise_sums() / self.source.frames**0.5 - white.mean(axis=1)
        return self.source.add_outliers(white + level[:, None])

    def energies(self) -> Array:
        return Frames(self.trials, self.frames()).energies()

    def _noise_sums(self) -> Array:
        return self.trials.normal(_WEIGHTS, jnp.arange(self.source.nodes))


@dataclass(frozen=True)
class _GivenEnergies:
    source: Direct
    trials: Trials

    def energies(self) -> Array:
        attacked = self._noise(self.source.attacked) + self.source.outliers[:, :, None]
        clean = self._noise_energies(jnp.arange(self.source.nodes))
        return clean.at[self.source.attacked].set(jnp.square(attacked).sum(axis=1), mode="drop")

    def frames(self) -> Array:
        return self.source.add_outliers(self._noise(jnp.arange(self.source.nodes)))

    def sums(self) -> Array:
        return Frames(self.trials, self.frames()).sums()

    def _noise_energies(self, nodes: Array) -> Array:
        return self.trials.chi_square(_WEIGHTS, nodes, self.source.frames)

    def _noise(self, nodes: Array) -> Array:
        white = self.source.white(self.trials, nodes)
        length = jnp.maximum(jnp.square(white).sum(axis=1), 1e-30)
        return white * jnp.sqrt(self._noise_energies(nodes) / length)[:, None]
