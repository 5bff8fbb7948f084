"""Train, choose and test on labelled rows, in each order of the time blocks, beside baselines."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from sklearn.metrics import roc_auc_score

from mcbench.files.names import folded
from mcbench.monitoring.one_class import baselines, criteria, verdict
from mcbench.monitoring.one_class.columns import FUSED
from mcbench.monitoring.one_class.detector import NoveltyDetector, choose_gammas
from mcbench.monitoring.one_class.ensemble import Ensemble
from mcbench.monitoring.one_class.features import remarks
from mcbench.monitoring.one_class.labelled import LabelledRows, Split
from mcbench.monitoring.one_class.models import GroupModels, features_of, fit_groups
from mcbench.monitoring.one_class.result import ALWAYS, SVM, Novelty
from mcbench.monitoring.one_class.settings import Options

log = logging.getLogger(__name__)

GroupScores = Float[np.ndarray, "rows groups"]


def compare(
    data: LabelledRows,
    parts: list[Split],
    options: Options,
    seed: int,
    progress: Callable[[str, int, int], None] | None,
) -> Novelty:
    lines, curves, ensembles, notes = [], [], [], []
    for done, split in enumerate(parts):
        if progress:
            progress(f"training block {done + 1} of {len(parts)}", done, len(parts))
        grids = fit_groups(data.values[split.train], data.names, options, whole_grid=True)
        if not done:
            notes = remarks(data.values, data.names, features_of(grids))
            for note in notes:
                log.info(note)
        strangeness = _strangeness(grids, data, split, seed)
        for order, validation in split.orders.items():
            rows, test_rows = split.held_out[validation], split.held_out[1 - validation]
            attacked, truth = np.isin(rows, data.attack), np.isin(test_rows, data.attack)
            ensemble, frames = choose_gammas(
                Ensemble(options, data.names, grids), data.values[rows], attacked
            )
            found = {SVM: ensemble.group_scores(data.values[test_rows])}
            for method, both in strangeness.items():
                normal, test = both[validation][~attacked], both[1 - validation]
                found[method] = baselines.scores(test, normal, options.pfa or options.nu)
            found[ALWAYS] = -np.ones_like(found[SVM])
            ensembles.append(ensemble)
            lines += [{"order": order} | line for line in _tested(found, truth, ensemble)]
            curves += [frame.assign(order=order, group=group) for group, frame in frames.items()]
    scores = pd.DataFrame(lines)
    curve = pd.concat(curves, ignore_index=True).set_index(["order", "group"]).reset_index()
    first = replace(ensembles[0], verdict=_verdict(scores, options.pfa))
    return Novelty(scores, curve, NoveltyDetector.of(first), notes)


def _verdict(scores: pd.DataFrame, pfa: float | None) -> verdict.Assessment:
    """The first order's detector is the one kept; the others show whether it was only lucky."""
    votes = scores[(scores.method == SVM) & (scores.group == FUSED)]

    def of(orders: pd.DataFrame, where: str) -> verdict.Assessment:
        rates = orders.sensitivity.mean(), orders.false_alarm.mean()
        return verdict.with_labels(*rates, orders.normal_rows.min(), pfa, where)

    own = of(votes[:1], "On its test rows")
    overall = of(votes, f"On average over the {len(votes)} orders of the time blocks")
    return overall if own.passed and not overall.passed else own


def _strangeness(
    grids: dict[str, GroupModels], data: LabelledRows, split: Split, seed: int
) -> dict[str, list[GroupScores]]:
    """For each baseline and held-out part. They see what the SVMs see."""
    rows = data.values[np.concatenate(split.held_out)]
    found: dict[str, list[np.ndarray]] = {name: [] for name in baselines.BASELINES}
    for models in grids.values():
        # By name, since the forest's random choices would follow the order of a file's columns.
        order = np.argsort([folded(data.names[at]) for at in models.features.places])
        train, features = models.svms.train[:, order], models.features(rows)[:, order]
        for name, baseline in baselines.BASELINES.items():
            found[name].append(baseline(train, features, seed))
    edge = [len(split.held_out[0])]
    return {name: np.split(np.column_stack(groups), edge) for name, groups in found.items()}


def _tested(
    found: dict[str, GroupScores], attacked: Bool[np.ndarray, " rows"], ensemble: Ensemble
) -> list[dict[str, Any]]:
    """A line for each method and group."""
    lines = []
    for method, scores in found.items():
        groups = dict(zip(ensemble.models, scores.T, strict=True))
        groups[FUSED] = criteria.fuse(scores, ensemble.options.tie)
        for group, score in groups.items():
            rates = criteria.rates(criteria.count_alarms(score < 0, attacked), attacked)
            line: dict[str, Any] = {"method": method, "group": group}
            line |= {name: float(rate) for name, rate in rates.items()}
            line["auc"] = roc_auc_score(attacked, -score)
            if method == SVM and group != FUSED:
                svms = ensemble.models[group].svms
                line |= {"support_vectors": len(svms.train), "gamma": svms.gammas[0]}
            lines.append(line | {"normal_rows": (~attacked).sum(), "attack_rows": attacked.sum()})
    return lines
