"""Runs and sliding windows along the first axis of an array."""

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view


def windows(frames: np.ndarray, length: int) -> np.ndarray:
    """A view of [frames, …] as [windows, frames, …]."""
    return np.moveaxis(sliding_window_view(frames, length, axis=0), -1, 1)


def window_sums(
    frames: Float[np.ndarray, "frames ..."], length: int
) -> Float[np.ndarray, "windows ..."]:
    """Added pairwise, so a window's sum does not depend on where the array starts."""
    if length == 1:
        return frames
    half = window_sums(frames, length // 2)
    pairs = half[: -(length // 2)] + half[length // 2 :]
    return pairs[:-1] + frames[length - 1 :] if length % 2 else pairs


def runs(flags: Bool[np.ndarray, " frames"]) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of True starts, and the place after its end."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def run_lengths(
    flags: Bool[np.ndarray, "frames columns"], before: Int[np.ndarray, " columns"]
) -> Int[np.ndarray, "frames columns"]:
    """The length so far of the run of True at each frame. `before` is that of the frame before."""
    lengths = np.zeros(flags.shape, np.int32)
    some = np.flatnonzero(flags.any(axis=0))
    frame = np.arange(len(flags))[:, None]
    last_false = np.where(flags[:, some], -1 - before[some], frame)
    lengths[:, some] = frame - np.maximum.accumulate(last_false, axis=0)
    return lengths


def evenly(frames: np.ndarray, most: int) -> np.ndarray:
    """A view of at most so many frames, evenly spaced."""
    return frames[:: max(-(-len(frames) // most), 1)]


def column_quantiles(values: Float[np.ndarray, "rows columns"], *shares: float) -> np.ndarray:
    """[shares, columns], ignoring NaN. NumPy's `nanquantile` loops over the columns in Python."""
    ordered = np.sort(values, axis=0)
    present = (~np.isnan(ordered)).sum(axis=0)
    ranks = np.outer(shares, present - 1).round().astype(int)
    return np.take_along_axis(ordered, ranks, axis=0)


def block_length(sensors: int) -> int:
    """Frames that are worked on together: enough to hide Python, few enough for the cache."""
    return int(np.clip(2**19 // sensors, 64, 4096))
