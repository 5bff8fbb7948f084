"""Compute runs and sliding windows along the first axis of an array."""

from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

Frames: TypeAlias = Float[np.ndarray, "frames sensors"]  # NaN where a value is unknown
PerSensor: TypeAlias = Float[np.ndarray, " sensors"]
Flags: TypeAlias = Bool[np.ndarray, " sensors"]


def windows(frames: np.ndarray, length: int) -> np.ndarray:
    """Return a view of [frames, …] as [windows, frames, …]."""
    return np.moveaxis(sliding_window_view(frames, length, axis=0), -1, 1)


def window_sums(frames: np.ndarray, length: int) -> np.ndarray:
    """Sum each window. The sums are pairwise, so they do not depend on where the array starts."""
    if length == 1:
        return frames
    half = window_sums(frames, length // 2)
    pairs = half[: -(length // 2)] + half[length // 2 :]
    return pairs[:-1] + frames[length - 1 :] if length % 2 else pairs


def present_sums(frames: np.ndarray, length: int) -> np.ndarray:
    """Sum what is present in each window. The sum is NaN where nothing is."""
    gaps = np.isnan(frames)
    if not gaps.any():
        return window_sums(frames, length)
    sums = window_sums(np.where(gaps, 0, frames), length)
    return np.where(window_sums(~gaps, length), sums, np.nan)


def runs(flags: Bool[np.ndarray, " frames"]) -> tuple[np.ndarray, np.ndarray]:
    """Return where each run of True starts, and the place after its end."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def run_lengths(
    flags: Bool[np.ndarray, "frames columns"], before: Int[np.ndarray, " columns"]
) -> Int[np.ndarray, "frames columns"]:
    """Return the length so far of the run of True at each frame, given that of the frame before."""
    lengths = np.zeros(flags.shape, np.int32)
    columns = np.flatnonzero(flags.any(axis=0))
    frame = np.arange(len(flags))[:, None]
    last_false = np.where(flags[:, columns], -1 - before[columns], frame)
    lengths[:, columns] = frame - np.maximum.accumulate(last_false, axis=0)
    return lengths


def evenly(frames: np.ndarray, most: int) -> np.ndarray:
    """Return a view of at most so many frames, evenly spaced."""
    return frames[:: max(-(-len(frames) // most), 1)]


def column_quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Return [shares, …]: the quantiles along the first axis, ignoring NaN.

    NumPy's `nanquantile` loops over the columns in Python.
    """
    ordered = np.sort(values, axis=0)
    present = (~np.isnan(ordered)).sum(axis=0)
    ranks = np.multiply.outer(shares, present - 1).round().astype(int)
    return np.take_along_axis(ordered, ranks, axis=0)


def block_length(sensors: int) -> int:
    """Return how many frames to work on together: enough to hide Python, few for the cache."""
    return int(np.clip(2**19 // sensors, 64, 4096))


def blocks(frames: np.ndarray) -> list[slice]:
    """Cut [frames, sensors] into blocks of `block_length`."""
    length = block_length(max(frames.shape[1], 1))
    return [slice(start, start + length) for start in range(0, len(frames), length)]
