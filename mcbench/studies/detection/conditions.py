"""The ways in which a scenario can depart from white noise and a known, fixed model."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.simulation.dynamics import DYNAMICS
from mcbench.simulation.noise import NOISES


@dataclass(kw_only=True)
class Conditions:
    noise: str = "white"
    graph_correlation: float | None = None
    time_correlation: float | None = None
    covariance: str | PathLike[str] | None = None
    dof: float | None = None
    observation_noise: float = 0.0
    dynamics: str = "thesis"
    phi_error: float = 0.0
    link_failure: float = 0.0
    reactive: bool = False
    signal_rank: int = 0
    signal_power: float = 10.0
    route: str = "auto"

    def check_conditions(self) -> None:
        require_choice("noise", self.noise, NOISES)
        require_choice("dynamics", self.dynamics, DYNAMICS)
        require_choice("route", self.route, ("auto", "full"))
        if not isinstance(self.reactive, bool):
            raise InputError(f"reactive is {self.reactive!r}; give true or false.")
        owners = dict.fromkeys(("graph_correlation", "time_correlation", "covariance"), "colored")
        for name, owner in (owners | {"dof": "student"}).items():
            if getattr(self, name) is not None and self.noise != owner:
                raise InputError(f"{name}={getattr(self, name)} needs noise={owner}.")
        if self.noise == "student":
            self.dof = require_between("dof", 5 if self.dof is None else self.dof, 2, 1e4)
        if self.noise == "colored":
            self._check_colour()
        self.observation_noise = zero_or_between("observation_noise", self.observation_noise, 1e3)
        self.phi_error = zero_or_between("phi_error", self.phi_error, 10)
        self.link_failure = zero_or_between("link_failure", self.link_failure, 1)
        self.signal_rank = require_whole("signal_rank", self.signal_rank, 0, 10**6)
        self.signal_power = require_between("signal_power", self.signal_power, 0, 1e6)

    @property
    def breaks_the_model(self) -> bool:
        """Whether the null's residuals are anything but white Gaussian noise."""
        return self.noise != "white" or any(
            (self.observation_noise, self.phi_error, self.signal_rank)
        )

    @property
    def needs_trajectories(self) -> bool:
        return self.breaks_the_model or self.reactive or self.route == "full"

    def _check_colour(self) -> None:
        if self.covariance is not None and self.graph_correlation:
            raise InputError("Both covariance and graph_correlation are given; give one of them.")
        if self.graph_correlation is self.time_correlation is self.covariance is None:
            self.graph_correlation = 0.5
        self.graph_correlation = zero_or_between(
            "graph_correlation", self.graph_correlation or 0, 0.995
        )
        self.time_correlation = require_between(
            "time_correlation", self.time_correlation or 0, -0.999, 0.999
        )


def zero_or_between(what: str, value: Any, high: float) -> float:
    return 0.0 if value == 0 else require_between(what, value, 0, high)
