"""Find daily and weekly cycles, in a signal's level or in its spread."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import sparse

from mcbench.monitoring.graph_monitor.grid import DAY

PERIODS = {DAY: 288, 7 * DAY: 672}  # seconds, and the most slots that they are cut into
FEWEST_SLOTS = 4
CAUTION = 4  # a harmonic must be so many times its own noise, in power; 2 would break even
CLEAR = 25  # and one harmonic at least so many, or there is no cycle
LEVEL_SHARE = 0.3  # of a signal's variance; a weaker cycle is left to the prediction
LEAST_SPREAD = 0.4  # of the average spread

Columns = Float[np.ndarray, "frames columns"]
Seconds = Float[np.ndarray, " frames"]


@dataclass(frozen=True)
class Cycle:
    """A cycle is a profile for each signal, which repeats with a period in seconds."""

    period: float
    origin: float  # the time of the first slot
    profile: Float[np.ndarray, "slots columns"]  # with a mean of 0

    def at(self, seconds: Seconds) -> Columns:
        """Return the profile at these times, interpolated between its slots."""
        slots = len(self.profile)
        slot, share = np.divmod((seconds - self.origin) % self.period / self.period * slots, 1)
        left, share = slot.astype(int), share[:, None].astype(self.profile.dtype)
        return (1 - share) * self.profile[left % slots] + share * self.profile[(left + 1) % slots]


def level_cycles(signals: Columns, seconds: Seconds, step: float) -> list[Cycle]:
    """Return the cycles whose sum is what each signal's level owes to the time."""
    cycles: list[Cycle] = []
    for period in PERIODS:
        if (table := _by_slot(signals, seconds, step, period)) is None:
            continue
        slot_times = seconds[0] + period * np.arange(table.shape[1]) / table.shape[1]
        table -= level_at(cycles, slot_times)
        profile = _significant(table)
        variance = np.maximum(table.var(axis=(0, 1)), 1e-20 * np.square(table[0, 0]))
        profile[:, profile.var(axis=0) < LEVEL_SHARE * variance] = 0
        if profile.any():
            cycles.append(Cycle(period, float(seconds[0]), profile))
    return cycles


def level_at(cycles: list[Cycle], seconds: Seconds) -> Columns | float:
    """Return the sum of the cycles at these times."""
    return sum((cycle.at(seconds) for cycle in cycles), 0.0)


def spread_cycles(residuals: Columns, seconds: Seconds, step: float) -> list[Cycle]:
    """Return the cycles in the size of the residuals.

    What the sensors share comes first, as pooled it is known in finer detail.
    """
    size = np.abs(residuals)
    size /= np.fmax(_mean(size, axis=0), 1e-30)
    size.clip(max=6, out=size)  # one spike makes no cycle
    cycles = []
    for period in PERIODS:
        for pooled in (True, False):
            sizes = _mean(size, axis=1)[:, None] if pooled else size
            table = _by_slot(sizes, seconds, step, period)
            if table is not None and (profile := _significant(table)).any():
                cycles.append(Cycle(period, float(seconds[0]), profile.astype(np.float32)))
                size /= spread_at(cycles[-1:], seconds)
    return cycles


def spread_at(cycles: list[Cycle], seconds: Seconds) -> Columns:
    """Return the spread at these times, as a multiple of the average spread."""
    spread = np.ones((len(seconds), 1), np.float32)
    for cycle in cycles:
        spread = spread * np.maximum(1 + cycle.at(seconds), LEAST_SPREAD)
    return np.maximum(spread, LEAST_SPREAD)


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean of what is present, or NaN where nothing is."""
    present = ~np.isnan(values)
    count = present.sum(axis=axis).astype(values.dtype)
    return values.sum(axis=axis, where=present) / np.where(count > 0, count, np.nan)


def _by_slot(signals: Columns, seconds: Seconds, step: float, period: float) -> np.ndarray | None:
    """Return the [periods, slots, columns] means of the full periods, or None if under two."""
    slots = min(round(period / step), PERIODS[period])
    if slots < FEWEST_SLOTS:
        return None
    turn, slot = np.divmod(np.rint((seconds - seconds[0]) / period * slots).astype(int), slots)
    turns, turn = np.unique(turn, return_inverse=True)
    cell, frames = turn * slots + slot, np.arange(len(seconds))
    covered = np.bincount(np.unique(cell) // slots)
    full = covered >= 0.8 * covered.max()
    if full.sum() < 2:
        return None
    gather = sparse.csr_array((np.ones(len(cell)), (cell, frames)), (len(turns) * slots, len(cell)))
    gather = gather[np.flatnonzero(full.repeat(slots))]
    table = np.empty((gather.shape[0], signals.shape[1]))
    for start in range(0, signals.shape[1], 64):  # a few columns at a time saves memory
        part = signals[:, start : start + 64]
        counts = gather @ ~np.isnan(part)
        table[:, start : start + 64] = (
            gather @ np.nan_to_num(part) / np.where(counts, counts, np.nan)
        )
    table = table.reshape(full.sum(), slots, -1)
    table = np.where(np.isnan(table), _mean(table, axis=0), table)
    return np.nan_to_num(np.where(np.isnan(table), _mean(table, axis=1)[:, None], table))


def _significant(table: Float[np.ndarray, "periods slots columns"]) -> np.ndarray:
    """Return each column's mean cycle over the periods, smoothed of what may be noise.

    Harmonics are kept up to the one that no longer stands out from its noise.
    """
    spectra = np.fft.rfft(table, axis=1)[:, 1:]
    mean, noise = spectra.mean(axis=0), spectra.var(axis=0, ddof=1) / len(table)
    # A few periods give a rough estimate of the noise, so its neighbours vouch for it.
    padded = np.pad(noise, [(2, 2), (0, 0)], mode="edge")
    noise = np.maximum(noise, sum(padded[lag : lag + len(noise)] for lag in range(5)) / 5)
    gain = np.cumsum(np.abs(mean) ** 2 - CAUTION * noise, axis=0)
    # The F distribution's point that noise alone passes in one table of a hundred.
    degrees = 3 * (len(table) - 1)
    clear = max(CLEAR, degrees * ((100 * mean.size) ** (1 / degrees) - 1))
    kept = (np.arange(len(mean))[:, None] <= gain.argmax(axis=0)) & (
        np.abs(mean) ** 2 > clear * noise
    ).any(axis=0)
    return np.fft.irfft(np.pad(mean * kept, [(1, 0), (0, 0)]), table.shape[1], axis=0)
