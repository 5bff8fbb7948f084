"""Turns a device's readings into the z-scores that its model sees."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from mcbench.errors import InputError, listed
from mcbench.monitoring.one_class.columns import Values

FAR = 1e4  # standard deviations: beyond the reach of any useful kernel
MISSING = "Missing readings are taken as the training mean"
_SAME = 1e-9  # readings this close, relative to their size, differ by rounding alone
_INFINITE = 1e150  # squares overflow from here on


@dataclass(frozen=True, eq=False)
class Features:
    """This is the scaling of one group's columns, as learned from the training rows."""

    places: Int[np.ndarray, " group_columns"]  # of the device's columns in a row of readings
    angles: Int[np.ndarray, " angles"]  # which of them are phase angles, the reference first
    turn: Float[np.ndarray, " angles"]  # their usual relative angles, round which they wrap
    mean: Float[np.ndarray, " group_columns"]  # NaN for a column that training never read
    deviation: Float[np.ndarray, " group_columns"]  # 0 for a column that was constant

    @classmethod
    def fit(cls, rows: Values, places: np.ndarray, angles: np.ndarray) -> "Features":
        """Learn the scaling of the columns at `places`, of which `angles` are phase angles."""
        zeros = np.zeros(len(places))
        blank = cls(places, angles, zeros[: len(angles)], zeros, zeros)
        phasors = np.exp(1j * np.radians(blank._readings(rows)[:, angles]))
        turned = replace(blank, turn=np.angle(np.nansum(phasors, axis=0), deg=True))
        readings = turned._readings(rows)
        finite = np.abs(readings) < _INFINITE
        count = np.maximum(finite.sum(axis=0), 1)
        mean = np.where(finite, readings, 0).sum(axis=0) / count
        deviation = np.sqrt((np.where(finite, readings - mean, 0) ** 2).sum(axis=0) / count)
        return replace(
            turned,
            mean=np.where(np.isnan(readings).all(axis=0), np.nan, mean),
            deviation=np.where(deviation > _SAME * np.abs(mean), deviation, 0),
        )

    def __call__(self, rows: Values) -> np.ndarray:
        """Return the z-scores of the group's columns.

        A missing reading is taken as the mean. Inf, and a constant column that moves, are far away.
        """
        change = self._readings(rows) - self.mean
        moved = np.sign(change) * (np.abs(change) > 100 * _SAME * np.abs(self.mean)) * FAR
        with np.errstate(over="ignore"):
            scores = np.divide(change, self.deviation, out=moved, where=self.deviation > 0)
        infinite = np.abs(change) >= _INFINITE
        return np.nan_to_num(np.where(infinite, 2 * FAR * np.sign(change), scores.clip(-FAR, FAR)))

    def _readings(self, rows: Values) -> np.ndarray:
        """Return the group's columns, with each phase angle taken relative to the reference."""
        readings = rows[:, self.places]
        if len(self.angles):
            angles = readings[:, self.angles]
            angles[np.isinf(angles)] = np.nan
            # A phasor of no size is logged at exactly 0°, and must not carry the reference along.
            relative = np.where(angles == 0, 0, angles - angles[:, :1])
            readings[:, self.angles] = (relative - self.turn + 180) % 360 - 180
        return readings


def fit_features(
    rows: Values,
    columns: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    angles: Sequence[str],
) -> dict[str, Features]:
    """Learn the scaling of each group. Refuse a group whose training rows are all the same."""
    fitted, place_of = {}, {name: place for place, name in enumerate(columns)}
    for group, names in groups.items():
        places = np.array([place_of[name] for name in names])
        angle_places = np.array([names.index(name) for name in angles if name in names], int)
        fitted[group] = Features.fit(rows, places, angle_places)
        if not np.ptp(fitted[group](rows), axis=0).any():
            raise InputError(
                f"The {len(rows):,} training rows of group {group!r} ({listed(names)}) are all the "
                "same, so there is no boundary to learn. Give rows or columns that vary."
            )
    return fitted


def remarks(rows: Values, columns: Sequence[str], features: Mapping[str, Features]) -> list[str]:
    """Return a line for each kind of unusual column, to name them and say how they are used."""
    used, constant, unread = np.zeros((3, len(columns)), bool)
    for group in features.values():
        used[group.places] = True
        unread[group.places] = np.isnan(group.mean)
        constant[group.places] = (group.deviation == 0) & ~np.isnan(group.mean)
        constant[group.places[group.angles[:1]]] = False  # the reference angle is always 0
    infinite, missing = np.isinf(rows).any(axis=0), np.isnan(rows).any(axis=0)
    kinds = {
        "In no group, so left out": ~used,
        "Never read in training, so left out": unread,
        "Constant in training, so any change is an alarm of its group": constant,
        "Inf is taken as a state of its own, novel unless it is common in training": (
            used & infinite
        ),
        MISSING: used & ~unread & missing,
    }
    names = np.array(columns)
    return [line for text, is_kind in kinds.items() for line in remark(text, names[is_kind])]


def remark(text: str, names: Collection[str]) -> list[str]:
    """Return a line of `text` and the columns' names, or no line if there are no names."""
    return [f"{text}: {listed(names)}."] if len(names) else []
