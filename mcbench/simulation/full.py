"""The full route simulates a trajectory through Φ, observes it, and whitens it.

The device holds only the deviation from the clean trajectory, in units of σ. The clean states grow
with the graph, and in float32 their rounding would swamp the noise; their part is linear, so the
host works it out in float64.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from mcbench.engine.random import Trials
from mcbench.graphs.products import Product, product
from mcbench.ops.arrays import Operand, Scalar, barrier, floats, pytree, rows_at, static, with_rows
from mcbench.simulation import dynamics, steering, streams
from mcbench.simulation.instances import Instances
from mcbench.simulation.noises.noise import Sampler
from mcbench.simulation.plant import Plant
from mcbench.simulation.residuals import Frames, Reads, of_instance, places


@pytree
class Full:
    """This source draws residuals from whole trajectories, under the null or under an attack."""

    noise: Sampler
    phis: list[Product]  # for each frame, or one for all
    believed: list[Product]  # the detector's
    attacked: Int[Operand, "width frames instances"]
    drive: Float[Operand, "width frames instances"]  # the outliers, before any reaction
    reaction: Float[Operand, "width frames instances"]  # the share of a deviation taken out
    nodes: int = static()
    # What a wrong Φ leaves of the clean trajectory, and its scale in each instance's σ.
    bias: tuple[Float[Operand, "nodes frames"], Float[Operand, " instances"]] | None = None
    observation_noise: Scalar | None = None
    signal: Float[Operand, "nodes rank"] | None = None  # a smooth basis, times its deviation

    @classmethod
    def null(cls, plant: Plant, noise: Sampler, width: int, instances: int = 1) -> "Full":
        """Return the source with no attack, with room for instances of `width` nodes."""
        nodes, phis = plant.graph.nodes, [product(phi) for phi in plant.phis[: len(plant.alive)]]
        nothing = np.zeros((min(width, nodes), plant.frames, instances), np.float32)
        return cls(
            noise, phis, phis, np.full(nothing.shape, nodes, np.int32), nothing, nothing, nodes
        )

    def mistaken(self, plant: Plant, error: float, sigmas: np.ndarray) -> "Full":
        """Return the source as a detector sees it whose Φ has this relative error."""
        believed, states = plant.mistaken_phis(error), dynamics.clean_states(plant.phis)
        left = [(a - b) @ x for a, b, x in zip(plant.phis, believed, states[:-1], strict=True)]
        bias = floats(np.transpose(left) / sigmas[0]), floats(sigmas[0] / sigmas)
        return replace(self, believed=list(map(product, believed[: len(self.phis)])), bias=bias)

    def attacked_by(
        self, instances: Instances, sigmas: np.ndarray, plant: Plant, reactive: bool = False
    ) -> "Full":
        """Return the source under an attack, each of whose instances has its own noise level."""
        drive, reaction = instances.outliers, np.zeros(1)
        if reactive:
            reaction, frame = steering.pull(plant.frames)[:, None], np.arange(plant.frames)[:, None]
            clean = dynamics.clean_states(plant.phis)[frame + 1, instances.members]
            drive = reaction * (steering.target(self.nodes) - clean)
        attacked, drive = instances.laid_out(len(self.drive), drive / sigmas[:, None, None])
        _, reaction = instances.laid_out(len(self.drive), reaction)
        return replace(self, attacked=attacked, drive=drive, reaction=reaction)

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds, whatever the detector reads."""
        return 3 * self.nodes * self.drive.shape[1]

    def __call__(self, trials: Trials) -> Frames:
        """Simulate each trial's trajectory, and return the residuals that a detector sees."""
        frames = self.drive.shape[1]
        seen = self.trajectory(self.noise(trials, places(self.nodes, frames)), trials)
        if self.observation_noise is not None:
            seen += self.observation_noise * trials.normal(
                streams.OBSERVATION, places(self.nodes, frames + 1)
            )
        z = whiten(self.believed, barrier(seen))
        if self.bias is not None:
            z += self.bias[0][:, :, None] * of_instance(self.bias[1], trials)
        if self.signal is not None:
            z += jnp.tensordot(
                self.signal, trials.normal(streams.SIGNAL, places(self.signal.shape[1], frames)), 1
            )
        return Frames(z, trials)

    def trajectory(self, noise: Array, trials: Trials | None = None) -> Array:
        """Run [nodes, frames, trials] noise and the attack through Φ.

        Return the deviations from the clean states, as [nodes, frames + 1, trials].
        """

        def advance(phi: Product, state: Array, frame: tuple) -> Array:
            """Return the next frame's state: Φ times this one, plus the noise and the outliers."""
            noise, attacked, drive, reaction = (array[:, None] for array in frame)
            state = (phi @ state)[:, None]
            outliers = drive - reaction * rows_at(state, attacked)
            return with_rows(state + noise, attacked, outliers, add=True)[:, 0]

        attack = [
            of_instance(table, trials) for table in (self.attacked, self.drive, self.reaction)
        ]
        frames = tuple(array.swapaxes(0, 1) for array in (noise, *attack))
        states = [jnp.zeros_like(noise[:, 0])]
        if len(self.phis) == 1:
            _, later = lax.scan(lambda s, f: (advance(self.phis[0], s, f),) * 2, states[0], frames)
            return jnp.concatenate([states[0][None], later]).swapaxes(0, 1)
        for phi, *frame in zip(self.phis, *frames, strict=True):
            states.append(advance(phi, states[-1], tuple(frame)))
        return jnp.stack(states, axis=1)


def whiten(phis: list[Product], seen: Array) -> Array:
    """Turn observed states into residuals, by z_t = y_t − Φ_t y_{t−1}.

    The matrix Ω of the thesis's (3.12) is neither formed nor inverted.
    """
    if len(phis) == 1:
        return seen[:, 1:] - phis[0] @ seen[:, :-1]
    return seen[:, 1:] - jnp.stack([phi @ seen[:, t] for t, phi in enumerate(phis)], axis=1)
