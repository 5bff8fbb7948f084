"""Linear meters read z = Ho + n. Their source draws the noise and the readings by definition."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import linalg, sparse

from mcbench.engine.devices import Hardware
from mcbench.engine.random import Trials
from mcbench.errors import InputError
from mcbench.graphs.products import DENSE_ENTRIES, Dense, Product, product
from mcbench.ops.arrays import Operand, barrier, floats, pytree
from mcbench.simulation import streams
from mcbench.simulation.colour import Colour
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.meters import MeteredSource, MeterResiduals, Meters
from mcbench.simulation.noises.noise import Noise, Sampler
from mcbench.simulation.noises.white import White
from mcbench.simulation.residuals import Reads, Source, of_instance, places

MAX_DENSE = 120_000_000  # entries of a dense table with a row for each meter
_CANCELLED = 1e-24  # of the energy that an attack would have if none of its parts cancelled
_DENSE_SHARE = 0.05  # of entries that are not zero, from which a dense product is quicker


class LinearMeters(Meters):
    """These meters read H times the outliers, plus noise whose covariance is known."""

    def __init__(
        self,
        matrix: sparse.csr_array,
        noise: Noise,
        colour: Colour,
        identity: dict[str, Any],
        device: str,
    ) -> None:
        """Keep the matrix H and the noise; `identity` is the meters' part of the point's name."""
        self._matrix, self.noise, self.colour = matrix, noise, colour
        # Large tables go to the device once. Each job would otherwise hold a copy of its own.
        self.on_device = Hardware.choose(device).replicate
        self.count, self.nodes = matrix.shape
        self.identity = identity | {"meters": self.count}

    @property
    def matrix(self) -> sparse.csr_array:
        return self._matrix

    @cached_property
    def precision(self) -> sparse.csr_array:
        """Return Q = HᵀΣ⁻¹H, whose inverse is the covariance of an estimate of the outliers."""
        return sparse.csr_array(self._evidence @ self.matrix)

    @cached_property
    def deviations(self) -> Float[np.ndarray, " nodes"]:
        """Return the deviation √Q_ii of each node's evidence b_i, which scales b_i to a score.

        A node that no meter reads gets the largest.
        """
        return positive(np.sqrt(self.precision.diagonal()))

    @cached_property
    def basis(self) -> Float[Array, "meters columns"]:
        """Return a matrix U for which UUᵀ projects on the readings that outliers can explain."""
        require_dense("The bad-data test", self.count, self.nodes)
        columns = self.matrix.toarray()
        columns /= positive(np.linalg.norm(columns, axis=0))
        return self.on_device(floats(linalg.orth(columns)))

    @property
    def rank(self) -> int:
        """Return the rank of H."""
        return self.basis.shape[1]

    def weighted(self, values: Any) -> Any:
        """Return Σ⁻¹ times a matrix with a row for each meter, for the covariance of one frame."""
        if self.colour.covariance is None:
            return values
        whitener = self.colour.node_whitener.toarray()
        return whitener @ (whitener @ values)

    def measured(self, instances: Instances) -> Instances:
        if instances.on_meters is not None:
            return instances
        outliers, count = instances.as_matrix(self.nodes), len(instances)
        energies, uncancelled = (
            signals.power(2).sum(axis=1).reshape(count, -1).sum(axis=1)
            for signals in (outliers @ self.matrix.T, abs(outliers) @ abs(self.matrix.T))
        )
        is_seen = energies > _CANCELLED * uncancelled
        if not is_seen.any() or (instances.rescaled and not is_seen.all()):
            raise InputError(
                f"{(~is_seen).sum():,} of the attack's {count:,} instances change no reading, so "
                "they cannot be scaled to a strength: no meter reads their nodes, or their "
                "outliers cancel. Choose other nodes with attack.targets or a lower max_nodes, or "
                "count them as misses with attack.rescale=false."
            )
        nominal = instances.nominal and self.measured(instances.nominal)
        return replace(instances, measured_energies=energies, nominal=nominal)

    def null(self, instances: Instances, literally: bool) -> MeteredSource:
        return self._literal_null(instances, self.noise.sampler(self.colour))

    def gaussian_null(self, instances: Instances, knows_colour: bool) -> Source:
        is_coloured = knows_colour and not self.colour.is_white
        noise = self.colour.sampler() if is_coloured else White().sampler(self.colour)
        return self._literal_null(instances, noise)

    def _literal_null(self, instances: Instances, noise: Sampler) -> "_Literal":
        """Return the source that draws every meter's noise, with no attack.

        It already holds the signals of these attack instances and their matched filters, so that
        `at_strength` need only set their amplitudes.
        """
        count, frames = len(instances), self.colour.frames
        require_room_for(instances, self.count)
        if instances.on_meters is None:
            signals = self.matrix @ instances.as_matrix(self.nodes).T
        else:
            signals = instances.on_meters.as_matrix(self.count).T
        signals = signals.toarray()
        frame_precision = self.colour.frame_whitener.T @ self.colour.frame_whitener
        filters = self.weighted(signals).reshape(-1, count, frames) @ frame_precision
        signals = signals.reshape(filters.shape)
        filters = filters / positive(np.sqrt((filters * signals).sum(axis=(0, 2))))[:, None]
        signals = signals / positive(np.sqrt(instances.energies))[:, None]
        tables = self.loads(), self.to_scores, by_instance(signals), by_instance(filters)
        loads, to_scores, signals, filters = self.on_device(tables)
        return _Literal(noise, loads, to_scores, signals, filters, floats(np.zeros(count)))

    def loads(self) -> Dense | None:
        """Return the map from a grid's random loads to the meters, or None if it has none."""
        return None

    @cached_property
    def _evidence(self) -> Any:
        """Return HᵀΣ⁻¹, which maps a frame of readings to each node's evidence b of an outlier.

        It is sparse where it can be.
        """
        return self.weighted(self.matrix).T

    @cached_property
    def to_scores(self) -> Product:
        """Return the matrix that turns a frame of readings into a z-score for each node."""
        matrix = sparse.diags_array(1 / self.deviations) @ self._evidence
        if not sparse.issparse(matrix):
            return Dense(floats(matrix))
        if matrix.nnz > _DENSE_SHARE * self.count * self.nodes > DENSE_ENTRIES * _DENSE_SHARE:
            return Dense(floats(matrix.toarray()))
        return product(matrix)


def positive(scales: np.ndarray) -> np.ndarray:
    """Return scales that can be divided by, with the largest, or else 1, in place of a zero."""
    return np.where(scales > 0, scales, scales.max() or 1)


def by_instance(table: Float[np.ndarray, "rows instances frames"]) -> np.ndarray:
    """Return a [rows, instances, frames] table as [rows, frames, instances], in float32."""
    return np.ascontiguousarray(table.swapaxes(1, 2), np.float32)


def require_dense(what: str, meters: int, nodes: int) -> None:
    """Refuse a network whose dense table of meters × nodes would be too large."""
    if meters * nodes > MAX_DENSE:
        raise InputError(
            f"{what} holds a dense table of meters × nodes, of up to {MAX_DENSE:,} entries; this "
            f"network has {meters:,} × {nodes:,}. Use a part of it."
        )


def require_room_for(instances: Instances, rows: int) -> None:
    """Refuse an attack whose instances' signals on so many rows would take too much memory."""
    frames = instances.members.shape[1]
    if rows * frames * len(instances) > MAX_DENSE:
        raise InputError(
            f"The signals of {len(instances):,} instances take too much memory on this network; "
            f"give instances={MAX_DENSE // (rows * frames)} or fewer."
        )


@pytree
class _Literal:
    """This source draws each meter's noise, and adds the signal of the trial's instance."""

    noise: Sampler
    loads: Dense | None
    to_scores: Product
    signals: Float[Operand, "meters frames instances"]  # each with an energy of one
    filters: Float[Operand, "meters frames instances"]  # that are matched to them
    amplitudes: Float[Operand, " instances"]  # of the signals, in units of σ

    def at_strength(self, instances: Instances, onr: float, nodes: int) -> "_Literal":
        """Return the source under the attack for which it was made, at this strength."""
        amplitudes = np.sqrt(instances.energies) / instances.sigmas(onr, nodes)
        return replace(self, amplitudes=floats(amplitudes))

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds, whatever the detector reads."""
        return 3 * self.signals.shape[0] * self.signals.shape[1]

    def __call__(self, trials: Trials) -> "_DrawnReadings":
        """Draw each trial's readings: the noise, a grid's random loads, and the attack's signal."""
        meters, frames, _ = self.signals.shape
        noise = self.noise(trials, places(meters, frames))
        if self.loads is not None:
            buses = self.loads.matrix.shape[1]
            noise += self.loads @ trials.normal(streams.SIGNAL, places(buses, frames))
        signal = of_instance(self.signals, trials) * of_instance(self.amplitudes, trials)
        return _DrawnReadings(self, trials, barrier(noise) + signal)


@dataclass(frozen=True)
class _DrawnReadings(MeterResiduals):
    """These are whole readings, from which all else is worked out."""

    source: _Literal
    trials: Trials
    z: Float[Array, "meters frames trials"]

    def readings(self) -> Array:
        return self.z

    def frames(self) -> Array:
        return self.source.to_scores @ self.z

    def matched(self) -> Array:
        return (of_instance(self.source.filters, self.trials) * self.z).sum(axis=(0, 1))

    def unexplained(self, basis: Operand) -> Array:
        explained = Dense(basis) @ jnp.tensordot(basis, self.z, (0, 0), precision="highest")
        return jnp.square(self.z - explained).sum(axis=(0, 1))
