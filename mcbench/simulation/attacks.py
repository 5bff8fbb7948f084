"""Which nodes an attacker holds in each frame, and what it adds to them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcbench.simulation.dynamics import initial_state
from mcbench.solvers.family import Family

ATTACKS = ("constant", "varying", "moving")


@dataclass(frozen=True)
class Attack:
    members: np.ndarray  # [frames, size] positions
    outliers: np.ndarray  # [frames, size]

    def sigma(self, onr: float, nodes: int) -> float:
        """The noise level at which this attack has the given outlier-to-noise ratio."""
        return float(np.sqrt((self.outliers**2).sum() / (nodes * len(self.members) * onr)))


def draw_attack(
    kind: str, family: Family, phi: sparse.csr_array, frames: int, rng: np.random.Generator
) -> Attack:
    sets = family.draw(frames if kind == "moving" else 1, rng)
    members = np.broadcast_to(sets, (frames, sets.shape[1]))
    return Attack(members, np.ones(members.shape) if kind == "constant" else steer(phi, members))


def pull(frames: int) -> np.ndarray:
    """1 − g(t): the share of the way to the target that an attacked node is moved in each frame."""
    return 1 - 0.9 * 0.8 ** np.arange(frames)


def target(nodes: int) -> float:
    return float(initial_state(nodes).mean() + 1)


def steer(phi: sparse.csr_array, members: np.ndarray) -> np.ndarray:
    """The outliers of the thesis's schedule (6.2), on the noise-free trajectory."""
    state, goal = initial_state(phi.shape[0]), target(phi.shape[0])
    outliers = np.empty(members.shape)
    for frame, share in enumerate(pull(len(members))):
        state = phi @ state
        outliers[frame] = share * (goal - state[members[frame]])
        state[members[frame]] += outliers[frame]
    return outliers
