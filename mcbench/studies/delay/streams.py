"""Supplies the endless readings of runs. A frame depends only on a key, its run and its number.

On the device, readings lie as [frames, meters, lanes], and each lane holds one run.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int, UInt32
from scipy import sparse

from mcbench.engine.random import Trials, refined, sine_of_half_turn, threefry
from mcbench.ops.arrays import barrier, floats, pytree, static
from mcbench.simulation import streams
from mcbench.simulation.measurements.linear import LinearMeters
from mcbench.simulation.measurements.supplied import SuppliedMeters
from mcbench.simulation.residuals import places
from mcbench.studies.detection.scenario import Scenario

SUPPLIED_FRAMES = 16  # in one call of a user's measurement


@pytree
class WhiteFrames:
    """Draws independent normals. It takes both of each Box–Muller pair, which halves the cost."""

    width: int = static()

    def __call__(self, keys: UInt32[Array, "2 lanes"], frames: Int[Array, "frames lanes"]) -> Array:
        """Draw a standard normal for each frame, meter and lane, by Box and Muller's method."""
        pairs = jnp.arange((self.width + 1) // 2, dtype=jnp.uint32)[:, None]
        first, second = threefry(keys, frames[:, None].astype(jnp.uint32), pairs)
        radius, turn = jnp.sqrt(-2 * jnp.log(refined(first, second))), refined(second, first)
        sine, cosine = sine_of_half_turn(turn), sine_of_half_turn(1 - jnp.abs(turn - 0.5))
        cosine = jnp.where((second & 1) == 1, cosine, -cosine)
        # A fused loop on a CPU has one result. With two, it would run the generator twice.
        both = barrier(lax.complex(radius * sine, radius * cosine))
        return jnp.concatenate([both.real, both.imag], axis=1)[:, : self.width]


@pytree
class SampledFrames:
    """Draws any law of the noise without memory, by taking each frame of a run as one trial."""

    sampler: Any
    loads: Any  # maps further white noise on the nodes to the meters, or is None
    width: int = static()

    def __call__(self, keys: UInt32[Array, "2 lanes"], frames: Int[Array, "frames lanes"]) -> Array:
        """Draw the meters' noise in these frames of each lane's run, by the noise's own law.

        On a power grid, what its random loads add to the meters is included.
        """
        # Fused into the generator's loop, the tiling would keep that from vectorising.
        trials = Trials(*barrier((jnp.tile(keys, len(frames)), frames.ravel().astype(jnp.uint32))))
        noise = self.sampler(trials, places(self.width, 1))
        if self.loads is not None:
            buses = places(self.loads.matrix.shape[1], 1)
            noise += self.loads @ barrier(trials.normal(streams.SIGNAL, buses))
        return barrier(noise).reshape(self.width, *frames.shape).swapaxes(0, 1)


@dataclass(frozen=True)
class Stream:
    """Describes the readings under the null or under one attack. Run i has instance i mod count."""

    width: int  # the readings in a frame
    noise: WhiteFrames | SampledFrames | None  # None where a user's measurement supplies it
    instances: int = 1
    signals: sparse.csr_array | None = None  # a row for each instance's frame, in units of σ
    onset: int = 0
    supplied: SuppliedMeters | None = None

    def from_host(self, key: np.ndarray, runs: np.ndarray, done: np.ndarray, frames: int) -> Any:
        """Return what the device cannot draw, for runs that have so many frames behind them.

        That is each frame of their attacks, or the next `frames` readings of a user's measurement.
        A run of −1 is an empty lane.
        """
        if self.supplied is None:
            return None if self.signals is None else floats(self._attacks(runs))
        readings = np.zeros((frames, self.width, len(runs)), np.float32)
        for lane in np.flatnonzero(runs >= 0):
            for start in range(0, frames, SUPPLIED_FRAMES):
                supplied = self._supplied_frames(key, int(runs[lane]), int(done[lane]) + start)
                readings[start : start + SUPPLIED_FRAMES, :, lane] = supplied
        return readings

    def _attacks(self, runs: np.ndarray) -> Float[np.ndarray, "frames columns runs"]:
        """Return what the attack adds in each frame, for each of these runs."""
        assert self.signals is not None
        frames = self.signals.shape[0] // self.instances
        rows = (runs % self.instances)[:, None] * frames + np.arange(frames)
        return (
            self.signals[rows.ravel()].toarray().reshape(len(runs), frames, -1).transpose(1, 2, 0)
        )

    def _supplied_frames(self, key: np.ndarray, run: int, first: int) -> np.ndarray:
        """Call a user's measurement for some frames of one run, each as a trial of its own."""
        assert self.supplied is not None
        plant = self.supplied.plant
        outliers = np.zeros((SUPPLIED_FRAMES, plant.frames, plant.graph.nodes))
        if self.signals is not None:
            attack = self._attacks(np.array([run]))[..., 0]
            age = first + np.arange(SUPPLIED_FRAMES) - self.onset
            outliers[age >= 0] = attack[np.minimum(age[age >= 0], len(attack) - 1), None]
        rng = np.random.default_rng([*key.tolist(), run, first])
        return self.supplied.readings(rng, outliers)[:, 0]


def null_stream(scenario: Scenario) -> Stream:
    """Return the scenario's readings with no attack."""
    meters = scenario.meters
    if isinstance(meters, SuppliedMeters):
        return Stream(meters.count, None, supplied=meters)
    width = scenario.graph.nodes if meters is None else meters.count
    loads = meters.loads() if isinstance(meters, LinearMeters) else None
    if scenario.noise.white_gaussian and loads is None:
        return Stream(width, WhiteFrames(width))
    sampler = scenario.noise.sampler(replace(scenario.colour, frames=1))
    return Stream(width, SampledFrames(sampler, loads, width))


def signals_at(scenario: Scenario, snr: float) -> sparse.csr_array:
    """Return what each instance's frames add to the readings, in units of σ.

    A user's measurement gets the outliers on the nodes, and works out the readings itself.
    """
    instances, nodes = scenario.instances, scenario.graph.nodes
    signals = instances.as_matrix(nodes)
    if isinstance(meters := scenario.meters, LinearMeters):
        bad_data = instances.on_meters
        signals = (
            signals @ meters.matrix.T if bad_data is None else bad_data.as_matrix(meters.count)
        )
    scales = np.repeat(1 / instances.sigmas(scenario.onr_of(snr), nodes), scenario.settings.frames)
    return sparse.csr_array(sparse.diags_array(scales) @ signals)
