"""The one-class SVMs of each group of columns."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.columns import Values, find_angles, find_groups
from mcbench.monitoring.one_class.features import Features, fit_features
from mcbench.monitoring.one_class.settings import Options
from mcbench.monitoring.one_class.sweep import SvmGrid, fit_sweep

log = logging.getLogger(__name__)

_SCORED_NUMBERS = 2**23  # decision values held at once


@dataclass(frozen=True, eq=False)
class GroupModels:
    """A device's models, one for each γ."""

    features: Features
    svms: SvmGrid

    @classmethod
    def fit(
        cls, features: Features, rows: Values, gammas: np.ndarray, options: Options
    ) -> "GroupModels":
        tol = options.nu / 50  # ρ is at least ν, and the boundary must be sharp beside it
        return cls(features, fit_sweep(features(rows), gammas, options.nu, tol, options.device))

    def only(self, index: int) -> "GroupModels":
        return replace(self, svms=self.svms.only(index))

    def scores(
        self, rows: Values, device: str
    ) -> Iterator[tuple[slice, Float[np.ndarray, "gammas some_rows"]]]:
        """Decision values in units of ρ, so −1 far from the training rows.

        Rows on the boundary, such as those that training holds many times over, come out normal.
        """
        step = _SCORED_NUMBERS // max(len(self.svms.gammas), len(self.features.places))
        margin, offset = self.svms.accuracy[:, None], self.svms.offset[:, None]
        for first in range(0, len(rows), step):
            some = slice(first, first + step)
            values = self.svms.decision_function(self.features(rows[some]), device)
            yield some, (values + margin) / (offset - margin)

    def criteria(
        self, rows: Values, attacked: Bool[np.ndarray, " rows"], options: Options
    ) -> pd.DataFrame:
        """One row for each γ, with the one nearest the ideal point marked as chosen."""
        counts = np.zeros((2, len(self.svms.gammas)), int)
        for some, scores in self.scores(rows, options.device):
            counts += criteria.count_alarms(scores < 0, attacked[some])
        frame = pd.DataFrame({"gamma": self.svms.gammas, **criteria.rates(counts, attacked)})
        frame["support_vectors"] = (self.svms.alpha > 0).sum(axis=1)
        frame["distance"] = criteria.distance_to_ideal(frame, options.weights or {})
        return frame.assign(chosen=frame.index == frame.distance.idxmin())


def fit_groups(
    rows: Values, columns: list[str], options: Options, whole_grid: bool
) -> dict[str, GroupModels]:
    """Each group's models for the whole grid, or for its γ nearest 1 / columns."""
    groups = find_groups(columns, rows, options.groups)
    angles = find_angles(columns, options.relative_angles)
    rows = rows[~np.isnan(rows).all(axis=1)]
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
    if len(rows) <= most:
        return rows
    return rows[np.linspace(0, len(rows) - 1, most).round().astype(int)]


def features_of(models: Mapping[str, GroupModels]) -> dict[str, Features]:
    return {group: one.features for group, one in models.items()}
