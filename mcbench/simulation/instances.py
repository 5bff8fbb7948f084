"""Drawn attacks: which nodes each holds in each frame, and what it adds to them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mcbench.simulation.models import AttackModel


@dataclass(frozen=True)
class Instances:
    """Trial i suffers instance i modulo their number."""

    model: AttackModel
    members: Int[np.ndarray, "instances frames size"]  # −1 where a frame's set is smaller
    outliers: Float[np.ndarray, "instances frames size"]
    nominal: "Instances | None" = None  # the attack whose energy sets σ, if not this one
    is_uniform: bool = False  # whether its sets are known to be drawn evenly from the feasible ones
    equal_snr: bool = False  # whether all have one SNR, and not one ONR, where their sizes differ

    def __len__(self) -> int:
        return len(self.members)

    @property
    def energies(self) -> Float[np.ndarray, " instances"]:
        return np.square(self.outliers).sum(axis=(1, 2))

    @property
    def cells(self) -> Int[np.ndarray, " instances"]:
        """The attacked nodes, summed over the frames."""
        return (self.members >= 0).sum(axis=(1, 2))

    @property
    def sets(self) -> Int[np.ndarray, "instances sets size"]:
        """The members, in one frame only where the set stays put."""
        return self.members if self.model.each_frame else self.members[:, :1]

    def sigmas(self, onr: float, nodes: int) -> Float[np.ndarray, " instances"]:
        """Return the noise level at which each instance has the given outlier-to-noise ratio.

        Under `equal_snr` that ratio is their mean, and each has a share that suits its size.
        """
        nominal = self.nominal or self
        share = nominal.cells / nominal.cells.mean() if self.equal_snr else 1
        return np.sqrt(nominal.energies / (nodes * self.members.shape[1] * onr * share))

    def laid_out(self, width: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ascending nodes and a value for each, as [width, frames, instances].

        Clean nodes with the value 0 fill each set up, so that all have one shape.
        """
        real, unused = self.members >= 0, np.iinfo(np.int32).max
        free = np.ones((*real.shape[:2], width + 1), bool)
        np.put_along_axis(free, np.where(real, self.members, width).clip(max=width), False, axis=2)
        wanted = width - real.sum(axis=2, keepdims=True)
        fills = (free & (free.cumsum(axis=2) <= wanted))[..., :width]
        nodes = np.dstack(
            [np.where(real, self.members, unused), np.where(fills, np.arange(width), unused)]
        )
        values = np.dstack([np.where(real, values, 0), np.zeros(fills.shape)])
        order = nodes.argsort(axis=2)[..., :width]
        nodes, values = (np.take_along_axis(both, order, axis=2).T for both in (nodes, values))
        return np.ascontiguousarray(nodes, np.int32), np.ascontiguousarray(values, np.float32)
