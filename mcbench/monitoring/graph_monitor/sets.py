"""Find each window's most suspect set of sensors that the constraint allows."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.settings import DetectSettings

if TYPE_CHECKING:
    from mcbench.monitoring.graph_monitor.solver import WindowSolver

STRAY_NODES = 0.3  # innocent nodes that white noise would lift over the bar in a window

Members = Int[np.ndarray, "windows width"]  # sensors, with −1 in unused places


class SuspectSets:
    """This searches the sets of sensors that the settings' constraint allows.

    JAX is loaded only once a window needs the solver, so most scheduled calls do without.
    """

    def __init__(self, network: Network, settings: DetectSettings) -> None:
        """Keep the network and the settings, and work out the size of the largest set."""
        self.network, self.settings = network, settings
        self.width = min(settings.set_constraint.max_nodes, len(network.positions))

    def best(
        self, scores: Float[np.ndarray, "windows sensors"]
    ) -> tuple[Float[np.ndarray, " windows"], Members]:
        """Return the largest |Σ scores| / √size of a feasible set, and that set. NaN is 0."""
        scores = np.where(np.isnan(scores), np.float32(0), scores)
        (up, raised), (down, lowered) = (
            _heaviest(weights, self.width) for weights in (scores, -scores)
        )
        value, members = np.maximum(up, down), np.where((up >= down)[:, None], raised, lowered)
        # The best of all sets is the best feasible one whenever it is feasible itself.
        if len(hard := np.flatnonzero(~self.allowed(members))):
            value[hard], solved = self.solver(scores[hard, None])
            members[hard] = -np.sort(-solved[:, 0], axis=1)[:, : self.width]
        return value, members

    def allowed(self, members: Members) -> Bool[np.ndarray, " windows"]:
        """Flag the sets that the constraint allows."""
        if self.settings.set_constraint.limits_only_size:
            return (members >= 0).sum(axis=1) <= self.width
        nodes = np.where(members >= 0, self.network.positions[members], -1)
        return self.settings.set_constraint.allows(self.network.graph, nodes)

    def standing_out(
        self, z: Float[np.ndarray, "windows frames sensors"], members: np.ndarray
    ) -> Members:
        """Drop from each named set the members that are neither strongest nor strong alone.

        A set stays whole where the rest of it would break the constraint.
        """
        sets = members.shape[1]
        energy = np.take_along_axis(z, members, axis=2) ** 2
        energy = energy.sum(axis=1, keepdims=True) if sets == 1 else energy
        energy = np.where(members >= 0, energy, np.nan)
        bar = special.chdtri(z.shape[1] // sets, STRAY_NODES / (z.shape[2] * sets))
        strongest = np.fmax.reduce(energy, axis=(1, 2), keepdims=True)
        named = np.where(energy >= np.minimum(bar, strongest), members, -1)
        if not self.settings.set_constraint.limited_by_inner_edges:
            broken = ~self.allowed(named.reshape(-1, named.shape[2])).reshape(len(z), sets, 1)
            named = np.where(broken & (named >= 0).any(axis=2, keepdims=True), members, named)
        return named.reshape(len(z), -1)

    @cached_property
    def solver(self) -> WindowSolver:
        """Return the exact search, which divides a set's sum by the root of its size."""
        return self._solver("power")

    @cached_property
    def penalised_solver(self) -> WindowSolver:
        """Return the exact search under the penalised size rule, which a known model uses."""
        return self._solver("penalised")

    def _solver(self, size_rule: str) -> WindowSolver:
        """Import the solver, and with it JAX, and build it for a size rule."""
        from mcbench.monitoring.graph_monitor.solver import WindowSolver

        return WindowSolver(self.network, self.settings, size_rule)


def _heaviest(weights: np.ndarray, width: int) -> tuple[np.ndarray, Members]:
    """Return the value and the members of the best set where only its size is limited."""
    rows = np.arange(len(weights))[:, None]
    members = np.argpartition(weights, -width, axis=1)[:, -width:]
    members = members[rows, np.argsort(-weights[rows, members], axis=1)]
    values = weights[rows, members].cumsum(axis=1) / np.sqrt(np.arange(1, width + 1))
    within = np.arange(width) <= values.argmax(axis=1)[:, None]
    return values.max(axis=1), np.where(within, members, -1)
