"""Find the thresholds that `trials` cannot give: from more trials of the null, or from a tail."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mcbench.engine.fading import Grouping
from mcbench.engine.jobs import Job
from mcbench.engine.passes import Pass
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.subset import (
    LEVEL_STATES,
    MAX_NORMALS,
    chain_count,
    expected_states,
    moving_seconds,
)
from mcbench.engine.tail_search import CHECK_SHARE, Climb, Step, TailSearch, next_step
from mcbench.engine.tail_state import TailState
from mcbench.engine.tally import Tally
from mcbench.results import metrics
from mcbench.results.tail import ROUGHEST, Tail
from mcbench.simulation.latent import LatentPasses
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.series import Hypothesis, Series, binning
from mcbench.studies.detection.settings import LOWEST_PFA, USUAL_PFA, Settings

log = logging.getLogger(__name__)

LOWEST_PLAIN_PFA = 1e-4  # below it, subset simulation is cheaper than more plain trials
AMPLE_ALARMS = 100  # plain trials with so many are about as precise as subset simulation

_CALL_SECONDS = 1e-3  # that the host takes to start the passes for one move of all chains
_TIMINGS, _TIMED_SECONDS, _TIMED_TRIALS = 6, 1.0, 4096  # the most, to tell a detector's pace

_CONTRADICTED = (
    "too many of the plain null trials reach the threshold from subset simulation, which has "
    "missed a kind of alarm. A rule may fire only within a narrow window of values; let it keep "
    "firing as the evidence grows, or raise `trials`"
)


@dataclass
class Extension:
    """An extension is the work that one null gets beyond `trials`: more plain trials, or a tail.

    It is decided once, by `plan`, before the null runs.
    """

    null: Series
    tail: Series
    settings: Settings
    runner: Runner
    passes_of: Callable[[Series], list[Pass]]  # for either series

    null_trials = 0
    tail_pfa = 1.0  # the lowest that the tail is to serve

    def plan(self) -> None:
        """Plan more trials or a tail for each P_fa that needs them, as far as time allows.

        For the others, say what they would take.
        """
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
        """Return the job that takes the tail to `tail_pfa`, or None if nothing is left to do."""
        if self.tail_pfa >= 1 or self._next_step(self.tail_pfa, self.tail.tally) is None:
            return None
        key, seed = self.tail.key, self.settings.seed
        return _TailJob(
            f"{key.detector}, {key.hypothesis}",
            self._latent.passes,
            seed,
            key.hypothesis,
            self._expected_states(self.tail_pfa),
            rate=1 / self._state_seconds,
            search=TailSearch(
                self.runner.hardware, self._latent, self._groupings, seed, key.hypothesis
            ),
            runner=self._latent.runner,
            next_step=partial(self._next_step, self.tail_pfa),
        )

    def warn_of_a_poor_tail(self) -> None:
        """Say why a P_fa has no threshold, although the trials or the tail for it were run."""
        if not self.null.tally.trials:
            return
        null = null_of(self.null, [self.tail])
        for pfa in self.settings.pfas:
            if null.method(pfa) != "":
                continue
            if null.overflow_share() > pfa:
                self._leave_empty(pfa, _not_finite("overflows to +inf", null.overflow_share()))
            elif null.tail is not None and null.tail.serves(pfa):
                self._leave_empty(pfa, _CONTRADICTED)
            elif null.tail is not None and self.tail_pfa <= pfa:
                self._leave_empty(pfa, self._fault_of(null.tail, pfa))

    def _fault_of(self, tail: Tail, pfa: float) -> str:
        """Return a message that says why a finished tail gives no threshold for a P_fa."""
        if TailState.of(self.tail.tally).refuted:
            return (
                "its rarest alarms have more separate causes than subset simulation can follow. "
                "Run each of its rules as a detector of its own"
            )
        overflow = float(tail.rate(tail.highest).value)
        if tail.edges[-1] == np.inf and overflow > pfa / ROUGHEST:
            return _not_finite("overflows to +inf or is NaN", overflow)
        if tail.ended and pfa < tail.reach:
            return (
                f"the statistic was found to stop rising near {tail.highest:.6g}. Let it keep "
                "growing with the evidence: do not clip or round it, and use a log scale"
            )
        return (
            "the runs of subset simulation disagree, so the real rate at its threshold may be over "
            f"{ROUGHEST} times as high. The statistic may jump, or its rarest alarms may have "
            "several causes; run each of its rules as a detector of its own"
        )

    def _is_served(self, pfa: float) -> bool:
        """Tell whether the asked or stored trials, or the stored tail, already give this P_fa.

        If it is the tail that does, also lower `tail_pfa` to this P_fa.
        """
        if self.null.tally.trials >= _trials_for(pfa):
            return True
        # Under `precision`, `trials` is only a limit, and may be far more than is meant to run.
        may_stop_early = self.settings.precision and pfa < LOWEST_PLAIN_PFA
        if self._asked_trials >= metrics.trials_needed(pfa) and not may_stop_early:
            return True
        if pfa < LOWEST_PLAIN_PFA and self._next_step(pfa, self.tail.tally) is None:
            self.tail_pfa = min(self.tail_pfa, pfa)
            return True
        return False

    def _next_step(self, pfa: float, tally: Tally) -> Step | None:
        """Return the step that a tail needs next to serve a P_fa, or None if it is finished."""
        state = TailState.of(tally)
        # The causes of a built-in detector's alarms give way to each other once and for all, so
        # its lowest threshold stands for the higher ones.
        checks = self._checks(pfa) if self.tail.key.code else [min(pfa, *state.checked, 1)]
        return next_step(state, checks, lambda: Tail.of(state, binning(self.tail)).reach <= pfa)

    def _checks(self, lowest: float) -> list[float]:
        """Return the asked P_fa from `lowest` up that are too low for plain trials.

        These are the ones at which the tail of a user's detector is checked.
        """
        return [pfa for pfa in self.settings.pfas if lowest <= pfa < LOWEST_PLAIN_PFA]

    def _expected_states(self, pfa: float) -> int:
        """Estimate how many states a tail down to this P_fa must visit, with its checks."""
        checks = self._checks(pfa) if self.tail.key.code else [pfa]
        checked = len(self._groupings) * sum(map(expected_states, checks))
        return expected_states(pfa) + int(CHECK_SHARE * checked)

    def _plan_trials(self, pfa: float) -> None:
        """Raise `null_trials` to what a P_fa needs, or warn if that would pass the time limit."""
        trials = _trials_for(pfa)
        if trials <= self.null_trials:
            return
        seconds = (trials - self._asked_trials) * self._trial_seconds
        if seconds > self.settings.time_limit(pfa):
            remedy = f"Set {self._raised_trials(pfa)}, or {_raised_limit(seconds)}"
            self._decline(pfa, f"{trials:,} null trials would take {_about(seconds)}. {remedy}")
            return
        self.null_trials = trials
        if pfa < USUAL_PFA:
            self._announce(pfa, f"{trials:,} null trials", seconds)

    def _plan_tail(self, pfa: float) -> None:
        """Lower `tail_pfa` to this P_fa, or warn if such a tail cannot run or takes too long."""
        if pfa >= self.tail_pfa:
            return
        if not (normals := self._latent.normals):
            self._decline(
                pfa,
                "subset simulation cannot move the noise that your own measurement draws. Set "
                f"{self._raised_trials(pfa)}",
            )
            return
        if normals > MAX_NORMALS:
            self._decline(
                pfa,
                f"a trial takes {normals:,} random numbers, and subset simulation moves "
                f"{MAX_NORMALS:,} at most. Use fewer nodes or frames",
            )
            return
        states = self._expected_states(pfa)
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

    def _raised_trials(self, pfa: float) -> str:
        """Spell out the settings that give this detector enough plain trials for a P_fa."""
        needed, name = metrics.trials_needed(pfa), self.null.key.detector
        limits = {
            "trials": self.settings.trials,
            f"trials_for.{name}": self.settings.trials_for.get(name, needed),
        }
        keys = [key for key, limit in limits.items() if limit < needed]
        return " ".join(f"{key}={needed}" for key in keys)

    def _announce(self, pfa: float, method: str, seconds: float) -> None:
        """Tell the user how a threshold will be found, and how long that should take."""
        log.info(
            f"{self._name}: the threshold for P_fa {pfa:g} comes from {method}. Projected time: "
            f"{_about(seconds)}, plus compiling."
        )

    def _decline(self, pfa: float, reason: str) -> None:
        """Warn that a P_fa will get no threshold, unless the run's own trials give it after all."""
        if max(self._asked_trials, self.null.tally.trials) < metrics.trials_needed(pfa):
            self._leave_empty(pfa, reason)

    def _leave_empty(self, pfa: float, reason: str) -> None:
        """Warn that the rate at a P_fa stays empty, and why."""
        what = "P_d" if self.null.key.hypothesis is Hypothesis.NULL else "pfa_assumed"
        log.warning(f"{self._name}: {what} at P_fa {pfa:g} is left empty: {reason}.")

    @property
    def _name(self) -> str:
        """Return what messages call this null."""
        key = self.null.key
        if key.hypothesis is Hypothesis.ASSUMED_NULL:
            return f"{key.detector}, {key.hypothesis}"
        return f"{key.detector} at ONR {key.onr:g}" if key.onr else key.detector

    @property
    def _asked_trials(self) -> int:
        """Return the number of trials that the settings ask for this null's detector."""
        return self.settings.trials_of(self.null.key.detector)

    @cached_property
    def _latent(self) -> LatentPasses:
        """Return the detector's passes in the form that runs on the Markov chains' states."""
        key = noise_key(self.settings.seed, self.tail.key.hypothesis)
        return LatentPasses(self.runner, self.passes_of(self.tail), key)

    @cached_property
    def _groupings(self) -> list[Grouping]:
        """Return the ways to group a trial's normals, for the check of a tail.

        The check amplifies one group at a time, to find alarms that the chains missed. Only a
        user's detector can hide such a rule, so a built-in one gets a single grouping.
        """
        if self.tail.key.code:
            return self._latent.groupings_of_frames()
        return [self._latent.each_normal()]

    @cached_property
    def _state_seconds(self) -> float:
        """Estimate the seconds that the chains take to visit one state."""
        # The chains may draw far less than plain trials do, as for `lasso` on a large graph.
        plain = self.passes_of(self.null)[0].footprint
        share = min(self._latent.passes[0].footprint / max(plain, 1), 1)
        normals = self._latent.normals
        # Reading the states and keeping some takes about as long again as moving them.
        moving = 2 * moving_seconds(self.runner.hardware, normals)
        return share * self._trial_seconds + moving + _CALL_SECONDS / chain_count(normals)

    @cached_property
    def _trial_seconds(self) -> float:
        """Return the seconds that one plain null trial takes.

        They come from the stored trials, or else from the best pace of a few uncounted runs. One
        timing would not do: a busy machine can stall any of them.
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


@dataclass(kw_only=True, eq=False)
class _TailJob(Job):
    """This job extends a tail. Its trials are the chains' states, whose count is a guess."""

    search: TailSearch
    runner: Runner  # the search's, whose clock leaves its compiling out
    next_step: Callable[[Tally], Step | None]
    finished: bool = False

    @property
    def remaining(self) -> int:
        """Guess how many states are still to run: at least a level's, unless it has finished."""
        return 0 if self.finished else max(self.trials - self.tally.trials, LEVEL_STATES)

    def advance(
        self, runner: Runner, seconds: float, company: Sequence[Job] = (), most: int = 0
    ) -> None:
        """Extend the tail for about so many seconds, or until it is finished.

        Chains share no noise with other jobs, so `company` is ignored.
        """
        runner = self.runner
        deadline = runner.clock() + seconds
        step = self.next_step(self.tally) if self.search.can_continue(self.tally) else Climb()
        while step is not None and (start := runner.clock()) < deadline:
            before, compiled = self.tally, runner.compile_seconds
            after = self.search.take(step, before)
            spent = runner.clock() - start
            self.tally = replace(
                after,
                seconds=before.seconds + spent,
                compile_seconds=before.compile_seconds + runner.compile_seconds - compiled,
            )
            self.rate = (after.trials - before.trials) / spent
            step = self.next_step(after)
        self.finished = step is None


def _not_finite(fault: str, share: float) -> str:
    """Explain that a statistic is no finite number in this share of the null's trials."""
    return (
        f"the statistic {fault} in a share {share:.2g} of the null's trials, so no threshold is "
        "known to hold them back. Keep it finite: use a log scale, or float64"
    )


def _trials_for(pfa: float) -> int:
    """Return how many plain null trials a P_fa gets: the fewest that do, or more if it is low."""
    alarms = metrics.MIN_ALARMS if pfa >= USUAL_PFA else AMPLE_ALARMS
    return metrics.trials_needed(pfa, alarms)


def _raised_limit(seconds: float) -> str:
    """Spell out the setting that allows so much time, with room for the pace to vary."""
    return f"tail_seconds={float(f'{max(2 * seconds, 10):.1g}'):.0f}"


def _about(seconds: float) -> str:
    """Put a duration in words, rounded up."""
    for unit, length in {"days": 86_400, "hours": 3600, "minutes": 60}.items():
        if seconds >= 2 * length:
            return f"about {math.ceil(seconds / length):,} {unit}"
    return f"about {math.ceil(seconds):,} s"
