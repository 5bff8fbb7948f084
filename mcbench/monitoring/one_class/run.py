"""`mcbench.novelty`: train, choose and test on labelled rows."""

import logging
import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from mcbench.engine.devices import Hardware
from mcbench.errors import InputError, require_choice, require_whole
from mcbench.files.tables.readings import folded
from mcbench.files.writing import writing
from mcbench.monitoring.one_class import baselines, criteria
from mcbench.monitoring.one_class.columns import FUSED
from mcbench.monitoring.one_class.detector import (
    Models,
    NoveltyDetector,
    Options,
    chosen,
    features_of,
)
from mcbench.monitoring.one_class.features import remarks
from mcbench.monitoring.one_class.labelled import (
    Labelled,
    Source,
    Split,
    name_of,
    read_labelled,
    splits,
)
from mcbench.monitoring.one_class.result import ALWAYS, SVM, Novelty
from mcbench.settings import command

log = logging.getLogger(__name__)

Label = str | int | float


@dataclass
class Settings(Options):
    """Fit one-class SVMs for each device, choose γ, fuse by vote, and test beside baselines.

    files: paths or data frames, whose rows follow one another in time
    label, normal: the column of labels, and the label or labels of normal rows
    attack: the labels of attacks, such as [7, 8], "7-12" or "data-injection"; by default all others
    train: a clean file to train on, in place of half the normal rows
    exclude: names or patterns of columns that are no readings
    split: "blocks" tests every order of the time blocks, "forward" only train, validation, test;
        "random" shuffles the rows, which flatters a detector where neighbouring rows are alike
    seed: of that shuffle and of the isolation forest
    day_first: how to read 04/07/16, where the files do not settle it
    out: a folder for the tables, the page and the detector

    The other arguments are those of `NoveltyDetector`.
    """

    files: Source | Sequence[Source]
    label: str
    normal: Label | Sequence[Label]
    attack: Label | Sequence[Label] | None = None
    train: Source | None = None
    exclude: str | Sequence[str] = ()
    split: str = "blocks"
    seed: int = 0
    day_first: bool | None = None
    out: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("split", self.split, ("blocks", "forward", "random"))
        self.seed = require_whole("seed", self.seed, 0, 2**32 - 1)


def study(settings: Settings, progress: Callable[[str, int, int], None] | None = None) -> Novelty:
    hardware = Hardware.choose(settings.device)
    sources = _sources(settings.files)
    exclude = [settings.exclude] if isinstance(settings.exclude, str) else settings.exclude
    labels = str(settings.label), settings.normal, settings.attack
    layout = exclude, settings.day_first, settings.groups
    data = read_labelled(sources, settings.train, *labels, *layout)
    parts = splits(data, settings.split, settings.seed)
    detector = NoveltyDetector(**{f.name: getattr(settings, f.name) for f in fields(Options)})
    detector.columns, detector.groups = data.names, data.groups
    notes = [*data.remarks, _describe_groups(detector)]
    log.info("%s\nRunning on %s.", "\n".join(notes), hardware)
    if settings.out is not None:
        with writing(settings.out):  # fail before the work, not after it
            Path(settings.out).expanduser().mkdir(parents=True, exist_ok=True)

    scores, curves, detectors = [], [], []
    for done, split in enumerate(parts):
        if progress:
            progress(f"training block {done + 1} of {len(parts)}", done, len(parts))
        grids = detector.fit_grids(data.values[split.train])
        if not done:
            for remark in remarks(data.values, data.names, features_of(grids)):
                log.info(remark)
                notes.append(remark)
        strangeness = _strangeness(grids, data, split, settings)
        for order, validation in split.orders.items():
            rows, test_rows = split.held_out[validation], split.held_out[1 - validation]
            attacked, truth = np.isin(rows, data.attack), np.isin(test_rows, data.attack)
            values = data.values[rows]
            frames = {g: models.criteria(values, attacked, detector) for g, models in grids.items()}
            detectors.append(fitted := copy(detector))
            fitted.models = chosen(grids, frames)
            found = {SVM: fitted.scores_of(data.values[test_rows])}
            for method, both in strangeness.items():
                normal = both[validation][~attacked]
                found[method] = baselines.scores(both[1 - validation], normal, settings.nu)
            found[ALWAYS] = -np.ones_like(found[SVM])
            scores += [{"order": order} | line for line in _tested(found, truth, fitted)]
            curves += [frame.assign(order=order, group=g) for g, frame in frames.items()]
    curve = pd.concat(curves, ignore_index=True).set_index(["order", "group"]).reset_index()
    result = Novelty(pd.DataFrame(scores), curve, detectors[0], notes)
    if settings.out is not None:
        from mcbench.monitoring.one_class.report import write_results

        names = [Path(name_of(source)).name for source in sources]
        result.page = write_results(result, Path(settings.out).expanduser(), names)
    return result


novelty = command(Settings, study)


def _sources(files: Source | Sequence[Source]) -> list[Source]:
    if isinstance(files, str | os.PathLike | pd.DataFrame):
        return [files]
    if not len(files) or not all(isinstance(f, str | os.PathLike | pd.DataFrame) for f in files):
        raise InputError("Give the labelled rows as a path, a data frame, or a list of those.")
    return list(files)


def _describe_groups(detector: NoveltyDetector) -> str:
    groups = detector.groups or {}
    sizes = (f"{g} ({len(names)} column{'s' * (len(names) > 1)})" for g, names in groups.items())
    text = "Groups: " + ", ".join(sizes)
    return text + f"; a tied vote counts as {detector.tie}" * (len(groups) % 2 == 0) + "."


def _strangeness(
    grids: dict[str, Models], data: Labelled, split: Split, settings: Settings
) -> dict[str, list[np.ndarray]]:
    """For each baseline and held-out part, [rows, groups]. They see what the SVMs see."""
    rows = data.values[np.concatenate(split.held_out)]
    found: dict[str, list[np.ndarray]] = {name: [] for name in baselines.BASELINES}
    for models in grids.values():
        # By name, since the forest's random choices would follow the order of a file's columns.
        order = np.argsort([folded(data.names[at]) for at in models.features.places])
        train, features = models.sweep.train[:, order], models.features(rows)[:, order]
        for name, baseline in baselines.BASELINES.items():
            found[name].append(baseline(train, features, settings.seed))
    edge = [len(split.held_out[0])]
    return {name: np.split(np.column_stack(groups), edge) for name, groups in found.items()}


def _tested(
    found: dict[str, np.ndarray], attacked: np.ndarray, detector: NoveltyDetector
) -> list[dict[str, Any]]:
    """A line for each method and group, from the methods' [rows, groups] scores."""
    lines = []
    for method, scores in found.items():
        groups = dict(zip(detector.models, scores.T, strict=True))
        for group, score in (groups | {FUSED: criteria.fuse(scores, detector.tie)}).items():
            rates = criteria.rates(criteria.count_alarms(score < 0, attacked), attacked)
            line: dict[str, Any] = {"method": method, "group": group}
            line |= {name: float(rate) for name, rate in rates.items()}
            line["auc"] = roc_auc_score(attacked, -score)
            if method == SVM and group != FUSED:
                sweep = detector.models[group].sweep
                line |= {"support_vectors": len(sweep.train), "gamma": sweep.gammas[0]}
            lines.append(line | {"normal_rows": (~attacked).sum(), "attack_rows": attacked.sum()})
    return lines
