"""scikit-learn's detectors, to set beside the one-class SVM."""

from collections.abc import Callable

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

NEIGHBOURS = 5
# Standard deviations. A few infinite training readings would otherwise swamp the covariance.
_REACH = 100


def _mahalanobis(train: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    model = LedoitWolf().fit(train.clip(-_REACH, _REACH))
    centred = rows.clip(-_REACH, _REACH) - model.location_
    return np.sqrt(np.abs((centred @ model.precision_ * centred).sum(axis=1)))


def _neighbours(train: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    model = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(train))).fit(train)
    return model.kneighbors(rows)[0].mean(axis=1)


def _forest(train: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    return -IsolationForest(random_state=seed).fit(train).score_samples(rows)


# Each gives the strangeness of the rows, a positive number.
BASELINES: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "Mahalanobis": _mahalanobis,
    "nearest neighbours": _neighbours,
    "isolation forest": _forest,
}


def scores(strangeness: np.ndarray, normal: np.ndarray, nu: float) -> np.ndarray:
    """For [rows, groups]: negative where stranger than all but a share ν of the `normal` rows."""
    threshold = np.quantile(normal, 1 - nu, axis=0)
    return (threshold - strangeness) / np.where(threshold > 0, threshold, 1)
