"""Follow each sensor's level over the long run, with a running median of the means of blocks.

A median takes no notice of a fault that is shorter than half of its span.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from mcbench.monitoring.graph_monitor.series import (
    Frames,
    PerSensor,
    blocks,
    column_quantiles,
    evenly,
    windows,
)

SPAN = 32  # blocks in the running median
BLOCK = 64  # frames in a block of the baseline
LATEST = 3  # blocks that show whether a sensor is still at its new level
BAND = 1.0  # deviations that a level may move before the baseline follows it
STRIDE = 4  # deviations; each time that a baseline has moved so far, the operator is told


@dataclass
class BlockMeans:
    """This is the memory of a running median: the latest full blocks, and the one being filled."""

    length: int  # of a block, in frames
    means: Float[np.ndarray, "span+1 sensors"]
    total: PerSensor
    count: PerSensor
    first: PerSensor  # the first reading, which stands in until a block is full
    frames: int = 0

    @classmethod
    def start(cls, length: int, level: PerSensor) -> BlockMeans:
        """Return a memory in which every block has this level. NaN stands for no readings."""
        total, count = np.zeros((2, len(level)))
        return cls(length, np.tile(level, (SPAN + 1, 1)), total, count, level)

    def add(self, values: Frames) -> tuple[np.ndarray, Float[np.ndarray, " frames"]]:
        """Add frames to the blocks over which the running median is taken.

        Return the means of the blocks, old and new, and each frame's place. Place 1.5 is the middle
        of the second block after the old ones.
        """
        places = (self.frames + np.arange(len(values))) / self.length
        starts = np.flatnonzero(np.diff(places.astype(int), prepend=-1))
        present = ~np.isnan(values)
        totals = np.add.reduceat(np.where(present, values, 0), starts)
        counts = np.add.reduceat(present, starts, dtype=float)
        totals[0] += self.total
        counts[0] += self.count
        full, self.frames = divmod(self.frames + len(values), self.length)
        self.total, self.count = totals[full:].sum(axis=0), counts[full:].sum(axis=0)
        means = np.vstack([self.means, totals[:full] / np.where(counts, counts, np.nan)[:full]])
        self.means = means[-SPAN - 1 :].copy()
        return means, places

    def departures(self, values: Frames) -> Frames:
        """Take in frames, and return how far each is from the median of the blocks before it."""
        means, places = self.add(values)
        first = np.take_along_axis(values, np.isnan(values).argmin(axis=0)[None], axis=0)[0]
        self.first = np.where(np.isnan(self.first), first, self.first)
        medians = _medians(means, SPAN)
        return values - np.where(np.isnan(medians), self.first, medians)[places.astype(int) + 1]


@dataclass
class BaselineMemory:
    """This is what the frames so far leave to a baseline's later ones."""

    blocks: BlockMeans
    shift: PerSensor  # at the last frame
    told: PerSensor  # the shift of which the operator last heard


@dataclass(frozen=True)
class Baseline:
    """A baseline accepts a sensor's new level once the sensor has kept it for half of the span."""

    centre: PerSensor
    deviation: PerSensor

    @classmethod
    def take_off(cls, history: Frames) -> tuple[Baseline, BaselineMemory]:
        """Fit a baseline, and subtract it from the history. Return it with its last memory."""
        (centre,) = column_quantiles(evenly(history, 4000), 0.5)
        start = np.zeros(len(centre))
        if len(history) >= SPAN * BLOCK:  # the median of single frames is off for a skewed sensor
            centre = _median_block(history[: len(history) // BLOCK * BLOCK])
            start = _median_block(history[: SPAN * BLOCK]) - centre
        baseline = cls(centre, quarter_statistics(history)[1])
        memory = BaselineMemory(BlockMeans.start(BLOCK, start), start, start)
        for rows in blocks(history):
            history[rows] -= baseline.shifts(history[rows], memory)[0]
        memory.told = memory.shift
        return baseline, memory

    def shifts(
        self, signals: Frames, memory: BaselineMemory
    ) -> tuple[Frames, Bool[np.ndarray, "frames sensors"]]:
        """Return how far each sensor's accepted level has shifted, and flag its large moves.

        A shift counts only as far as the latest blocks bear it out, so it ends soon after a
        sensor returns. It changes gradually within a block, lest it look like a jump.
        """
        means, places = memory.blocks.add(signals - self.centre)
        shifts, strides = np.zeros(signals.shape), np.zeros(signals.shape, bool)
        outside = np.flatnonzero((np.abs(means) > BAND * self.deviation).sum(axis=0) >= LATEST)
        if len(outside):
            means, deviation = means[:, outside], self.deviation[outside]
            lasting = np.nan_to_num(_medians(means, SPAN))
            lasting *= np.abs(lasting) > BAND * deviation
            latest = _medians(means[SPAN - LATEST :], LATEST)
            latest = np.where(np.isnan(latest), lasting, latest)
            targets = latest.clip(np.minimum(lasting, 0), np.maximum(lasting, 0))
            block, share = places.astype(int), places[:, None] % 1
            shifts[:, outside] = (1 - share) * targets[block] + share * targets[block + 1]
            told = memory.told = memory.told.copy()
            for frame in np.flatnonzero(share == 0):
                target = targets[block[frame] + 1]
                moved = np.abs(target - told[outside]) > STRIDE * deviation
                strides[frame, outside] = moved & (target != 0) & (deviation > 0)
                told[outside[moved]] = target[moved]
        memory.shift = shifts[-1].copy()
        return shifts, strides


def quarter_statistics(history: Frames) -> tuple[PerSensor, PerSensor]:
    """Return the range of the means of the history's quarters, and the usual deviation in one."""
    quarters = [np.ma.masked_invalid(evenly(part, 2000)) for part in np.array_split(history, 4)]
    means = np.ma.stack([quarter.mean(axis=0) for quarter in quarters])
    within = np.ma.median(np.ma.stack([quarter.std(axis=0) for quarter in quarters]), axis=0)
    return np.ma.filled(np.ma.ptp(means, axis=0), 0), np.ma.filled(within, 0)


def _medians(means: np.ndarray, span: int) -> np.ndarray:
    """Return the median of each run of so many blocks."""
    return column_quantiles(windows(means, span).swapaxes(0, 1), 0.5)[0]


def _median_block(frames: Frames) -> PerSensor:
    """Return the median of the means of these whole blocks, from up to 200 of them."""
    sample = np.ma.masked_invalid(evenly(frames.reshape(-1, BLOCK, frames.shape[1]), 200))
    return column_quantiles(sample.mean(axis=1).filled(np.nan), 0.5)[0]
