"""Runs one point of a sweep: it resumes the point's series, extends them and saves them."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job, Progress, complete
from mcbench.engine.passes import Pass
from mcbench.engine.pilot import PILOT_TRIALS, run_pilot
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.tally import Tally
from mcbench.errors import InputError
from mcbench.own.function import OwnFunction
from mcbench.own.reads import Digests
from mcbench.results.series import I, K, Record, Series, versions
from mcbench.results.store import Store
from mcbench.studies.settings import StudySettings
from mcbench.studies.study import Study
from mcbench.studies.versions import fingerprint, with_measurement_version

log = logging.getLogger(__name__)


class Work(NamedTuple):
    """Joins a job of the engine to the series that its trials go to."""

    job: Job
    series: Sequence[Series]
    hand_out: Callable[[], None]  # moves what the job has tallied so far into the series

    @classmethod
    def continuing(cls, series: Series, job: Job) -> "Work":
        """Return the work of a job that continues one series from where that stands."""
        job.tally = series.tally

        def hand_out() -> None:
            """Give the series the job's tally so far."""
            series.tally = job.tally

        return cls(job, [series], hand_out)


class RunningPoint:
    """Holds the device, the store and the series of the point that `config` names.

    A study asks it for its series, and gives it the work that extends them.
    """

    def __init__(
        self,
        study: Study,
        config: dict[str, Any],
        settings: StudySettings,
        progress: Progress | None = None,
        measurement: OwnFunction | None = None,
    ) -> None:
        """Choose the device, open the store if there is one, and read the point's series.

        `measurement` is the user's function that supplies the readings of all of them, if any.
        """
        self.study, self.progress, self.measurement = study, progress, measurement
        self.seed = settings.seed
        self.runner = Runner(Hardware.choose(settings.device), settings.batch)
        log.info("Device: %s.", self.runner.hardware)
        self.store = None if settings.out is None else Store(settings.out)
        if self.store:
            self.store.require_writable()
        self._resume(config)
        if measurement:
            self._resume_current_version(measurement)
        self._in_use: dict[str, OwnFunction | None] = {}  # each series' function, by its name
        self._saved, self._began = self._state(), time.time()

    @property
    def started(self) -> list[Series]:
        """Return the point's series that have trials."""
        return [series for series in self._series.values() if series.tally.trials]

    def series(self, key: K, info: I, function: OwnFunction | None = None) -> Series[K, I]:
        """Return the stored series with this key, or else a new one with this info and no trials.

        If a user's code is part of it, this marks that version of the code as the latest.
        `function` is the user's detector or estimator, whose reads are stored with the series.
        """
        new = Series(self.study.name, self.config, key, info)
        series = self._series.setdefault(new.name, new)
        self._in_use[series.name] = function
        if fingerprint(series):
            series.info.last_run = self._began
        return series

    def pilot(self, name: str, passes: Sequence[Pass], planned_trials: int) -> Tally:
        """Run a few trials of their own, which tell a statistic's scale and its speed.

        If they are slow, the log says how long the planned trials of the detector `name` may take.
        """

        def announce(rate: float) -> None:
            """Tell the user how long the planned trials may take at this rate."""
            duration = timedelta(seconds=round(planned_trials / rate))
            log.info(f"{name} is slow here: {planned_trials:,} trials may take about {duration}.")

        pilot = run_pilot(self.runner, passes, self.seed, announce)
        if pilot.sums.get("failed") == PILOT_TRIALS:
            raise InputError(
                f"{name}: each of the first {PILOT_TRIALS} trials gave NaN or a failed solve."
            )
        return pilot

    def first_rows(self, passes: Sequence[Pass], noise: str, trials: int) -> dict[str, np.ndarray]:
        """Run the first trials of a kind of noise without counting them, and return their rows."""
        return self.runner.run(passes, noise_key(self.seed, noise), range(trials), trials).rows

    def extend(self, work: Sequence[Work]) -> None:
        """Run the jobs to their end. The series are saved now and then, and whatever ends this."""
        for job, extended, _ in work:
            for series in extended if job.remaining else ():
                series.info.device, series.info.versions = str(self.runner.hardware), versions()

        def save() -> None:
            """Move the jobs' tallies into their series, and write the point's file."""
            for part in work:
                part.hand_out()
            self.save()

        complete([part.job for part in work], self.runner, save, self.progress)

    def save(self) -> None:
        """Write the point's file, if there is a store and anything has changed."""
        for name, function in self._in_use.items():
            info = self._series[name].info
            info.reads = _with_reads(info.reads, function)
            info.measurement_reads = _with_reads(info.measurement_reads, self.measurement)
        state = self._state()
        if self.store and state != self._saved:
            self.store.write([series.record() for series in self.started])
            self._saved = state

    def _resume(self, config: dict[str, Any]) -> None:
        """Become the point that `config` names, with its stored series."""
        self.config, self.name = config, Record(self.study.name, config, {}).point
        stored = self.store.resume(self.name) if self.store else []
        self._series = {record.name: self.study.typed(record) for record in stored}

    def _resume_current_version(self, measurement: OwnFunction) -> None:
        """Become the first version of the point for which the measurement's reads still hold."""
        first, reads = self.config, measurement.reads
        for version in count(2):
            notes = [series.info.measurement_reads or {} for series in self.started]
            if not (changed := reads.changed_since(notes) or reads.cached_otherwise(notes)):
                return
            self._resume(with_measurement_version(first, version))
            if not self.started:
                log.info("%s starts afresh, since %s changed.", measurement.name, changed)

    def _state(self) -> dict[str, tuple[int, str]]:
        """Return each started series' trials and info, which tell whether any has changed."""
        return {series.name: (series.tally.trials, repr(series.info)) for series in self.started}


def _with_reads(stored: Digests | None, function: OwnFunction | None) -> Digests | None:
    """Add what a user's function has read to the stored digests; return None if there are none."""
    return (stored or {}) | (function.reads.digests if function else {}) or None
