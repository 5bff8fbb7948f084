"""Take jobs to their number of trials in short rounds, so that little is ever lost."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from mcbench.engine.passes import Pass
from mcbench.engine.random import EPOCH, noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.tally import KEPT_TRIALS, Tally

log = logging.getLogger(__name__)

ROUND_SECONDS = 4.0
ROUND_LIMIT_SECONDS = 10.0  # a round that is heading past this is cut short
SAVE_SECONDS = 8.0
LONG_SECONDS = 30.0
_MAX_ROUND = 2**30  # a device counts in 32 bits

# Told what is running, and the trials done and wanted over all jobs.
Progress = Callable[[str, int, int], None]


@dataclass
class Job:
    label: str
    passes: Sequence[Pass]
    seed: int
    noise: str  # jobs with the same seed and noise see the same trials
    trials: int
    tally: Tally = field(default_factory=Tally)
    rate: float = 1000.0  # trials a second: a cautious guess, then the last round's
    grain: int = _MAX_ROUND  # the shortest round that had to be cut

    @property
    def remaining(self) -> int:
        return max(self.trials - self.tally.trials, 0)

    def advance(self, runner: Runner, seconds: float) -> None:
        count = max(int(min(self.rate * seconds, _MAX_ROUND)), 1)
        count += -count % min(runner.smallest_round(self.passes[0]), self.grain)
        epoch, start = divmod(self.tally.trials, EPOCH)
        trials = range(start, min(start + min(count, self.remaining), EPOCH))
        key = noise_key(self.seed, self.noise, epoch)
        keep = 0 if epoch else KEPT_TRIALS
        more = runner.run(self.passes, key, trials, keep, ROUND_LIMIT_SECONDS)
        if more.trials < len(trials):
            self.grain = min(self.grain, more.trials)
        self.tally = self.tally.then(more)
        self.rate = more.trials / more.seconds


def complete(
    jobs: Sequence[Job], runner: Runner, save: Callable[[], None], progress: Progress | None = None
) -> None:
    """Run the jobs in turn. `save` is called now and then, and whatever ends the run."""
    saved, wanted = time.monotonic(), sum(job.trials for job in jobs)
    # Short rounds find the rates, so the projected time shows within a few seconds.
    short, timed, announced = ROUND_SECONDS / max(2 * len(jobs), 4), set(), False
    try:
        while open_jobs := [job for job in jobs if job.remaining]:
            untimed = [job for job in open_jobs if id(job) not in timed]
            if not untimed and not announced:
                _announce(sum(job.remaining / job.rate for job in open_jobs))
                announced = True
            for job in untimed or open_jobs:
                if progress is not None:
                    progress(job.label, wanted - sum(job.remaining for job in jobs), wanted)
                start = runner.clock()
                job.advance(runner, short if untimed else ROUND_SECONDS)
                # In a shorter round, fixed costs hide the rate.
                if runner.clock() - start >= short / 2 or job.rate * short >= _MAX_ROUND:
                    timed.add(id(job))
                if time.monotonic() - saved > SAVE_SECONDS:
                    save()
                    saved = time.monotonic()
    finally:
        save()


def _announce(seconds: float) -> None:
    if seconds > LONG_SECONDS:
        log.info("Projected time for this point: %s more.", timedelta(seconds=round(seconds)))
