"""Under the measurement `direct`, each node is its own meter."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcbench.simulation.measurements.measurement import Measurement

if TYPE_CHECKING:
    from mcbench.own.function import Offers
    from mcbench.simulation.noises.noise import Noise
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class DirectMeasurement(Measurement):
    """Detectors see each node's own residual."""

    name = "direct"
    detectors = ("exact", "topk", "lasso", "energy")
    follows_states = True

    def meters(self, plant: Plant, noise: Noise, offers: Offers) -> None:
        return None
