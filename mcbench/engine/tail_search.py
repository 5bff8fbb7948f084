"""Take a tail down to a P_fa in short steps: climb, check by fading, and add what was missed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mcbench.engine import subset
from mcbench.engine.devices import Hardware
from mcbench.engine.fading import Fading, Grouping
from mcbench.engine.random import generator
from mcbench.engine.subset import RUNS, Bins, BinsOf, Chains, Levels, States, Visits
from mcbench.engine.tail_state import Cause, TailState
from mcbench.engine.tally import Tally

CHECK_SHARE = 0.1  # about what one grouping's check costs, as a share of the main chains' states
MAX_CAUSES = 6

_QUICK_CHAINS = 64 * RUNS
_QUICK_STATES, _FULL_STATES = 3 / 128, 3 / 8  # in a step of fading, as shares of a level's states
# A cause counts as missed where the second estimate exceeds so many times the first, by a share of
# the P_fa. The margins keep the two estimates' scatter from passing for a cause.
_MARGIN, _LEAST_EXCESS = 1.5, 0.1
_NEARLY_ALL = 0.5  # of the greatest excess; the quick estimates tell no finer
_PRECISE_SCATTER = 0.5
_CUTS = 256
# A cause's chains start where the rest of the tail is so many times its chance, after these moves.
_START_RATIO, _SETTLING_MOVES = 30, 64
# With several causes, the chance beyond each one's last floor counts as above every threshold. So
# the chains climb until the P_fa is so many times that chance.
_BEYOND_MARGIN = 10
# A cause that was found far out may reach beyond its region at lower thresholds.
_FURTHER_CHECKS = (1e-6, 1e-9)
_FARTHEST = 1e-4  # of the P_fa: runs that still disagree when the median is there never will agree


class Climb(NamedTuple):
    """This step adds a level to the main chains (part 0), or to those of a cause."""

    part: int = 0


class Check(NamedTuple):
    """This step holds a P_fa's threshold against the second estimate."""

    pfa: float


Step = Climb | Check


class _Finding(NamedTuple):
    """This describes the second estimate's alarms that are at least `cut` loud under a grouping."""

    grouping: int
    cut: float
    chances: Float[np.ndarray, " runs"]
    excess: float  # of their chance, over what the main chains allow for
    start: int  # the bin at which chains of its own would start
    overlap: float  # the share of the main chains' alarms from there on that are as loud
    chains: Chains

    @property
    def scatter(self) -> float:
        """Return the runs' standard deviation as a share of their mean."""
        return float(self.chances.std() / self.chances.mean())


class _Progress(NamedTuple):
    """This holds a tail's counts, with the chains that would go on from them."""

    state: TailState
    chains: list[Chains]  # the main ones, then those of each cause


def next_step(state: TailState, pfas: Sequence[float], is_known: Callable[[], bool]) -> Step | None:
    """Return the step that a tail needs next to serve these P_fa, or None if it is finished.

    `is_known` tells whether the levels reach past the interval of the lowest one's threshold.
    """
    if not state.is_checkable:
        return Climb()
    if state.refuted:
        return None
    if state.causes and not state.causes[-1].is_anchored:
        return Climb(len(state.causes))
    curve, lowest = state.curve, min(pfas)
    beyond, least_advanced = curve.typical()[-1], int(curve.beyond.argmax())
    if beyond * (_BEYOND_MARGIN if state.causes else 1) > lowest:
        return Climb(least_advanced)
    if state.causes:
        pfas = [*pfas, *(pfa for pfa in _FURTHER_CHECKS if pfa > lowest)]
    if unchecked := [pfa for pfa in pfas if pfa not in state.checked]:
        return Check(min(unchecked))
    if beyond < _FARTHEST * lowest or is_known():
        return None
    return Climb(least_advanced)


@dataclass
class TailSearch:
    """A search extends one statistic's tail, a step at a time.

    Each step goes from one stored tally to the next.
    """

    hardware: Hardware
    statistic_bins: BinsOf
    groupings: Sequence[Grouping]  # from the finest to the coarsest
    seed: int
    purpose: str  # with the seed, it sets the random numbers
    evaluated: int = 0  # states

    def take(self, step: Step, tally: Tally) -> Tally:
        """Take the step that `next_step` named, and return the tail's new tally.

        The tally holds all that is needed to go on, so an interruption leaves no trace.
        """
        before, progress = self.evaluated, self._resumed(tally)
        if isinstance(step, Climb):
            state, chains = self._climb(progress, step.part)
        else:
            state, chains = self._check(progress, step.pfa)
        return state.stored(tally.trials + self.evaluated - before, chains)

    def can_continue(self, tally: Tally) -> bool:
        """Tell whether the tail stored in a tally can be extended, or must be started again.

        Its chains must have as many normals as today's, and it must hold the samples for a check.
        """
        state = TailState.of(tally)
        return state.is_checkable and tally.rows["states"].shape[1] == self._normals + 1

    @property
    def _normals(self) -> int:
        """Return the number of normals in one state of the chains."""
        return self.groupings[0].normals

    def _resumed(self, tally: Tally) -> _Progress:
        """Read a stored tail, or start a new one if that cannot be continued."""
        if self.can_continue(tally):
            state = TailState.of(tally)
            return _Progress(state, state.stored_chains(tally, self.hardware))
        count, rng = subset.chain_count(self._normals), generator(self.seed, self.purpose, 0)
        blank = Chains.blank(self.hardware, count, self._normals)
        return _Progress(TailState(), [blank.moved(self._bins, 0, rng)])

    def _bins(self, states: States) -> Bins:
        """Return the statistic's bin for each state, and add the states to `evaluated`."""
        self.evaluated += len(states)
        return self.statistic_bins(states)

    def _is_outside(self, causes: Sequence[Cause], states: States) -> Bool[np.ndarray, " chains"]:
        """Flag the states that belong to none of these causes (kinds of alarm with own chains).

        A state belongs to a cause if it is at least as loud as that cause's `least_loudness`.
        """
        outside = np.ones(len(states), bool)
        for cause in causes:
            outside &= self.groupings[cause.grouping].loudness(states) < cause.least_loudness
        return outside

    def _bins_inside(self, causes: Sequence[Cause], states: States) -> Bins:
        """Return the bin of each state that belongs to the last of `causes` alone, and else −1.

        A cause is a kind of alarm that has chains of its own. A state that an earlier one claims
        gets −1.
        """
        inside = self._is_outside(causes[:-1], states) & ~self._is_outside(causes[-1:], states)
        return np.where(inside, self._bins(states), -1)

    def _climb(self, progress: _Progress, part: int) -> _Progress:
        """Take one set of chains a level further into the tail, and return the new progress.

        `part` is 0 for the main chains, and otherwise the number of a cause, from 1.
        """
        state, chains = progress.state, list(progress.chains)
        if part:
            causes = list(state.causes)
            levels, bins_of = causes[part - 1].levels, partial(self._bins_inside, causes[:part])
            rng = generator(self.seed, f"{self.purpose}, cause", part, len(levels.floors))
            levels, chains[part] = subset.climb(levels, chains[part], bins_of, rng)
            causes[part - 1] = replace(causes[part - 1], levels=levels)
            is_lost = not levels.chances[-1].any() and not causes[part - 1].is_anchored
            return _Progress(replace(state, causes=tuple(causes), refuted=is_lost), chains)

        seen = []

        def sample(visited: Chains) -> None:
            """Record each visited state's bin and loudness, for the later check of the tail."""
            loudness = (grouping.loudness(visited.states) for grouping in self.groupings)
            seen.append(np.stack([visited.bins, *loudness], axis=1, dtype=np.float32))

        rng = generator(self.seed, self.purpose, len(state.main.floors))
        levels, chains[0] = subset.climb(state.main, chains[0], self._bins, rng, sample)
        samples = np.stack(seen, axis=1).reshape(1, -1, 1 + len(self.groupings))
        if state.samples is not None:
            samples = np.concatenate([state.samples, samples])
        return _Progress(replace(state, main=levels, samples=samples), chains)

    def _check(self, progress: _Progress, pfa: float) -> _Progress:
        """Check the threshold for a P_fa against a second estimate of the tail, made by fading.

        If that finds alarms which the main chains miss, give them chains of their own, as a
        `Cause`. Each grouping gets a quick estimate. Those that find an excess are repeated in
        full, until one is precise.
        """
        state = progress.state
        floor = state.curve.typical_threshold(pfa)
        quick = [self._fade(state, index, floor, pfa) for index in range(len(self.groupings))]
        suspects = [finding for finding in quick if finding is not None]
        findings = []
        for suspect in _best_first(suspects):
            if finding := self._fade(state, suspect.grouping, floor, pfa, in_full=True):
                findings.append(finding)
                if finding.scatter <= _PRECISE_SCATTER:
                    break
        if findings:
            return self._with_cause(progress, min(findings, key=attrgetter("scatter")), floor)
        return _Progress(replace(state, checked=(*state.checked, pfa)), progress.chains)

    def _fade(
        self, state: TailState, index: int, floor: int, pfa: float, in_full: bool = False
    ) -> _Finding | None:
        """Estimate the chance of reaching `floor` a second way, by `Fading` with grouping `index`.

        Return what the main chains miss, if anything.
        """
        grouping, count = self.groupings[index], subset.chain_count(self._normals)
        share = _FULL_STATES if in_full else _QUICK_STATES
        count = count if in_full else min(count, _QUICK_CHAINS)
        rng = generator(self.seed, f"{self.purpose}, check", floor, index, int(in_full))
        fading = Fading(self._bins, partial(self._is_outside, state.causes), grouping, floor, pfa)
        blank = Chains.blank(self.hardware, count, self._normals)
        result = fading.run(blank, max(int(share * subset.LEVEL_STATES), 3 * count), rng)
        if result is None:
            return None
        chances, chains = result
        loudness = grouping.loudness(chains.states).reshape(RUNS, -1)
        cuts = np.linspace(0, np.quantile(loudness, 0.9), _CUTS)
        second = chances * (loudness >= cuts[:, None, None]).mean(axis=2)
        first = np.median(state.main_reaching(floor, index, cuts), axis=1)
        best = _separating_cut(first, second.mean(axis=1))
        # The region must also leave out the main chains' alarms on the levels below.
        start = min(state.curve.typical_threshold(_START_RATIO * chances.mean()), floor)
        lower = np.median(state.main_reaching(start, index, cuts), axis=1)
        best = max(best, _separating_cut(lower, second.mean(axis=1), least_weight=0))
        excess = second[best].mean() - _MARGIN * first[best]
        if excess <= _LEAST_EXCESS * pfa:
            return None
        overlap = lower[best] / (lower[0] or 1)
        return _Finding(index, float(cuts[best]), second[best], excess, start, overlap, chains)

    def _with_cause(self, progress: _Progress, finding: _Finding, anchor: int) -> _Progress:
        """Return the progress with new chains for a kind of alarm that the main chains missed.

        They start on a level where that kind hardly counts.
        """
        state, chains = progress
        if len(state.causes) == MAX_CAUSES:
            return _Progress(replace(state, checked=(), refuted=True), chains)
        levels = Levels(np.array([finding.start]))
        causes = (
            *state.causes,
            Cause(finding.grouping, finding.cut, anchor, finding.chances, levels),
        )
        bins_of = partial(self._bins_inside, causes)
        rng = generator(self.seed, f"{self.purpose}, cause", len(causes), 0)

        states = finding.chains.states
        inside = Visits(finding.chains, anchor, len(states))
        inside.add(states, bins_of(states), rng)
        settling = inside.next_chains(finding.chains.step, rng)
        for _ in range(_SETTLING_MOVES):
            settling = settling.moved(bins_of, levels.floors[0], rng)
        # Thresholds move with the new cause, so all are checked again.
        return _Progress(replace(state, causes=causes, checked=()), [*chains, settling])


def _best_first(findings: list[_Finding]) -> list[_Finding]:
    """Sort the findings of alarms that the main chains miss, the most promising first.

    A finding ranks by how much of the excess it explains, and by how little it overlaps the rest.
    Of equally good ones, that of the finer grouping stays ahead.
    """
    greatest = max((finding.excess for finding in findings), default=0)

    def merit(finding: _Finding) -> float:
        """Score a finding for sorting, by the missed alarms that it explains, less overlap."""
        explained = min(finding.excess / greatest / _NEARLY_ALL, 1)
        return round(explained * (1 - finding.overlap / 2), 1)

    return sorted(findings, key=merit, reverse=True)


def _separating_cut(
    first: Float[np.ndarray, " cuts"],
    second: Float[np.ndarray, " cuts"],
    least_weight: float = _MARGIN,
) -> int:
    """Return the index of the loudness that best parts two estimates' alarms.

    The cut keeps most of the second estimate's alarms above it, and few of the first's. Each
    estimate holds the chance of an alarm at least as loud as each cut. Where a gap lies between
    their alarms, the cut is in its middle. The first is scaled to half of the second's total, or by
    `least_weight` if that is more.
    """
    weight = max(least_weight, second[0] / (2 * first[0])) if first[0] else 0
    merit = second - weight * first
    good = np.flatnonzero(merit >= merit.max() - 0.02 * second[0])
    return int(good[len(good) // 2])
