"""Describe how the signals normally behave, and take that away from each frame."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mcbench.monitoring.graph_monitor.baseline import Baseline, BaselineMemory
from mcbench.monitoring.graph_monitor.cycles import Cycle, Seconds, level_at, spread_at
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.predictor import LastFrame, Predictor
from mcbench.monitoring.graph_monitor.relations import Relations
from mcbench.monitoring.graph_monitor.series import Frames, PerSensor
from mcbench.monitoring.graph_monitor.tones import TONE_FRAMES, tone_power

FARTHEST = 1e4  # deviations; a level is cut off here, so that its square stays far from overflow
CLOCK_SHIFTS = np.array([0.0, -3600, 3600])
FEWEST_WITNESSES = 3  # sensors with a cycle, to show that the clock has shifted against it
CYCLING = ("z", "level", "misfit", "distance")  # the residuals whose spread may have a cycle


@dataclass(frozen=True)
class FrameResiduals:
    """These are the ways in which frames depart from the normal. Each is NaN where unknown."""

    z: Frames  # the reading less its prediction, in the σ of that time of day
    level: Frames  # the reading less its mean, in its own deviation
    misfit: Frames
    distance: Float[np.ndarray, "frames 1"]
    robust: Frames  # the normal score of z
    tone: Frames  # the power of its oscillation over the last frames

    @classmethod
    def of_z(cls, z: Frames) -> "FrameResiduals":
        """Return residuals that hold only z, as those of a known model do."""
        return cls(z, *[z[:, :0]] * (len(fields(cls)) - 1))

    def __len__(self) -> int:
        """Return the number of frames."""
        return len(self.z)

    def __getitem__(self, frames: slice) -> "FrameResiduals":
        """Return the residuals of the chosen frames."""
        return FrameResiduals(*(part[frames] for part in self._parts()))

    def __setitem__(self, frames: slice, given: "FrameResiduals") -> None:
        """Overwrite the residuals of the chosen frames with the given ones."""
        for part, values in zip(self._parts(), given._parts(), strict=True):
            part[frames] = values

    def followed_by(self, later: "FrameResiduals") -> "FrameResiduals":
        """Return these frames and then the later ones."""
        return FrameResiduals(*map(np.concatenate, zip(self._parts(), later._parts(), strict=True)))

    def blank(self, frames: int) -> "FrameResiduals":
        """Return so many frames of the same widths, all unknown."""
        shapes = ((frames, part.shape[1]) for part in self._parts())
        return FrameResiduals(*(np.full(shape, np.nan, np.float32) for shape in shapes))

    def _parts(self) -> list[np.ndarray]:
        """Return the array of each field."""
        return [getattr(self, part.name) for part in fields(self)]


@dataclass
class BehaviourMemory:
    """This is what the frames so far leave to the residuals of later ones."""

    last: LastFrame
    levels: Float[np.ndarray, "lags sensors"]
    robust: Float[np.ndarray, "earlier sensors"]
    baseline: BaselineMemory | None
    clock_shift: float = 0.0


class SlowParts(NamedTuple):
    """These are the parts of the signals that change slowly, and are no fault."""

    seconds: Seconds  # the time of each frame within the cycles
    cycle: Frames
    shift: Frames  # of the baseline
    strides: Bool[np.ndarray, "frames sensors"]  # where the baseline has moved far


@dataclass(frozen=True)
class Behaviour:
    """A behaviour is the model of normal signals: their dynamics, relations, cycles and levels."""

    predictor: Predictor
    relations: Relations | None = None  # None, like all that follows, under a known model
    spread: PerSensor | None = None  # NaN for a constant sensor
    level_cycles: list[Cycle] = field(default_factory=list)
    spread_cycles: dict[str, list[Cycle]] = field(default_factory=dict)  # by residual
    normal_scores: NormalScores | None = None
    baseline: Baseline | None = None
    first_baseline: BaselineMemory | None = None  # as the history left it

    @property
    def needs_dates(self) -> bool:
        """Tell whether the behaviour depends on the time of day or of the week."""
        return bool(self.level_cycles or self.spread_cycles)

    def start(self) -> BehaviourMemory:
        """Return the memory before the first frame. It shares the baseline's, so copy it."""
        lags = self.relations.lags if self.relations else 0
        levels = np.full((lags, len(self.predictor.centre)), np.nan)
        robust = np.zeros((TONE_FRAMES - 1, levels.shape[1]), np.float32)
        return BehaviourMemory(self.predictor.start(), levels, robust, self.first_baseline)

    def slow_parts(self, signals: Frames, seconds: Seconds, memory: BehaviourMemory) -> SlowParts:
        """Return what the signals owe to their cycles and to their baseline."""
        cycle = shift = np.broadcast_to(0.0, signals.shape)
        strides = np.broadcast_to(False, signals.shape)
        if self.level_cycles:
            seconds = seconds + self._clock_shifts(signals, seconds, memory)
            cycle = np.asarray(level_at(self.level_cycles, seconds))
        if self.baseline and memory.baseline:
            shift, strides = self.baseline.shifts(signals - cycle, memory.baseline)
        return SlowParts(seconds, cycle, shift, strides)

    def residuals(
        self,
        signals: Frames,
        seconds: Seconds,
        breaks: np.ndarray,
        window: int,
        memory: BehaviourMemory,
        rounding: Frames | None = None,
    ) -> FrameResiduals:
        """Return how signals depart from the normal, once their cycles and baseline are off.

        Earlier frames count only through `memory`, which moves on. `rounding` is that
        of `SensorHabits.signals`.
        """
        z = self.predictor.residuals(signals, breaks, window, memory.last, rounding)
        if self.relations is None or self.spread is None:
            return FrameResiduals.of_z(z)
        level = ((signals - self.predictor.centre) / self.spread).clip(-FARTHEST, FARTHEST)
        levels = np.vstack([memory.levels, level])
        memory.levels = levels[len(level) :].copy()
        errors = None if rounding is None else rounding / self.spread**2
        distance, misfit = self.relations(levels, errors)
        parts = dict(zip(CYCLING, (z, level.astype(np.float32), misfit, distance), strict=True))
        for name, cycles in self.spread_cycles.items():
            parts[name] = parts[name] / spread_at(cycles, seconds)
        robust = z[:, :0] if self.normal_scores is None else self.normal_scores(parts["z"])
        recent = np.vstack([memory.robust[:, : robust.shape[1]], robust])
        memory.robust = recent[len(z) :].copy()
        return FrameResiduals(**parts, robust=robust, tone=tone_power(recent))

    def _clock_shifts(self, signals: Frames, seconds: Seconds, memory: BehaviourMemory) -> Seconds:
        """Return by how many seconds the cycles are moved in each frame: none, or an hour.

        Summer time moves the clock against the sun, and people against UTC. The cycles are moved
        from the frame on in which only that fits the readings.
        """
        cycling = np.any([cycle.profile.any(axis=0) for cycle in self.level_cycles], axis=0)
        if cycling.sum() < FEWEST_WITNESSES or self.spread is None:
            return np.zeros(len(seconds))
        costs = []
        for shift in CLOCK_SHIFTS:
            expected = self.predictor.centre + level_at(self.level_cycles, seconds + shift)
            costs.append(np.square((signals - expected) / self.spread)[:, cycling])
        witnesses = (~np.isnan(costs[0])).sum(axis=1)
        cost = np.nansum(costs, axis=2) / np.maximum(witnesses, 1)
        best, second, _ = np.sort(cost, axis=0)
        telling = (witnesses >= FEWEST_WITNESSES) & (second > 4 * np.maximum(best, 1))
        shifts = np.append(memory.clock_shift, CLOCK_SHIFTS[cost.argmin(axis=0)])
        shifts = shifts[np.maximum.accumulate(telling * np.arange(1, len(seconds) + 1))]
        memory.clock_shift = float(shifts[-1])
        return shifts
