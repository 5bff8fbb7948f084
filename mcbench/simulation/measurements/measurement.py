"""The class `Measurement` states what every measurement provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from mcbench.own.function import Offers, OwnFunction
    from mcbench.simulation.measurements.meters import Meters
    from mcbench.simulation.noises.noise import Noise
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A measurement says what the meters read, given the outliers on the nodes.

    A subclass gives `name`, `detectors` and `meters`. It promises to refuse a graph or a law of the
    noise that it cannot serve, and its meters keep the promises of `Meters`.
    """

    name: ClassVar[str]
    detectors: ClassVar[tuple[str, ...]]  # that run if none are named
    follows_states: ClassVar[bool] = False  # whether it reads trajectories through Φ

    @property
    def own_functions(self) -> list[OwnFunction]:
        """Return the user's functions that the measurement runs."""
        return []

    def meters(self, plant: Plant, noise: Noise, offers: Offers) -> Meters | None:
        """Put the meters on a network, or return None if detectors see the nodes themselves."""
        raise NotImplementedError
