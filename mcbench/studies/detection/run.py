"""Run one point: every detector, under the null and at each ONR."""

import logging
from dataclasses import replace
from functools import cached_property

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
from mcbench.solvers.sets import FLAGS
from mcbench.studies.command import command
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
        self.series = [
            point.series(detector=name, options=self.options, onr=onr)
            for onr in (None, *scenario.onrs)
        ]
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
        wanted = [(s, trials) for s, trials in self._targets() if s.tally.trials < trials]
        if wanted and "binning" not in self.series[0].info:
            self._pilot()
        return [(series, self._job(series, trials)) for series, trials in wanted]

    def _targets(self) -> list[tuple[Series, int]]:
        if self.settings.precision is None:
            return [(series, self.trials) for series in self.series]
        null, *attacks = self.series
        rough = [one for one in attacks if not self._precise(one, null, self.settings.precision)]
        check = FIRST_CHECK
        while rough and check <= min(one.tally.trials for one in (null, *rough)):
            check *= 2
        return [(series, min(check, self.trials)) for series in (null, *rough)] if rough else []

    def _precise(self, attack: Series, null: Series, precision: float) -> bool:
        if not attack.tally.trials or not null.tally.trials:
            return False
        distributions = table.distribution(attack), table.distribution(null)
        _, low, high = metrics.alarm_rate(*distributions, self.settings.pfas)
        return bool(np.all(high - low < precision))

    def _pilot(self) -> None:
        """A few null trials of their own set the bins, and bring the compiling forward."""
        null = self.series[0]
        trial, key = self._passes(None, Binning.of(0, 1)), noise_key(self.settings.seed, "pilot")
        pilot = self.point.runner.run(trial, key, range(PILOT_TRIALS), keep=PILOT_TRIALS)
        if pilot.sums.get("failed") == PILOT_TRIALS:
            raise InputError(
                f"{self.name}: each of the first {PILOT_TRIALS} solves failed; see above."
            )
        binning = Binning.fit(pilot.rows["statistic"])
        null.info["binning"] = float(binning.centre), float(binning.scale)
        null.tally = replace(Tally(), compile_seconds=pilot.compile_seconds)
        self.rate = pilot.trials / pilot.seconds

    def _job(self, series: Series, trials: int) -> Job:
        onr = series.key["onr"]
        series.info.setdefault("binning", self.series[0].info["binning"])
        series.info.update(attacked=self.scenario.attack.members.tolist())
        label = f"{self.name}, " + ("null" if onr is None else f"ONR {onr:g}")
        trial = self._passes(onr, Binning.of(*series.info["binning"]))
        noise = "null" if onr is None else "attack"
        return Job(label, trial, self.settings.seed, noise, trials, rate=self.rate)

    def _passes(self, onr: float | None, binning: Binning) -> list[Pass]:
        max_nodes, moving = self.settings.limits.max_nodes, self.settings.attack == "moving"
        width = max_nodes if self.detector.width is None else self.detector.width
        scoring = Scoring.of(self.scenario.attack.members, moving, max_nodes, width)
        return passes(self._stages, self.scenario.source(onr), scoring, binning)

    @cached_property
    def _stages(self) -> list[Stage]:
        scenario, settings = self.scenario, self.settings
        attacked = scenario.attack.members
        context = Context(
            scenario.family,
            settings.attack,
            settings.frames,
            attacked,
            self.options,
            settings.workers,
        )
        return self.detector.prepare(context)
