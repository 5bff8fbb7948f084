"""Run one point: every detector, under the null and at each ONR."""

import logging
from functools import cached_property

import numpy as np
import pandas as pd

from mcbench.detectors.custom import Function, custom
from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.registry import DETECTORS
from mcbench.engine.binning import Binning
from mcbench.engine.jobs import Job, Progress
from mcbench.engine.passes import Pass
from mcbench.engine.pilot import PILOT_TRIALS, run_pilot
from mcbench.engine.tally import Tally
from mcbench.errors import InputError
from mcbench.results import metrics
from mcbench.settings import command
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import table
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import Hypothesis, Info, Key, Series
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.detection.trial import Scoring, passes
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

FIRST_CHECK = 1000  # trials before P_d's precision is first checked; then each time they double
MAX_STORED_NODES = 20_000  # of a graph without names: a larger one is not drawn in the report


def run_point(settings: Settings, progress: Progress | None = None) -> pd.DataFrame:
    scenario = Scenario(settings)
    point = RunningPoint(DETECTION, scenario.config, settings, progress)
    runs = [_DetectorRun(scenario, point, *named) for named in settings.named_detectors.items()]
    for one in runs:
        one.warn_of_too_few_trials()
    if point.store and (scenario.graph.names or scenario.graph.nodes <= MAX_STORED_NODES):
        point.store.write_graph(scenario.graph)

    while work := [job for one in runs for job in one.jobs()]:
        point.extend(work)
    point.save()

    result = table.table([series for one in runs for series in one.series], settings.pfas)
    for one in runs:
        one.warn_of_flags()
    return result


run = command(Settings, run_point)


class _DetectorRun:
    """One detector's share of a point. Nothing is prepared unless trials remain."""

    def __init__(
        self, scenario: Scenario, point: RunningPoint, name: str, own: Function | None
    ) -> None:
        self.scenario, self.point, self.name = scenario, point, name
        self.settings = settings = scenario.settings
        self.trials = settings.trials_of(name)
        if own is None:
            self.detector = DETECTORS[name]
            self.options = settings.options_of(name)
        else:
            self.detector, fingerprint = custom(own, name, scenario.graph.nodes, settings.frames)
            self.options = {"fingerprint": fingerprint}
        # A wrong Φ leaves part of the trajectory in the residuals, so the null then depends on σ.
        self.pairs = [
            (
                self._series(Hypothesis.ATTACK, onr),
                self._series(Hypothesis.NULL, onr if settings.phi_error else 0.0),
            )
            for onr in scenario.onrs
        ]
        self.assumed = [self._series(Hypothesis.ASSUMED_NULL)] if settings.breaks_the_model else []
        self.series = self._with_nulls(self.pairs)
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

    def jobs(self) -> list[Work]:
        """What to run next."""
        series, trials = (
            self._next_check() if self.settings.precision else (self.series, self.trials)
        )
        return [
            Work.continuing(one, self._job(one, trials))
            for one in series
            if one.tally.trials < trials
        ]

    def _series(self, hypothesis: Hypothesis, onr: float = 0.0) -> Series:
        key = Key(self.name, self.options, hypothesis, onr)
        series = self.point.series(key, Info(graph=self.scenario.label))
        series.info.pfa = sorted({*series.info.pfa, *self.settings.pfas})
        series.info.axis = self.settings.axis
        return series

    def _with_nulls(self, pairs: list[tuple[Series, Series]]) -> list[Series]:
        """Nulls first: an attack takes over its null's bins."""
        nulls = {null.name: null for _, null in pairs}
        return [*nulls.values(), *self.assumed, *(attack for attack, _ in pairs)] if pairs else []

    def _next_check(self) -> tuple[list[Series], int]:
        """The series that are not yet precise, and the trials at which to look at them again."""
        notes = self.series[0].info  # an interrupted step is finished first, so it leaves no trace
        check, names = notes.check or (0, [])
        series = [one for one in self.series if one.name in names]
        if all(one.tally.trials >= min(check, self.trials) for one in series):
            series = self._with_nulls([pair for pair in self.pairs if not self._precise(*pair)])
            check = FIRST_CHECK
            while series and check <= min(one.tally.trials for one in series):
                check *= 2
            notes.check = check, [one.name for one in series]
        return series, min(check, self.trials)

    def _precise(self, attack: Series, null: Series) -> bool:
        if not attack.tally.trials or not null.tally.trials:
            return False
        distributions = table.distribution(attack), table.distribution(null)
        _, low, high = metrics.alarm_rate(*distributions, self.settings.pfas)
        return bool(np.all(high - low < self.settings.precision))

    def _job(self, series: Series, trials: int) -> Job:
        key, info, instances = series.key, series.info, self.scenario.instances
        if not info.binning:
            null = next((null for attack, null in self.pairs if attack is series), None)
            info.binning = self._pilot(series) if null is None else null.info.binning
        info.attacked = instances.members[0].tolist()
        info.spent = instances.energies[0] / (instances.nominal or instances).energies[0]
        what = f"ONR {key.onr:g}" if key.hypothesis is Hypothesis.ATTACK else key.hypothesis
        trial, seed = self._passes(key, Binning.of(*info.binning)), self.settings.seed
        return Job(f"{self.name}, {what}", trial, seed, key.hypothesis, trials, rate=self.rate)

    def _pilot(self, null: Series) -> list[float]:
        trial = self._passes(null.key, Binning.of(0, 1))
        pilot = run_pilot(self.point.runner, trial, self.settings.seed)
        if pilot.sums.get("failed") == PILOT_TRIALS:
            raise InputError(
                f"{self.name}: each of the first {PILOT_TRIALS} solves failed; see above."
            )
        null.tally = Tally(compile_seconds=pilot.compile_seconds)
        self.rate = pilot.trials / pilot.seconds
        return Binning.fit(pilot.rows["statistic"]).stored()

    def _passes(self, key: Key, binning: Binning) -> list[Pass]:
        scenario = self.scenario
        if key.hypothesis is Hypothesis.ATTACK:
            source = scenario.attacked(key.onr)
        elif key.hypothesis is Hypothesis.NULL:
            source = scenario.null(key.onr or None)
        else:
            source = scenario.assumed_null(self.detector)
        width = self._context.max_nodes if self.detector.width is None else self.detector.width
        scoring = Scoring.of(scenario.instances, scenario.constraint.max_nodes, width)
        return passes(self._stages, source, binning, scoring)

    @cached_property
    def _context(self) -> Context:
        return self.scenario.context(self.detector, self.options)

    @cached_property
    def _stages(self) -> list[Stage]:
        return self.detector.stages(self._context)
