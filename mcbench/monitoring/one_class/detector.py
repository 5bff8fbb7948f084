"""Defines `mcbench.NoveltyDetector`: one-class SVMs and their vote, as a scikit-learn estimator."""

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
from sklearn.utils import Tags, check_array

from mcbench.errors import InputError
from mcbench.monitoring.one_class import calibration
from mcbench.monitoring.one_class.columns import Values, names_of
from mcbench.monitoring.one_class.ensemble import Ensemble, Rows, as_readings
from mcbench.monitoring.one_class.features import remarks
from mcbench.monitoring.one_class.models import features_of, fit_groups
from mcbench.monitoring.one_class.settings import DetectorOptions
from mcbench.monitoring.one_class.verdict import Assessment
from mcbench.settings import declared, described

log = logging.getLogger(__name__)


class NotFitted(InputError, NotFittedError):
    """A detector raises this before it is fitted. It is both mcbench's error and scikit-learn's."""


class NoveltyDetector(OutlierMixin, BaseEstimator, DetectorOptions):
    """This scikit-learn outlier detector learns normal rows, and marks the rows unlike them.

    Each group of columns gets a one-class SVM, and the groups vote. A negative score means novel.

    Rows are a path, a data frame or an array. Named columns are matched by name. A file's rows
    come oldest first; those of a data frame or an array keep their order. `groups` and `weights`
    are mappings, as {"pumps": "F_PU*", "tanks": ["L_T1", "L_T2"]} and {"sensitivity": 3}.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(300, 2))
        >>> clean = pd.DataFrame(rows, columns=["flow", "level"])
        >>> detector = NoveltyDetector(pfa=0.01).fit(clean)
        >>> detector.predict(pd.DataFrame({"level": [0, 0], "flow": [0, 9]})).tolist()
        [1, -1]
        >>> detector.verdict.passed
        True

    Parameters:
    """

    ensemble_: Ensemble

    def fit(
        self,
        X: Rows,
        y: Any = None,
        attacked: ArrayLike | None = None,
        *,
        validation: Rows | None = None,
    ) -> Self:
        """Learn from normal rows.

        Args:
            X: The normal rows.
            y: Ignored, as by scikit-learn's own outlier detectors. But beside `attacked`, the
                validation rows may stand in this place: `fit(X, validation, attacked)`.
            attacked: For each validation row, whether it is under attack.
            validation: Normal and attacked rows, which choose each group's γ. Without them, γ is
                the grid's nearest to 1 / columns, which is scikit-learn's default.

        Returns:
            The detector itself.
        """
        options = self.checked()
        if attacked is not None and validation is None:
            validation = y
        if (validation is None) != (attacked is None):
            raise InputError("Give both validation and attacked to choose γ, or neither.")
        table = as_readings(_checked_rows(X, least=2), options, options.named_columns)
        columns = names_of(table)
        models = fit_groups(table.values, columns, options, whole_grid=validation is not None)
        for note in remarks(table.values, columns, features_of(models)):
            log.info(note)
        ensemble = Ensemble(options, columns, models)
        if validation is not None:
            rows = ensemble.read(_checked_rows(validation))
            ensemble, _ = choose_gammas(ensemble, rows, _checked_truth(attacked, len(rows)))
        elif options.pfa is not None:
            ensemble = calibration.on_time_blocks(ensemble, table.values, options.pfa).ensemble
        ensemble.warn_if_failed()
        self.ensemble_ = ensemble
        return self

    def predict(self, X: Rows) -> Int[np.ndarray, " rows"]:
        """Return −1 for each row of `X` that raises an alarm, and +1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def decision_function(self, X: Rows) -> Float[np.ndarray, " rows"]:
        """Return a score for each row of `X`: negative for an alarm, and NaN for a row of blanks.

        It is the score of the group that casts the deciding vote.
        """
        ensemble = self._fitted()
        return ensemble.scores(ensemble.read(_checked_rows(X)))

    def score_samples(self, X: Rows) -> Float[np.ndarray, " rows"]:
        """Return `decision_function(X) + offset_`, which is 0 far from all training rows."""
        return self.decision_function(X) + self.offset_

    def group_scores(self, rows: Rows) -> pd.DataFrame:
        """Return each group's score for each of the rows, as a data frame with a column a group.

        A score is negative where the group raises an alarm, and NaN for a row of blanks.
        """
        ensemble = self._fitted()
        scores = ensemble.group_scores(ensemble.read(_checked_rows(rows)))
        return pd.DataFrame(scores, columns=list(ensemble.models))

    @property
    def gamma(self) -> dict[str, float]:
        """Return the chosen γ of each group."""
        groups = self._fitted().models
        return {group: float(models.svms.gammas[0]) for group, models in groups.items()}

    @property
    def verdict(self) -> Assessment | None:
        """Return the outcome of the detector's own test, or None if it took no test."""
        return self._fitted().verdict

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Return the names of the training columns, without those of times, labels and words.

        As in scikit-learn, the attribute exists only if the columns had names.
        """
        ensemble = self._fitted()
        if not ensemble.has_names:
            raise AttributeError("The training rows had no column names.")
        return np.array(ensemble.columns, object)

    @property
    def n_features_in_(self) -> int:
        """Return the number of training columns, which an array to score must have too."""
        return len(self._fitted().columns)

    @property
    def offset_(self) -> float:
        """Return the value of `score_samples` below which a row raises an alarm."""
        self._fitted()
        return 1.0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the detector to `path`, a NumPy `.npz` archive of arrays and JSON with no pickle.

        A file that is there already is replaced only if it is a detector.
        """
        self._fitted().save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Return the detector that `save` wrote to `path`, to run on "auto", "cpu" or "gpu".

        No code in the file is ever run.
        """
        return cls.of(Ensemble.load(path, device))

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        """Return a fitted estimator that wraps `ensemble`."""
        detector = cls(**ensemble.options.options())
        detector.ensemble_ = ensemble
        return detector

    def __sklearn_tags__(self) -> Tags:
        """Tell scikit-learn that rows may hold NaN."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fitted(self) -> Ensemble:
        """Return what was learned, or raise `NotFitted`."""
        if not hasattr(self, "ensemble_"):
            raise NotFitted("This detector has learned nothing yet; call fit or load first.")
        return self.ensemble_


NoveltyDetector.__doc__ = (
    f"{inspect.getdoc(NoveltyDetector)}\n\n{described(declared(DetectorOptions))}"
)


def choose_gammas(
    grids: Ensemble, rows: Values, attacked: Bool[np.ndarray, " rows"]
) -> tuple[Ensemble, dict[str, pd.DataFrame]]:
    """Choose each group of columns' kernel parameter γ, by its SVMs' alarms on validation rows.

    `grids` has an SVM for every γ. Return the detector of the chosen ones, calibrated on the rows
    that are not `attacked`, and each group's table of criteria against γ.
    """
    tables, chosen = {}, {}
    for group, models in grids.models.items():
        tables[group] = models.criteria(rows, attacked, grids.options)
        chosen[group] = models.only(int(tables[group].chosen.argmax()))
    return calibration.on_validation_rows(replace(grids, models=chosen), rows[~attacked]), tables


def _checked_rows(rows: Rows, least: int = 1) -> Rows:
    """Check an array as scikit-learn does. Paths and data frames are checked as they are read."""
    if isinstance(rows, str | os.PathLike | pd.DataFrame):
        return rows
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(float), np.nan)
    try:
        return check_array(rows, dtype=float, ensure_all_finite=False, ensure_min_samples=least)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Give a path, a data frame or an array of [rows, columns]. {error}"
        ) from None


def _checked_truth(attacked: ArrayLike | None, rows: int) -> Bool[np.ndarray, " rows"]:
    """Return `attacked` as booleans. Refuse it unless it has one for each row, and both kinds."""
    truth = np.asarray(attacked)
    if truth.shape != (rows,) or set(truth.tolist()) != {False, True}:
        raise InputError(
            f"attacked must be True or False for each of the {rows:,} validation rows, with some "
            f"of each; it has the shape {truth.shape} and starts {truth.ravel()[:3].tolist()}."
        )
    return truth.astype(bool)
