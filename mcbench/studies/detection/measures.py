"""Declares the measures of `mcbench run`, and the form of its results."""

import math
from dataclasses import dataclass

from mcbench.detectors.registry import DETECTORS
from mcbench.results.measures import SHARE, Form, Interval, Mean, Measures, measure
from mcbench.results.result import Schema
from mcbench.settings import declared
from mcbench.studies.detection.conditions import Conditions
from mcbench.studies.detection.naming import FROZEN
from mcbench.studies.detection.series import STUDY

STRENGTHS = ("onr", "snr")
PLOTTED = ("pd", "auc", "error", "precision", "recall", "recovered")  # what a curve can show


@dataclass(kw_only=True)
class DetectionMeasures(Measures):
    """Holds how well one detector did at one strength and P_fa. docs/run.md explains each."""

    trials: int = measure(Form.COUNT)
    null_trials: int = measure(Form.COUNT)
    threshold: Interval = measure(Form.INTERVAL, pooled=False)
    threshold_method: str = measure(Form.TEXT)
    pd: Interval = measure(Form.INTERVAL, SHARE)
    pd_theory: float = measure(Form.NUMBER)
    pfa_theory: float = measure(Form.NUMBER)
    pfa_assumed: Interval | None = measure(Form.INTERVAL, SHARE)
    pfa_reached: float = measure(Form.NUMBER)
    auc: Interval = measure(Form.INTERVAL, SHARE)

    error: Mean = measure(Form.MEAN, (0, math.inf))
    named: float = measure(Form.NUMBER)
    precision: Interval = measure(Form.INTERVAL, SHARE)
    recall: Interval = measure(Form.INTERVAL, SHARE)
    recovered: Interval = measure(Form.INTERVAL, SHARE)

    # The trials that had each of `solvers.sets.FLAGS`.
    unproved: int = measure(Form.COUNT)
    unconverged: int = measure(Form.COUNT)
    fallback: int = measure(Form.COUNT)
    infeasible: int = measure(Form.COUNT)
    failed: int = measure(Form.COUNT)

    seconds: float = measure(Form.NUMBER, pooled=False)
    compile_seconds: float = measure(Form.NUMBER, pooled=False)
    rate: float = measure(Form.NUMBER, pooled=False)
    device: str = measure(Form.TEXT, pooled=False)
    versions: str = measure(Form.TEXT, pooled=False)

    fewest_attacked: int | None = measure(Form.NUMBER)
    most_attacked: int | None = measure(Form.NUMBER)
    attack_model: str | None = measure(Form.TEXT)
    probe: bool | None = measure(Form.NUMBER, pooled=False)
    standing: str | None = measure(Form.TEXT)
    onr_spent: float | None = measure(Form.NUMBER)
    attack_scale: float | None = measure(Form.NUMBER)
    speedup: float = measure(Form.NUMBER)
    optimal: Interval = measure(Form.INTERVAL, SHARE)


_CONDITIONS = {setting.name: setting.default for setting in declared(Conditions)}
SCHEMA = Schema(
    study=STUDY,
    subject="detector",
    cases=(*STRENGTHS, "pfa"),
    measures=DetectionMeasures,
    built_in=tuple(DETECTORS),
    settings={"graph", "instances", *FROZEN, *_CONDITIONS},
    options={"detector_revision", *(key for each in DETECTORS.values() for key in each.options)},
    has_own_settings=True,
    usual=_CONDITIONS,
    following=("instances",),
)
