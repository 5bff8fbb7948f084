"""The network that a seed draws, as an attacker finds it: its links in each frame, and its Φ."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.family import Family
from mcbench.engine.devices import Hardware
from mcbench.engine.random import generator
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import padded
from mcbench.simulation import dynamics, steering
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.solving import solve


@dataclass(frozen=True, eq=False)
class Plant:
    graph: Graph
    frames: int
    seed: int = 0
    dynamics: str = "thesis"
    link_failure: float = 0.0
    device: str = "auto"
    _families: dict[tuple[Constraint, bool], list[Family]] = field(default_factory=dict)

    def random(self, purpose: str, *more: int) -> np.random.Generator:
        return generator(self.seed, purpose, *more)

    @cached_property
    def alive(self) -> Bool[np.ndarray, "frames edges"]:
        """Which links are up; one row if none ever fails."""
        shape = self.frames if self.link_failure else 1, len(self.graph.edges)
        return self.random("failures").random(shape) >= self.link_failure

    @cached_property
    def phis(self) -> list[sparse.csr_array]:
        """For each frame."""
        return self.mistaken_phis(0.0)

    def mistaken_phis(self, error: float) -> list[sparse.csr_array]:
        """Φ with this relative Gaussian error on each edge."""
        graph = self.graph
        weights = dynamics.edge_weights(self.dynamics, graph, self.alive, self.random("dynamics"))
        if error:
            weights *= 1 + error * self.random("error in phi").normal(size=len(graph.edges))
        return [dynamics.transition(graph, row) for row in weights] * (self.frames // len(weights))

    def family(self, constraint: Constraint) -> Family:
        """On the union of the frames' graphs, so that its sets are feasible in every frame."""
        return self.families(constraint, each_frame=False)[0]

    def families(self, constraint: Constraint, each_frame: bool) -> list[Family]:
        """One for each frame's graph, if they differ and that is asked for; otherwise one."""
        key = constraint, each_frame and len(self.alive) > 1
        if key not in self._families:
            graph, rows = self.graph, self.alive if key[1] else [self.alive.any(axis=0)]
            graphs = [graph if up.all() else Graph(graph.nodes, graph.edges[up]) for up in rows]
            self._families[key] = [Family(graph, constraint) for graph in graphs]
        return self._families[key]

    def random_sets(
        self, constraint: Constraint, each_frame: bool
    ) -> Int[np.ndarray, "instances frames size"]:
        """Feasible sets of the largest feasible size."""
        rng, families = self.random("attacked set"), self.families(constraint, each_frame)
        count = self.frames // len(families) if each_frame else 1
        sets = [nodes for family in families for nodes in family.draw(count, rng)]
        sets = [padded(nodes, max(map(len, sets)), -1) for nodes in sets]
        return np.broadcast_to(sets, (1, self.frames, len(sets[0])))

    def cheapest_to_steer(self, constraint: Constraint) -> list[np.ndarray]:
        """The feasible set of each size whose nodes' own costs add up least."""
        costs, cascade = steering.steering_costs(self.phis), exact(self.family(constraint))
        best = solve(cascade, -costs[None], constraint.max_nodes, Hardware.choose(self.device))
        return [nodes[nodes >= 0] for nodes in best.members[0] if nodes[0] >= 0]

    def steer(
        self, members: Int[np.ndarray, "instances frames size"]
    ) -> Float[np.ndarray, "instances frames size"]:
        return steering.steering(self.phis, members)
