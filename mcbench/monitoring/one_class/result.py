"""Defines the results that `novelty` returns, with labels and without."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mcbench.monitoring.one_class.columns import FUSED
from mcbench.monitoring.one_class.criteria import RATES
from mcbench.monitoring.one_class.detector import NoveltyDetector
from mcbench.monitoring.one_class.verdict import Assessment

SVM, ALWAYS = "one-class SVM", "always attack"


class _Tested:
    """This is what both kinds of result have: a detector that took its own test."""

    detector: NoveltyDetector

    @property
    def verdict(self) -> Assessment:
        """Return what the detector's own test measured, and whether it found no fault."""
        assert self.detector.verdict is not None
        return self.detector.verdict


@dataclass(eq=False)
class Training(_Tested):
    """This is the result of training without labels.

    detector: the fitted `NoveltyDetector`
    held_out: each clean `row`, its time `block`, and its `score` by models of the other blocks
    predictions: a row for each row of the files to score, if there were any
    remarks: how the files were read, and what was done about unusual columns
    page: the path of `index.html`, if files were written
    """

    detector: NoveltyDetector
    held_out: pd.DataFrame = field(repr=False)
    remarks: list[str]
    predictions: pd.DataFrame | None = field(default=None, repr=False)
    page: Path | None = None

    @property
    def tables(self) -> dict[str, str]:
        """Return the title of each summary table, by the name of its attribute."""
        return {"blocks": "The clean rows in time blocks, each scored by models of the others"}

    @property
    def blocks(self) -> pd.DataFrame:
        """Return each time block's rows, and the share that raises an alarm when held out."""
        blocks = self.held_out.assign(alarm=self.held_out.score < 0).groupby("block")
        return blocks.agg(
            first_row=("row", "first"), last_row=("row", "last"), false_alarm=("alarm", "mean")
        ).reset_index()


@dataclass(eq=False)
class Novelty(_Tested):
    """This is the result of a study with labels.

    scores: on the test part, a row for each order, method and group, and for the fused vote
    criteria: on the validation part, a row for each order, group and γ
    detector: the fitted `NoveltyDetector` of the first order of time blocks
    remarks: how the files were read, and what was done about unusual columns
    page: the path of `index.html`, if files were written
    """

    scores: pd.DataFrame = field(repr=False)
    criteria: pd.DataFrame = field(repr=False)
    detector: NoveltyDetector
    remarks: list[str]
    page: Path | None = None

    @property
    def orders(self) -> list[str]:
        """Return the names of the tested orders, as "train, validation, test"."""
        return list(self.scores.order.unique())

    @property
    def tables(self) -> dict[str, str]:
        """Return the title of each summary table, by the name of its attribute."""
        orders = len(self.orders)
        mean = f", mean of {orders} orders of the time blocks" if orders > 1 else ""
        return {
            "devices": f"One-class SVMs on the test rows{mean}",
            "methods": "The vote beside baselines",
            "by_order": "The vote in each order; the first is the saved detector",
        }

    @property
    def devices(self) -> pd.DataFrame:
        """Return the rates of each group and of the vote, as means over the orders.

        The layout is that of Table 1 in Vávra and Hromada's paper.
        """
        svm = self.scores[self.scores.method == SVM]
        if len(self.detector.gamma) == 1:  # its vote would repeat it
            svm = svm[svm.group != FUSED]
        shown = [*RATES, "auc", "support_vectors", "gamma"]
        return svm.groupby("group", sort=False)[shown].mean().reset_index()

    @property
    def methods(self) -> pd.DataFrame:
        """Return the rates of each method's vote, as means over the orders."""
        return _votes(self.scores, "method")

    @property
    def by_order(self) -> pd.DataFrame:
        """Return the rates of the one-class SVMs' vote in each order."""
        return _votes(self.scores[self.scores.method == SVM], "order")


def _votes(scores: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return the vote's mean rates and the groups' mean AUC, for each value of the column `key`."""
    fused = scores.group == FUSED
    means = scores[fused].groupby(key, sort=False)[list(RATES)].mean()
    return means.assign(mean_auc=scores[~fused].groupby(key).auc.mean()).reset_index()
