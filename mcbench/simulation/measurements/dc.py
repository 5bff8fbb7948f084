"""The measurement `dc` is that of DC state estimation in a power grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcbench.errors import InputError, zero_or_between
from mcbench.settings import setting
from mcbench.simulation.measurements.measurement import Measurement

if TYPE_CHECKING:
    from mcbench.own.function import Offers
    from mcbench.simulation.measurements.meters import Meters
    from mcbench.simulation.noises.noise import Noise
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class Dc(Measurement):
    """Meters read the injections and flows of a MATPOWER case, and outliers shift its angles."""

    name = "dc"
    detectors = ("glrt", "residual", "clairvoyant")

    load_noise: float = setting(1.0, "the deviation of each bus's load, in units of σ")

    def __post_init__(self) -> None:
        """Check `load_noise`, and keep it as a float."""
        deviation = zero_or_between("measurement.load_noise", self.load_noise, 1e3)
        object.__setattr__(self, "load_noise", deviation)

    def meters(self, plant: Plant, noise: Noise, offers: Offers) -> Meters:
        from mcbench.simulation.measurements.grid import GridMeters

        if not plant.graph.is_power_grid:
            raise InputError(
                "measurement=dc needs the branches' reactances; give a MATPOWER case (.m or .mat) "
                "as the graph. For another network, give your own H as measurement=FILE."
            )
        if noise.gaussian and not noise.white_gaussian:
            raise InputError(
                f"noise={noise.name} has no meaning with measurement=dc, whose meters err "
                "independently and whose loads give the correlation. Set measurement.load_noise, "
                "or give H as a matrix with your own covariance."
            )
        return GridMeters(plant, noise, self.load_noise)
