"""Each window's most suspect set of sensors that the constraint allows."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.settings import Settings

if TYPE_CHECKING:
    from mcbench.monitoring.graph_monitor.solver import WindowSolver

STRAY_NODES = 0.3  # innocent nodes that white noise would lift over the bar in a window

Members = Int[np.ndarray, "windows width"]  # sensors, with −1 in unused places


class SuspectSets:
    """JAX is loaded only once a window needs the solver, so most scheduled calls do without."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self.settings = network, settings
        self.width = min(settings.set_constraint.max_nodes, len(network.positions))
        constraint = settings.set_constraint
        every_edge = constraint.most_inner_edges == math.comb(constraint.max_nodes, 2)
        self._only_size_counts = constraint.ignores_other_nodes and every_edge

    def best(
        self, scores: Float[np.ndarray, "windows sensors"]
    ) -> tuple[Float[np.ndarray, " windows"], Members]:
        """The largest |Σ scores| / √size of a feasible set, and that set. NaN counts as 0."""
        scores = np.where(np.isnan(scores), np.float32(0), scores)
        (up, raised), (down, lowered) = (_heaviest(s, self.width) for s in (scores, -scores))
        value, members = np.maximum(up, down), np.where((up >= down)[:, None], raised, lowered)
        # The best of all sets is the best feasible one whenever it is feasible itself.
        if len(hard := np.flatnonzero(~self.allowed(members))):
            value[hard], found = self.solver(scores[hard, None])
            members[hard] = -np.sort(-found[:, 0], axis=1)[:, : self.width]
        return value, members

    def allowed(self, members: Members) -> Bool[np.ndarray, " windows"]:
        if self._only_size_counts:
            return (members >= 0).sum(axis=1) <= self.width
        nodes = np.where(members >= 0, self.network.positions[members], -1)
        return self.settings.set_constraint.allows(self.network.graph, nodes)

    def standing_out(
        self, z: Float[np.ndarray, "windows frames sensors"], members: np.ndarray
    ) -> Members:
        """Of [windows, sets, width], the strongest member and those that are strong by themselves.

        A set stays whole where the rest of it would break the constraint.
        """
        sets = members.shape[1]
        energy = np.take_along_axis(z, members, axis=2) ** 2
        energy = energy.sum(axis=1, keepdims=True) if sets == 1 else energy
        energy = np.where(members >= 0, energy, np.nan)
        bar = special.chdtri(z.shape[1] // sets, STRAY_NODES / (z.shape[2] * sets))
        strongest = np.fmax.reduce(energy, axis=(1, 2), keepdims=True)
        named = np.where(energy >= np.minimum(bar, strongest), members, -1)
        if not self.settings.set_constraint.hereditary:
            broken = ~self.allowed(named.reshape(-1, named.shape[2])).reshape(len(z), sets, 1)
            named = np.where(broken & (named >= 0).any(axis=2, keepdims=True), members, named)
        return named.reshape(len(z), -1)

    @cached_property
    def solver(self) -> WindowSolver:
        return self._solver("power")

    @cached_property
    def penalised_solver(self) -> WindowSolver:
        return self._solver("penalised")

    def _solver(self, size_rule: str) -> WindowSolver:
        from mcbench.monitoring.graph_monitor.solver import WindowSolver

        return WindowSolver(self.network, self.settings, size_rule)


def _heaviest(weights: np.ndarray, width: int) -> tuple[np.ndarray, Members]:
    """With no constraint, the best set of each size is the heaviest nodes."""
    rows = np.arange(len(weights))[:, None]
    members = np.argpartition(weights, -width, axis=1)[:, -width:]
    members = members[rows, np.argsort(-weights[rows, members], axis=1)]
    values = weights[rows, members].cumsum(axis=1) / np.sqrt(np.arange(1, width + 1))
    within = np.arange(width) <= values.argmax(axis=1)[:, None]
    return values.max(axis=1), np.where(within, members, -1)
