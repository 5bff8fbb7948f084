"""An attack steers its nodes to a target by the thesis's schedule (6.2), ignoring the noise."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.simulation.dynamics import clean_states, initial_state


def pull(frames: int) -> np.ndarray:
    """Return 1 − g(t), the share of the way to the target that a node is moved in each frame."""
    return 1 - 0.9 * 0.8 ** np.arange(frames)


def target(nodes: int) -> float:
    """Return the state to which nodes are steered, which is one above the consensus."""
    return float(initial_state(nodes).mean() + 1)


def steering(
    phis: list[sparse.csr_array], members: Int[np.ndarray, "instances frames size"]
) -> Float[np.ndarray, "instances frames size"]:
    """Return the outliers that steer each instance's sets by the schedule.

    Only each instance's departure from the clean states is carried along, as that is sparse.
    """
    nodes, state = phis[0].shape[0], initial_state(phis[0].shape[0])
    goal, outliers = target(nodes), np.zeros(members.shape)
    departure = sparse.csr_array((len(members), nodes))
    transposed = {id(phi): phi.T.tocsr() for phi in {id(phi): phi for phi in phis}.values()}
    for frame, (phi, share) in enumerate(zip(phis, pull(len(phis)), strict=True)):
        state, departure = phi @ state, departure @ transposed[id(phi)]
        instance, place = np.nonzero(members[:, frame] >= 0)
        node = members[instance, frame, place]
        added = share * (goal - state[node] - departure[instance, node])
        outliers[instance, frame, place] = added
        departure += sparse.csr_array((added, (instance, node)), departure.shape)
    return outliers


def steering_costs(phis: list[sparse.csr_array]) -> np.ndarray:
    """Return each node's outlier energy if it were steered while the others kept their course."""
    states = clean_states(phis)[1:]
    goal = target(states.shape[1])
    shift, energy = np.zeros((2, states.shape[1]))
    for phi, share, state in zip(phis, pull(len(phis)), states, strict=True):
        shift = phi.diagonal() * shift
        outlier = share * (goal - state - shift)
        shift, energy = shift + outlier, energy + outlier**2
    return energy
