"""Conditions are the ways in which a scenario departs from white noise and a known, fixed model."""

from dataclasses import dataclass
from typing import Any

from mcbench.errors import (
    InputError,
    require_between,
    require_choice,
    require_whole,
    zero_or_between,
)
from mcbench.settings import setting
from mcbench.simulation.measurements.measurement import Measurement
from mcbench.simulation.measurements.registry import MEASUREMENTS
from mcbench.simulation.noises.registry import NOISES

HARDER = "Harder scenarios (docs/scenarios.md)"
DYNAMICS = ("thesis", "metropolis")
_MEASUREMENT = "The measurement (docs/state-estimation.md)"
_NoiseSettings = NOISES.settings(HARDER)
_MeasurementSettings = MEASUREMENTS.settings(_MEASUREMENT)
# These act on the states and their Φ, which only `direct` reads.
_ON_STATES = ("observation_noise", "phi_error", "link_failure", "reactive", "signal_rank")


@dataclass(kw_only=True)
class Conditions(_NoiseSettings, _MeasurementSettings):  # type: ignore[misc, valid-type]
    """These settings make a scenario harder than the thesis's."""

    measurement: Any = setting(
        "direct",
        f"{MEASUREMENTS.help}\nor a matrix H of meters × nodes, as a file or an array"
        "\nor your own function, as file.py:name",
        heading=_MEASUREMENT,
        is_path=True,
    )
    noise: str = setting("white", NOISES.help, heading=HARDER)
    observation_noise: float = setting(0.0, "on each observed state, in units of σ")
    dynamics: Any = setting(
        "thesis",
        "or metropolis: the weights of Φ; or your own Φ, as a file or an array",
        is_path=True,
    )
    phi_error: float = setting(0.0, "the relative error in the Φ that the detector believes")
    link_failure: float = setting(0.0, "the chance that a link is down in a frame")
    reactive: bool = setting(False, "whether steering reacts to the noisy state")
    signal_rank: int = setting(0, "the dimensions of an unknown smooth signal in each frame")
    signal_power: float = setting(10.0, "that signal's mean power at a node, in units of σ²")
    route: str = setting("auto", "or full, which always simulates and whitens whole trajectories")

    def check_conditions(self) -> None:
        """Refuse a value out of range, and build the law of the noise."""
        self.noise_law = NOISES.build(self.noise, vars(self))
        if isinstance(self.dynamics, str) and self.dynamics.isidentifier():  # a file has a suffix
            require_choice("dynamics", self.dynamics, DYNAMICS)
        require_choice("route", self.route, ("auto", "full"))
        if not isinstance(self.reactive, bool):
            raise InputError(f"reactive is {self.reactive!r}; give true or false.")
        self.observation_noise = zero_or_between("observation_noise", self.observation_noise, 1e3)
        self.phi_error = zero_or_between("phi_error", self.phi_error, 10)
        self.link_failure = zero_or_between("link_failure", self.link_failure, 1)
        self.signal_rank = require_whole("signal_rank", self.signal_rank, 0, 10**6)
        self.signal_power = require_between("signal_power", self.signal_power, 0, 1e6)

    def require_conditions_of(self, measurement: Measurement) -> None:
        """Refuse a condition that has no meaning under this measurement."""
        for key in _ON_STATES:
            if getattr(self, key) and not measurement.follows_states:
                raise InputError(
                    f"{key} acts on the network's states as they move from frame to frame, which "
                    "only measurement=direct reads. Leave one of the two out."
                )

    @property
    def breaks_the_model(self) -> bool:
        """Return whether the null's residuals are anything but white Gaussian noise."""
        return not self.noise_law.white_gaussian or any(
            (self.observation_noise, self.phi_error, self.signal_rank)
        )

    @property
    def unknowns(self) -> tuple[str, ...]:
        """Name the settings in use that make residuals more than outliers plus Gaussian noise."""
        keys = ("observation_noise", "phi_error", "signal_rank", "reactive")
        law = () if self.noise_law.gaussian else (f"noise={self.noise}",)
        return (*law, *(key for key in keys if getattr(self, key)))

    @property
    def needs_trajectories(self) -> bool:
        """Return whether the residuals must come from simulating the states through Φ."""
        return self.breaks_the_model or self.reactive or self.route == "full"
