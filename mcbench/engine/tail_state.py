"""Hold what the chains have found of a statistic's tail, add up its parts, and store it.

The main chains climb from plain null trials. A cause of alarms that they miss gets chains of its
own, which stay in the cause's region: the states in which some group of normals is very loud.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mcbench.engine.devices import Hardware
from mcbench.engine.subset import RUNS, Chains, Levels
from mcbench.engine.tally import Tally

Loudness = Float[np.ndarray, "*states groupings"]
ByRun = Float[np.ndarray, "bins+1 runs"]

_LEVEL_ARRAYS = ("floors", "states", "passed")


@dataclass(frozen=True)
class Cause:
    """A cause is a kind of alarm that the main chains miss, and which has chains of its own.

    Its region holds the states that are at least `least_loudness` loud under one grouping, and
    that lie in no earlier cause's region.
    """

    grouping: int
    least_loudness: float
    anchor: int  # the bin at which it was found
    anchor_chances: Float[np.ndarray, " runs"]  # of reaching that bin within the region
    levels: Levels

    @property
    def is_anchored(self) -> bool:
        """Tell whether this kind of alarm's chains have reached `anchor`, a bin of known chance.

        Only then can their levels be turned into chances.
        """
        if self.levels.chances[-1].any():
            return bool(self.levels.floors[-1] > self.anchor)
        return bool(self.levels.bins[-1] >= self.anchor)

    def reaching(self, bins: Int[np.ndarray, " bins"]) -> ByRun:
        """Return each run's chance that a null trial is of this kind, and reaches each bin.

        A last row holds that chance for the floor of the last level.
        """
        relative = _from_the_top(self.levels.masses(bins))
        at_anchor = relative[np.searchsorted(bins, self.anchor)]
        relative[:, at_anchor == 0] = relative.mean(axis=1, keepdims=True)
        return relative * self.anchor_chances / np.where(at_anchor, at_anchor, at_anchor.mean())


class Curve(NamedTuple):
    """A curve holds each run's estimate of the whole tail."""

    bins: Int[np.ndarray, " bins"]  # the occupied ones, ascending
    reaching: ByRun  # the chance of reaching each bin; last, that of lying beyond all levels
    doubt: Float[np.ndarray, " bins+1"]  # by which all runs may err alike, either way
    beyond: Float[np.ndarray, " causes+1"]  # the last chance, of the main chains and of each cause

    def typical(self) -> Float[np.ndarray, " bins+1"]:
        """Return the chance of reaching each bin, as the median over the independent runs.

        A few runs that chanced on another kind of alarm cannot sway it.
        """
        return np.median(self.reaching, axis=1)

    def typical_threshold(self, pfa: float) -> int:
        """Return the threshold for a P_fa, as a bin, by the median over the runs of chains.

        If the tail does not reach so far, return its end.
        """
        above = int(np.count_nonzero(self.typical()[:-1] > pfa))
        return int(self.bins[max(above - 1, 0)]) + 1


@dataclass(frozen=True)
class TailState:
    """This holds all that has been counted for one tail.

    The chains' own states are kept apart from it.
    """

    main: Levels = field(default_factory=Levels)
    # Some states of each main level, run by run: the bin, then the loudness by grouping.
    # None in a tail that an earlier release stored, which was never checked.
    samples: Float[np.ndarray, "levels states 1+groupings"] | None = None
    causes: tuple[Cause, ...] = ()
    checked: tuple[float, ...] = ()  # the P_fa whose thresholds the second estimate has borne out
    refuted: bool = False  # it found causes that could not be followed, so no threshold is known

    @cached_property
    def curve(self) -> Curve:
        """Return the estimated tail: the main chains' part, plus the alarms that they miss.

        The main chains count outside the causes' regions, and each cause within its own.
        """
        causes = [cause for cause in self.causes if cause.is_anchored]
        bins = np.unique(np.concatenate([self.main.bins, *(c.levels.bins for c in causes)]))
        masses = self.main.masses(bins)
        beyond, doubt = np.zeros(len(causes) + 1), np.zeros(len(masses))
        if not causes:
            return Curve(bins, _from_the_top(masses), doubt, beyond + masses[-1].mean())

        levels = np.append(self.main.level_of(bins), len(self.main.floors) - 1)
        regions = np.minimum(self.region_of(self._samples[..., 1:]), len(causes))
        *of_main, total = (
            _from_the_top(masses * self._shares(regions == region)[levels])
            for region in range(len(causes) + 1)
        )
        for index, cause in enumerate(causes):
            of_cause = cause.reaching(bins)
            first, second = np.median(of_main[index], axis=1), of_cause.mean(axis=1)
            total += np.where((second >= first)[:, None], of_cause, of_main[index])
            # The two sets of chains may hold the same alarms or different ones, so the truth lies
            # between the higher estimate and their sum.
            doubt += np.minimum(first, second) / 2
            beyond[index + 1] = second[-1]
        total += doubt[:, None]
        beyond[0] = np.median(total[-1]) - beyond.sum()
        return Curve(bins, total, doubt, beyond)

    @property
    def is_checkable(self) -> bool:
        """Tell whether the tail holds the sampled states that are needed to check it."""
        return self.samples is not None

    def region_of(self, loudness: Loudness) -> Int[np.ndarray, "*states"]:
        """Return, for each state, the index of the cause to which it belongs.

        A cause is a kind of alarm with chains of its own. The first for which a state is loud
        enough has it. A state that belongs to no cause gets the number of causes.
        """
        region = np.full(loudness.shape[:-1], len(self.causes))
        for index, cause in reversed(list(enumerate(self.causes))):
            region[loudness[..., cause.grouping] >= cause.least_loudness] = index
        return region

    def main_reaching(
        self, floor: int, grouping: int, cuts: Float[np.ndarray, " cuts"]
    ) -> Float[np.ndarray, "cuts runs"]:
        """Return the main chains' estimate of the chance of an alarm at least as loud as each cut.

        An alarm is a state that reaches the bin `floor`. The regions of the causes are left out.
        """
        bins, loudness = self._samples[..., 0], self._samples[..., 1:]
        # What passed a floor is counted by the level above, if there is one.
        ceilings = np.append(self.main.floors[1:-1], np.inf)[:, None, None]
        counts = (
            (floor <= bins) & (bins < ceilings) & (self.region_of(loudness) == len(self.causes))
        )
        weights = counts * self.main.chances[:-1, :, None] / bins.shape[-1]
        loud = (loudness[..., grouping] >= cut for cut in cuts)
        return np.array([(weights * chosen).sum(axis=(0, 2)) for chosen in loud])

    @property
    def _samples(self) -> Float[np.ndarray, "levels runs states 1+groupings"]:
        """Return the sampled states of each main level, with an axis for the runs."""
        assert self.samples is not None
        levels, _, columns = self.samples.shape
        return self.samples.reshape(levels, RUNS, -1, columns)

    def _shares(
        self, chosen: Bool[np.ndarray, "levels runs states"]
    ) -> Float[np.ndarray, "levels+1 runs"]:
        """Return, for each level and run, the share of its sampled states that are `chosen`.

        A last row holds the share among the states beyond the last level.
        """
        below = self._samples[..., 0] < self.main.floors[1:, None, None]
        among, chosen = np.concatenate([below, ~below[-1:]]), np.concatenate([chosen, chosen[-1:]])
        among |= ~among.any(axis=-1, keepdims=True)
        return (chosen & among).sum(axis=-1) / among.sum(axis=-1)

    @classmethod
    def of(cls, tally: Tally) -> "TailState":
        """Read a tail's state from the tally that stores it."""
        if not tally.trials:
            return cls()
        causes: list[Cause] = []
        while f"{(prefix := _prefix(len(causes) + 1))}region" in tally.sums:
            grouping, loudness, anchor = tally.sums[f"{prefix}region"]
            chances, levels = tally.sums[f"{prefix}chances"], _stored_levels(tally, prefix)
            causes.append(Cause(int(grouping), loudness, int(anchor), chances, levels))
        checked = tuple(map(float, tally.sums.get("checked", ())))
        main, samples = _stored_levels(tally, ""), tally.rows.get("samples")
        return cls(main, samples, tuple(causes), checked, "refuted" in tally.sums)

    def stored(self, states: int, chains: list[Chains]) -> Tally:
        """Pack this tail and its Markov chains into a tally, so that it can be stored.

        `states` counts the states visited so far. `chains` holds the main chains, and then those
        for each kind of alarm that they miss.
        """
        sums: dict = {"checked": self.checked} if self.checked else {}
        sums |= {"refuted": [1]} if self.refuted else {}
        assert self.samples is not None
        histograms, rows = {}, {"samples": self.samples}
        for part, levels in enumerate([self.main, *(cause.levels for cause in self.causes)]):
            prefix = _prefix(part)
            histograms[f"{prefix}levels"] = levels.counted
            sums |= {prefix + name: getattr(levels, name) for name in _LEVEL_ARRAYS}
            sums[f"{prefix}step"] = [chains[part].step]
            # As integers, which a reader of the results can leave on the disk.
            rows[f"{prefix}states"] = np.asarray(chains[part].states).view(np.int32)
            rows[f"{prefix}bins"] = chains[part].bins
        for part, cause in enumerate(self.causes, 1):
            sums[f"{_prefix(part)}region"] = cause.grouping, cause.least_loudness, cause.anchor
            sums[f"{_prefix(part)}chances"] = cause.anchor_chances
        sums = {name: np.array(values, float) for name, values in sums.items()}
        return Tally(states, histograms=histograms, sums=sums, rows=rows)

    def stored_chains(self, tally: Tally, hardware: Hardware) -> list[Chains]:
        """Put a stored tail's chains on the device: the main ones, then those for missed alarms."""
        return [
            Chains(
                hardware.replicate(tally.rows[f"{prefix}states"].view(np.float32)),
                tally.rows[f"{prefix}bins"],
                float(tally.sums[f"{prefix}step"][0]),
            )
            for prefix in map(_prefix, range(len(self.causes) + 1))
        ]


def _prefix(part: int) -> str:
    """Return the prefix of the names under which one set of chains is stored in a tally.

    The main chains are part 0.
    """
    return f"cause {part} " if part else ""


def _stored_levels(tally: Tally, prefix: str) -> Levels:
    """Read from a tally the levels whose stored names begin with `prefix`."""
    floors, states, passed = (tally.sums[prefix + name].astype(int) for name in _LEVEL_ARRAYS)
    return Levels(floors, states, passed, tally.histograms[f"{prefix}levels"])


def _from_the_top(masses: ByRun) -> ByRun:
    """Return the sum of each row and all later ones."""
    return np.cumsum(masses[::-1], axis=0)[::-1]
