"""A whole study: how often the largest of a few normals passes 1."""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp

from mcbench.engine.jobs import Job
from mcbench.engine.passes import Outcome, Pass
from mcbench.ops.arrays import pytree, static
from mcbench.results.measures import SHARE, Form, Interval, Measures, measure
from mcbench.results.metrics import proportion
from mcbench.results.result import Result, Schema
from mcbench.results.series import SeriesInfo, SubjectKey
from mcbench.settings import command, setting
from mcbench.studies.figures import CurveFigures
from mcbench.studies.running import RunningPoint, Work
from mcbench.studies.settings import StudySettings
from mcbench.studies.study import Study


@dataclass(kw_only=True)
class PeakSettings(StudySettings):
    """Measure how often the largest of some normals passes 1."""

    counts: tuple[int, ...] = setting((1, 10), "the numbers of normals")


@dataclass(frozen=True, kw_only=True)
class PeakKey(SubjectKey):
    count: int


@pytree
class PeakTrial:
    count: int = static()

    def __call__(self, trials):
        passed = trials.normal(0, jnp.arange(self.count)).max(axis=0) > 1
        return Outcome({}, {"passed": passed}, {}, jnp.ones_like(passed))


@dataclass(kw_only=True)
class PeakMeasures(Measures):
    trials: int = measure(Form.COUNT)
    share: Interval = measure(Form.INTERVAL, SHARE)


def measures_of(tally):
    share = Interval.of(proportion(tally.sums["passed"], tally.trials))
    return PeakMeasures(trials=tally.trials, share=share)


def evaluate(series, pfas):
    for each in series:
        case, measures = {"count": each.key.count}, partial(measures_of, each.tally)
        yield Result(each.config, each.key.name, {}, case, measures, [each])


PEAK = Study(
    schema=Schema(study="peak", subject="detector", cases=("count",), measures=PeakMeasures),
    key=PeakKey,
    evaluate=evaluate,
    figures=partial(CurveFigures, x="count", y="share"),
)


def run_point(settings):
    point, work = RunningPoint(PEAK, {"seed": settings.seed}, settings), []
    for count in settings.counts:
        series = point.series(PeakKey(name="max", count=count), SeriesInfo())
        passes = [Pass(PeakTrial(count), bins={}, footprint=count)]
        job = Job(f"{count} normals", passes, settings.seed, "null", settings.trials)
        work.append(Work.continuing(series, job))
    point.extend(work)
    return PEAK.table([part.series[0] for part in work])


peak = command(PeakSettings, run_point)
