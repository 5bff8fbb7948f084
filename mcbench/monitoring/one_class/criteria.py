"""Computes a detector's criteria, their distance from the ideal point, and the groups' vote.

Throughout, a positive is an attack.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

RATES = ("accuracy", "sensitivity", "specificity", "precision", "false_discovery", "false_alarm")
TITLES = {name: name for name in RATES} | {
    "false_discovery": "1 − precision",
    "false_alarm": "false-alarm rate",
    "auc": "AUC",
    "mean_auc": "mean AUC",
    "support_vectors": "support vectors",
    "gamma": "γ",
    "first_row": "first row",
    "last_row": "last row",
}
_BEST_WHEN_LOW = ("false_discovery", "support_vectors")


def count_alarms(alarms: np.ndarray, attacked: np.ndarray) -> np.ndarray:
    """Count the true and the false alarms along the last axis, and stack the two counts."""
    return np.stack([(alarms & attacked).sum(-1), (alarms & ~attacked).sum(-1)])


def rates(counts: np.ndarray, attacked: np.ndarray) -> dict[str, np.ndarray]:
    """Work out accuracy, sensitivity and the other rates from counts of true and false alarms.

    `counts` are those that `count_alarms` gave for rows like `attacked`. Precision and its
    complement are NaN where there is no alarm.
    """
    hits, false_alarms = counts
    attacks, normals = attacked.sum(), (~attacked).sum()
    alarms = np.where(hits + false_alarms > 0, hits + false_alarms, np.nan)
    return {
        "accuracy": (hits + normals - false_alarms) / len(attacked),
        "sensitivity": hits / attacks,
        "specificity": 1 - false_alarms / normals,
        "precision": hits / alarms,
        "false_discovery": false_alarms / alarms,
        "false_alarm": false_alarms / normals,
    }


def distance_to_ideal(criteria: pd.DataFrame, weights: Mapping[str, float]) -> np.ndarray:
    """Return how far each γ's criteria are from the best ones, as √(Σ weight · shortfall²).

    `criteria` has a row for each γ. A criterion's shortfall runs from 0 at the grid's best value to
    1 at its worst. An undefined criterion counts as the worst.
    """
    squares = np.zeros(len(criteria))
    for name, weight in weights.items():
        loss = criteria[name] * (1 if name in _BEST_WHEN_LOW else -1)
        shortfall = (loss - loss.min()) / ((loss.max() - loss.min()) or 1)
        squares += weight * shortfall.fillna(1).to_numpy() ** 2
    return np.sqrt(squares)


def fuse(scores: Float[np.ndarray, "rows groups"], tie: str) -> Float[np.ndarray, " rows"]:
    """Return for each row the score of the group that casts the deciding vote.

    Negative scores are alarms, so the result is negative just where the vote says attack. `tie` is
    what an even vote counts as: "normal" or "attack".
    """
    groups = scores.shape[1]
    needed = groups // 2 + 1 if tie == "normal" else (groups + 1) // 2
    return np.sort(scores, axis=1)[:, needed - 1]
