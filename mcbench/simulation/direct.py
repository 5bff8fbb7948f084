"""Draw the residuals as o + n, with no trajectory, where the noise is white and Φ is known.

Each node's weight is drawn from its own law, and frames, where a detector needs them, are drawn
given that weight. All detectors so see the same noise, and most never pay for the frames.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mcbench.engine.random import Trials
from mcbench.ops.arrays import Operand, Scalar, barrier, ints, pytree, rows_at, static, with_rows
from mcbench.ops.top import Top, heaviest_of_few
from mcbench.simulation import streams
from mcbench.simulation.clean import Clean
from mcbench.simulation.instances import Instances
from mcbench.simulation.laws import ChiSquare, Law, Normal
from mcbench.simulation.models import CONSTANT, MOVING, STEADY, VARYING, AttackModel
from mcbench.simulation.residuals import Reads, Residuals, of_instance, over_frames

_SPARE_RANKS, _MOST_RANKS = 9, 32  # enough for the widest shortlist


@pytree
class Direct:
    """This source draws white residuals, starting from the weights of one attack model.

    The null and the attack have one shape, and so share their kernels.
    """

    law: Law
    under_attack: Bool[Operand, ""]
    attacked: Int[Operand, "width sets instances"]  # ascending; beyond the graph under the null
    outliers: Float[Operand, "width frames instances"]  # in units of σ
    population: Scalar  # the nodes of the graph
    nodes: int = static()  # the same, or 0 in a kernel that serves graphs of any size
    ranks: int = static()  # of clean nodes that are drawn first
    model: AttackModel = static()  # whose weights are drawn first
    attacked_alone: bool = static(default=False)  # the weights then have no other rows

    @classmethod
    def null(
        cls,
        model: AttackModel,
        nodes: int,
        frames: int,
        width: int,
        ranked: bool,
        instances: int = 1,
        ranks: int | None = None,
    ) -> "Direct":
        """Return the source with no attack, with room for attacks on `width` nodes.

        `ranked` draws the heaviest nodes first, unless they are most of the graph: so many
        `ranks`, or by default as many as a shortlist reads.
        """
        width = min(width, nodes)
        law = _GIVEN[model].law(model.degrees(frames))
        if ranks is None:
            ranks = width + _SPARE_RANKS
            ranked = ranked and ranks <= _MOST_RANKS
        ranked = ranked and ranks * law.ends < nodes - width
        nobody = np.full((width, model.sets(frames), instances), nodes, np.int32)
        nothing = np.zeros((width, frames, instances), np.float32)
        ranks = ranks if ranked else 0
        return cls(law, np.array(False), nobody, nothing, ints(nodes), nodes, ranks, model)

    def attacked_by(self, instances: Instances, sigmas: np.ndarray) -> "Direct":
        """Return the source under these attacks, each in noise of its own σ."""
        scaled = instances.outliers / sigmas[:, None, None]
        members, outliers = instances.laid_out(len(self.attacked), scaled)
        sets = members[:, : self.attacked.shape[1]]
        return replace(self, under_attack=np.array(True), attacked=sets, outliers=outliers)

    @property
    def frames(self) -> int:
        """Return the number of frames in a trial."""
        return self.outliers.shape[1]

    def has_ranked(self, reads: Reads) -> bool:
        """Return whether a stage reads only heaviest nodes that this source draws by rank."""
        return reads.model == self.model and 0 < reads.heaviest < self.ranks

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds, for a detector that reads so much."""
        if self.has_ranked(reads) or self.attacked_alone:
            return 0
        weights_alone = reads.model == self.model and self.model.sets(self.frames) == 1
        return self.nodes * (1 if weights_alone else 2 * self.frames)

    def __call__(self, trials: Trials) -> "_Given":
        """Return the residuals of these trials, of which only the parts that are read get drawn."""
        return _GIVEN[self.model](self, trials)


@dataclass(frozen=True)
class _Given(Residuals):
    """These residuals are drawn given the weights of one model, with a column for each set."""

    source: Direct
    trials: Trials
    in_branch: bool = False  # of `lax.cond`, out of which no draw is shared between strengths

    @staticmethod
    def law(degrees: int) -> Law:
        """Return the law of a clean node's weight."""
        return ChiSquare.of(degrees)

    @cached_property
    def clean(self) -> Clean:
        """Return what draws the weights of the nodes that each trial's attack leaves alone."""
        source = self.source
        left_out = of_instance(source.attacked, self.trials)
        count = jnp.where(source.under_attack, len(left_out), 0)
        return Clean(source.law, left_out, count, source.population, source.nodes, source.ranks)

    def attacked_weights(self) -> Float[Array, "width columns trials"]:
        """Draw the weights of the attacked nodes."""
        raise NotImplementedError

    def heaviest(self, reads: Reads) -> Top | None:
        """Draw the heaviest weights alone, or return None if the stage reads more than those."""
        if not self.source.has_ranked(reads):
            return None
        clean = self.clean
        weights, nodes = barrier(clean.heaviest(self.trials, reads.heaviest + 1))

        def with_attacked(given: "_Given") -> tuple[Array, Array]:
            """Return the heaviest clean weights and their nodes, followed by the attacked ones."""
            attacked = barrier(given.attacked_weights() * clean.signs)
            members = jnp.broadcast_to(clean.left_out, attacked.shape)
            return jnp.concatenate([weights, attacked]), jnp.concatenate([nodes, members])

        def under_attack() -> Top:
            """Pick the heaviest among the heaviest clean nodes and the attacked ones."""
            return heaviest_of_few(*with_attacked(replace(self, in_branch=True)), reads.heaviest)

        def under_the_null() -> Top:
            """Return the heaviest clean nodes, with the next one's weight to bound the rest."""
            return Top(weights[:-1], nodes[:-1], weights[-1])

        if not reads.in_order:
            value, index = with_attacked(self)
            return Top(jnp.where(index < clean.population, value, -jnp.inf), index, weights[-1])
        return lax.cond(self.source.under_attack, under_attack, under_the_null)

    def of_attacked(self, weights: Array, attacked: Array) -> Array:
        """Pick the attacked nodes' rows from the weights, which may have no other rows."""
        return weights if self.source.attacked_alone else super().of_attacked(weights, attacked)

    def weights(self) -> Array:
        """Draw the weights of all nodes, as [nodes, columns, trials]."""
        if self.source.attacked_alone:
            return self.attacked_weights()
        return self.with_attacked(self.clean.every(self.trials), self.attacked_weights())

    def with_attacked(self, every: Array, attacked: Array) -> Array:
        """Return the values `every` of all nodes, with the attacked nodes' put in their rows."""
        return with_rows(every, self.clean.left_out, attacked)

    def outliers(self) -> Float[Array, "width frames trials"]:
        """Return the outliers of each trial's instance."""
        return of_instance(self.source.outliers, self.trials)

    def parallel_noise(self) -> Float[Array, "width columns trials"]:
        """Draw the attacked nodes' noise in the direction of their outliers."""
        width, columns, _ = self.source.attacked.shape
        places = jnp.arange(width * columns).reshape(width, columns)
        noise = self.trials.normal(streams.PARALLEL, places)
        # Written out, it is rounded alike whether it serves one strength or several.
        return noise if self.in_branch else barrier(noise)

    def places(self) -> Int[Array, "nodes frames"]:
        """Number the readings, so that each has its own place in a stream of random numbers."""
        return jnp.arange(self.source.nodes * self.source.frames).reshape(self.source.nodes, -1)


class _GivenSums(_Given):
    """These residuals are drawn given each node's sum over the frames, Σ z / √T."""

    @staticmethod
    def law(degrees: int) -> Law:
        """Return the standard normal law, which a clean node's sum has."""
        return Normal.standard()

    def attacked_weights(self) -> Array:
        """Draw the weights of the attacked nodes, which are their sums."""
        return self.attacked_sums()

    def attacked_sums(self) -> Float[Array, "width 1 trials"]:
        """Draw Σ z / √T of the attacked nodes."""
        shift = self.source.outliers.sum(axis=1, keepdims=True) / self.source.frames**0.5
        return self.parallel_noise() + of_instance(shift, self.trials)

    def clean_sums(self) -> Float[Array, "nodes 1 trials"]:
        """Draw Σ z / √T for each node that is not attacked. The other rows mean nothing."""
        return self.clean.every(self.trials)

    def sums(self) -> Array:
        """Draw Σ z / √T for each node, or for the attacked ones if the source has no others."""
        if self.source.attacked_alone:
            return self.attacked_sums()[:, 0]
        return self.with_attacked(self.clean_sums(), self.attacked_sums())[:, 0]

    def frames(self) -> Array:
        """Draw all frames, shifted so that each node's add up to the sum that it drew."""
        white = barrier(self.trials.normal(streams.FRAMES, self.places()))
        attacked = rows_at(white, self.clean.left_out) + self.outliers()
        return self.with_attacked(
            _with_sums(white, self.clean_sums()), _with_sums(attacked, self.attacked_sums())
        )


class _GivenSquaredSums(_GivenSums):
    """These residuals are drawn given each node's squared sum, with a sign only if that is read."""

    @staticmethod
    def law(degrees: int) -> Law:
        """Return the chi-square law, which a clean node's squared sum has."""
        return ChiSquare.of(degrees)

    def attacked_weights(self) -> Array:
        """Draw the weights of the attacked nodes, which are the squares of their sums."""
        return jnp.square(self.attacked_sums())

    def squared_sums(self) -> Array:
        """Draw (Σ z)² / T for each node, which is its weight."""
        return self.weights()[:, 0]

    def clean_sums(self) -> Array:
        """Draw Σ z / √T for each node that is not attacked: its weight's root, with a random sign.

        The other rows mean nothing.
        """
        size = jnp.sqrt(self.clean.every(self.trials))
        places = jnp.arange(self.source.nodes)[:, None]
        negative = self.trials.bits(streams.SIGNS, places)[0] >= np.uint32(2**31)
        return jnp.where(negative, -size, size)


class _GivenEnergies(_Given):
    """These residuals are drawn given each node's energy, Σ z².

    An attacked node's noise is a normal parallel to its outliers, and a chi-square beside.
    """

    def attacked_weights(self) -> Array:
        """Draw the energy of each attacked node, along its outliers and in all other directions."""
        return jnp.square(self._shifted()) + self._orthogonal_energy()

    def energies(self) -> Array:
        """Draw Σ z² for each node, which is its weight."""
        return self.weights()[:, 0]

    def frames(self) -> Array:
        """Draw all frames, scaled so that each node's have the energy that it drew."""
        outliers = self.outliers()
        direction = _scaled(jnp.where(outliers.any(axis=1, keepdims=True), outliers, 1), 1)
        white = barrier(self.trials.normal(streams.FRAMES, self.places()))
        orthogonal = rows_at(white, self.clean.left_out)
        for _ in range(2):  # once leaves rounding errors where a draw is nearly parallel
            orthogonal -= direction * (orthogonal * direction).sum(axis=1, keepdims=True)
        clean = _scaled(white, self.clean.every(self.trials))
        attacked = direction * self._shifted() + _scaled(orthogonal, self._orthogonal_energy())
        return self.with_attacked(clean, attacked)

    def _shifted(self) -> Array:
        """Draw each attacked node's component along its outliers."""
        amplitude = jnp.linalg.norm(self.source.outliers, axis=1, keepdims=True)
        return self.parallel_noise() + of_instance(amplitude, self.trials)

    def _orthogonal_energy(self) -> Array:
        """Draw each attacked node's energy in all other directions."""
        rows, frames = jnp.arange(len(self.source.outliers))[:, None], self.source.frames
        square = self.trials.normal_and_square(streams.PARALLEL, rows)[1]
        if frames == 1:
            return 0 * square
        return square + self.trials.chi_square(streams.ORTHOGONAL, rows, frames - 2)


class _GivenSquares(_Given):
    """These residuals are drawn given each reading's square, with a sign only if that is read."""

    def attacked_weights(self) -> Array:
        """Draw the squares of the attacked readings."""
        return jnp.square(self._shifted())

    def squares(self) -> Array:
        """Draw the square of each reading, which is its weight."""
        return self.weights()

    def frames(self) -> Array:
        """Draw all frames. A clean reading is the root of its weight, with a random sign."""
        size = jnp.sqrt(self.clean.every(self.trials))
        negative = self.trials.bits(streams.FRAMES, self.places())[0] >= np.uint32(2**31)
        return self.with_attacked(jnp.where(negative, -size, size), self._shifted())

    def _shifted(self) -> Array:
        """Draw the attacked readings."""
        return self.parallel_noise() + self.outliers()


_GIVEN = {
    CONSTANT: _GivenSums,
    STEADY: _GivenSquaredSums,
    VARYING: _GivenEnergies,
    MOVING: _GivenSquares,
}


def _with_sums(frames: Array, sums: Array) -> Array:
    """Shift each node's frames so that their Σ z / √T is the given one."""
    count = frames.shape[1]
    return frames + (sums / count**0.5 - over_frames(frames) / count)


def _scaled(frames: Array, energy: Array | int) -> Array:
    """Scale each node's frames to the given energy."""
    return frames * jnp.sqrt(energy / jnp.maximum(over_frames(jnp.square(frames)), 1e-30))
