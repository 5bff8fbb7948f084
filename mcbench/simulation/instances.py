"""An instance is one drawn attack: the nodes that it holds in each frame, and what it adds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from mcbench.simulation.models import AttackModel

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True)
class Instances:
    """This holds the drawn instances of an attack.

    Trial i suffers instance i modulo their number.
    """

    model: AttackModel
    members: Int[np.ndarray, "instances frames size"]  # −1 where a frame's set is smaller
    outliers: Float[np.ndarray, "instances frames size"]
    nominal: Instances | None = None  # the attack whose energy sets σ, if not this one
    is_uniform: bool = False  # whether its sets are known to be drawn evenly from the feasible ones
    equal_snr: bool = False  # whether all have one SNR, and not one ONR, where their sizes differ
    rescaled: bool = True  # whether each has the strength, and not only their mean
    measured_energies: np.ndarray | None = None  # ‖Ho‖², where that sets the strength
    # Bad data, whose members are meters. These instances themselves then hold no node.
    on_meters: Instances | None = None

    @classmethod
    def of_bad_data(cls, on_meters: Instances) -> Instances:
        """Return the instances of an attack that adds to meters, and so attacks no node."""
        nobody = np.full((*on_meters.members.shape[:2], 1), -1, np.int32)
        return replace(
            on_meters,
            members=nobody,
            outliers=np.zeros(nobody.shape),
            measured_energies=on_meters.energies,
            on_meters=on_meters,
        )

    def __len__(self) -> int:
        """Return the number of instances."""
        return len(self.members)

    @property
    def energies(self) -> Float[np.ndarray, " instances"]:
        """Return the energy that each instance adds to the readings, at the scale of its draw."""
        if self.measured_energies is not None:
            return self.measured_energies
        return np.square(self.outliers).sum(axis=(1, 2))

    @property
    def cells(self) -> Int[np.ndarray, " instances"]:
        """Return how many nodes or meters each instance attacks, summed over the frames."""
        return ((self.on_meters or self).members >= 0).sum(axis=(1, 2))

    @property
    def sizes(self) -> Int[np.ndarray, " instances"]:
        """Return the size of each instance's largest set."""
        return ((self.on_meters or self).members >= 0).sum(axis=2).max(axis=1)

    @property
    def sets(self) -> Int[np.ndarray, "instances sets size"]:
        """Return the members, in one frame only where the set stays put."""
        return self.members[:, : self.model.sets(self.members.shape[1])]

    def sigmas(self, onr: float, nodes: int) -> Float[np.ndarray, " instances"]:
        """Return the noise level at which each instance has the given outlier-to-noise ratio.

        Under `equal_snr` that ratio is their mean, and each has a share that suits its size. Where
        they are not `rescaled`, it is their mean too, and all have one noise level.
        """
        nominal = self.nominal or self
        share = nominal.cells / nominal.cells.mean() if self.equal_snr else 1
        energies = nominal.energies
        if not self.rescaled:
            energies = np.full(len(energies), energies.mean())
        return np.sqrt(energies / (nodes * self.members.shape[1] * onr * share))

    def common_scale(self, onr: float, nodes: int) -> float | None:
        """Return the factor from the drawn outliers to units of σ, or None if each has its own."""
        return None if self.rescaled else float(1 / self.sigmas(onr, nodes)[0])

    def as_matrix(self, nodes: int) -> sparse.csr_array:
        """Return the outliers with a column for each node, and a row for each instance's frame."""
        from scipy import sparse

        members = self.members.reshape(-1, self.members.shape[2])
        row, place = np.nonzero(members >= 0)
        values = self.outliers.reshape(members.shape)[row, place]
        return sparse.csr_array((values, (row, members[row, place])), (len(members), nodes))

    def laid_out(self, width: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending members and the value of each, both as [width, frames, instances].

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


def by_node(
    members: Int[np.ndarray, "frames size"], outliers: Float[np.ndarray, "frames size"]
) -> tuple[Int[np.ndarray, " nodes"], Float[np.ndarray, "frames nodes"]]:
    """Return the nodes that one instance ever attacks, and a column of outliers for each."""
    frame, place = np.nonzero(members >= 0)
    nodes, column = np.unique(members[frame, place], return_inverse=True)
    table = np.zeros((len(members), len(nodes)))
    table[frame, column] = outliers[frame, place]
    return nodes, table
