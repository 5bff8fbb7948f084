"""Declares the measures of `mcbench byzantine`, and the form of its results."""

from dataclasses import dataclass

from mcbench.results.measures import SHARE, Form, Interval, Mean, Measures, measure
from mcbench.results.result import Schema
from mcbench.settings import declared
from mcbench.studies.byzantine.series import STUDY
from mcbench.studies.byzantine.settings import ESTIMATORS, ByzantineSettings

TEST_NAMES = {"residual": "residual chi-square", "negative": "negative MSE estimate"}
# The words on an axis, for the labels that have a symbol and for what a curve can show.
SYMBOLS = {"alpha": "α", "sigma2": "σ₂"}
OF_ESTIMATORS = {
    "mse": "MSE",
    "rank": "rank r*",
    "mse_estimate": "MSE estimate",
    "negative": "share of negative MSE estimates",
    "precision": "precision",
    "recall": "recall",
}
OF_TESTS = {
    f"{test}_{rate}": f"{name} of the {title}"
    for test, title in TEST_NAMES.items()
    for rate, name in {"pd": "P_d", "auc": "AUC"}.items()
}


@dataclass(kw_only=True)
class ByzantineMeasures(Measures):
    """Holds how one estimator and the two tests did. docs/byzantine.md explains each field."""

    trials: int = measure(Form.COUNT)
    mse: Mean = measure(Form.MEAN)
    rank: Mean = measure(Form.MEAN)
    mse_estimate: Mean = measure(Form.MEAN)
    negative: Interval = measure(Form.INTERVAL, SHARE)
    named: float = measure(Form.NUMBER)
    precision: float = measure(Form.NUMBER, SHARE)
    recall: float = measure(Form.NUMBER, SHARE)
    unconverged: int = measure(Form.COUNT)
    failed: int = measure(Form.COUNT)

    residual_auc: Interval = measure(Form.INTERVAL, SHARE)
    residual_pd: Interval = measure(Form.INTERVAL, SHARE)
    negative_auc: Interval = measure(Form.INTERVAL, SHARE)
    negative_pd: Interval = measure(Form.INTERVAL, SHARE)

    seconds: float = measure(Form.NUMBER, pooled=False)
    compile_seconds: float = measure(Form.NUMBER, pooled=False)
    rate: float = measure(Form.NUMBER, pooled=False)
    device: str = measure(Form.TEXT, pooled=False)
    versions: str = measure(Form.TEXT, pooled=False)


SCHEMA = Schema(
    study=STUDY,
    subject="estimator",
    cases=("alpha", "sigma2", "pfa"),
    measures=ByzantineMeasures,
    built_in=ESTIMATORS,
    settings={"revision", *(setting.name for setting in declared(ByzantineSettings))},
)
