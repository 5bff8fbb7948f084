"""From series to the table of results: a row for each point, estimator, alpha, sigma2 and P_fa."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcbench.engine.tally import Tally
from mcbench.results import metrics
from mcbench.results.metrics import Distribution
from mcbench.settings import declared
from mcbench.studies.byzantine.series import NULL, STUDY, TESTS, Series
from mcbench.studies.byzantine.settings import ESTIMATORS, Settings
from mcbench.studies.byzantine.trial import CoarseBinning
from mcbench.studies.versions import superseded

TEST_NAMES = {"residual": "residual chi-square", "negative": "negative MSE estimate"}
# The columns that a parameter of a user's estimator must not replace, without their endings.
_TAKEN = {
    *(one.name for one in declared(Settings)),
    *(f"{test}_{rate}" for test in TEST_NAMES for rate in ("pd", "auc")),
    *("study", "revision", "estimator", "mse", "rank", "mse_estimate", "negative", "named"),
    *("precision", "recall", "unconverged", "failed", "seconds", "compile_seconds", "rate"),
    *("versions", "point", "fingerprint", "superseded"),
}


class PointResults:
    """The series of one point that have trials."""

    def __init__(self, series: Sequence[Series]) -> None:
        self.config, self.point = series[0].config, series[0].point
        tests = [one for one in series if one.key.estimator == TESTS]
        self.tests = {_cell(one): one for one in tests}
        self.null = self.tests.pop((NULL.alpha, NULL.sigma2))
        self.estimators = sorted(
            (one for one in series if one.key.estimator != TESTS),
            key=lambda one: (*_cell(one), _place(one)),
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

    def rows(self, pfas: Sequence[float] | None, outdated: Collection[str]) -> list[dict[str, Any]]:
        """`outdated` names the series of code that has been edited since."""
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
                **key_columns(one),
                "trials": one.tally.trials,
                **_estimation(one.tally, unit),
                **found,
                "seconds": one.tally.seconds,
                "compile_seconds": one.tally.compile_seconds,
                "rate": one.tally.trials / one.tally.seconds,
                "device": one.info.device,
                "versions": one.info.version_text,
                "point": self.point,
                **_version(one, outdated),
            }
            for one in self.estimators
            for found in detection.get(_cell(one)) or _detection({}, null, pfas)
        ]


def table(series: Sequence[Series], pfas: Sequence[float] | None = None) -> pd.DataFrame:
    """Without `pfas`, at each P_fa that was asked for when the series were run."""
    outdated = superseded(series)
    result = pd.DataFrame([row for point in points(series) for row in point.rows(pfas, outdated)])
    params = list(dict.fromkeys(name for one in series for name in _params(one) if name in result))
    for name in params:  # beside the estimator, even where the first rows lack them
        values = result.pop(name)
        result.insert(list(result).index("trials"), name, values)
    if "superseded" in result:
        result["superseded"] = result["superseded"].eq(True)
    result.attrs["params"] = params
    return result


def key_columns(series: Series) -> dict[str, Any]:
    key = series.key
    return {"estimator": key.estimator, "alpha": key.alpha, "sigma2": key.sigma2} | _params(series)


def _params(series: Series) -> dict[str, Any]:
    """`param_` comes before a name that another column has."""

    def column(name: str) -> str:
        stem = name.removesuffix("_low").removesuffix("_high").removesuffix("_se")
        return f"param_{name}" if stem in _TAKEN else name

    return {column(name): value for name, value in series.key.params}


def _version(series: Series, outdated: Collection[str]) -> dict[str, Any]:
    code = series.key.code or series.key.built_in
    return {"fingerprint": code, "superseded": series.name in outdated} if code else {}


def _place(series: Series) -> tuple[int, str]:
    """The built-in estimators in their order, and then a user's own."""
    key = series.key
    return len(ESTIMATORS) if key.code else ESTIMATORS.index(key.kind), key.estimator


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
    """Over the trials that did not fail."""
    failed = int(tally.sums.get("failed", 0))
    trials = tally.trials - failed
    divisor = trials or np.nan
    columns: dict[str, Any] = {}

    def total(name: str) -> float:
        return float(tally.sums.get(name, np.nan))

    for name, scale in {"mse": unit, "rank": 1, "mse_estimate": unit}.items():
        mean = total(name) / divisor
        variance = total(f"{name}_squared") / divisor - mean**2
        # The sums are of float32, so that a constant leaves this much.
        variance = 0 if variance < 1e-6 * mean**2 else variance
        error = np.sqrt(variance / (trials - 1)) if trials > 1 else np.nan
        columns |= {name: mean * scale, f"{name}_se": error * scale}
    negative = metrics.proportion(total("negative"), tally.trials).columns("negative")
    return {
        **columns,
        **{k: float(v) if "negative" in tally.sums else np.nan for k, v in negative.items()},
        "named": total("named") / divisor,
        "precision": total("hits") / (total("named") or np.nan),
        "recall": total("hits") / (total("attacked") or np.nan),
        "unconverged": int(tally.sums.get("unconverged", 0)),
        "failed": failed,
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
