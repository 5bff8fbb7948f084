"""Allow for readings that are rounded more coarsely than the history was.

The rounding breaks the tightest relations between sensors, so it counts as an error of known size.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mcbench.monitoring.graph_monitor.series import column_quantiles

MOST_DECIMALS = 7
TOLERANCE = 2e-7  # relative: what saving in single precision may change
TELLING_CHANGES = 3  # before these, a sensor may just rest on a round value
NEGLIGIBLE = 1e-4  # of the square of a usual move


def usual_moves(history: Float[np.ndarray, "frames sensors"]) -> tuple[np.ndarray, np.ndarray]:
    """Return the decimals of the values that each sensor moves to, and the size of a move."""
    frames = np.unique(np.linspace(1, len(history) - 1, 500).astype(int))
    moves = np.abs(history[frames] - history[frames - 1])
    decimals, move = (
        np.nan_to_num(column_quantiles(np.where(moves > 0, measure, np.nan), 0.5)[0])
        for measure in (_decimals(history[frames]), moves)
    )
    return decimals.astype(int), move


def _decimals(values: np.ndarray) -> np.ndarray:
    """Return how many decimals each value needs."""
    values = np.nan_to_num(values).clip(-1e30, 1e30)
    allowed = TOLERANCE * np.abs(values)
    return np.sum(
        [np.abs(values - values.round(places)) > allowed for places in range(MOST_DECIMALS)], 0
    )


@dataclass
class Rounding:
    """This counts the decimals and the changes that each sensor's readings have shown so far."""

    decimals: Int[np.ndarray, " sensors"]  # at most the history's
    changes: Int[np.ndarray, " sensors"]

    def variances(
        self, values: np.ndarray, before: np.ndarray, usual: np.ndarray, move: np.ndarray
    ) -> Float[np.ndarray, "frames sensors"] | None:
        """Return the variance that coarser rounding than the history's adds to each reading.

        Return None if it adds none. `before` holds the frame before each, and `usual` and `move`
        are those of `usual_moves`.
        """
        coarse = self.decimals < usual
        if not coarse.any():
            return None
        seen = np.minimum(_decimals(values[:, coarse]), usual[coarse])
        seen = np.maximum.accumulate(np.maximum(seen, self.decimals[coarse]), axis=0)
        moved = np.abs(values[:, coarse] - before[:, coarse]) > 0
        changes = self.changes[coarse] + moved.cumsum(axis=0)
        finest = seen.max(axis=1, keepdims=True, initial=self.decimals.max())
        self.decimals[coarse], self.changes[coarse] = seen[-1], changes[-1]

        decimals = np.where(changes >= TELLING_CHANGES, seen, finest)
        errors = 0.01**decimals / 4
        errors *= (decimals < usual[coarse]) & (errors > NEGLIGIBLE * move[coarse] ** 2)
        if not errors.any():
            return None
        variances = np.zeros(values.shape)
        variances[:, coarse] = errors
        return variances
