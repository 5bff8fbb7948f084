"""The direct route: with white noise and a known Φ, the residuals are o + n and need no trajectory.

Each node's weight is drawn from its own law, and frames, where a detector needs them, are drawn
given that weight. All detectors so see the same noise, and most never pay for the frames.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from mcbench.engine.random import Trials
from mcbench.ops.arrays import Operand, barrier, floats, pytree, static
from mcbench.ops.top import Top, heaviest_of_few
from mcbench.simulation import streams
from mcbench.simulation.attacks import Attack
from mcbench.simulation.clean import Clean
from mcbench.simulation.laws import ChiSquare, Normal
from mcbench.simulation.residuals import Reads, Residuals, over_frames

_SPARE_RANKS, _MOST_RANKS = 9, 32  # enough for the widest shortlist


@pytree
class Direct:
    clean: Clean
    outliers: Float[Operand, "width frames"]  # in units of σ, on the nodes that `clean` leaves out
    model: str = static()  # the attack model, whose weights are drawn first

    @classmethod
    def of(
        cls, attack: Attack, sigma: float, nodes: int, model: str, width: int, ranked: bool
    ) -> "Direct":
        """With an infinite σ, the null. `width` fixes the shape, however many nodes were drawn.

        `ranked` draws the heaviest nodes first, unless they are most of the graph.
        """
        frames, width = len(attack.members), min(width, nodes)
        members, outliers = attack.filled_up(width)
        degrees = frames if model == "varying" else 1
        law = Normal.standard() if model == "constant" else ChiSquare.of(degrees)
        ranks = width + _SPARE_RANKS
        ranked = ranked and ranks <= _MOST_RANKS and ranks * law.ends < nodes - width
        apart = members if model == "moving" else members[:, :1]
        if sigma == np.inf:
            apart = np.full_like(apart, nodes)
        return cls(Clean(law, apart, nodes, ranks * ranked), floats(outliers / sigma), model)

    @property
    def frames(self) -> int:
        return self.outliers.shape[1]

    def has_ranked(self, reads: Reads) -> bool:
        return reads.model == self.model and 0 < reads.heaviest < self.clean.ranks

    def footprint(self, reads: Reads) -> int:
        if self.has_ranked(reads):
            return 0
        weights_alone = reads.model == self.model != "moving"
        return self.clean.nodes * (1 if weights_alone else 2 * self.frames)

    def __call__(self, trials: Trials) -> Residuals:
        return _GIVEN[self.model](self, trials)


@dataclass(frozen=True)
class _Given(Residuals):
    """Residuals given one model's weights, which have a column for each frame under `moving`."""

    source: Direct
    trials: Trials

    def attacked(self) -> Array:
        """[width, columns, trials] weights of the nodes that `clean` leaves out."""
        raise NotImplementedError

    def heaviest(self, reads: Reads) -> Top | None:
        if not self.source.has_ranked(reads):
            return None
        clean = self.source.clean
        weights, nodes = barrier(clean.heaviest(self.trials, reads.heaviest + 1))

        def under_attack() -> Top:
            attacked = barrier(self.attacked() * clean.signs)
            apart = jnp.broadcast_to(clean.apart[..., None], attacked.shape)
            both = jnp.concatenate([weights, attacked]), jnp.concatenate([nodes, apart])
            return heaviest_of_few(*both, reads.heaviest)

        def under_the_null() -> Top:
            return Top(weights[:-1], nodes[:-1], weights[-1])

        return lax.cond(clean.apart[0, 0] < clean.nodes, under_attack, under_the_null)

    def weights(self) -> Array:
        return self.with_attacked(self.source.clean.every(self.trials), self.attacked())

    def with_attacked(self, every: Array, attacked: Array) -> Array:
        return every.at[self.source.clean.apart, np.arange(every.shape[1])].set(
            attacked, mode="drop"
        )

    def along(self) -> Array:
        """[width, columns, trials] normals for the nodes that `clean` leaves out."""
        apart = self.source.clean.apart
        return self.trials.normal(streams.ALONG, jnp.arange(apart.size).reshape(apart.shape))

    def places(self, nodes: Operand | None = None) -> Array:
        nodes = jnp.arange(self.source.clean.nodes)[:, None] if nodes is None else nodes
        return nodes * self.source.frames + jnp.arange(self.source.frames)


class _GivenSums(_Given):
    def attacked(self) -> Array:
        shift = self.source.outliers.sum(axis=1) / self.source.frames**0.5
        return self.along() + shift[:, None, None]

    def sums(self) -> Array:
        return self.weights()[:, 0]

    def frames(self) -> Array:
        white = self.trials.normal(streams.FRAMES, self.places())
        z = white.at[self.source.clean.apart[:, 0]].add(
            self.source.outliers[..., None], mode="drop"
        )
        return z + (self.weights() / self.source.frames**0.5 - over_frames(z) / self.source.frames)


class _GivenEnergies(_Given):
    """An attacked node's noise is a normal along its outliers, and a chi-square across them."""

    def attacked(self) -> Array:
        return jnp.square(self._shifted()) + self._across()

    def energies(self) -> Array:
        return self.weights()[:, 0]

    def frames(self) -> Array:
        outliers = self.source.outliers[..., None]
        direction = _scaled(jnp.where(outliers.any(axis=1, keepdims=True), outliers, 1), 1)
        across = self.trials.normal(streams.FRAMES, self.places(self.source.clean.apart))
        for _ in range(2):  # once leaves rounding errors where a draw is nearly along them
            across -= direction * (across * direction).sum(axis=1, keepdims=True)
        white = self.trials.normal(streams.FRAMES, self.places())
        clean = _scaled(white, self.source.clean.every(self.trials))
        attacked = direction * self._shifted() + _scaled(across, self._across())
        return self.with_attacked(clean, attacked)

    def _shifted(self) -> Array:
        return self.along() + jnp.linalg.norm(self.source.outliers, axis=1)[:, None, None]

    def _across(self) -> Array:
        rows, frames = jnp.arange(len(self.source.outliers))[:, None], self.source.frames
        one = self.trials.normal_and_square(streams.ALONG, rows)[1]
        return (
            0 * one
            if frames == 1
            else one + self.trials.chi_square(streams.ACROSS, rows, frames - 2)
        )


class _GivenSquares(_Given):
    def attacked(self) -> Array:
        return jnp.square(self._shifted())

    def squares(self) -> Array:
        return self.weights()

    def frames(self) -> Array:
        size = jnp.sqrt(self.source.clean.every(self.trials))
        negative = self.trials.bits(streams.FRAMES, self.places())[0] >= np.uint32(2**31)
        return self.with_attacked(jnp.where(negative, -size, size), self._shifted())

    def _shifted(self) -> Array:
        return self.along() + self.source.outliers[..., None]


_GIVEN = {"constant": _GivenSums, "varying": _GivenEnergies, "moving": _GivenSquares}


def _scaled(frames: Array, energy: Array | int) -> Array:
    return frames * jnp.sqrt(energy / jnp.maximum(over_frames(jnp.square(frames)), 1e-30))
