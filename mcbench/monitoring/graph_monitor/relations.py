"""Measure how the sensors move together, by the Mahalanobis distance of a few frames in a row.

Many sensors are cut into groups of related ones, each with a covariance of its own. That keeps the
work linear in the sensors, and each covariance small enough for the history to estimate.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import ThreadpoolController

from mcbench.monitoring.graph_monitor.series import evenly, windows

LARGEST_GROUP = 64
FRAMES_PER_SENSOR = 12  # of the fit, for each sensor in a group
RIDGE = 0.002  # added to the standardised variances
MOST_STACKS = 20_000  # that a covariance is estimated from

Standardised = Float[np.ndarray, "frames sensors"]


_thread_pools = cache(ThreadpoolController)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Keep BLAS to one thread, for the many small products of the groups.

    On a busy machine its threads would spend most of each product waiting for each other.
    """
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def related_groups(pairs: np.ndarray, sensors: np.ndarray, frames: int) -> list[np.ndarray]:
    """Split the sensors into groups of related ones, each small enough for `frames` to fit.

    `pairs` is [pairs, 2], the most related first. They are joined in that order as far as a group's
    size allows, and small groups are then packed together.
    """
    most = int(np.clip(frames // FRAMES_PER_SENSOR, 1, LARGEST_GROUP))
    joined = DisjointSet(sensors.tolist())
    for first, second in pairs[np.isin(pairs, sensors).all(axis=1)].tolist():
        if joined.subset_size(first) + joined.subset_size(second) <= most:
            joined.merge(first, second)
    groups: list[set[int]] = []
    for part in sorted(joined.subsets(), key=len, reverse=True):
        with_room = [group for group in groups if len(group) + len(part) <= most]
        if with_room:
            with_room[0].update(part)
        else:
            groups.append(part)
    return [np.array(sorted(group)) for group in groups]


@dataclass(frozen=True)
class Group:
    """A group is a few related sensors, with the covariance of a stack of their frames."""

    sensors: Int[np.ndarray, " members"]
    covariance: Float[np.ndarray, "stacked stacked"]  # of the members in each frame, oldest first

    @cached_property
    def _precisions(self) -> dict[bytes, tuple[np.ndarray, np.ndarray]]:
        """Return the cache that holds the last result of `precision`, by its argument."""
        return {}

    def precision(self, errors: Float[np.ndarray, " members"]) -> tuple[np.ndarray, np.ndarray]:
        """Return the group's inverse covariance, with reading errors of these variances added.

        Also return the misfit that an offset of 1 causes in each member: how many standard
        deviations it then lies from what the others imply.
        """
        if (key := errors.tobytes()) not in self._precisions:
            members, depth = len(errors), len(self.covariance) // len(errors)
            precision = np.linalg.inv(self.covariance + np.diag(np.tile(errors + RIDGE, depth)))
            summed = precision.reshape(depth, members, depth, members).sum(axis=(0, 2))
            self._precisions.clear()
            self._precisions[key] = precision, np.sqrt(summed.diagonal())
        return self._precisions[key]

    def fit_of(self, stacks: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how badly each stack, a few frames in a row, fits the group's covariance.

        That is its squared Mahalanobis distance, and each member's offset from what the others
        imply. `errors` holds the variances of the members' reading errors.
        """
        precision, gain = self.precision(errors)
        gaps = np.isnan(stacks)
        missing, gains = gaps.sum(axis=1), gain
        if missing.any():
            stacks, lost = _most_likely(stacks, gaps, precision, len(gain))
            gains = np.sqrt(np.maximum(gain**2 - lost, 1e-6 * gain**2))
        pull = stacks @ precision
        distance = np.einsum("fs,fs->f", pull, stacks)
        distance *= len(precision) / np.maximum(len(precision) - missing, 1)
        return distance, pull.reshape(len(pull), -1, len(gain)).sum(axis=1) / gains


@dataclass(frozen=True)
class Relations:
    """These are the groups of all sensors. A stack is a frame and the `lags` before it."""

    groups: list[Group]
    lags: int

    @classmethod
    @_one_thread()
    def fit(
        cls, y: Standardised, breaks: Bool[np.ndarray, " frames"], groups: list, lags: int
    ) -> "Relations":
        """Estimate each group's covariance over `lags` + 1 frames in a row that span no break."""
        starts = evenly(np.flatnonzero(~windows(breaks[1:], lags).any(axis=1)), MOST_STACKS)
        frames = starts[:, None] + np.arange(lags + 1)
        stacks = (y[:, group][frames].reshape(len(frames), -1) for group in groups)
        return cls(list(map(Group, groups, map(_covariance, stacks))), lags)

    @_one_thread()
    def __call__(
        self, y: Standardised, errors: Standardised | None = None
    ) -> tuple[Float[np.ndarray, "later 1"], Float[np.ndarray, "later sensors"]]:
        """Measure how badly each frame after the first `lags` fits the sensors' covariances.

        Return its Mahalanobis distance, and each sensor's misfit. The distance is a root mean
        square. A misfit is the offset that would best reconcile a sensor with the others, in units
        of that estimate's deviation.
        """
        frames = len(y) - self.lags
        total, misfit = np.zeros(frames), np.full((frames, y.shape[1]), np.nan, np.float32)
        errors = np.zeros((1, y.shape[1])) if errors is None else errors
        for group in self.groups:
            levels, group_errors = y[:, group.sensors], errors[:, group.sensors]
            stacks = np.hstack(
                [levels[lag : lag + frames] for lag in range(self.lags + 1)], dtype=float
            )
            changes = 1 + np.flatnonzero((group_errors[1:] != group_errors[:-1]).any(axis=1))
            for start, stop in pairwise([0, *changes, frames]):
                distance, misfits = group.fit_of(stacks[start:stop], group_errors[start])
                total[start:stop] += distance
                misfit[start:stop, group.sensors] = misfits
        gaps = np.isnan(y[self.lags :])
        misfit[gaps], total[gaps.all(axis=1)] = np.nan, np.nan
        dimensions = sum(len(group.covariance) for group in self.groups)
        return np.sqrt(total.clip(0) / dimensions).astype(np.float32)[:, None], misfit

    def gains(self, sensors: int) -> Float[np.ndarray, " sensors"]:
        """Return the misfit that an offset of 1 in each sensor's standardised reading causes.

        A misfit is how far a sensor lies from what its related sensors imply, in standard
        deviations. A sensor in no group of related ones gets NaN.
        """
        gains = np.full(sensors, np.nan)
        for group in self.groups:
            gains[group.sensors] = group.precision(np.zeros(len(group.sensors)))[1]
        return gains


def _covariance(stacks: np.ndarray) -> np.ndarray:
    """Estimate the columns' covariance: from the complete rows if they are most, else by pairs."""
    present = ~np.isnan(stacks)
    complete = present.all(axis=1)
    if complete.sum() > present.any(axis=1).sum() / 2:
        stacks = stacks[complete].astype(float)
        return stacks.T @ stacks / len(stacks)
    stacks, counts = np.nan_to_num(stacks).astype(float), present.astype(float)
    values, vectors = np.linalg.eigh(stacks.T @ stacks / np.maximum(counts.T @ counts, 1))
    # The most negative eigenvalue shows how far off such an estimate can be.
    return (vectors * np.maximum(values, max(-values[0], 0))) @ vectors.T


def _most_likely(
    stacks: np.ndarray, gaps: np.ndarray, precision: np.ndarray, members: int
) -> tuple[np.ndarray, Float[np.ndarray, "frames members"]]:
    """Fill the gaps with their most likely values, given the readings that are present.

    The distance is then that of the readings present. Also return the precision that the gaps take
    from the estimate of each member's offset.
    """
    filled, missing = np.where(gaps, 0, stacks), gaps.sum(axis=1)
    lost = np.zeros((len(stacks), members))
    by_member = precision.reshape(len(precision), -1, members).sum(axis=1)
    for count in np.unique(missing[(missing > 0) & (missing < len(precision))]):
        alike = np.flatnonzero(missing == count)
        for rows in np.array_split(alike, 1 + len(alike) * count * (count + members) // 2**22):
            places = np.nonzero(gaps[rows])[1].reshape(len(rows), count)
            pull = np.take_along_axis(filled[rows] @ precision, places, axis=1)
            among, shared = precision[places[:, :, None], places[:, None]], by_member[places]
            solved = np.linalg.solve(among, np.dstack([pull, shared]))
            filled[rows[:, None], places] = -solved[..., 0]
            lost[rows] = np.einsum("rcm,rcm->rm", shared, solved[..., 1:])
    return filled, lost
