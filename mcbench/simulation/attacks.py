"""Which nodes an attacker holds in each frame, and what it adds to them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcbench.ops.arrays import padded
from mcbench.simulation.dynamics import clean_states, initial_state

ATTACKS = ("constant", "varying", "moving")  # the models that a detector can assume


@dataclass(frozen=True)
class Attack:
    members: np.ndarray  # [frames, size] positions; −1 where a frame's set is smaller
    outliers: np.ndarray  # [frames, size]

    @property
    def energy(self) -> float:
        return float((self.outliers**2).sum())

    def sigma(self, onr: float, nodes: int) -> float:
        """The noise level at which this attack has the given outlier-to-noise ratio."""
        return float(np.sqrt(self.energy / (nodes * len(self.members) * onr)))

    def filled_up(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """[width, frames] ascending nodes and their outliers; clean nodes fill the sets up."""
        members = np.empty((width, len(self.members)), np.int32)
        outliers = np.zeros(members.shape)
        for frame, (nodes, values) in enumerate(zip(self.members, self.outliers, strict=True)):
            nodes, values = nodes[nodes >= 0], values[nodes >= 0]
            members[:, frame] = np.union1d(
                nodes, np.setdiff1d(range(width), nodes)[: width - len(nodes)]
            )
            outliers[np.searchsorted(members[:, frame], nodes), frame] = values
        return members, outliers

    def by_node(self, values: np.ndarray, nodes: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The attacked nodes, filled up to `rows` with `nodes`, and their [rows, frames] values."""
        real = self.members >= 0
        attacked, row = np.unique(self.members[real], return_inverse=True)
        table = np.zeros((rows, len(self.members)), np.float32)
        table[row, np.nonzero(real)[0]] = np.broadcast_to(values, real.shape)[real]
        return padded(attacked.astype(np.int32), rows, nodes), table


def pull(frames: int) -> np.ndarray:
    """1 − g(t): the share of the way to the target that an attacked node is moved in each frame."""
    return 1 - 0.9 * 0.8 ** np.arange(frames)


def target(nodes: int) -> float:
    return float(initial_state(nodes).mean() + 1)


def steering(phis: list[sparse.csr_array], members: np.ndarray) -> Attack:
    """The thesis's schedule (6.2), on the noise-free trajectory."""
    state = initial_state(phis[0].shape[0])
    goal, outliers = target(len(state)), np.zeros(members.shape)
    for phi, share, nodes, added in zip(phis, pull(len(phis)), members, outliers, strict=True):
        state, real = phi @ state, nodes >= 0
        added[real] = share * (goal - state[nodes[real]])
        state[nodes[real]] += added[real]
    return Attack(members, outliers)


def steering_costs(phis: list[sparse.csr_array]) -> np.ndarray:
    """Each node's outlier energy if it were steered while its neighbours kept their course."""
    states = clean_states(phis)[1:]
    goal, shift, energy = (
        target(states.shape[1]),
        np.zeros(states.shape[1]),
        np.zeros(states.shape[1]),
    )
    for phi, share, state in zip(phis, pull(len(phis)), states, strict=True):
        shift = phi.diagonal() * shift
        outlier = share * (goal - state - shift)
        shift, energy = shift + outlier, energy + outlier**2
    return energy
