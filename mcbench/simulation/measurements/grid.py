"""The meters of DC state estimation read the injection at each bus and the flow on each branch.

H = [B; F] maps the angles to the meters, and the loads p move the angles by B⁺p. B is badly
conditioned, so the device never sees an angle. The host solves with B's sparse factors in float64,
for G = HB⁺, which maps injections to the meters and is well conditioned. Then z = G(p + Bo) + e.

The least-squares estimate of the injections holds all that the readings say of the outliers. It is
Bo plus noise of the covariance J = (GᵀG)⁺ + λ²I, for the load noise λ, so Q = BJ⁻¹B. In Gaussian
noise the source draws that estimate, whitened, and the readings only where a detector reads them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from mcbench.engine.random import Trials
from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.graphs.products import Dense
from mcbench.ops.arrays import Operand, barrier, floats, pytree, static
from mcbench.simulation import streams
from mcbench.simulation.colour import Colour
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.linear import (
    LinearMeters,
    by_instance,
    positive,
    require_dense,
    require_room_for,
)
from mcbench.simulation.measurements.meters import MeteredSource, MeterResiduals
from mcbench.simulation.noises.noise import Noise
from mcbench.simulation.plant import Plant
from mcbench.simulation.residuals import Reads, of_instance, over_frames, places


def dc_matrix(graph: Graph) -> sparse.csr_array:
    """Return H = [B; F]: a row for each bus's injection, and then one for each branch's flow."""
    ends, susceptances = graph.branches
    branch = np.repeat(np.arange(len(ends)), 2)
    signs = np.tile([1.0, -1.0], len(ends))
    incidence = sparse.csr_array((signs, (branch, ends.ravel())), (len(ends), graph.nodes))
    flows = sparse.diags_array(susceptances) @ incidence
    return sparse.csr_array(sparse.vstack([incidence.T @ flows, flows])).sorted_indices()


class GridMeters(LinearMeters):
    """These meters read a power grid whose loads vary at random from frame to frame."""

    def __init__(self, plant: Plant, noise: Noise, load_noise: float) -> None:
        """Build the meters' matrix H from the grid's branches, and find the grid's islands."""
        graph = plant.graph
        matrix, self.load_noise = dc_matrix(graph), load_noise
        require_dense("measurement=dc", *matrix.shape)
        identity = {"measurement": "dc", "measurement_hash": graph.weights_fingerprint}
        white = Colour(Graph.from_pairs(matrix.shape[0], []), plant.frames)
        super().__init__(matrix, noise, white, identity | {"load_noise": load_noise}, plant.device)
        self._susceptance = matrix[: self.nodes]
        _, self._island = csgraph.connected_components(self._susceptance != 0, directed=False)

    @property
    def rank(self) -> int:
        return self.nodes - self._island.max() - 1  # no meter reads an island's mean angle

    @cached_property
    def precision(self) -> sparse.csr_array:
        return sparse.csr_array(self._precision_root @ self._precision_root.T)

    @cached_property
    def deviations(self) -> np.ndarray:
        return positive(np.linalg.norm(self._precision_root, axis=1))

    @cached_property
    def basis(self) -> Array:
        rows = linalg.solve_triangular(self._gram_root, self._transfer.T, lower=True)
        return self.on_device(floats(rows.T))

    def weighted(self, values: Any) -> np.ndarray:
        """Return Σ⁻¹ times a matrix, with Σ = I + λ²GGᵀ, by Woodbury's identity."""
        loads = self.load_noise * self._transfer
        inner = np.eye(self.nodes) + loads.T @ loads
        return values - loads @ linalg.solve(inner, loads.T @ values, assume_a="pos")

    def null(self, instances: Instances, literally: bool) -> MeteredSource:
        if literally or instances.on_meters is not None or not self.noise.white_gaussian:
            return super().null(instances, literally)
        require_room_for(instances, self.nodes)
        count, frames = len(instances), self.colour.frames
        whitened = (instances.as_matrix(self.nodes) @ self._precision_root).reshape(count, -1)
        deflections = np.linalg.norm(whitened, axis=1)
        directions = (whitened / positive(deflections)[:, None]).reshape(count * frames, -1).T
        to_scores = self._precision_root / self.deviations[:, None]
        shifts = (to_scores @ directions).reshape(-1, count, frames)
        tables = {
            "to_scores": Dense(floats(to_scores)),
            "to_basis": Dense(floats(self._gram_root.T @ self._estimate_root)),
            "basis": self.basis,
            "directions": by_instance(directions.reshape(shifts.shape)),
            "shifts": by_instance(shifts),
            "sum_shifts": floats(shifts.sum(axis=2) / np.sqrt(frames)),
        }
        return _Estimated(
            **self.on_device(tables),
            visibility=floats(deflections / positive(np.sqrt(instances.energies))),
            deflections=floats(np.zeros(count)),
            degrees=int(frames * (self.count - self.rank)),
        )

    def loads(self) -> Dense | None:
        return Dense(floats(self.load_noise * self._transfer)) if self.load_noise else None

    def _island_means(self) -> Float[np.ndarray, "nodes nodes"]:
        """Return the matrix that gives each bus the mean of its island, which is I − BB⁺."""
        same_island = self._island[:, None] == self._island
        return same_island / same_island.sum(axis=1)

    @cached_property
    def _transfer(self) -> Float[np.ndarray, "meters nodes"]:
        """Return the matrix G = HB⁺, from the buses' injections to the meters' readings.

        It is worked out by holding the angle of each island's first bus at zero.
        """
        free = np.setdiff1d(np.arange(self.nodes), np.unique(self._island, return_index=True)[1])
        balanced = np.eye(self.nodes) - self._island_means()
        try:
            factors = splu(self._susceptance[free][:, free].tocsc())
        except RuntimeError:
            raise InputError(
                "The case's positive and negative reactances cancel, so its loads fix no angles."
            ) from None
        return self.matrix[:, free] @ factors.solve(balanced[free])

    @cached_property
    def _gram_root(self) -> Float[np.ndarray, "nodes nodes"]:
        """Return the Cholesky factor of GᵀG, where G maps the injections to the readings.

        Ones are added for the islands' means, which B drops, so that the factor exists.
        """
        gram = self._transfer.T @ self._transfer + self._island_means()
        return linalg.cholesky(gram, lower=True)

    @cached_property
    def _estimate_root(self) -> Float[np.ndarray, "nodes nodes"]:
        """Return the Cholesky factor L of J, the covariance of the estimated injections."""
        covariance, _ = linalg.lapack.dpotri(self._gram_root, lower=True)  # its lower triangle
        covariance[np.diag_indices(self.nodes)] += self.load_noise**2
        return linalg.cholesky(covariance, lower=True)

    @cached_property
    def _precision_root(self) -> Float[np.ndarray, "nodes nodes"]:
        """Return BL⁻ᵀ, a square root of the nodes' precision matrix Q.

        It maps the whitened estimate of the injections to the evidence b.
        """
        inverse, _ = linalg.lapack.dtrtri(self._estimate_root, lower=True)
        return self._susceptance @ inverse.T


@pytree
class _Estimated:
    """This source draws the whitened estimate of the injections, and the rest only on demand."""

    to_scores: Dense
    to_basis: Dense  # from the whitened estimate to the coordinates of the readings in the basis
    basis: Float[Operand, "meters nodes"]
    directions: Float[Operand, "nodes frames instances"]  # of the attack in the whitened estimate
    shifts: Float[Operand, "nodes frames instances"]  # of the scores, for those directions
    sum_shifts: Float[Operand, "nodes instances"]  # likewise, of the scores' sums
    visibility: Float[Operand, " instances"]  # the deflection of a signal of energy one
    deflections: Float[Operand, " instances"]  # along the directions
    degrees: int = static()  # of what no outliers can explain

    def at_strength(self, instances: Instances, onr: float, nodes: int) -> "_Estimated":
        """Return the source under the attack for which it was made, at this strength."""
        amplitudes = np.sqrt(instances.energies) / instances.sigmas(onr, nodes)
        return replace(self, deflections=floats(amplitudes * self.visibility))

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds, for a detector that reads so much."""
        nodes, frames, _ = self.directions.shape
        if reads.model is not None and reads.model.holds_still:
            return 2 * nodes
        return 2 * len(self.basis) * frames

    def __call__(self, trials: Trials) -> "_GivenEstimate":
        """Return the readings of these trials, of which only the parts that are read get drawn."""
        return _GivenEstimate(self, trials)


@dataclass(frozen=True)
class _GivenEstimate(MeterResiduals):
    """These readings are drawn from their summaries outwards, so all detectors see one trial.

    First come the estimate's sum over the frames and the energy that no outliers explain. The
    frames are drawn given that sum, and the readings given the frames and that energy.
    """

    source: _Estimated
    trials: Trials

    def sums(self) -> Array:
        noise = barrier(self.source.to_scores @ self._noise_sums())
        return noise + self._attack(self.source.sum_shifts)

    def frames(self) -> Array:
        return barrier(self.source.to_scores @ self._noise()) + self._attack(self.source.shifts)

    def matched(self) -> Array:
        noise = (of_instance(self.source.directions, self.trials) * self._noise()).sum(axis=(0, 1))
        return barrier(noise) + of_instance(self.source.deflections, self.trials)

    def unexplained(self, basis: Operand) -> Array:
        return self.trials.chi_square(streams.TOTAL, jnp.arange(1), self.source.degrees)[0]

    def readings(self) -> Array:
        source, basis = self.source, Dense(self.source.basis)
        frames = source.directions.shape[1]
        white = barrier(self.trials.normal(streams.ORTHOGONAL, places(len(source.basis), frames)))
        rest = white - basis @ jnp.tensordot(source.basis, white, (0, 0), precision="highest")
        rest *= jnp.sqrt(self.unexplained(source.basis) / jnp.square(rest).sum(axis=(0, 1)))
        estimate = self._noise() + self._attack(source.directions)
        return basis @ (source.to_basis @ estimate) + barrier(rest)

    def _attack(self, table: Operand) -> Array:
        """Look up each trial's attack signal in a table of unit size, and scale it to strength."""
        return of_instance(table, self.trials) * of_instance(self.source.deflections, self.trials)

    def _noise_sums(self) -> Float[Array, "nodes trials"]:
        """Draw Σ w / √T, for the noise w of the whitened estimate."""
        return barrier(self.trials.normal(streams.WEIGHTS, jnp.arange(len(self.source.shifts))))

    def _noise(self) -> Float[Array, "nodes frames trials"]:
        """Draw the noise of the whitened estimate in each frame, given its sum."""
        nodes, frames, _ = self.source.directions.shape
        white = barrier(self.trials.normal(streams.FRAMES, places(nodes, frames)))
        mean = self._noise_sums()[:, None] / frames**0.5
        return barrier(white + (mean - over_frames(white) / frames))
