"""Find the few rows of a history that are far from the rest, and so were no normal operation."""

import numpy as np
from jaxtyping import Bool, Float

from mcbench.monitoring.graph_monitor.network import strongest_pairs
from mcbench.monitoring.graph_monitor.relations import Relations, related_groups
from mcbench.monitoring.graph_monitor.series import block_length, evenly, runs

MOST_ROWS = 0.025  # as a share; more than that, or than so many spells, is how the plant runs
MOST_SPELLS = 25
FEWEST_FRAMES = 200  # in which a tail can be told from what lies beyond it
TAIL = (0.8, 0.97)  # the quantiles that the tail is extended from
CHANCE = 0.01  # that a clean history has a row beyond the fence


def find_faulty_rows(
    values: Float[np.ndarray, "frames sensors"], breaks: np.ndarray
) -> Bool[np.ndarray, " frames"]:
    """Flag the rows that lie beyond where the tail of the other rows' distances would end."""
    faulty = np.zeros(len(values), bool)
    if len(values) < FEWEST_FRAMES:
        return faulty
    # Faulty rows widen the covariance and so hide each other. The second fit is without them.
    pairs = strongest_pairs(evenly(values, 2000))
    for provisional in (True, False):
        distances = _log_distances(values, breaks, pairs, faulty)
        if np.isfinite(distances).all(axis=1).sum() < FEWEST_FRAMES / 2:
            return np.zeros(len(values), bool)
        low, high = np.nanquantile(distances, TAIL, axis=0)
        if provisional:
            faulty = (distances > high).any(axis=1)
    # The tail is taken to fall as a power of the distance, which is slower than most do.
    slope = (high - low) / np.log((1 - TAIL[0]) / (1 - TAIL[1]))
    fence = high + np.maximum(slope * np.log((1 - TAIL[1]) * len(values) / CHANCE), 0.1)
    faulty = (distances > fence).any(axis=1)
    return faulty & (faulty.mean() <= MOST_ROWS and len(runs(faulty)[0]) <= MOST_SPELLS)


def _log_distances(
    values: np.ndarray, breaks: np.ndarray, pairs: np.ndarray, left_out: np.ndarray
) -> Float[np.ndarray, "frames 2"]:
    """Return the log distance of each row and of its worst sensor, under a fit on the others.

    A row is measured beside the row before or the row after, whichever fits it better.
    """
    trusted = np.ma.masked_invalid(values[evenly(np.flatnonzero(~left_out), 4000)])
    centre, spread = trusted.mean(axis=0).filled(np.nan), trusted.std(axis=0).filled(0)
    moving = spread > 1e-12 * np.abs(centre)
    if not moving.any():
        return np.full((len(values), 2), np.nan)
    spread[~moving] = np.nan
    starts = evenly(np.flatnonzero(~(left_out[:-1] | left_out[1:] | breaks[1:])), 4000)
    sample = (values[(starts[:, None] + [0, 1]).ravel()] - centre) / spread
    groups = related_groups(pairs, np.flatnonzero(moving), len(starts))
    relations = Relations.fit(sample, np.arange(len(sample)) % 2 == 0, groups, lags=1)

    steps = np.full((len(values) + 1, 2), np.nan)  # row k has the frames k − 1 and k
    block = block_length(values.shape[1])
    for start in range(1, len(values), block):
        distance, misfit = relations((values[start - 1 : start + block] - centre) / spread)
        worst = np.fmax.reduce(np.abs(misfit), axis=1)
        steps[start : start + len(worst)] = np.column_stack([distance, worst])
    steps[:-1][breaks] = np.nan
    return np.log(np.fmin(steps[:-1], steps[1:]) + 1e-9)
