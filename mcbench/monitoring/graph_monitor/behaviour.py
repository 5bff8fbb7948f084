"""How the signals normally behave, and what is left of each frame once that is taken away."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
from jaxtyping import Float

from mcbench.monitoring.graph_monitor.cycles import Cycle, Seconds, level_at, spread_at
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.predictor import LARGEST, LastFrame, Predictor
from mcbench.monitoring.graph_monitor.relations import Relations
from mcbench.monitoring.graph_monitor.tones import TONE_FRAMES, tone_power

Frames = Float[np.ndarray, "frames sensors"]
CLOCK_SHIFTS = np.array([0.0, -3600, 3600])
FEWEST_WITNESSES = 3  # sensors with a cycle, to show that the clock has shifted against it
CYCLING = ("z", "level", "misfit", "distance")  # the residuals whose spread may have a cycle


@dataclass(frozen=True)
class Residuals:
    """Each is NaN where it is unknown."""

    error: Frames  # the reading less its prediction, in σ
    z: Frames  # the same, in the σ of that time of day
    level: Frames  # the reading less its mean, in its own deviation
    misfit: Frames
    distance: Float[np.ndarray, "frames 1"]
    robust: Frames  # the normal score of z
    tone: Frames  # the power of its oscillation over the last frames

    @classmethod
    def of_errors(cls, error: Frames) -> "Residuals":
        """As a known model has them."""
        return cls(error, error, *[error[:, :0]] * 5)

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, frames: slice) -> "Residuals":
        return Residuals(*(part[frames] for part in self._parts))

    def followed_by(self, later: "Residuals") -> "Residuals":
        return Residuals(*map(np.concatenate, zip(self._parts, later._parts, strict=True)))

    def blank(self, frames: int) -> "Residuals":
        """So many frames of the same widths, all unknown."""
        shapes = ((frames, part.shape[1]) for part in self._parts)
        return Residuals(*(np.full(shape, np.nan, np.float32) for shape in shapes))

    def __setitem__(self, frames: slice, given: "Residuals") -> None:
        for part, values in zip(self._parts, given._parts, strict=True):
            part[frames] = values

    @property
    def _parts(self) -> list[np.ndarray]:
        return [getattr(self, one.name) for one in fields(self)]


@dataclass
class BehaviourMemory:
    last: LastFrame
    levels: Float[np.ndarray, "lags sensors"]
    robust: Float[np.ndarray, "earlier sensors"]
    clock_shift: float = 0.0


@dataclass(frozen=True)
class Behaviour:
    predictor: Predictor
    relations: Relations | None = None  # None, like all that follows, under a known model
    spread: Float[np.ndarray, " sensors"] | None = None  # NaN for a constant sensor
    level_cycles: list[Cycle] = field(default_factory=list)
    spread_cycles: dict[str, list[Cycle]] = field(default_factory=dict)  # by residual
    normal_scores: NormalScores | None = None

    @property
    def needs_dates(self) -> bool:
        return bool(self.level_cycles or self.spread_cycles)

    @cached_property
    def misfit_unit(self) -> Float[np.ndarray, " sensors"]:
        """The error in a sensor's reading that gives it a misfit of 1."""
        assert self.relations is not None and self.spread is not None
        return self.spread / self.relations.gains(len(self.spread))

    def start(self) -> BehaviourMemory:
        lags = self.relations.lags if self.relations else 0
        levels = np.full((lags, len(self.predictor.centre)), np.nan)
        robust = np.zeros((TONE_FRAMES - 1, levels.shape[1]), np.float32)
        return BehaviourMemory(self.predictor.start(), levels, robust)

    def residuals(
        self,
        signals: Frames,
        seconds: Seconds,
        breaks: np.ndarray,
        window: int,
        memory: BehaviourMemory,
        rounding: Frames | None = None,
    ) -> Residuals:
        """Each frame's result depends on earlier frames only, through `memory`."""
        if self.level_cycles:
            seconds = seconds + self._clock_shifts(signals, seconds, memory)
            signals = signals - level_at(self.level_cycles, seconds)
        error = self.predictor.residuals(signals, breaks, window, memory.last, rounding)
        if self.relations is None or self.spread is None:
            return Residuals.of_errors(error)
        level = ((signals - self.predictor.centre) / self.spread).clip(-LARGEST, LARGEST)
        levels = np.vstack([memory.levels, level])
        memory.levels = levels[len(level) :].copy()
        errors = None if rounding is None else rounding / self.spread**2
        distance, misfit = self.relations(levels, errors)
        parts = dict(zip(CYCLING, (error, level.astype(np.float32), misfit, distance), strict=True))
        for name, cycles in self.spread_cycles.items():
            parts[name] = parts[name] / spread_at(cycles, seconds)
        robust = error[:, :0] if self.normal_scores is None else self.normal_scores(parts["z"])
        recent = np.vstack([memory.robust[:, : robust.shape[1]], robust])
        memory.robust, tone = recent[len(error) :].copy(), tone_power(recent)
        return Residuals(error, **parts, robust=robust, tone=tone)

    def _clock_shifts(self, signals: Frames, seconds: Seconds, memory: BehaviourMemory) -> Seconds:
        """Summer time moves the clock against the sun, and people against UTC.

        The cycle is moved by an hour from the frame on in which only that fits the readings.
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
