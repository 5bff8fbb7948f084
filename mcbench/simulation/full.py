"""The full route: simulate a trajectory through Φ, observe it, and whiten it.

The device holds only the deviation from the clean trajectory, in units of σ. The clean states grow
with the graph, and in float32 their rounding would swamp the noise; their part is linear, so the
host works it out in float64.
"""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from mcbench.engine.random import Trials
from mcbench.graphs.products import Product
from mcbench.ops.arrays import Operand, Scalar, barrier, pytree, static
from mcbench.simulation import streams
from mcbench.simulation.noise import Noise
from mcbench.simulation.residuals import Frames, Reads


@pytree
class Full:
    noise: Noise
    phis: list[Product]  # for each frame, or one for all
    believed: list[Product]  # the detector's
    attacked: Int[Operand, " rows"]  # filled up with `nodes`
    drive: Float[Operand, "rows frames"]  # the outliers, before any reaction
    reaction: Float[
        Operand, "rows frames"
    ]  # the share of a node's deviation that the attacker takes out
    bias: Float[Operand, "nodes frames"] | None  # what a wrong Φ leaves of the clean trajectory
    observation_noise: Scalar | None
    signal: (
        Float[Operand, "nodes rank"] | None
    )  # a smooth signal's basis, times its coefficients' deviation
    nodes: int = static()

    def footprint(self, reads: Reads) -> int:
        return 3 * self.nodes * self.drive.shape[1]

    def __call__(self, trials: Trials) -> Frames:
        frames = self.drive.shape[1]
        seen = self.trajectory(self.noise(trials, _places(self.nodes, frames)))
        if self.observation_noise is not None:
            seen += self.observation_noise * trials.normal(
                streams.OBSERVATION, _places(self.nodes, frames + 1)
            )
        z = whiten(self.believed, barrier(seen))
        if self.bias is not None:
            z += self.bias[:, :, None]
        if self.signal is not None:
            z += jnp.tensordot(
                self.signal, trials.normal(streams.SIGNAL, _places(self.signal.shape[1], frames)), 1
            )
        return Frames(trials, z)

    def trajectory(self, noise: Array) -> Array:
        """[nodes, frames + 1, trials] deviations, from [nodes, frames, trials] noise."""

        def advance(phi: Product, state: Array, frame: tuple) -> Array:
            noise, drive, reaction = frame
            state = phi @ state
            outliers = drive[:, None] - reaction[:, None] * state.at[self.attacked].get(mode="clip")
            return (state + noise).at[self.attacked].add(outliers, mode="drop")

        frames = noise.swapaxes(0, 1), self.drive.T, self.reaction.T
        states = [jnp.zeros_like(noise[:, 0])]
        if len(self.phis) == 1:
            _, later = lax.scan(lambda s, f: (advance(self.phis[0], s, f),) * 2, states[0], frames)
            return jnp.concatenate([states[0][None], later]).swapaxes(0, 1)
        for phi, *frame in zip(self.phis, *frames, strict=True):
            states.append(advance(phi, states[-1], tuple(frame)))
        return jnp.stack(states, axis=1)


def whiten(phis: list[Product], seen: Array) -> Array:
    """z_t = y_t − Φ_t y_{t−1}: Ω of (3.12) is neither formed nor inverted."""
    if len(phis) == 1:
        return seen[:, 1:] - phis[0] @ seen[:, :-1]
    return seen[:, 1:] - jnp.stack([phi @ seen[:, t] for t, phi in enumerate(phis)], axis=1)


def _places(rows: int, columns: int) -> Array:
    return jnp.arange(rows * columns).reshape(rows, columns)
