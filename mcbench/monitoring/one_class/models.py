"""Fits the one-class SVMs of each group of columns, and scores rows with them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.columns import Values, find_angles, find_groups, has_readings
from mcbench.monitoring.one_class.features import Features, fit_features
from mcbench.monitoring.one_class.settings import DetectorOptions
from mcbench.monitoring.one_class.sweep import SvmGrid, fit_sweep

log = logging.getLogger(__name__)

_SCORED_NUMBERS = 2**23  # decision values held at once


@dataclass(frozen=True, eq=False)
class GroupModels:
    """This holds a group's scaling and its SVMs, one for each γ."""

    features: Features
    svms: SvmGrid

    @classmethod
    def fit(
        cls, features: Features, rows: Values, gammas: np.ndarray, options: DetectorOptions
    ) -> "GroupModels":
        """Fit an SVM for each γ to the training `rows`, scaled by `features`."""
        tol = options.nu / 50  # ρ is at least ν, and the boundary must be sharp beside it
        return cls(features, fit_sweep(features(rows), gammas, options.nu, tol, options.device))

    def only(self, index: int) -> "GroupModels":
        """Return these models with only one SVM: that of the kernel parameter γ at this index."""
        return replace(self, svms=self.svms.only(index))

    def scores(
        self, rows: Values, device: str
    ) -> Iterator[tuple[slice, Float[np.ndarray, "gammas block_rows"]]]:
        """Yield slices of the rows, each with its scores for every γ.

        A score is the decision value in units of ρ, so it is −1 far from the training rows. Rows on
        the boundary, such as those that training holds many times over, come out normal.
        """
        step = _SCORED_NUMBERS // max(len(self.svms.gammas), len(self.features.places))
        margin, offset = self.svms.accuracy[:, None], self.svms.offset[:, None]
        for first in range(0, len(rows), step):
            block = slice(first, first + step)
            values = self.svms.decision_function(self.features(rows[block]), device)
            yield block, (values + margin) / (offset - margin)

    def criteria(
        self, rows: Values, attacked: Bool[np.ndarray, " rows"], options: DetectorOptions
    ) -> pd.DataFrame:
        """Return the criteria of each γ on validation rows, and mark the best γ as `chosen`."""
        counts = np.zeros((2, len(self.svms.gammas)), int)
        for block, scores in self.scores(rows, options.device):
            counts += criteria.count_alarms(scores < 0, attacked[block])
        frame = pd.DataFrame({"gamma": self.svms.gammas, **criteria.rates(counts, attacked)})
        frame["support_vectors"] = (self.svms.alpha > 0).sum(axis=1)
        frame["distance"] = criteria.distance_to_ideal(frame, options.weights or {})
        return frame.assign(chosen=frame.index == frame.distance.idxmin())


def fit_groups(
    rows: Values, columns: list[str], options: DetectorOptions, whole_grid: bool
) -> dict[str, GroupModels]:
    """Find the groups of columns, and fit each group's models to the training `rows`.

    With `whole_grid` there is a model for each γ, and otherwise one, for the γ nearest 1 / columns.
    """
    groups = find_groups(columns, rows, options.groups)
    angles = find_angles(columns, options.relative_angles)
    rows = rows[has_readings(rows)]
    if len(rows) > options.max_train:
        most = f"{options.max_train:,}"
        log.info("Training takes %s evenly spaced rows; max_train sets that number.", most)
    rows = thinned(rows, options.max_train)
    grid, fitted = np.asarray(options.gammas, float), {}
    for group, features in fit_features(rows, columns, groups, angles).items():
        if whole_grid:
            fitted[group] = GroupModels.fit(features, rows, grid, options)
        else:
            varying = max((features.deviation > 0).sum(), 1)
            nearest = grid[[np.abs(np.log(grid * varying)).argmin()]]
            fitted[group] = GroupModels.fit(features, rows, nearest, options).only(0)
    return fitted


def thinned(rows: Values, most: int) -> Values:
    """Return at most `most` of the rows, evenly spaced."""
    if len(rows) <= most:
        return rows
    return rows[np.linspace(0, len(rows) - 1, most).round().astype(int)]


def features_of(models: Mapping[str, GroupModels]) -> dict[str, Features]:
    """Return, for each group of columns, the `Features` that scale its rows."""
    return {group: fitted.features for group, fitted in models.items()}
