"""One point of a sweep while it runs: its series, as stored and as they grow."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job, Progress, complete
from mcbench.engine.runner import Runner
from mcbench.results.series import I, K, Record, Series, versions
from mcbench.results.store import Store
from mcbench.studies.settings import StudySettings
from mcbench.studies.study import Study

log = logging.getLogger(__name__)


class Work(NamedTuple):
    job: Job
    series: Sequence[Series]  # that it adds to
    hand_out: Callable[[], None]  # moves what the job has tallied so far into them

    @classmethod
    def continuing(cls, series: Series, job: Job) -> "Work":
        """For a job that is one series, from where that stands."""
        job.tally = series.tally

        def hand_out() -> None:
            series.tally = job.tally

        return cls(job, [series], hand_out)


class RunningPoint:
    def __init__(
        self,
        study: Study,
        config: dict[str, Any],
        settings: StudySettings,
        progress: Progress | None,
    ) -> None:
        self.study, self.config, self.progress = study, config, progress
        self.name = Record(study.name, config, {}).point
        self.runner = Runner(Hardware.choose(settings.device), settings.batch)
        log.info("Device: %s.", self.runner.hardware)
        self.store = None if settings.out is None else Store(settings.out)
        if self.store:
            self.store.require_writable()
        stored = self.store.resume(self.name) if self.store else []
        self._series = {record.name: study.typed(record) for record in stored}
        self._saved = self._state()

    @property
    def started(self) -> list[Series]:
        """Return the point's series that have trials."""
        return [series for series in self._series.values() if series.tally.trials]

    def series(self, key: K, info: I) -> Series[K, I]:
        """The stored series with this key, or a new one with this info and no trials."""
        new = Series(self.study.name, self.config, key, info)
        return self._series.setdefault(new.name, new)

    def extend(self, work: Sequence[Work]) -> None:
        for job, series, _ in work:
            for one in series if job.remaining else ():
                one.info.device, one.info.versions = str(self.runner.hardware), versions()

        def save() -> None:
            for one in work:
                one.hand_out()
            self.save()

        complete([one.job for one in work], self.runner, save, self.progress)

    def save(self) -> None:
        state = self._state()
        if self.store and state != self._saved:
            self.store.write([series.record() for series in self.started])
            self._saved = state

    def _state(self) -> dict[str, tuple[int, str]]:
        series = self._series.items()
        return {
            name: (one.tally.trials, repr(one.info)) for name, one in series if one.tally.trials
        }
