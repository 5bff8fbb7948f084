"""Runs one point of `mcbench delay`: each detector's runs under the null and at each strength."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcbench.engine.jobs import ROUND_SECONDS, Progress
from mcbench.engine.passes import Pass
from mcbench.own.finding import reading_files_afresh
from mcbench.own.function import OwnFunction
from mcbench.settings import command, declared
from mcbench.studies.delay.charts import built_in_watch, oracle_watch
from mcbench.studies.delay.lanes import Watch
from mcbench.studies.delay.own import OwnChart
from mcbench.studies.delay.runs import EndlessRun, RunsJob
from mcbench.studies.delay.settings import DelaySettings
from mcbench.studies.delay.streams import null_stream, signals_at
from mcbench.studies.delay.study import DELAY, DelayInfo, DelayKey, Series, arls_of
from mcbench.studies.delay.thresholds import HEADROOM, pilot_thresholds
from mcbench.studies.detection.naming import FROZEN
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.replay import current_version
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

REVISION = 1  # raised when the same settings come to mean other runs
_LONGEST_RUN = 50  # times the ARL; a run with a steady chance of an alarm passes it once in 10¹⁴


class _DetectorRuns:
    """Holds one detector at a point, and makes the series and the jobs of its runs."""

    def __init__(
        self,
        name: str,
        given: str | OwnFunction,
        scenario: Scenario,
        settings: DelaySettings,
        point: RunningPoint,
    ) -> None:
        """Work out the detector's key, and find its nulls' series at this point."""
        self.given, self.scenario, self.settings, self.point = given, scenario, settings, point
        self._null_stream = null_stream(scenario)
        self._function = given if isinstance(given, OwnFunction) else None
        self._own: OwnChart | None = None
        if isinstance(given, OwnFunction):
            self._own = own = OwnChart(given, scenario.offers_to_detectors, self._null_stream.width)
            key = DelayKey(name=name, params=given.params, code=own.code, reach=0)
        else:
            params = {} if given == "oracle" else {"design_snr": settings.design_snr}
            # A label may come to mean another detector, as a user's name may mean other code.
            key = DelayKey(name=name, params=params, code="" if given == name else given, reach=0)
        stored = [
            each for each in point.started if replace(each.key, answers="").version == key.version
        ]
        self.key = replace(
            key, answers=current_version(point, self._function, stored, self._replay)
        )
        self.nulls = {snr: self._first_null(snr) for snr in settings.snrs}

    @property
    def series(self) -> list[Series]:
        """Return the detector's nulls, and its series under attack at each strength."""
        nulls = {null.name: null for null in self.nulls.values()}
        return [*nulls.values(), *map(self._attack, self.settings.snrs)]

    def next_work(self) -> list[Work]:
        """Return the nulls' work, or once they reach the highest ARL, that of the attacks."""
        trials, highest = self.settings.trials, max(self.settings.arls)
        for snr, null in self.nulls.items():
            while null.tally.trials >= trials and arls_of(null).low[-1] < highest:
                null = self.nulls[snr] = self._series(replace(null.key, reach=2 * null.key.reach))
        behind = {null.name: null for null in self.nulls.values() if null.tally.trials < trials}
        for null in behind.values():
            if not null.info.thresholds:
                null.info.thresholds, null.info.jumps = pilot_thresholds(
                    self._watch(null.key), self.point, null.key.reach, trials
                )
        wanted = list(behind.values()) or self.series
        return [
            Work.continuing(series, self._job(series, trials))
            for series in wanted
            if series.tally.trials < trials
        ]

    def _replay(self, series: Series, trials: int) -> dict[str, np.ndarray]:
        """Run a series' first runs again, and return their rows; none if a run never ends."""
        job = self._job(series, trials)
        try:
            while job.remaining:
                job.advance(self.point.runner, ROUND_SECONDS)
        except EndlessRun:  # it no longer reaches the stored thresholds
            return {}
        return job.tally.rows

    def _first_null(self, snr: float) -> Series:
        """Return the null for the highest ARL, or a complete stored one that reaches farther."""
        key = replace(self.key, reach=max(self.settings.arls), snr=snr * (self.given == "oracle"))
        complete = [
            series.key.reach
            for series in self.point.started
            if replace(series.key, reach=key.reach) == key
            and series.key.reach >= key.reach
            and series.tally.trials >= self.settings.trials
        ]
        return self._series(replace(key, reach=min(complete, default=key.reach)))

    def _attack(self, snr: float) -> Series:
        """Return the series at a strength, with its null's thresholds and the ARLs asked for."""
        null, instances = self.nulls[snr], self.scenario.instances
        attack = self._series(replace(null.key, snr=snr, onset=self.settings.onset))
        info = attack.info
        info.thresholds, info.arl = null.info.thresholds, sorted({*info.arl, *self.settings.arls})
        info.instances, info.attacked = len(instances), round(instances.sizes.mean())
        return attack

    def _series(self, key: DelayKey) -> Series:
        """Return the point's series with this key."""
        return self.point.series(key, DelayInfo(graph=self.scenario.label), self._function)

    def _watch(self, key: DelayKey) -> Watch:
        """Return the detector as it watches the readings of a series."""
        if self.given == "oracle":
            return oracle_watch(key.name, self.scenario, key.snr, key.onset)
        stream = self._null_stream
        if key.onset is not None:
            signals, count = signals_at(self.scenario, key.snr), len(self.scenario.instances)
            stream = replace(stream, signals=signals, instances=count, onset=key.onset)
        if self._own is not None:
            return self._own.watch(stream)
        kind, design_snr = str(self.given), key.params["design_snr"]
        return built_in_watch(key.name, kind, self.scenario, stream, design_snr)

    def _job(self, series: Series, trials: int) -> RunsJob:
        """Return the job that takes a series to so many runs."""
        key, watch = series.key, self._watch(series.key)
        case = "no attack" if key.onset is None else f"SNR {key.snr:g}"
        return RunsJob(
            f"{key.name}, {case}",
            [Pass(watch.chart, bins={}, footprint=watch.stream.width)],
            self.settings.seed,
            "delay null" if key.onset is None else "delay attack",
            trials,
            watch=watch,
            thresholds=np.array(series.info.thresholds),
            usual_length=HEADROOM * key.reach,
            longest=int(_LONGEST_RUN * max(key.reach, 1000)) + (key.onset or 0),
            attacked=self.scenario.instances.members if watch.suspects else None,
        )


def run_point(settings: DelaySettings, progress: Progress | None = None) -> list[Series]:
    """Run the runs that a point still lacks, and return the series that the settings ask for."""
    scenario = Scenario(settings.of_scenario)
    point = RunningPoint(DELAY, _config(scenario), settings, progress, scenario.own_measurement)
    detectors = [_DetectorRuns(*chosen, scenario, settings, point) for chosen in settings.chosen]
    while True:
        work = []
        for detector in detectors:
            if progress is not None:
                progress(f"preparing {detector.key.name}", 0, 1)
            work += detector.next_work()
        if not work:
            break
        point.extend(work)
    series = [each for detector in detectors for each in detector.series]
    point.save()
    for each in series:
        if unproved := int(each.tally.sums["unproved"]):
            log.warning(
                f"{each.key.name}: {unproved:,} frames count with a set that is not proved."
            )
    # A stored series also holds the ARLs that earlier calls asked for.
    return [replace(each, info=replace(each.info, arl=settings.arls)) for each in series]


def _config(scenario: Scenario) -> dict[str, Any]:
    """Return what names the point: the scenario's config, without what only `run` can set."""
    own = {declaration.name for declaration in declared(DelaySettings)} | {"graph_hash"}
    config = {k: v for k, v in scenario.config.items() if k in own or k not in FROZEN}
    return {"revision": REVISION, **config, "instances": config.get("instances", 1)}


def _table_of_point(settings: DelaySettings) -> pd.DataFrame:
    """Run one point, and return its results as a table."""
    return DELAY.table(run_point(settings))


_MOST_USED = ("graph", "nodes", "attack", "detectors", "snr", "arl", "trials")
delay = reading_files_afresh(
    command(DelaySettings, _table_of_point, name="delay", first=_MOST_USED)
)
