"""Compares what a detector named in its kept trials with what was attacked in them."""

from functools import lru_cache

import numpy as np
from jaxtyping import Bool, Int

from mcbench.results.store import Store
from mcbench.studies.detection.series import Series


@lru_cache(maxsize=1)  # the panels of one figure share a point
def _kept_rows(store: Store, point: str) -> dict[str, dict[str, np.ndarray]]:
    """Read the kept rows of each series of a point, by the series' name."""
    return {record.name: record.tally.rows for record in store.read(point)}


class KeptSets:
    """Holds the named and the attacked sets of the point that a series belongs to.

    The named sets are most of a point's file, so they are read only here.
    """

    def __init__(self, store: Store, series: Series) -> None:
        """Read the kept trials and the attacked sets of the series' point from the store."""
        self._rows = _kept_rows(store, series.point)
        self.instances: Int[np.ndarray, "instances sets size"] | None = (
            store.read_attacked(series.point)
            if series.info.instances > 1
            else _distinct_frames(np.array([series.info.attacked]))
        )

    def named(self, attack: Series) -> Int[np.ndarray, "trials sets width"] | None:
        """Return each trial's named nodes, padded with −1: one set, or one for each frame."""
        return self._rows.get(attack.name, {}).get("members")

    def caught(
        self, attack: Series
    ) -> tuple[Int[np.ndarray, "trials sets size"], Bool[np.ndarray, "trials sets size"]] | None:
        """Return each trial's attacked nodes, padded with −1, and whether each was named."""
        if (named := self.named(attack)) is None or self.instances is None:
            return None
        attacked = self.instances[np.arange(len(named)) % len(self.instances)]
        caught = np.zeros(np.broadcast_shapes(attacked.shape, named[..., :1].shape), bool)
        for place in range(named.shape[2]):
            caught |= attacked == named[..., place, None]
        return np.broadcast_to(attacked, caught.shape), caught & (attacked >= 0)

    def errors(self, attack: Series) -> np.ndarray | None:
        """Count each trial's missed and wrongly named nodes, as a mean over its frames."""
        if (named := self.named(attack)) is None or (outcomes := self.caught(attack)) is None:
            return None
        attacked, caught = outcomes
        return _per_set(named >= 0) + _per_set(attacked >= 0) - 2 * _per_set(caught)


def _per_set(marks: Bool[np.ndarray, "trials sets size"]) -> np.ndarray:
    """Count each trial's marks, as a mean over its sets."""
    flat = marks.reshape(len(marks), -1).astype(np.float32)
    return flat @ np.ones(flat.shape[1], np.float32) / marks.shape[1]


def _distinct_frames(sets: np.ndarray) -> np.ndarray:
    """Keep one set for each instance if all its frames have the same."""
    return sets[:, :1] if (sets == sets[:, :1]).all() else sets
