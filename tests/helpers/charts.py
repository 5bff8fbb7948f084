"""CUSUM charts as a user would write them, and their run lengths from a Markov chain."""

import jax.numpy as jnp
import numpy as np
from scipy import stats


def charts(z, state, xp=np):
    """Each node's higher chart, for a design SNR of 1, and the state."""
    up, down = (xp.zeros_like(z),) * 2 if state is None else state
    up, down = xp.maximum(up + z - 0.5, 0), xp.maximum(down - z - 0.5, 0)
    return xp.maximum(up, down), (up, down)


def numpy_max(z, state):
    higher, state = charts(z, state)
    return higher.max(axis=1), state


def jax_max(z, state):
    higher, state = charts(z, state, jnp)
    return higher.max(axis=1), state


def chain(threshold, mean, tuning=1.0, cells=400):
    """Brook and Evans's transition matrix of a one-sided CUSUM on N(mean, 1), and its start."""
    width = threshold / (cells - 0.5)
    centres, edges = width * np.arange(cells), width * (np.arange(cells) + 0.5)
    steps = stats.norm(tuning * mean - tuning**2 / 2, tuning).cdf(edges - centres[:, None])
    return np.diff(steps, axis=1, prepend=0), np.eye(cells)[0]


def mean_length(threshold, mean, tuning=1.0, first_means=()):
    """The mean frames to an alarm at this mean, after first frames with no alarm."""
    matrix, state = chain(threshold, mean, tuning)
    for earlier in first_means:
        state = state @ chain(threshold, earlier, tuning)[0]
    return state @ np.linalg.solve(np.eye(len(matrix)) - matrix, np.ones(len(matrix))) / state.sum()
