"""A user's own measurement is a function from a generator and outliers to readings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcbench.errors import InputError
from mcbench.own.function import Offers, OwnFunction
from mcbench.simulation.measurements.measurement import Measurement

if TYPE_CHECKING:
    from mcbench.simulation.measurements.meters import Meters
    from mcbench.simulation.noises.noise import Noise
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class OwnMeasurement(Measurement):
    """The meters read whatever a user's function returns."""

    detectors = ("energy",)

    function: OwnFunction

    @property
    def own_functions(self) -> list[OwnFunction]:
        return [self.function]

    def meters(self, plant: Plant, noise: Noise, offers: Offers) -> Meters:
        from mcbench.simulation.measurements.supplied import SuppliedMeters

        if not noise.white_gaussian:
            raise InputError(
                f"noise={noise.name} would change nothing, since the measurement "
                f"{self.function.name!r} brings its own noise. Leave it out."
            )
        return SuppliedMeters(self.function, offers, plant)
