"""`mcbench.NoveltyDetector`: the one-class SVMs and their vote, as a scikit-learn estimator."""

import inspect
import logging
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from mcbench.errors import InputError
from mcbench.monitoring.one_class import calibration
from mcbench.monitoring.one_class.columns import Values, names_of
from mcbench.monitoring.one_class.ensemble import Ensemble, Rows, as_readings
from mcbench.monitoring.one_class.features import remarks
from mcbench.monitoring.one_class.models import features_of, fit_groups
from mcbench.monitoring.one_class.settings import Options
from mcbench.monitoring.one_class.verdict import Assessment
from mcbench.settings import declared, described

log = logging.getLogger(__name__)


class NotFitted(InputError, NotFittedError):
    """What both mcbench's callers and scikit-learn's expect."""


class NoveltyDetector(OutlierMixin, BaseEstimator, Options):
    """Learns normal rows, and marks rows unlike them. As in scikit-learn, negative means novel.

    Rows are a path, a data frame or an array. Named columns are matched by name. A file's rows
    come oldest first; those of a data frame or an array keep their order. `groups` and `weights`
    are mappings, as {"pumps": "F_PU*", "tanks": ["L_T1", "L_T2"]} and {"sensitivity": 3}.
    """

    ensemble_: Ensemble

    def fit(
        self, train: Rows, validation: Rows | None = None, attacked: Any = None, *, y: Any = None
    ) -> Self:
        """Learn from normal rows. `attacked` is True for each `validation` row under attack.

        Without validation rows, γ is the grid's nearest to 1 / columns, scikit-learn's default.
        A `y`, which a pipeline passes in second place, is ignored.
        """
        options = self.checked()
        if attacked is None and np.ndim(validation) == 1:  # type: ignore[arg-type]
            validation = None
        if (validation is None) != (attacked is None):
            raise InputError("Give fit(train), or fit(train, validation, attacked) to choose γ.")
        table = as_readings(train, options, options.named_columns)
        columns = names_of(table)
        models = fit_groups(table.values, columns, options, whole_grid=validation is not None)
        for note in remarks(table.values, columns, features_of(models)):
            log.info(note)
        ensemble = Ensemble(options, columns, models)
        if validation is not None:
            rows = ensemble.read(validation)
            ensemble = choose_gammas(ensemble, rows, _checked_truth(attacked, len(rows)))[0]
        elif options.pfa is not None:
            ensemble = calibration.on_time_blocks(ensemble, table.values, options.pfa).ensemble
        if ensemble.verdict and not ensemble.verdict.passed:
            log.warning("%s", ensemble.verdict)
        self.ensemble_ = ensemble
        return self

    @property
    def gamma(self) -> dict[str, float]:
        """The chosen γ of each group."""
        return {group: float(one.svms.gammas[0]) for group, one in self._fitted().models.items()}

    @property
    def verdict(self) -> Assessment | None:
        """The outcome of its own test, if it took one."""
        return self._fitted().verdict

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted().columns)

    def group_scores(self, rows: Rows) -> pd.DataFrame:
        """A column for each group, negative where it says attack; NaN for a row of blanks."""
        ensemble = self._fitted()
        scores = ensemble.group_scores(ensemble.read(rows))
        return pd.DataFrame(scores, columns=list(ensemble.models))

    def decision_function(self, rows: Rows) -> Float[np.ndarray, " rows"]:
        """The score of the group with the deciding vote: negative for an attack."""
        ensemble = self._fitted()
        return ensemble.scores(ensemble.read(rows))

    def score_samples(self, rows: Rows) -> Float[np.ndarray, " rows"]:
        """`decision_function` plus `offset_`: 0 far from all training rows."""
        return self.decision_function(rows) + self.offset_

    @property
    def offset_(self) -> float:
        self._fitted()
        return 1.0

    def predict(self, rows: Rows) -> Int[np.ndarray, " rows"]:
        """−1 for an attack and +1 for any other row."""
        return np.where(self.decision_function(rows) < 0, -1, 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy `.npz` archive of plain arrays and JSON, with no pickle."""
        self._fitted().save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Read what `save` wrote. No code in the file is ever run."""
        return cls.of(Ensemble.load(path, device))

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        detector = cls(**ensemble.options.options())
        detector.ensemble_ = ensemble
        return detector

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fitted(self) -> Ensemble:
        if not hasattr(self, "ensemble_"):
            raise NotFitted("This detector has learned nothing yet; call fit or load first.")
        return self.ensemble_


NoveltyDetector.__doc__ = f"{inspect.getdoc(NoveltyDetector)}\n\n{described(declared(Options))}"


def choose_gammas(
    grids: Ensemble, rows: Values, attacked: Bool[np.ndarray, " rows"]
) -> tuple[Ensemble, dict[str, pd.DataFrame]]:
    """From models for the whole grid: the detector that validation rows choose, and why."""
    frames = {
        group: models.criteria(rows, attacked, grids.options)
        for group, models in grids.models.items()
    }
    chosen = {
        group: models.only(int(frames[group].chosen.argmax()))
        for group, models in grids.models.items()
    }
    return calibration.on_validation_rows(replace(grids, models=chosen), rows[~attacked]), frames


def _checked_truth(attacked: ArrayLike, rows: int) -> Bool[np.ndarray, " rows"]:
    truth = np.asarray(attacked)
    if truth.shape != (rows,) or set(truth.tolist()) != {False, True}:
        raise InputError(
            f"attacked must be True or False for each of the {rows:,} validation rows, with some "
            f"of each; it has the shape {truth.shape} and starts {truth.ravel()[:3].tolist()}."
        )
    return truth.astype(bool)
