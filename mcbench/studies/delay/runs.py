"""Takes runs to their alarms, and tallies their lengths at every threshold.

A run ends when it passes the highest threshold, and its lane then takes the next run. Only runs
with no unfinished one before them are tallied, so a stop favours no short runs.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from threading import Lock

import numpy as np
from jaxtyping import Float, Int

from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.tally import KEPT_TRIALS, Tally
from mcbench.engine.threads import check_stop, in_threads
from mcbench.errors import InputError
from mcbench.studies.delay.lanes import Lanes, Records, Watch, shape_of

GROUPS = 32  # of instances, which are tallied apart to measure what their choice adds
_ROUND_RUNS = 8192  # that may end in one round, which bounds the memory
# What a run notes at each threshold: its frames so far, and the nodes then named, rightly named
# and attacked.
_NOTED = ("length", "named", "hits", "attacked")


class EndlessRun(InputError):
    """Reports a run that seems never to alarm, so that its mean length cannot be measured."""


def team_of(watch: Watch, runner: Runner, key: np.ndarray, runs: int) -> list[Lanes]:
    """Return one `Lanes` for each thread, with as many threads as so many runs keep busy."""
    hardware, start = runner.hardware, time.perf_counter()
    lanes, frames = shape_of(watch, hardware.platform)
    on_each = runner.threads(hardware.batch(8 * lanes * frames * watch.stream.width))
    devices = [Hardware((device,)) for device in hardware.devices] * on_each
    threads = -(-runs // lanes)
    if watch.in_cohorts or watch.stream.supplied:  # a user's function need not be safe in threads
        threads = 1
    team = [Lanes(watch, device, key) for device in devices[:threads]]
    runner.compile_seconds += time.perf_counter() - start
    return team


@dataclass(eq=False, kw_only=True)
class RunsJob(Job):
    """Is a job whose trials are runs. They outlast its rounds, so no lane waits for another.

    Its tally has sums by threshold: for `runs` (those with no alarm before the onset), `length`
    (from the onset on) and `error` also by group of instances, and for the last two the squares.
    """

    watch: Watch
    thresholds: Float[np.ndarray, " thresholds"]
    usual_length: float  # of a null run
    longest: int  # a run that has not ended after so many frames is taken never to end
    attacked: Int[np.ndarray, "instances frames size"] | None = None  # where suspects are scored
    _team: list["_TimedLanes"] = field(default_factory=list)
    _upcoming: Iterator[int] = field(default_factory=count)
    _taking: Lock = field(default_factory=Lock)
    _waiting: list[tuple[np.ndarray, ...]] = field(default_factory=list)  # ended, and not tallied

    def advance(
        self, runner: Runner, seconds: float, company: Sequence[Job] = (), most: int = 0
    ) -> None:
        """Simulate runs for about so many seconds, and tally the ended ones in order."""
        compiled_before = runner.compile_seconds
        if not self._team:
            team = team_of(self.watch, runner, noise_key(self.seed, self.noise), self.remaining)
            self._team = [_TimedLanes(lanes, self) for lanes in team]
            self._upcoming = iter(range(self.tally.trials, self.trials))
        start, ended, frames = time.perf_counter(), 0, 0

        def work(own: Iterator[_TimedLanes]) -> None:
            """Keep one thread's lanes running until the round is over, and collect ended runs."""
            nonlocal ended, frames
            for timed in own:
                while timed.refill():
                    check_stop()
                    frames += timed.lanes.frames * int(timed.lanes.busy.sum())
                    if len((finished := timed.step())[0]):
                        self._waiting.append(finished)
                        ended += len(finished[0])
                    if time.perf_counter() > start + seconds or ended >= _ROUND_RUNS:
                        break

        in_threads(work, self._team, len(self._team))
        more, spent = self._tally_of_waiting(), time.perf_counter() - start
        compiling = runner.compile_seconds - compiled_before
        self.tally = self.tally.then(replace(more, seconds=spent, compile_seconds=compiling))
        self.rate = max(ended, frames / self.usual_length, 1e-9) / spent
        if not self.remaining:
            self._team = []

    def next_runs(self, most: int) -> np.ndarray:
        """Hand out the next runs that no lane has had."""
        with self._taking:
            return np.fromiter(islice(self._upcoming, most), int)

    def _tally_of_waiting(self) -> Tally:
        """Take the ended runs that follow the tallied ones without a gap, and tally them."""
        if not self._waiting:
            return Tally()
        parts = [np.concatenate(part) for part in zip(*self._waiting, strict=True)]
        order = np.argsort(parts[0])
        is_next = parts[0][order] == self.tally.trials + np.arange(len(order))
        self._waiting = [tuple(part[order[~is_next]] for part in parts)]
        runs, noted, unproved = (part[order[is_next]] for part in parts)
        length, named, hits, attacked = noted.swapaxes(0, 1).astype(float)

        stream = self.watch.stream
        counts = length > stream.onset
        groups = min(stream.instances, GROUPS)
        in_group = 1.0 * (np.arange(groups)[:, None] == runs % stream.instances % groups)
        sums = {
            "runs": in_group @ counts,
            "frames": length[:, -1].sum(),
            "unproved": unproved.sum(),
        }
        means = {"length": length - stream.onset}
        if self.attacked is not None:
            means["error"] = named + attacked - 2 * hits
            naming = {"named": named, "hits": hits, "attacked": attacked}
            sums |= {name: (values * counts).sum(axis=0) for name, values in naming.items()}
        for name, values in means.items():
            sums[name] = in_group @ (values * counts)
            sums[f"{name}_squares"] = (values**2 * counts).sum(axis=0)
        rows = {"lengths": length[runs < KEPT_TRIALS].sum(axis=1)}
        return Tally(len(runs), sums={k: np.asarray(v, float) for k, v in sums.items()}, rows=rows)


class _TimedLanes:
    """Notes, for each run in one thread's lanes, when it first passes each threshold."""

    def __init__(self, lanes: Lanes, job: RunsJob) -> None:
        """Start with no threshold passed in any lane."""
        self.lanes, self.job = lanes, job
        self.passed = np.zeros(len(lanes.runs), int)  # thresholds
        self.noted = np.zeros((len(lanes.runs), len(_NOTED), len(job.thresholds)), np.int32)

    def refill(self) -> bool:
        """Start the next runs in the empty lanes, and return whether any lane has a run."""
        lanes = self.lanes
        empty = np.flatnonzero(~lanes.busy)
        if len(empty) == len(lanes.runs) or (len(empty) and not lanes.watch.in_cohorts):
            runs = self.job.next_runs(len(empty))
            lanes.seat(empty[: len(runs)], runs)
            self.passed[empty] = 0
        return bool(lanes.busy.any())

    def step(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take each lane's run through its next frames, and note the thresholds that it passes.

        Return the runs that ended, with those notes and their counts of unproved frames.
        """
        lanes, thresholds = self.lanes, self.job.thresholds
        self._note(lanes.step(thresholds[-1]))
        ended = np.flatnonzero(lanes.busy & (self.passed == len(thresholds)))
        finished = lanes.runs[ended], self.noted[ended], lanes.unproved[ended]
        lanes.seat(ended, -1)
        # Only a record that passes the next threshold tells anything.
        lanes.floors[lanes.busy] = thresholds[self.passed[lanes.busy]]
        if lanes.done.max() > self.job.longest:
            raise EndlessRun(
                f"{self.job.label}: a run had no alarm in {lanes.done.max():,} frames, far beyond "
                "the ARL. The mean length of such runs may be infinite, and to cut them short "
                "would make it too low. Check that the statistic can always rise again."
            )
        return finished

    def _note(self, records: Records) -> None:
        """Note the frame and the suspects at which each run first passes each threshold."""
        passed = np.searchsorted(self.job.thresholds, records.value)
        follows = np.diff(records.lane, prepend=-1) == 0
        before = np.where(follows, np.roll(passed, 1), self.passed[records.lane])
        if not (is_new := passed > before).any():
            return
        records = Records(*(part[is_new] for part in records))
        passed, added = passed[is_new], (passed - before)[is_new]
        values = np.column_stack([records.frame, self._scores(records)])
        record = np.repeat(np.arange(len(added)), added)
        threshold = np.arange(len(record)) - np.repeat(np.cumsum(added) - passed, added)
        self.noted[records.lane[record], :, threshold] = values[record]
        np.maximum.at(self.passed, records.lane, passed)

    def _scores(self, records: Records) -> Int[np.ndarray, "records 3"]:
        """Count the named nodes, the hits and the attacked nodes at each of a run's new highs."""
        watch, sets = self.lanes.watch, self.job.attacked
        if sets is None or watch.suspects is None:
            return np.zeros((len(records.lane), 3), int)
        runs = self.lanes.runs[records.lane]
        named = watch.suspects(self.lanes.charts_at(records.place, records.lane), runs)
        age = np.clip(records.frame - 1 - watch.stream.onset, 0, sets.shape[1] - 1)
        attacked = sets[runs % len(sets), age]
        hits = (named[:, :, None] == attacked[:, None]).any(axis=2) & (named >= 0)
        return np.column_stack([flags.sum(axis=1) for flags in (named >= 0, hits, attacked >= 0)])
