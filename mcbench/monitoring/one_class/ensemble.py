"""Defines a fitted detector, which scores rows, and the file in which it is saved."""

import json
import logging
import os
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from mcbench.errors import InputError
from mcbench.files.archives import ArchiveFormat, Entries, FilePath
from mcbench.files.tables.readings import Readings, read_table
from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.columns import Values, aligned, has_readings, numbered, positions
from mcbench.monitoring.one_class.features import MISSING, Features, remark
from mcbench.monitoring.one_class.models import GroupModels
from mcbench.monitoring.one_class.settings import DetectorOptions
from mcbench.monitoring.one_class.sweep import SvmGrid
from mcbench.monitoring.one_class.verdict import Assessment

log = logging.getLogger(__name__)

Rows: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Readings | ArrayLike


@dataclass(frozen=True, eq=False)
class Ensemble:
    """This is a fitted detector: an SVM for each group of columns, a threshold and a verdict."""

    options: DetectorOptions  # checked
    columns: list[str]  # of the training rows
    models: dict[str, GroupModels]  # each for one γ
    threshold: float = 1.0  # a group raises an alarm where its kernel sum is below threshold · ρ
    verdict: Assessment | None = None

    @property
    def used(self) -> Int[np.ndarray, " used"]:
        """Return the positions of the columns that some group watches."""
        places = [models.features.places for models in self.models.values()]
        return np.unique(np.concatenate(places))

    @property
    def watched(self) -> list[str]:
        """Return the names of the columns that some group watches."""
        return [self.columns[place] for place in self.used]

    @property
    def has_names(self) -> bool:
        """Tell whether the training rows named their columns."""
        return self.columns != numbered(len(self.columns))

    def group_scores(self, values: Values) -> Float[np.ndarray, "rows groups"]:
        """Return each group's score for each row: negative for an alarm, NaN for a blank row."""
        scores = np.empty((len(values), len(self.models)))
        for column, models in zip(scores.T, self.models.values(), strict=True):
            for rows, by_gamma in models.scores(values, self.options.device):
                column[rows] = by_gamma[0]
        scores[~has_readings(values)] = np.nan
        return (scores + (1 - self.threshold)) / self.threshold

    def scores(self, values: Values) -> Float[np.ndarray, " rows"]:
        """Return the score of the groups' vote for each row, which is negative for an alarm."""
        return criteria.fuse(self.group_scores(values), self.options.tie)

    def read(self, source: Rows) -> Values:
        """Read rows to score, in the order of `columns`, with NaN in those that no group uses.

        Columns are matched by name if both tables have names, and otherwise by position.
        """
        used, wanted = self.used, self.watched
        name = source if isinstance(source, str | os.PathLike) else "The table"
        if isinstance(source, pd.DataFrame):
            if self.has_names and not source.columns.equals(pd.RangeIndex(source.shape[1])):
                source = source.iloc[:, positions(wanted, list(map(str, source.columns)), name)]
            # Without its times, a frame keeps its order even if the newest row is first.
            source = source.reset_index(drop=True).select_dtypes(exclude=["datetime", "datetimetz"])
        table = as_readings(source, self.options, wanted)
        names = table.names if self.has_names else None
        if names is None and table.values.shape[1] != len(self.columns):
            raise InputError(
                f"{name} has {table.values.shape[1]} columns, and training had "
                f"{len(self.columns)}. Give the same columns, or name them in both."
            )
        values = aligned(table.values, names or self.columns, self.columns, used, name)
        for note in remark(MISSING, np.array(wanted)[np.isnan(values).any(axis=0)[used]]):
            log.info(note)
        return values

    def warn_if_failed(self) -> None:
        """Log the verdict as a warning if the detector failed its own test."""
        if self.verdict and not self.verdict.passed:
            log.warning("%s", self.verdict)

    def save(self, path: FilePath) -> None:
        """Write the detector to an `.npz` archive. Only another detector is ever replaced."""
        if Path(path).suffix.lower() != ".npz":
            raise InputError(f"A detector cannot be saved as {path}; end the name with .npz.")
        DETECTOR_FILE.save(path, {"ensemble": self})

    @classmethod
    def load(cls, path: FilePath, device: str = "auto") -> "Ensemble":
        """Read a saved detector, to run on `device`. Warn if it failed its own test."""
        ensemble: Ensemble = DETECTOR_FILE.load(path)["ensemble"]
        ensemble.warn_if_failed()
        return replace(ensemble, options=replace(ensemble.options, device=device).checked())


class _DetectorFormat(ArchiveFormat):
    """This is the format of `detector.npz`.

    Versions 1 and 2 have a JSON entry `about`, and an entry such as `0.mean` for each array of each
    group. Version 1 has no threshold and no verdict.
    """

    kind = "detector"
    version = 3
    classes: ClassVar = {
        cls.__name__: cls
        for cls in (Ensemble, DetectorOptions, GroupModels, Features, SvmGrid, Assessment)
    }
    remedy = "`mcbench novelty --train CLEAN` writes a detector."

    def version_of(self, entries: Entries) -> int:
        """Return the version of an open archive, from `about` if it has that entry."""
        if "about" in entries:
            return int(json.loads(entries["about"].item())["version"])
        return super().version_of(entries)

    def migrate(self, version: int, entries: Entries) -> dict[str, Any]:
        """Build the detector that a file of version 1 or 2 holds."""

        def build(cls: type, index: int) -> Any:
            """Build a dataclass from the arrays of the group with this index."""
            return cls(**{field.name: entries[f"{index}.{field.name}"] for field in fields(cls)})

        about = json.loads(entries["about"].item())
        models = {
            group: GroupModels(build(Features, index), build(SvmGrid, index))
            for index, group in enumerate(about["groups"])
        }
        ensemble = Ensemble(DetectorOptions(**about["options"]), about["columns"], models)
        if version == 2:
            verdict = about["verdict"] and Assessment(**about["verdict"])
            ensemble = replace(ensemble, threshold=float(about["threshold"]), verdict=verdict)
        return {"ensemble": ensemble}


DETECTOR_FILE = _DetectorFormat()


def as_readings(source: Rows, options: DetectorOptions, signals: Collection[str]) -> Readings:
    """Read a path, data frame or array as a table, in which `signals` are columns of readings."""
    if isinstance(source, Readings):
        return source
    # Unnamed columns go by position, so none may be taken for a time in one table only.
    unnamed = isinstance(source, pd.DataFrame) and isinstance(source.columns, pd.RangeIndex)
    return read_table(source, missing=options.marks, signals=signals, matrix=unnamed)
