"""The law `colored` is Gaussian noise that is correlated over the graph and over time."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from mcbench.errors import InputError, require_between, zero_or_between
from mcbench.settings import setting
from mcbench.simulation.noises.noise import Noise, Sampler

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph
    from mcbench.simulation.colour import Colour


@dataclass(frozen=True, kw_only=True)
class Colored(Noise):
    """The noise is correlated over the graph and over time."""

    name = "colored"
    gaussian = True

    graph_correlation: float | None = setting(
        None, "the share of its neighbours' noise that a node takes; 0.5 if no other key is given"
    )
    time_correlation: float | None = setting(None, "the coefficient of an AR(1) process")
    covariance: str | PathLike[str] | None = setting(
        None, "a matrix over the nodes, in place of graph_correlation", is_path=True
    )

    def __post_init__(self) -> None:
        """Check the correlations, and correlate the nodes by 0.5 if nothing is given."""
        over_nodes, over_time = self.graph_correlation, self.time_correlation
        if self.covariance is not None and over_nodes:
            raise InputError("Both covariance and graph_correlation are given; give one of them.")
        if over_nodes is over_time is self.covariance is None:
            over_nodes = 0.5
        over_nodes = zero_or_between("graph_correlation", over_nodes or 0, 0.995)
        over_time = require_between("time_correlation", over_time or 0, -0.999, 0.999)
        object.__setattr__(self, "graph_correlation", over_nodes)
        object.__setattr__(self, "time_correlation", over_time)

    def colour(self, graph: Graph, frames: int) -> Colour:
        from mcbench.simulation.colour import Colour, read_covariance

        matrix = None if self.covariance is None else read_covariance(self.covariance, graph)
        return Colour(
            graph, frames, self.graph_correlation or 0, self.time_correlation or 0, matrix
        )

    def sampler(self, colour: Colour) -> Sampler:
        return colour.sampler()

    def identity(self, colour: Colour) -> dict[str, Any]:
        matrix = colour.covariance
        content = None if matrix is None else hashlib.sha256(matrix.tobytes()).hexdigest()[:12]
        return super().identity(colour) | {"covariance": content}
