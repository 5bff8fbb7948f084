"""Thresholds that `trials` cannot give: from more trials of the null, or by subset simulation."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from mcbench.engine.jobs import Job
from mcbench.engine.passes import Pass
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.subset import (
    LEVEL_STATES,
    MAX_NORMALS,
    Levels,
    SubsetSimulation,
    expected_states,
)
from mcbench.results import metrics
from mcbench.results.null import AMPLE_ALARMS, LOWEST_PLAIN_PFA
from mcbench.results.tail import Tail
from mcbench.simulation.latent import LatentPasses
from mcbench.studies.detection.nulls import tail_of
from mcbench.studies.detection.series import Hypothesis, Series, binning
from mcbench.studies.detection.settings import LOWEST_PFA, USUAL_PFA, Settings

log = logging.getLogger(__name__)

# What the chains add to the cost of a trial, on one core of a server.
_STATE_SECONDS, _NORMAL_SECONDS = 1.2e-6, 1.2e-8
_TIMINGS, _TIMED_SECONDS, _TIMED_TRIALS = 6, 1.0, 4096  # the most, to tell a detector's pace
_WIDE_FACTOR = 1.5  # of the interval of a threshold's real P_fa


@dataclass
class Extension:
    """What one null is given beyond `trials`. It is decided once, before the null runs."""

    null: Series
    tail: Series
    settings: Settings
    runner: Runner
    passes_of: Callable[[Series], list[Pass]]  # for either series

    null_trials = 0
    tail_pfa = 1.0  # the lowest that the tail is to serve

    def plan(self) -> None:
        """Take on each P_fa that fits its time limit, and say what the others would take."""
        for pfa in sorted(self.settings.pfas):
            if pfa < LOWEST_PFA:
                self._decline(pfa, f"subset simulation goes down to {LOWEST_PFA:g}")
            elif self._is_served(pfa):
                continue
            elif pfa >= LOWEST_PLAIN_PFA:
                self._plan_trials(pfa)
            else:
                self._plan_tail(pfa)

    def tail_job(self) -> Job | None:
        if _is_finished(tail_of(self.tail), self.tail_pfa):
            return None
        key, states = self.tail.key, expected_states(self.tail_pfa)
        simulation = SubsetSimulation(
            self._latent, self._latent.normals, self.settings.seed, key.hypothesis
        )
        return _TailJob(
            f"{key.detector}, {key.hypothesis}",
            self._latent.passes,
            self.settings.seed,
            key.hypothesis,
            states,
            rate=1 / self._state_seconds,
            simulation=simulation,
            runner=self._latent.runner,
            is_enough=lambda levels: _is_finished(
                Tail.of(levels, binning(self.tail)), self.tail_pfa
            ),
        )

    def warn_of_a_poor_tail(self) -> None:
        tail = tail_of(self.tail)
        for pfa in self.settings.pfas:
            if tail is None or not self.tail_pfa <= pfa < LOWEST_PLAIN_PFA:
                continue
            if pfa < tail.lowest_pfa:
                self._decline(
                    pfa,
                    f"the statistic was found to stop rising near {tail.highest:.6g}. Let it keep "
                    "growing with the evidence: do not clip or round it, and use a log scale",
                )
                continue
            rate, _, high = tail.rate(tail.threshold(pfa).value)
            if high > _WIDE_FACTOR * max(float(rate), pfa):
                log.warning(
                    f"{self._name}: the runs of subset simulation disagree, so the threshold for "
                    f"P_fa {pfa:g} is rough: its real rate may be {high:.2g} or more."
                )

    def _is_served(self, pfa: float) -> bool:
        """By the trials that are asked for or stored, or by the stored tail."""
        if self.null.tally.trials >= _trials_for(pfa):
            return True
        # Under `precision`, `trials` is only a limit, and may be far more than is meant to run.
        may_stop_early = self.settings.precision and pfa < LOWEST_PLAIN_PFA
        if self._asked_trials >= metrics.trials_needed(pfa) and not may_stop_early:
            return True
        if pfa < LOWEST_PLAIN_PFA and self.tail.tally.trials:
            served = _is_finished(tail_of(self.tail), pfa)
            self.tail_pfa = min(self.tail_pfa, pfa if served else 1)
            return served
        return False

    def _plan_trials(self, pfa: float) -> None:
        trials = _trials_for(pfa)
        if trials <= self.null_trials:
            return
        seconds = (trials - self._asked_trials) * self._trial_seconds
        if seconds > self.settings.time_limit(pfa):
            remedy = f"Set trials={metrics.trials_needed(pfa)}, or {_raised_limit(seconds)}"
            self._decline(pfa, f"{trials:,} null trials would take {_about(seconds)}. {remedy}")
            return
        self.null_trials = trials
        if pfa < USUAL_PFA:
            self._announce(pfa, f"{trials:,} null trials", seconds)

    def _plan_tail(self, pfa: float) -> None:
        if pfa >= self.tail_pfa:
            return
        if (normals := self._latent.normals) > MAX_NORMALS:
            self._decline(
                pfa,
                f"a trial takes {normals:,} random numbers, and subset simulation moves "
                f"{MAX_NORMALS:,} at most. Use fewer nodes or frames",
            )
            return
        states = expected_states(pfa)
        seconds = states * self._state_seconds
        if seconds > self.settings.time_limit(pfa):
            self._decline(
                pfa,
                f"subset simulation would take {_about(seconds)}, for {states:,} trials. To run "
                f"it, set {_raised_limit(seconds)}",
            )
            return
        self.tail_pfa = pfa
        left = max(states - self.tail.tally.trials, LEVEL_STATES)
        self._announce(pfa, "subset simulation", left * self._state_seconds)

    def _announce(self, pfa: float, method: str, seconds: float) -> None:
        log.info(
            f"{self._name}: the threshold for P_fa {pfa:g} comes from {method}. Projected time: "
            f"{_about(seconds)}, plus compiling."
        )

    def _decline(self, pfa: float, reason: str) -> None:
        if max(self._asked_trials, self.null.tally.trials) < metrics.trials_needed(pfa):
            what = "P_d" if self.null.key.hypothesis is Hypothesis.NULL else "pfa_assumed"
            log.warning(f"{self._name}: {what} at P_fa {pfa:g} is left empty: {reason}.")

    @property
    def _name(self) -> str:
        key = self.null.key
        if key.hypothesis is Hypothesis.ASSUMED_NULL:
            return f"{key.detector}, {key.hypothesis}"
        return f"{key.detector} at ONR {key.onr:g}" if key.onr else key.detector

    @property
    def _asked_trials(self) -> int:
        return self.settings.trials_of(self.null.key.detector)

    @cached_property
    def _latent(self) -> LatentPasses:
        key = noise_key(self.settings.seed, self.tail.key.hypothesis)
        return LatentPasses(self.runner, self.passes_of(self.tail), key)

    @cached_property
    def _state_seconds(self) -> float:
        # The chains may draw far less than plain trials do, as for `lasso` on a large graph.
        plain = self.passes_of(self.null)[0].footprint
        share = min(self._latent.passes[0].footprint / max(plain, 1), 1)
        moving = _STATE_SECONDS + _NORMAL_SECONDS * self._latent.normals
        return share * self._trial_seconds + moving

    @cached_property
    def _trial_seconds(self) -> float:
        """The best pace of the stored trials and of a few more, which are not counted.

        One timing would not do: a busy machine can stall any of them.
        """
        stored, key = self.null.tally, noise_key(self.settings.seed, "pilot")
        if stored.seconds >= _TIMED_SECONDS:
            return stored.seconds / stored.trials
        most = min(_TIMED_TRIALS, _trials_for(min(self.settings.pfas)) // 8 + 1)
        pace, spent, count = math.inf, 0.0, 8
        for timing in range(_TIMINGS):
            timed = self.runner.run(self.passes_of(self.null), key, range(count))
            pace, spent = min(pace, timed.seconds / count), spent + timed.seconds
            if timing and spent >= _TIMED_SECONDS:
                break
            count = max(min(8 * count, most, int(_TIMED_SECONDS / pace / 2)), 8)
        return pace


@dataclass(kw_only=True)
class _TailJob(Job):
    """Its trials are the chains' states; how many it takes is known only roughly."""

    simulation: SubsetSimulation
    runner: Runner  # the simulation's, whose clock leaves its compiling out
    is_enough: Callable[[Levels], bool]
    finished: bool = False

    @property
    def remaining(self) -> int:
        return 0 if self.finished else max(self.trials - self.tally.trials, LEVEL_STATES)

    def advance(self, runner: Runner, seconds: float) -> None:
        runner = self.runner
        deadline = runner.clock() + seconds
        while not self.finished and (start := runner.clock()) < deadline:
            before, compiled = self.tally, runner.compile_seconds
            after = self.simulation.add_level(before)
            spent = runner.clock() - start
            self.tally = replace(
                after,
                seconds=before.seconds + spent,
                compile_seconds=before.compile_seconds + runner.compile_seconds - compiled,
            )
            self.rate = (after.trials - before.trials) / spent
            self.finished = self.is_enough(Levels.of(after))


def _is_finished(tail: Tail | None, pfa: float) -> bool:
    return pfa >= 1 or (tail is not None and (tail.lowest_pfa <= pfa or tail.ended))


def _trials_for(pfa: float) -> int:
    """A small run gets the fewest that give a threshold; a low P_fa gets a precise one."""
    alarms = metrics.MIN_ALARMS if pfa >= USUAL_PFA else AMPLE_ALARMS
    return metrics.trials_needed(pfa, alarms)


def _raised_limit(seconds: float) -> str:
    """With room for the pace to vary."""
    return f"tail_seconds={float(f'{max(2 * seconds, 10):.1g}'):.0f}"


def _about(seconds: float) -> str:
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    unit, length = next((pair for pair in units.items() if seconds >= 2 * pair[1]), ("s", 1))
    return f"about {math.ceil(seconds / length):,} {unit}"
