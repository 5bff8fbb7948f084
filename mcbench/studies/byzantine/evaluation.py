"""Turns a Byzantine study's series into results: one for each estimator, alpha, sigma2 and P_fa."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from mcbench.engine.tally import Tally
from mcbench.results import metrics
from mcbench.results.measures import Interval, Mean
from mcbench.results.metrics import Distribution
from mcbench.results.null import Null
from mcbench.results.result import Result, clear_of, is_hash
from mcbench.results.rows import grouped
from mcbench.studies.byzantine.measures import SCHEMA, TEST_NAMES, ByzantineMeasures
from mcbench.studies.byzantine.series import NULL, TESTS, Series
from mcbench.studies.byzantine.settings import ESTIMATORS
from mcbench.studies.byzantine.trial import CoarseBinning

Cell = tuple[float, float]  # an alpha and a sigma2


class ByzantinePoint:
    """Sorts the series of one point into its estimators, its tests and their null."""

    def __init__(self, series: Sequence[Series]) -> None:
        """Sort a point's series into those of the estimators, of the tests and of the null."""
        self.config = series[0].config
        self.tests = {each.key.cell: each for each in series if each.key.estimator == TESTS}
        self.null = self.tests.pop(NULL.cell)
        self.estimators = sorted(
            (each for each in series if each.key.estimator != TESTS),
            key=lambda each: (*each.key.cell, _place(each)),
        )

    @property
    def settings(self) -> dict[str, Any]:
        """Return the point's config for display: users' files by name, and `groups` as text."""
        config = {key: value for key, value in self.config.items() if not is_hash(key)}
        groups = ", ".join(f"{fraction:g} at {sigma:g}" for fraction, sigma in config["groups"])
        return config | self.null.info.labels | {"groups": groups}

    def distribution(self, series: Series, test: str) -> Distribution:
        """Return the histogram, in one series, of the statistic of a test for attackers."""
        binning = CoarseBinning.of(*self.null.info.binnings[test])
        return Distribution.of(series.tally.histograms[test], binning)

    def under_null(self, test: str) -> Null:
        """Return the distribution of a test's statistic without attackers, for its thresholds."""
        return Null(self.distribution(self.null, test))

    def results(self, pfas: Sequence[float]) -> Iterator[Result[ByzantineMeasures]]:
        """Yield a result for each estimator, alpha and sigma2 of the point, at each P_fa."""
        settings, of_tests = self.settings, cache(partial(self._test_measures, pfas))

        def measures(series: Series, place: int) -> ByzantineMeasures:
            """Return an estimator's errors and timing, and the tests' measures at `pfas[place]`."""
            tally, unit = series.tally, self.config["sigma1"] ** 2 / self.config["repeats"]
            return ByzantineMeasures(
                **_estimation(tally, unit),
                **of_tests(series.key.cell)[place],
                seconds=tally.seconds,
                compile_seconds=tally.compile_seconds,
                rate=tally.trials / tally.seconds,
                device=series.info.device,
                versions=series.info.version_text,
            )

        for series in self.estimators:
            key, tests = series.key, self.tests.get(series.key.cell)
            for place, pfa in enumerate(pfas):
                yield Result(
                    settings=settings,
                    name=key.estimator,
                    params=clear_of(SCHEMA.settings, dict(key.params)),
                    case={"alpha": key.alpha, "sigma2": key.sigma2, "pfa": pfa},
                    evaluate=partial(measures, series, place),
                    series=[series, self.null, *([tests] if tests else [])],
                )

    def _test_measures(self, pfas: Sequence[float], cell: Cell) -> list[dict[str, Any]]:
        """Return, for each P_fa, the AUC and P_d of each test for the presence of attackers.

        They are for one (alpha, sigma2), under the names of the measures, and are empty for a test
        that was not run there.
        """
        empty = {f"{test}_{rate}": Interval() for test in TEST_NAMES for rate in ("auc", "pd")}
        measures = [dict(empty) for _ in pfas]
        for test in self.null.info.binnings if cell in self.tests else ():
            attack, null = self.distribution(self.tests[cell], test), self.under_null(test)
            area, detected = metrics.auc(attack, null.plain), null.alarm_rate(attack, pfas)
            for place, at_pfa in enumerate(measures):
                at_pfa[f"{test}_auc"] = Interval.of(area)
                at_pfa[f"{test}_pd"] = Interval.of(detected, place)
        return measures


def evaluate(
    series: Sequence[Series], pfas: Sequence[float] | None = None
) -> Iterator[Result[ByzantineMeasures]]:
    """Yield the results of some series, at `pfas` or else at each P_fa that their runs asked."""
    for point in points(series):
        yield from point.results(pfas or point.null.info.pfa)


def points(series: Sequence[Series]) -> list[ByzantinePoint]:
    """Return the points that have trials of an estimator. They all have a null, which ran first."""
    started = grouped((each for each in series if each.tally.trials), lambda each: each.point)
    return [point for point in map(ByzantinePoint, started.values()) if point.estimators]


def describe(settings: Mapping[str, Any]) -> str:
    """Say in one line what a point with these settings is."""
    parts = [
        f"{settings['sensors']:,} sensors, {settings['parameters']:,} parameters",
        f"design {settings['design']}, theta {settings['theta']}, sigma1 {settings['sigma1']:g}",
        settings["repeats"] > 1 and f"{settings['repeats']} repeats",
        settings["groups"] and f"further attackers {settings['groups']}",
        settings["noise"] == "averaged" and "averaged noise",
        settings["variance"] == "paper" and "the paper's variance",
        settings["absolute"] and "absolute value",
        f"seed {settings['seed']}",
    ]
    return ", ".join(filter(None, parts))


def _place(series: Series) -> tuple[int, str]:
    """Return the key that sorts the built-in estimators in their order, and then a user's own."""
    key = series.key
    return len(ESTIMATORS) if key.code else ESTIMATORS.index(key.kind), key.estimator


def _estimation(tally: Tally, unit: float) -> dict[str, Any]:
    """Return an estimator's measures over the trials that did not fail. `unit` scales the MSE."""
    failed = int(tally.sums.get("failed", 0))
    trials = tally.trials - failed

    def total(name: str) -> float:
        """Return the tally's sum of this name, or NaN if it has none."""
        return float(tally.sums.get(name, np.nan))

    def mean(name: str, scale: float) -> Mean:
        """Return the trials' mean of a score with its standard error, both times `scale`."""
        value = total(name) / (trials or np.nan)
        variance = total(f"{name}_squared") / (trials or np.nan) - value**2
        if variance < 1e-6 * value**2:  # the sums are of float32, so a constant leaves this much
            variance = 0
        error = float(np.sqrt(variance / (trials - 1))) if trials > 1 else np.nan
        return Mean(value * scale, error * scale)

    negative = Interval()
    if "negative" in tally.sums:
        negative = Interval.of(metrics.proportion(total("negative"), tally.trials))
    return {
        "trials": tally.trials,
        "mse": mean("mse", unit),
        "rank": mean("rank", 1),
        "mse_estimate": mean("mse_estimate", unit),
        "negative": negative,
        "named": total("named") / (trials or np.nan),
        "precision": total("hits") / (total("named") or np.nan),
        "recall": total("hits") / (total("attacked") or np.nan),
        "unconverged": int(tally.sums.get("unconverged", 0)),
        "failed": failed,
    }
