"""Take jobs to their number of trials in short rounds, so that little is ever lost."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from mcbench.engine.kernels import signature_of
from mcbench.engine.passes import Pass
from mcbench.engine.random import EPOCH, noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.tally import KEPT_TRIALS, Tally

log = logging.getLogger(__name__)

ROUND_SECONDS = 4.0
ROUND_LIMIT_SECONDS = 10.0  # a round that is heading past this is cut short
SAVE_SECONDS = 8.0
LONG_SECONDS = 30.0
SHARING_SECONDS = 2.0  # like jobs that would take less do not repay the kernels that share noise
_MAX_ROUND = 2**30  # a device counts in 32 bits

# Told what is running, and the trials done and wanted over all jobs.
Progress = Callable[[str, int, int], None]


@dataclass(eq=False)
class Job:
    """A job is a number of trials that are to go through some passes, with their tally so far."""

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
        """Return the trials that are still to run."""
        return max(self.trials - self.tally.trials, 0)

    def advance(
        self, runner: Runner, seconds: float, company: Sequence["Job"] = (), most: int = _MAX_ROUND
    ) -> None:
        """Run a round of about so many seconds, and of at most so many trials.

        The jobs in `company` stand at the same trial, and go along on the same noise.
        """
        together = [self, *company]
        count = max(int(min(self.rate * seconds / len(together), _MAX_ROUND)), 1)
        count += -count % min(runner.smallest_round(self.passes[0]), self.grain)
        count = min(count, most, *(job.remaining for job in together))
        epoch, start = divmod(self.tally.trials, EPOCH)
        trials = range(start, min(start + count, EPOCH))
        arguments = noise_key(self.seed, self.noise, epoch), trials, 0 if epoch else KEPT_TRIALS
        if company:
            versions = [job.passes for job in together]
            tallies = runner.run_together(versions, *arguments, ROUND_LIMIT_SECONDS)
        else:
            tallies = [runner.run(self.passes, *arguments, ROUND_LIMIT_SECONDS)]
        for job, more in zip(together, tallies, strict=True):
            if more.trials < len(trials):
                job.grain = min(job.grain, more.trials)
            job.tally = job.tally.then(more)
            job.rate = more.trials / more.seconds


class _Team:
    """A team holds jobs on the same noise whose first passes differ only in their arrays.

    The strengths of one detector are such jobs. Where that pays, they draw their noise once.
    """

    def __init__(self, jobs: list[Job]) -> None:
        """Make a team of these jobs, whose rate is not known yet."""
        self.jobs = jobs
        self.is_timed = False  # whether a round has been long enough to show the rate
        self.shares_noise = False

    @property
    def open_jobs(self) -> list[Job]:
        """Return the jobs that have trials left, the one that is farthest behind first."""
        return sorted((job for job in self.jobs if job.remaining), key=lambda job: job.tally.trials)

    def advance(self, runner: Runner, short: float) -> None:
        """Run one round, which takes only `short` seconds for each job until the rate is known."""
        first, *others = self.open_jobs
        if not self.is_timed:  # one job's rounds grow until they show it
            first, *others = sorted(self.open_jobs, key=lambda job: -job.tally.trials)
        start = runner.clock()
        if self.shares_noise:
            company = [job for job in others if job.tally.trials == first.tally.trials]
            gaps = [job.tally.trials - first.tally.trials for job in others if job not in company]
            first.advance(runner, ROUND_SECONDS, company, min([*gaps, _MAX_ROUND]))
        else:
            first.advance(runner, ROUND_SECONDS if self.is_timed else short)
        for job in others:
            job.rate = first.rate
        # In a shorter round, fixed costs hide the rate.
        if runner.clock() - start >= short / 2 or first.rate * short >= _MAX_ROUND:
            self.is_timed = True
        if self.is_timed and len(self.open_jobs) > 1:
            self.shares_noise |= _seconds_left(self.jobs) >= SHARING_SECONDS


def complete(
    jobs: Sequence[Job], runner: Runner, save: Callable[[], None], progress: Progress | None = None
) -> None:
    """Run all jobs to their end, a round at a time.

    `save` is called now and then, and whatever ends the run.
    """
    saved, wanted, teams = time.monotonic(), sum(job.trials for job in jobs), _teams(jobs)
    # Short rounds find the rates, so the projected time shows within a few seconds.
    short, announced = ROUND_SECONDS / max(2 * len(jobs), 4), False
    try:
        while open_teams := [team for team in teams if team.open_jobs]:
            untimed = [team for team in open_teams if not team.is_timed]
            if not untimed and not announced:
                _announce(_seconds_left(jobs))
                announced = True
            for team in untimed or open_teams:
                if progress is not None:
                    done = wanted - sum(job.remaining for job in jobs)
                    progress(team.open_jobs[0].label, done, wanted)
                team.advance(runner, short)
                if time.monotonic() - saved > SAVE_SECONDS:
                    save()
                    saved = time.monotonic()
    finally:
        save()


def _teams(jobs: Sequence[Job]) -> list[_Team]:
    """Group the jobs that draw the same noise and can share a kernel, keeping their order."""
    alike = defaultdict(list)
    for job in jobs:
        first = job.passes[0]
        kernels = signature_of((first.function, first.host and first.host.observe))
        # One host step may hold another function than the next, and be far slower.
        solver = first.host and id(first.host.solve)
        alike[job.seed, job.noise, len(job.passes), kernels, solver].append(job)
    return [_Team(team) for team in alike.values()]


def _seconds_left(jobs: Sequence[Job]) -> float:
    """Estimate how long the jobs' remaining trials take, at each job's rate so far."""
    return sum(job.remaining / job.rate for job in jobs)


def _announce(seconds: float) -> None:
    """Tell the projected time, if it is long."""
    if seconds > LONG_SECONDS:
        log.info("Projected time for this point: %s more.", timedelta(seconds=round(seconds)))
