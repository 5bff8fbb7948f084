"""From series to the table of results: a row for each point, estimator, alpha, sigma2 and P_fa."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcbench.engine.tally import Tally
from mcbench.results import metrics
from mcbench.results.metrics import Distribution
from mcbench.studies.byzantine.series import NULL, STUDY, TESTS, Series
from mcbench.studies.byzantine.settings import ESTIMATORS
from mcbench.studies.byzantine.trial import CoarseBinning

TEST_NAMES = {"residual": "residual chi-square", "negative": "negative MSE estimate"}


class PointResults:
    """The series of one point that have trials."""

    def __init__(self, series: Sequence[Series]) -> None:
        self.config, self.point = series[0].config, series[0].point
        tests = [one for one in series if one.key.estimator == TESTS]
        self.tests = {_cell(one): one for one in tests}
        self.null = self.tests.pop((NULL.alpha, NULL.sigma2))
        self.estimators = sorted(
            (one for one in series if one.key.estimator != TESTS),
            key=lambda one: (*_cell(one), ESTIMATORS.index(one.key.estimator)),
        )

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that say what the point is."""
        config = {k: v for k, v in self.config.items() if "_hash" not in k}
        groups = ", ".join(f"{fraction:g} at {sigma:g}" for fraction, sigma in config["groups"])
        return config | self.null.info.labels | {"groups": groups}

    def distributions(self, series: Series) -> dict[str, Distribution]:
        """Of each test's statistic."""
        return {
            test: Distribution.of(series.tally.histograms[test], CoarseBinning.of(*binning))
            for test, binning in self.null.info.binnings.items()
        }

    def rows(self, pfas: Sequence[float] | None = None) -> list[dict[str, Any]]:
        pfas = pfas or self.null.info.pfa
        null, labels = self.distributions(self.null), self.labels
        detection = {
            cell: _detection(self.distributions(one), null, pfas)
            for cell, one in self.tests.items()
        }
        unit = self.config["sigma1"] ** 2 / self.config["repeats"]
        return [
            {
                "study": STUDY,
                **labels,
                **one.key.stored(),
                "trials": one.tally.trials,
                **_estimation(one.tally, unit),
                **found,
                "seconds": one.tally.seconds,
                "compile_seconds": one.tally.compile_seconds,
                "rate": one.tally.trials / one.tally.seconds,
                "device": one.info.device,
                "versions": one.info.version_text,
                "point": self.point,
            }
            for one in self.estimators
            for found in detection.get(_cell(one)) or _detection({}, null, pfas)
        ]


def table(series: Sequence[Series], pfas: Sequence[float] | None = None) -> pd.DataFrame:
    """Without `pfas`, at each P_fa that was asked for when the series were run."""
    return pd.DataFrame([row for point in points(series) for row in point.rows(pfas)])


def points(series: Iterable[Series]) -> list[PointResults]:
    """The null runs first, so a point that has none has nothing else."""
    grouped: dict[str, list[Series]] = {}
    for one in series:
        if one.tally.trials:
            grouped.setdefault(one.point, []).append(one)
    return [point for point in map(PointResults, grouped.values()) if point.estimators]


def describe(labels: Mapping[str, Any]) -> str:
    """A point in words, from its labels or from one of its rows."""
    parts = [
        f"{labels['sensors']:,} sensors, {labels['parameters']:,} parameters",
        f"design {labels['design']}, theta {labels['theta']}, sigma1 {labels['sigma1']:g}",
        labels["repeats"] > 1 and f"{labels['repeats']} repeats",
        labels["groups"] and f"further attackers {labels['groups']}",
        labels["noise"] == "averaged" and "averaged noise",
        labels["variance"] == "paper" and "the paper's variance",
        labels["absolute"] and "absolute value",
        f"seed {labels['seed']}",
    ]
    return ", ".join(filter(None, parts))


def _cell(series: Series) -> tuple[Any, Any]:
    return series.key.alpha, series.key.sigma2


def _estimation(tally: Tally, unit: float) -> dict[str, Any]:
    trials = tally.trials
    columns: dict[str, Any] = {}

    def total(name: str) -> float:
        return float(tally.sums.get(name, np.nan))

    for name, scale in {"mse": unit, "rank": 1, "mse_estimate": unit}.items():
        mean = total(name) / trials
        variance = total(f"{name}_squared") / trials - mean**2
        # The sums are of float32, so that a constant leaves this much.
        variance = 0 if variance < 1e-6 * mean**2 else variance
        error = np.sqrt(variance / (trials - 1)) if trials > 1 else np.nan
        columns |= {name: mean * scale, f"{name}_se": error * scale}
    negative = metrics.proportion(total("negative"), trials).columns("negative")
    return {
        **columns,
        **{k: float(v) if "negative" in tally.sums else np.nan for k, v in negative.items()},
        "named": total("named") / trials,
        "precision": total("hits") / (total("named") or np.nan),
        "recall": total("hits") / (total("attacked") or np.nan),
        "unconverged": int(tally.sums.get("unconverged", 0)),
    }


def _detection(
    attack: dict[str, Distribution], null: dict[str, Distribution], pfas: Sequence[float]
) -> list[dict[str, float]]:
    """The tests' columns, for each P_fa."""
    columns: dict[str, Any] = {"pfa": pfas}
    for test in TEST_NAMES:
        area = found = metrics.Estimate(*np.full(3, np.nan))
        if test in attack:
            area = metrics.auc(attack[test], null[test])
            found = metrics.alarm_rate(attack[test], null[test], pfas)
        columns |= area.columns(f"{test}_auc") | found.columns(f"{test}_pd")
    rows = np.transpose(np.broadcast_arrays(*columns.values())).tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]
