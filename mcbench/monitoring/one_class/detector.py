"""One one-class SVM for each device, with γ chosen by weighted criteria, fused by vote."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.files.tables.access import parsing, reading
from mcbench.files.tables.readings import Readings, read_table
from mcbench.files.writing import replacing, writing
from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.columns import (
    Patterns,
    aligned,
    find_angles,
    find_groups,
    names_of,
    numbered,
    positions,
)
from mcbench.monitoring.one_class.features import (
    MISSING,
    WORDS,
    Features,
    fit_features,
    remark,
    remarks,
)
from mcbench.monitoring.one_class.sweep import MAX_ROWS, MIN_NU, Sweep, checked_gammas, fit_sweep

log = logging.getLogger(__name__)

Rows: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Readings | ArrayLike

FORMAT_VERSION = 1
PAPER_GAMMAS = tuple(round(0.002 * k, 3) for k in range(1, 751))
_SCORED_NUMBERS = 2**23  # decision values held at once


@dataclass(kw_only=True)
class Options:
    """How a detector is built."""

    groups: Mapping[str, Patterns] | None = None
    gammas: ArrayLike = field(default=PAPER_GAMMAS, repr=False)
    nu: float = 0.05
    weights: Mapping[str, float] | None = None
    tie: str = "normal"
    relative_angles: bool | Patterns = False
    max_train: int = 12_000
    device: str = "auto"

    def __post_init__(self) -> None:
        self.gammas = np.unique(checked_gammas(self.gammas)).tolist()
        self.nu = require_between("nu", self.nu, MIN_NU, 1)
        self.weights = criteria.checked_weights(self.weights)
        self.max_train = require_whole("max_train", self.max_train, 2, MAX_ROWS)
        require_choice("tie", self.tie, ("normal", "attack"))


@dataclass(frozen=True, eq=False)
class Models:
    """A device's models, one for each γ."""

    features: Features
    sweep: Sweep

    def scores(self, rows: np.ndarray, device: str) -> Iterator[tuple[slice, np.ndarray]]:
        """[gammas, some rows]: decision values in units of ρ, so −1 far from the training rows.

        Rows on the boundary, such as those that training holds many times over, come out normal.
        """
        step = _SCORED_NUMBERS // max(len(self.sweep.gammas), len(self.features.places))
        margin, offset = self.sweep.accuracy[:, None], self.sweep.offset[:, None]
        for first in range(0, len(rows), step):
            some = slice(first, first + step)
            values = self.sweep.decision_function(self.features(rows[some]), device)
            yield some, (values + margin) / (offset - margin)

    def criteria(self, rows: np.ndarray, attacked: np.ndarray, options: Options) -> pd.DataFrame:
        """One row for each γ, with the one nearest the ideal point marked as chosen."""
        counts = np.zeros((2, len(self.sweep.gammas)), int)
        for some, scores in self.scores(rows, options.device):
            counts += criteria.count_alarms(scores < 0, attacked[some])
        frame = pd.DataFrame({"gamma": self.sweep.gammas, **criteria.rates(counts, attacked)})
        frame["support_vectors"] = (self.sweep.alpha > 0).sum(axis=1)
        frame["distance"] = criteria.distance_to_ideal(frame, options.weights or {})
        return frame.assign(chosen=frame.index == frame.distance.idxmin())


@dataclass(kw_only=True, eq=False)
class NoveltyDetector(Options):
    """Learns normal rows, and marks rows unlike them. As in scikit-learn, negative means novel.

    Rows are a path, a data frame or an array. Named columns are matched by name. A file's rows
    come oldest first; those of a data frame or an array keep their order.

    groups: each device's columns, as {"pumps": "F_PU*", "tanks": ["L_T1", "L_T2"]}; by default the
        relays of the MSU/ORNL data, or else one group
    gammas: the grid to choose from; by default 0.002, 0.004, … 1.5
    nu: about the share of training rows left outside the boundary
    weights: of the criteria that choose γ, as {"sensitivity": 3}
    tie: what an even vote counts as, "normal" or "attack"
    relative_angles: refer phase angles to the first in their group; True for the MSU/ORNL
        columns, or a pattern for other columns in degrees
    max_train: more training rows than this are thinned evenly
    """

    columns: list[str] = field(default_factory=list, init=False, repr=False)
    models: dict[str, Models] = field(default_factory=dict, init=False, repr=False)

    def fit(self, train: Rows, validation: Rows | None = None, attacked: Any = None) -> Self:
        """Learn from normal rows. `attacked` is True for each `validation` row under attack.

        Without validation rows, γ is the grid's nearest to 1 / columns, scikit-learn's default.
        """
        if (validation is None) != (attacked is None):
            raise InputError("Give fit(train), or fit(train, validation, attacked) to choose γ.")
        table = train if isinstance(train, Readings) else read_table(train)
        self.columns, self.models = names_of(table), {}
        grids = self.fit_grids(table.values, whole=validation is not None)
        notes = remarks(table.values, self.columns, features_of(grids))
        for note in remark(WORDS, table.text) + notes:
            log.info(note)
        if validation is not None:
            rows = self._rows(validation, grids)
            truth = _checked_truth(attacked, len(rows))
            grids = chosen(grids, {g: m.criteria(rows, truth, self) for g, m in grids.items()})
        else:
            grids = {group: replace(m, sweep=m.sweep.only(0)) for group, m in grids.items()}
        self.models = grids
        return self

    def fit_grids(self, rows: np.ndarray, whole: bool = True) -> dict[str, Models]:
        """Each group's models for the `whole` grid or the default γ, from rows of `columns`."""
        groups = find_groups(self.columns, rows, self.groups)
        angles = find_angles(self.columns, self.relative_angles)
        rows = _thinned(rows[~np.isnan(rows).all(axis=1)], self.max_train)
        grids = {}
        for group, features in fit_features(rows, self.columns, groups, angles).items():
            gammas = np.asarray(self.gammas, float)
            if not whole:
                varying = max((features.deviation > 0).sum(), 1)
                gammas = gammas[[np.abs(np.log(gammas * varying)).argmin()]]
            # ρ is at least ν, and the boundary must be sharp beside it.
            sweep = fit_sweep(features(rows), gammas, self.nu, self.nu / 50, self.device)
            grids[group] = Models(features, sweep)
        return grids

    @property
    def gamma(self) -> dict[str, float]:
        """The chosen γ of each group."""
        return {group: float(models.sweep.gammas[0]) for group, models in self._fitted().items()}

    def group_scores(self, rows: Rows) -> pd.DataFrame:
        """A column for each group, negative where it says attack; NaN for a row of blanks."""
        scores = self.scores_of(self._rows(rows, self._fitted()))
        return pd.DataFrame(scores, columns=list(self.models))

    def scores_of(self, values: np.ndarray) -> np.ndarray:
        """[rows, groups], from rows of `columns`."""
        scores = np.empty((len(values), len(self.models)))
        for column, models in zip(scores.T, self.models.values(), strict=True):
            for some, found in models.scores(values, self.device):
                column[some] = found[0]
        scores[np.isnan(values).all(axis=1)] = np.nan
        return scores

    def decision_function(self, rows: Rows) -> np.ndarray:
        """The score of the group with the deciding vote: negative for an attack."""
        return criteria.fuse(self.group_scores(rows).to_numpy(), self.tie)

    def predict(self, rows: Rows) -> np.ndarray:
        """−1 for an attack and +1 for any other row."""
        return np.where(self.decision_function(rows) < 0, -1, 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy `.npz` archive of plain arrays and JSON, with no pickle."""
        file = Path(path).expanduser()
        if file.suffix.lower() != ".npz":
            raise InputError(f"A detector cannot be saved as {path}; end the name with .npz.")
        arrays: dict[str, Any] = {
            f"{at}.{name}": array
            for at, models in enumerate(self._fitted().values())
            for name, array in (asdict(models.features) | asdict(models.sweep)).items()
        }
        options = {f.name: getattr(self, f.name) for f in fields(Options) if f.name != "device"}
        about = {"version": FORMAT_VERSION, "options": options, "columns": self.columns}
        about["groups"] = list(self.models)
        with writing(file), replacing(file) as stream:
            np.savez_compressed(stream, about=json.dumps(about, default=list), **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Read what `save` wrote. No code in the file is ever run."""

        def part(kind: type, at: int) -> Any:
            return kind(**{f.name: archive[f"{at}.{f.name}"] for f in fields(kind)})

        with reading(path, [".npz"]) as file, parsing("as a detector"), file.open("rb") as stream:
            archive = np.lib.npyio.NpzFile(stream, allow_pickle=False)
            about = json.loads(archive["about"].item())
            if about["version"] > FORMAT_VERSION:
                raise InputError(f"its format version is {about['version']}. Upgrade mcbench.")
            detector = cls(**about["options"], device=device)
            detector.columns = about["columns"]
            for at, group in enumerate(about["groups"]):
                detector.models[group] = Models(part(Features, at), part(Sweep, at))
        return detector

    def _fitted(self) -> dict[str, Models]:
        if not self.models:
            raise InputError("This detector has learned nothing yet; call fit or load first.")
        return self.models

    def _rows(self, source: Rows, models: Mapping[str, Models]) -> np.ndarray:
        """The readings in the order of `columns`, with NaN in those that no group uses."""
        used = np.unique(np.concatenate([one.features.places for one in models.values()]))
        wanted = [self.columns[at] for at in used]
        name = source if isinstance(source, str | os.PathLike) else "The table"
        by_name = self.columns != numbered(len(self.columns))
        if isinstance(source, pd.DataFrame):
            if by_name and not source.columns.equals(pd.RangeIndex(source.shape[1])):
                source = source.iloc[:, positions(wanted, list(map(str, source.columns)), name)]
            # Without its times, a frame keeps its order even if the newest row is first.
            source = source.reset_index(drop=True).select_dtypes(exclude=["datetime", "datetimetz"])
        table = source if isinstance(source, Readings) else read_table(source)
        names = table.names if by_name else None
        if names is None and table.values.shape[1] != len(self.columns):
            raise InputError(
                f"{name} has {table.values.shape[1]} columns, and training had "
                f"{len(self.columns)}. Give the same columns, or name them in both."
            )
        values = aligned(table.values, names or self.columns, self.columns, used, name)
        for note in remark(MISSING, np.array(wanted)[np.isnan(values).any(axis=0)[used]]):
            log.info(note)
        return values


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    if len(rows) <= most:
        return rows
    log.info("Training takes %s evenly spaced rows; max_train sets that number.", f"{most:,}")
    return rows[np.linspace(0, len(rows) - 1, most).round().astype(int)]


def features_of(models: Mapping[str, Models]) -> dict[str, Features]:
    return {group: one.features for group, one in models.items()}


def chosen(grids: Mapping[str, Models], frames: Mapping[str, pd.DataFrame]) -> dict[str, Models]:
    """Each group's one model, by the frames that `Models.criteria` gives."""
    return {
        group: replace(models, sweep=models.sweep.only(int(frames[group].chosen.argmax())))
        for group, models in grids.items()
    }


def _checked_truth(attacked: ArrayLike, rows: int) -> np.ndarray:
    truth = np.asarray(attacked)
    if truth.shape != (rows,) or set(truth.tolist()) != {False, True}:
        raise InputError(
            f"attacked must be True or False for each of the {rows:,} validation rows, with some "
            f"of each; it has the shape {truth.shape} and starts {truth.ravel()[:3].tolist()}."
        )
    return truth.astype(bool)
