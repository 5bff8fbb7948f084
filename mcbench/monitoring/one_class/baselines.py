"""Wraps scikit-learn's detectors, which a study sets beside the one-class SVM."""

from collections.abc import Callable

import numpy as np
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

NEIGHBOURS = 5
# Standard deviations. A few infinite training readings would otherwise swamp the covariance.
_REACH = 100


def _mahalanobis(train: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's Mahalanobis distance from the training rows.

    It uses Ledoit and Wolf's covariance, which is never formed: for wide rows it is too large.
    """
    train, rows = train.clip(-_REACH, _REACH), rows.clip(-_REACH, _REACH)
    train, rows = train - train.mean(axis=0), rows - train.mean(axis=0)
    shrinkage = max(ledoit_wolf_shrinkage(train), 1e-9)
    _, spread, axes = np.linalg.svd(train, full_matrices=False)
    floor = shrinkage * train.var(axis=0).mean()
    projected = rows @ axes.T
    variances = (1 - shrinkage) * spread**2 / len(train) + floor
    off_axes = ((rows - projected @ axes) ** 2).sum(axis=1)
    return np.sqrt(projected**2 @ (1 / variances) + off_axes / floor)


def _neighbours(train: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's mean distance to its nearest training rows."""
    model = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(train))).fit(train)
    return model.kneighbors(rows)[0].mean(axis=1)


def _forest(train: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's anomaly score in an isolation forest of the training rows."""
    return -IsolationForest(random_state=seed).fit(train).score_samples(rows)


# Each takes training rows, rows to judge and a seed, and gives each row's strangeness, above 0.
BASELINES: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "Mahalanobis": _mahalanobis,
    "nearest neighbours": _neighbours,
    "isolation forest": _forest,
}


def scores(strangeness: np.ndarray, normal: np.ndarray, share: float) -> np.ndarray:
    """Turn strangeness, as [rows, groups], into scores that are negative for an alarm.

    Each group's threshold is the strangeness that only a `share` of the `normal` rows exceed.
    """
    threshold = np.quantile(normal, 1 - share, axis=0)
    return (threshold - strangeness) / np.where(threshold > 0, threshold, 1)
