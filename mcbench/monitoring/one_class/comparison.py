"""Trains, chooses γ and tests on labelled rows, in each order of their parts, beside baselines."""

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
from mcbench.monitoring.one_class.labelled import LabelledRows
from mcbench.monitoring.one_class.models import GroupModels, features_of, fit_groups
from mcbench.monitoring.one_class.result import ALWAYS, SVM, Novelty
from mcbench.monitoring.one_class.settings import DetectorOptions
from mcbench.monitoring.one_class.splits import Split

log = logging.getLogger(__name__)

GroupScores = Float[np.ndarray, "rows groups"]


def compare(
    data: LabelledRows,
    parts: list[Split],
    options: DetectorOptions,
    seed: int,
    progress: Callable[[str, int, int], None] | None,
) -> Novelty:
    """Train and test the SVMs and the baselines on each split of the rows; return the result.

    The held-out parts take turns as validation and test. The result keeps the first detector.
    """
    lines, curves, ensembles, notes = [], [], [], []
    for done, split in enumerate(parts):
        if progress:
            progress(f"training block {done + 1} of {len(parts)}", done, len(parts))
        grids = fit_groups(data.values[split.train], data.names, options, whole_grid=True)
        if not done:
            notes = remarks(data.values, data.names, features_of(grids))
            for note in notes:
                log.info(note)
        strangeness = _baseline_strangeness(grids, data, split, seed)
        for order, validation in split.orders.items():
            test = 1 - validation
            attacked = [np.isin(rows, data.attack) for rows in split.held_out]
            ensemble, tables = choose_gammas(
                Ensemble(options, data.names, grids),
                data.values[split.held_out[validation]],
                attacked[validation],
            )
            by_method = {SVM: ensemble.group_scores(data.values[split.held_out[test]])}
            for method, by_part in strangeness.items():
                normal = by_part[validation][~attacked[validation]]
                share = options.pfa or options.nu
                by_method[method] = baselines.scores(by_part[test], normal, share)
            by_method[ALWAYS] = -np.ones_like(by_method[SVM])
            ensembles.append(ensemble)
            rates = _test_rates(by_method, attacked[test], ensemble)
            lines += [{"order": order} | line for line in rates]
            curves += [table.assign(order=order, group=group) for group, table in tables.items()]
    scores = pd.DataFrame(lines)
    all_curves = pd.concat(curves, ignore_index=True).set_index(["order", "group"]).reset_index()
    first = replace(ensembles[0], verdict=_verdict(scores, options.pfa))
    return Novelty(scores, all_curves, NoveltyDetector.of(first), notes)


def _verdict(scores: pd.DataFrame, pfa: float | None) -> verdict.Assessment:
    """Judge from its test scores whether the detector of the first order of time blocks passes.

    The mean over the orders shows if it was only lucky.
    """
    votes = scores[(scores.method == SVM) & (scores.group == FUSED)]

    def judge_mean(orders: pd.DataFrame, where: str) -> verdict.Assessment:
        """Judge the detector by its mean rates over these orders of the time blocks.

        `where` opens the sentence of the verdict.
        """
        rates = orders.sensitivity.mean(), orders.false_alarm.mean()
        return verdict.with_labels(*rates, orders.normal_rows.min(), pfa, where)

    first = judge_mean(votes[:1], "On its test rows")
    overall = judge_mean(votes, f"On average over the {len(votes)} orders of the time blocks")
    if first.passed and not overall.passed:
        return overall
    return first


def _baseline_strangeness(
    grids: dict[str, GroupModels], data: LabelledRows, split: Split, seed: int
) -> dict[str, list[GroupScores]]:
    """Return how strange each baseline finds the rows of the two held-out parts.

    The baselines get the same training rows and z-scores as the SVMs in `grids`.
    """
    rows = data.values[np.concatenate(split.held_out)]
    by_group: dict[str, list[np.ndarray]] = {name: [] for name in baselines.BASELINES}
    for models in grids.values():
        # By name, since the forest's random choices would follow the order of a file's columns.
        order = np.argsort([folded(data.names[place]) for place in models.features.places])
        train, features = models.svms.train[:, order], models.features(rows)[:, order]
        for name, baseline in baselines.BASELINES.items():
            by_group[name].append(baseline(train, features, seed))
    edge = [len(split.held_out[0])]
    return {name: np.split(np.column_stack(groups), edge) for name, groups in by_group.items()}


def _test_rates(
    by_method: dict[str, GroupScores], attacked: Bool[np.ndarray, " rows"], ensemble: Ensemble
) -> list[dict[str, Any]]:
    """Turn scores of test rows into a line of rates for each method and group, and for its vote."""
    lines = []
    for method, scores in by_method.items():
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
