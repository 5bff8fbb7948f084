"""What a detector named in its kept trials, against what was attacked in them."""

import numpy as np
from jaxtyping import Bool, Int

from mcbench.results.store import Store
from mcbench.studies.detection.series import Series


class KeptSets:
    """Of one point. The named sets are most of its file, so they are read only here."""

    def __init__(self, store: Store, series: Series) -> None:
        self._rows = {one.name: one.tally.rows for one in store.read(series.point)}
        self.instances: Int[np.ndarray, "instances sets size"] | None = (
            store.read_attacked(series.point)
            if series.info.instances > 1
            else _distinct_frames(np.array([series.info.attacked]))
        )

    def named(self, attack: Series) -> Int[np.ndarray, "trials sets width"] | None:
        """Padded with −1. There is one set, or one for each frame."""
        return self._rows.get(attack.name, {}).get("members")

    def caught(
        self, attack: Series
    ) -> tuple[Int[np.ndarray, "trials sets size"], Bool[np.ndarray, "trials sets size"]] | None:
        """Each trial's attacked nodes, padded with −1, and whether each was named."""
        if (named := self.named(attack)) is None or self.instances is None:
            return None
        attacked = self.instances[np.arange(len(named)) % len(self.instances)]
        caught = np.zeros(np.broadcast_shapes(attacked.shape, named[..., :1].shape), bool)
        for place in range(named.shape[2]):
            caught |= attacked == named[..., place, None]
        return np.broadcast_to(attacked, caught.shape), caught & (attacked >= 0)

    def errors(self, attack: Series) -> np.ndarray | None:
        """Each trial's missed and wrongly named nodes in a frame."""
        if (named := self.named(attack)) is None or (found := self.caught(attack)) is None:
            return None
        attacked, caught = found
        return _per_set(named >= 0) + _per_set(attacked >= 0) - 2 * _per_set(caught)


def _per_set(marks: Bool[np.ndarray, "trials sets size"]) -> np.ndarray:
    flat = marks.reshape(len(marks), -1).astype(np.float32)
    return flat @ np.ones(flat.shape[1], np.float32) / marks.shape[1]


def _distinct_frames(sets: np.ndarray) -> np.ndarray:
    return sets[:, :1] if (sets == sets[:, :1]).all() else sets
