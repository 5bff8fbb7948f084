"""Run one point: every detector, under the null and at each ONR."""

import logging
from functools import cached_property, partial

import numpy as np
import pandas as pd

from mcbench.detectors.custom import Function, custom
from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.registry import DETECTORS
from mcbench.engine.binning import Binning
from mcbench.engine.jobs import Job, Progress
from mcbench.engine.passes import Pass
from mcbench.engine.random import noise_key
from mcbench.engine.tally import Tally
from mcbench.errors import InputError
from mcbench.results import metrics
from mcbench.results.series import Series
from mcbench.settings import command
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import table
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.trial import Scoring, passes
from mcbench.studies.point import Point

log = logging.getLogger(__name__)

PILOT_TRIALS = 32
FIRST_CHECK = 1000  # trials before P_d's precision is first checked; then each time they double
MAX_STORED_NODES = 20_000  # of a graph without names: a larger one is not drawn in the report


def run_point(settings: Settings, progress: Progress | None = None) -> pd.DataFrame:
    scenario = Scenario(settings)
    point = Point(table.STUDY, scenario.config, settings, progress)
    contenders = [_Contender(scenario, point, *named) for named in settings.named_detectors.items()]
    for contender in contenders:
        contender.warn_of_too_few_trials()
    if point.store and (scenario.graph.names or scenario.graph.nodes <= MAX_STORED_NODES):
        point.store.write_graph(scenario.graph)

    while work := [job for contender in contenders for job in contender.jobs()]:
        point.extend(work)
    point.save()

    result = table.table([one for c in contenders for one in c.series], settings.pfas)
    for contender in contenders:
        contender.warn_of_flags()
    return result


run = command(Settings, run_point)


class _Contender:
    """One detector's share of a point. Nothing is prepared unless trials remain."""

    def __init__(self, scenario: Scenario, point: Point, name: str, own: Function | None) -> None:
        self.scenario, self.point, self.name = scenario, point, name
        self.settings = settings = scenario.settings
        self.trials = settings.trials_of(name)
        if own is None:
            self.detector = DETECTORS[name]
            self.options = settings.options_of(name)
        else:
            self.detector, fingerprint = custom(own, name, scenario.graph.nodes, settings.frames)
            self.options = {"fingerprint": fingerprint}
        series_of = partial(point.series, detector=name, options=self.options)
        # A wrong Φ leaves part of the trajectory in the residuals, so the null then depends on σ.
        self.pairs = [
            (
                series_of(onr=onr),
                series_of(onr=None, **({"sigma_of": onr} if settings.phi_error else {})),
            )
            for onr in scenario.onrs
        ]
        self.assumed = [series_of(onr=None, assumed=True)] if settings.breaks_the_model else []
        self.series = self._with_nulls(self.pairs)
        for series in self.series:
            series.info["pfa"] = sorted({*series.info.get("pfa", ()), *settings.pfas})
            series.info.setdefault("graph", scenario.label)
        self.rate = Job.rate

    def warn_of_too_few_trials(self) -> None:
        for pfa in self.settings.pfas:
            needed = metrics.trials_needed(pfa)
            if max(self.trials, self.series[0].tally.trials) < needed:
                log.warning(
                    f"{self.name}: P_d at P_fa {pfa:g} is left empty; it needs trials={needed} or "
                    f"more, and this run has {self.trials}."
                )

    def warn_of_flags(self) -> None:
        trials = sum(series.tally.trials for series in self.series)
        for flag, meaning in FLAGS.items():
            if count := int(sum(series.tally.sums.get(flag, 0) for series in self.series)):
                log.warning(f"{self.name}: {count:,} of {trials:,} trials {meaning}.")

    def jobs(self) -> list[tuple[Series, Job]]:
        """What to run next."""
        series, trials = (
            self._next_check() if self.settings.precision else (self.series, self.trials)
        )
        return [(one, self._job(one, trials)) for one in series if one.tally.trials < trials]

    def _with_nulls(self, pairs: list[tuple[Series, Series]]) -> list[Series]:
        """Nulls first: an attack takes over its null's bins."""
        nulls = {null.name: null for _, null in pairs}
        return [*nulls.values(), *self.assumed, *(attack for attack, _ in pairs)] if pairs else []

    def _next_check(self) -> tuple[list[Series], int]:
        """The series that are not yet precise, and the trials at which to look at them again."""
        notes = self.series[0].info  # an interrupted step is finished first, so it leaves no trace
        check, names = notes.get("check", (0, []))
        series = [one for one in self.series if one.name in names]
        if all(one.tally.trials >= min(check, self.trials) for one in series):
            series = self._with_nulls([pair for pair in self.pairs if not self._precise(*pair)])
            check = FIRST_CHECK
            while series and check <= min(one.tally.trials for one in series):
                check *= 2
            notes["check"] = [check, [one.name for one in series]]
        return series, min(check, self.trials)

    def _precise(self, attack: Series, null: Series) -> bool:
        if not attack.tally.trials or not null.tally.trials:
            return False
        distributions = table.distribution(attack), table.distribution(null)
        _, low, high = metrics.alarm_rate(*distributions, self.settings.pfas)
        return bool(np.all(high - low < self.settings.precision))

    def _job(self, series: Series, trials: int) -> Job:
        onr = series.key["onr"]
        noise = "attack" if onr else "assumed null" if "assumed" in series.key else "null"
        if "binning" not in series.info:
            null = next((null for attack, null in self.pairs if attack is series), None)
            series.info["binning"] = self._pilot(series) if null is None else null.info["binning"]
        series.info.update(
            attacked=self.scenario.attack.members.tolist(), spent=self.scenario.spent
        )
        label = f"{self.name}, " + (f"ONR {onr:g}" if onr else noise)
        trial = self._passes(series, Binning.of(*series.info["binning"]))
        return Job(label, trial, self.settings.seed, noise, trials, rate=self.rate)

    def _pilot(self, null: Series) -> tuple[float, float]:
        """A few null trials of their own set the bins, and bring the compiling forward."""
        trial, key = self._passes(null, Binning.of(0, 1)), noise_key(self.settings.seed, "pilot")
        pilot = self.point.runner.run(trial, key, range(PILOT_TRIALS), keep=PILOT_TRIALS)
        if pilot.sums.get("failed") == PILOT_TRIALS:
            raise InputError(
                f"{self.name}: each of the first {PILOT_TRIALS} solves failed; see above."
            )
        null.tally = Tally(compile_seconds=pilot.compile_seconds)
        self.rate = pilot.trials / pilot.seconds
        binning = Binning.fit(pilot.rows["statistic"])
        return float(binning.centre), float(binning.scale)

    def _passes(self, series: Series, binning: Binning) -> list[Pass]:
        scenario, key = self.scenario, series.key
        if "assumed" in key:
            source = scenario.assumed_null(self.detector)
        else:
            source = scenario.source(
                key.get("sigma_of", key["onr"]), attacked=key["onr"] is not None
            )
        width = (
            self._context.family.limits.max_nodes
            if self.detector.width is None
            else self.detector.width
        )
        max_nodes, moving = self.settings.limits.max_nodes, self.settings.attack == "moving"
        scoring = Scoring.of(scenario.attack.members, moving, max_nodes, width)
        return passes(self._stages, source, scoring, binning)

    @cached_property
    def _context(self) -> Context:
        return self.scenario.context(self.detector, self.options)

    @cached_property
    def _stages(self) -> list[Stage]:
        return self.detector.prepare(self._context)
