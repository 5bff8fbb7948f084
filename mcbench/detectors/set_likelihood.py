"""The likelihood ratio of a set of nodes, where the nodes' evidence is correlated.

The readings are z = Ho + n, and the noise has the covariance Σ. With b = HᵀΣ⁻¹z and Q = HᵀΣ⁻¹H,
the energy that outliers on a set A explain is b_Aᵀ (Q_AA)⁻¹ b_A. In coloured noise on the nodes
themselves, H is the identity. Each attack model has a class here.
"""

from functools import reduce
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.detectors.detector import Verdict
from mcbench.detectors.graph_aware import merge_problems
from mcbench.graphs.entries import Entries, entries_of
from mcbench.graphs.products import Product
from mcbench.ops.arrays import (
    FEW_ROWS,
    Operand,
    barrier,
    floats,
    ints,
    larger,
    padded,
    pick,
    pytree,
    rounded_up,
    static,
    take,
)
from mcbench.ops.top import first_maximum, heaviest
from mcbench.simulation.colour import mix_frames
from mcbench.simulation.models import CONSTANT, MOVING, STEADY, VARYING, AttackModel
from mcbench.simulation.residuals import Residuals
from mcbench.solvers.feasibility import Found


@pytree
class ListedSets:
    """This scores every set of a list."""

    members: Int[Operand, "max_nodes sets"]
    whiteners: Float[Operand, "rows max_nodes sets"]  # with zeros for unused places
    as_amplitude: bool = static()  # otherwise a set's value is the energy that it explains

    def __call__(self, b: Float[Array, "nodes columns problems"]) -> Found:
        """Return the best listed set of each size, given each node's evidence `b`."""
        energy = self._energies(b)
        value = jnp.sqrt(energy) if self.as_amplitude else energy
        return Found(value, jnp.asarray(self.members)[..., None]).best_of_each_size()

    def leading(
        self, b: Array, alone: Float[Array, "nodes problems"], count: int
    ) -> Int[Array, "width count+1 problems"]:
        """Return sets to start a search from: the best listed one, and `count` promising others.

        `b` is each node's evidence, and `alone` the energy that each explains by itself. The others
        are the sets that explain most beyond their strongest member. The sets that follow the best
        one by value would mostly share its strongest node.
        """
        energy = barrier(self._energies(b))
        strongest = reduce(larger, [take(alone, jnp.maximum(nodes, 0)) for nodes in self.members])
        gain = jnp.where(self.members[0, :, None] >= 0, energy - strongest, -jnp.inf)
        rows = [first_maximum(energy)[1][None], heaviest(gain, min(count, len(gain))).index]
        return jnp.stack([take(nodes, jnp.concatenate(rows)) for nodes in self.members])

    def _energies(self, b: Array) -> Float[Array, "sets problems"]:
        """Return the energy that outliers on each listed set explain, given the evidence `b`."""
        picked = [take(b, jnp.maximum(nodes, 0)) for nodes in self.members]
        fits = (
            reduce(jnp.add, [w[:, None, None] * part for w, part in zip(row, picked, strict=True)])
            for row in self.whiteners
        )
        return barrier(reduce(jnp.add, map(jnp.square, fits))).sum(axis=1)


@pytree
class SetLikelihood:
    """This scores nodes and sets for outliers with any values on one set."""

    to_evidence: Product  # from the residuals of a frame to b
    entries: Entries | None  # of Q, where the sets of different frames are tied together
    diagonal: Float[Operand, "nodes 1 1"]
    frame_whitener: Float[Operand, "frames frames"]
    white_in_time: bool = static()  # then a node's sum stands in for its frames

    one_offset: ClassVar[bool] = False  # whether a set's nodes share one unknown

    def evidence(self, residuals: Residuals) -> Float[Array, "nodes columns problems"]:
        """Return each node's evidence b = HᵀΣ⁻¹z, from which sets are scored.

        z is the residuals, and Σ their covariance. The columns of b are independent of each other.
        """
        return mix_frames(self.frame_whitener, self.to_evidence @ residuals.frames())

    def node_scores(self, b: Array) -> Float[Array, "nodes signs problems"]:
        """Return the weight that each node has by itself, given the nodes' evidence `b`."""
        return jnp.square(b).sum(axis=1, keepdims=True) / self.diagonal

    def listed(
        self, sets: Int[np.ndarray, "sets max_nodes"], precision: sparse.csr_array
    ) -> ListedSets:
        """Return a scorer of these sets; each one's block of `precision` is inverted in float64."""
        sets = padded(sets, rounded_up(len(sets)), -1)
        real, nodes = sets >= 0, np.maximum(sets, 0)
        rows, columns = np.broadcast_arrays(nodes[:, :, None], nodes[:, None])
        blocks = precision[rows.ravel(), columns.ravel()].reshape(rows.shape).astype(float)
        whiteners = self._whiteners(blocks * (real[:, :, None] & real[:, None]), real)
        return ListedSets(ints(sets.T), floats(whiteners.transpose(1, 2, 0)), self.one_offset)

    def as_weights(self, best: Found) -> Found:
        """Return the best sets with their values on the scale of summed node weights.

        The attack model expects that scale. Energies are on it already, and stay as they are;
        amplitudes of one offset are multiplied by √size, and repeated for both signs.
        """
        return best

    def rescored(self, residuals: Residuals, verdict: Verdict) -> Verdict:
        """Return the verdict with its exact statistic.

        It changes only where the search approximated it: for a set in each frame, in noise that is
        correlated in time.
        """
        return verdict

    def _whiteners(self, blocks: np.ndarray, real: np.ndarray) -> np.ndarray:
        """Return for each set the matrix that whitens its nodes' evidence.

        The squared norm of the whitened evidence is the energy that the set explains. `blocks`
        holds each set's block of the precision matrix, and `real` flags the places that are not
        padding.
        """
        unused = np.eye(real.shape[1]) * ~real[:, None]
        return np.linalg.inv(np.linalg.cholesky(blocks + unused)) * real[:, None]

    def _frame_precision(self) -> Operand:
        """Return the inverse of the covariance over the frames."""
        return self.frame_whitener.T @ self.frame_whitener


@pytree
class _OfOffsets(SetLikelihood):
    """This scores a constant offset for each node, so the frames fold into one column."""

    def evidence(self, residuals: Residuals) -> Array:
        if self.white_in_time:
            return self.to_evidence @ residuals.sums()[:, None]
        precision = self._frame_precision()
        weights = precision.sum(axis=0)[None] / jnp.sqrt(precision.sum())
        return mix_frames(weights, self.to_evidence @ residuals.frames())


@pytree
class _OfOneOffset(_OfOffsets):
    """This scores one offset for the whole set, by the amplitude of the thesis's (7.6)."""

    one_offset: ClassVar[bool] = True

    def node_scores(self, b: Array) -> Array:
        return b * jnp.array([[1.0], [-1.0]]) / jnp.sqrt(self.diagonal)

    def as_weights(self, best: Found) -> Found:
        root_size = jnp.sqrt(jnp.arange(1.0, len(best.value) + 1))[:, None]
        return Found(jnp.tile(best.value * root_size, 2), jnp.tile(best.members, 2))

    def _whiteners(self, blocks: np.ndarray, real: np.ndarray) -> np.ndarray:
        norms = np.where(real.any(axis=1), blocks.sum(axis=(1, 2)), 1)
        return (real / np.sqrt(norms)[:, None])[:, None]


@pytree
class _InEachFrame(SetLikelihood):
    """This scores a set in each frame by itself, and in the end all frames' sets together."""

    def evidence(self, residuals: Residuals) -> Array:
        precision = self._frame_precision()
        weights = precision / jnp.sqrt(jnp.diag(precision))[:, None]
        return merge_problems(mix_frames(weights, self.to_evidence @ residuals.frames()))[:, None]

    def rescored(self, residuals: Residuals, verdict: Verdict) -> Verdict:
        if self.entries is None:
            return verdict
        members: Any = verdict.members
        precision, b = self._frame_precision(), self.evidence(residuals)
        b = b.reshape(len(b), len(precision), -1) * jnp.sqrt(jnp.diag(precision))[:, None]
        frame = jnp.tile(jnp.arange(len(precision)), len(members))
        picked = jnp.where(members >= 0, pick(b, jnp.maximum(members, 0)), 0)
        cells = members.reshape(len(frame), -1)
        nodes, real = jnp.maximum(cells, 0), cells >= 0
        block = jnp.where(real[:, None] & real, self.entries(nodes[:, None], nodes[None]), 0)
        block *= precision[frame[:, None], frame, None]  # correlation in time ties the sets
        return verdict._replace(statistic=_inverse_form(block, picked.reshape(len(frame), 1, -1)))


_BY_MODEL: dict[AttackModel, type[SetLikelihood]] = {
    CONSTANT: _OfOneOffset,
    STEADY: _OfOffsets,
    VARYING: SetLikelihood,
    MOVING: _InEachFrame,
}


def set_likelihood(
    model: AttackModel,
    precision: sparse.csr_array,
    to_evidence: Product,
    frame_whitener: np.ndarray,
    white_in_time: bool = False,
) -> SetLikelihood:
    """Return what scores sets of nodes by their likelihood in correlated noise, under a model.

    `precision` is the inverse Q of the covariance over the nodes.
    """
    ties_sets = model.sets(len(frame_whitener)) > 1 and not white_in_time
    entries = entries_of(precision.astype(np.float32)) if ties_sets else None
    diagonal = floats(precision.diagonal()[:, None, None])
    return _BY_MODEL[model](to_evidence, entries, diagonal, floats(frame_whitener), white_in_time)


def _inverse_form(block: Array, b: Array) -> Array:
    """Return Σ bᵀ block⁻¹ b over b's columns, by elimination. Rows of zeros are passed over."""

    def eliminate(row: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Take one step of Gaussian elimination, and add this row's share to Σ bᵀ block⁻¹ b."""
        block, b, total = state
        inverse = jnp.where(block[row, row] > 0, 1 / block[row, row], 0)
        factor = (block[row] * inverse)[:, None]
        total += jnp.square(b[row]).sum(axis=0) * inverse
        return block - factor * block[row], b - factor * b[row], total

    state = block, b, jnp.zeros(b.shape[2:])
    if len(block) > FEW_ROWS:
        return lax.fori_loop(0, len(block), eliminate, state)[2]
    for _ in block:  # written out, each step can drop its row
        block, b, total = eliminate(0, state)
        state = barrier((block[1:, 1:], b[1:], total))
    return total
