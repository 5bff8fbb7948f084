"""One point of a sweep: its series, as stored and as they grow."""

import logging
from collections.abc import Sequence
from typing import Any

from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job, Progress, complete
from mcbench.engine.runner import Runner
from mcbench.results.series import Series, versions
from mcbench.results.store import Store
from mcbench.studies.settings import StudySettings

log = logging.getLogger(__name__)


class Point:
    def __init__(
        self, study: str, config: dict[str, Any], settings: StudySettings, progress: Progress | None
    ) -> None:
        self.study, self.config, self.progress = study, config, progress
        self.runner = Runner(Hardware.choose(settings.device), settings.batch)
        log.info("Device: %s.", self.runner.hardware)
        self.store = None if settings.out is None else Store(settings.out)
        if self.store:
            self.store.require_writable()
        stored = self.store.resume(Series(study, config, {}).point) if self.store else []
        self._series = {series.name: series for series in stored}
        self._saved = self._state()

    def series(self, **key: Any) -> Series:
        """The series with this key: the stored one, or a new one with no trials."""
        new = Series(self.study, self.config, key)
        return self._series.setdefault(new.name, new)

    def extend(self, work: Sequence[tuple[Series, Job]]) -> None:
        """Run each job on from where its series stands."""
        for series, job in work:
            job.tally = series.tally
            if job.remaining:
                series.info.update(device=str(self.runner.hardware), versions=versions())

        def save() -> None:
            for series, job in work:
                series.tally = job.tally
            self.save()

        complete([job for _, job in work], self.runner, save, self.progress)

    def save(self) -> None:
        state = self._state()
        if self.store and state != self._saved:
            self.store.write([series for series in self._series.values() if series.tally.trials])
            self._saved = state

    def _state(self) -> dict[str, tuple[int, str]]:
        series = self._series.items()
        return {
            name: (one.tally.trials, repr(one.info)) for name, one in series if one.tally.trials
        }
