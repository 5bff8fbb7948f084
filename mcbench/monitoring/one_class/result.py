"""What `novelty` finds."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mcbench.monitoring.one_class.columns import FUSED
from mcbench.monitoring.one_class.criteria import RATES
from mcbench.monitoring.one_class.detector import NoveltyDetector

SVM, ALWAYS = "one-class SVM", "always attack"


@dataclass(eq=False)
class Novelty:
    """The tables of a study, and the detector of its first order of time blocks.

    scores: on the test part, a row for each order, method and group, and for the fused vote
    criteria: on the validation part, a row for each order, group and γ
    """

    scores: pd.DataFrame = field(repr=False)
    criteria: pd.DataFrame = field(repr=False)
    detector: NoveltyDetector
    remarks: list[str]
    page: Path | None = None

    @property
    def orders(self) -> list[str]:
        return list(self.scores.order.unique())

    @property
    def devices(self) -> pd.DataFrame:
        """The layout of the paper's Table 1: each group and the vote, as means over the orders."""
        svm = self.scores[self.scores.method == SVM]
        if len(self.detector.models) == 1:  # its vote would repeat it
            svm = svm[svm.group != FUSED]
        shown = [*RATES, "auc", "support_vectors", "gamma"]
        return svm.groupby("group", sort=False)[shown].mean().reset_index()

    @property
    def methods(self) -> pd.DataFrame:
        """The vote of each method, as means over the orders."""
        return _votes(self.scores, "method")

    @property
    def by_order(self) -> pd.DataFrame:
        """The vote of the one-class SVMs in each order."""
        return _votes(self.scores[self.scores.method == SVM], "order")


def _votes(scores: pd.DataFrame, key: str) -> pd.DataFrame:
    """The fused rates, and the mean AUC of the groups."""
    fused = scores.group == FUSED
    means = scores[fused].groupby(key, sort=False)[list(RATES)].mean()
    return means.assign(mean_auc=scores[~fused].groupby(key).auc.mean()).reset_index()
