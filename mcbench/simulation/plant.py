"""A plant is the network that a seed draws, as an attacker finds it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.family import Family
from mcbench.engine.devices import Hardware
from mcbench.engine.random import generator
from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import padded
from mcbench.simulation import dynamics, steering
from mcbench.simulation.models import AttackModel
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.exact.last_resort import with_last_resort
from mcbench.solvers.solving import solve

_STEERING_EFFORT = 100_000_000  # nodes reached, over all frames and instances


@dataclass(frozen=True, eq=False)
class Plant:
    """A plant holds a graph, the links that are up in each frame, and each frame's Φ."""

    graph: Graph
    frames: int
    seed: int = 0
    dynamics: str | sparse.csr_array = "thesis"  # a rule for Φ's weights, or Φ itself
    link_failure: float = 0.0
    device: str = "auto"
    purpose: str = "run"  # another one draws other instances of an attack
    _families: dict[tuple[Constraint, bool], list[Family]] = field(default_factory=dict)

    def random(self, purpose: str, *more: int) -> np.random.Generator:
        """Return the seed's generator for one purpose."""
        return generator(self.seed, purpose, *more)

    def attack_random(self, what: str, *more: int) -> np.random.Generator:
        """Return a generator for an attack's instances, which `run` and `sample` do not share."""
        return self.random(f"{what} for {self.purpose}", *more)

    @cached_property
    def alive(self) -> Bool[np.ndarray, "frames edges"]:
        """Return which links are up in each frame, in a single row if none ever fails."""
        shape = self.frames if self.link_failure else 1, len(self.graph.edges)
        return self.random("failures").random(shape) >= self.link_failure

    @cached_property
    def phis(self) -> list[sparse.csr_array]:
        """Return the true Φ of each frame."""
        return self.mistaken_phis(0.0)

    def mistaken_phis(self, error: float) -> list[sparse.csr_array]:
        """Return each frame's Φ with this relative Gaussian error on each edge."""
        graph, repeats = self.graph, self.frames // len(self.alive)
        if not isinstance(self.dynamics, str):
            factors = 1 + error * self.random("error in phi").normal(size=self.dynamics.nnz)
            return [
                dynamics.disturbed(self.dynamics, graph, up, factors) for up in self.alive
            ] * repeats
        weights = dynamics.edge_weights(self.dynamics, graph, self.alive, self.random("dynamics"))
        if error:
            weights *= 1 + error * self.random("error in phi").normal(size=len(graph.edges))
        return [dynamics.transition(graph, row) for row in weights] * repeats

    def family(self, constraint: Constraint) -> Family:
        """Return the sets that are feasible on the union of the frames' graphs."""
        return self.families(constraint, sets=1)[0]

    def families(self, constraint: Constraint, sets: int) -> list[Family]:
        """Return the families of feasible sets for a trial that has so many attacked sets.

        With a set in each frame and links that fail, each frame has a family. Otherwise there is
        one.
        """
        by_frame = sets > 1 and len(self.alive) > 1
        key = constraint, by_frame
        if key not in self._families:
            graph, rows = self.graph, self.alive if by_frame else [self.alive.any(axis=0)]
            graphs = [graph if up.all() else replace(graph, edges=graph.edges[up]) for up in rows]
            self._families[key] = [Family(graph, constraint) for graph in graphs]
        return self._families[key]

    def random_sets(
        self, constraint: Constraint, model: AttackModel, count: int
    ) -> Int[np.ndarray, "instances frames size"]:
        """Draw feasible sets of the largest feasible size, for so many instances.

        The first instance is the same whatever the count. There are fewer where such sets are rare.
        """
        rng, more = self.random("attacked set"), self.attack_random("more attacked sets")
        families = self.families(constraint, model.sets(self.frames))
        each = model.sets(self.frames) // len(families)  # sets of one instance from each family
        drawn = []
        for family in families:
            sets = family.draw(each, rng)
            if count > 1:
                sets = np.vstack([sets, family.draw_many(sets.shape[1], (count - 1) * each, more)])
            drawn.append(sets)
        count, size = min(map(len, drawn)) // each, max(sets.shape[1] for sets in drawn)
        parts = [
            padded(sets[: count * each].T, size, -1).T.reshape(count, each, -1) for sets in drawn
        ]
        return np.broadcast_to(np.hstack(parts), (count, self.frames, size))

    def most_to_steer(self, size: int) -> int:
        """Return for how many instances on sets of this size `steer` takes only a few seconds.

        It works out the outliers that pull a set's states to a target. The cost grows with the
        frames, as a departure from the clean states spreads in each.
        """
        spread = (self.phis[0].nnz / self.graph.nodes) ** min(self.frames, 32)
        reached = min(size * self.frames * spread, self.graph.nodes)
        return max(int(_STEERING_EFFORT // (self.frames * max(reached, 1))), 1)

    def cheapest_to_steer(self, constraint: Constraint) -> list[np.ndarray]:
        """Return the feasible set of each size whose nodes' own costs of steering add up least."""
        costs, family = steering.steering_costs(self.phis), self.family(constraint)
        cascade = with_last_resort(exact(family), family)
        best = solve(cascade, -costs[None], constraint.max_nodes, Hardware.choose(self.device))
        return [nodes[nodes >= 0] for nodes in best.members[0] if nodes[0] >= 0]

    def steer(
        self, members: Int[np.ndarray, "instances frames size"]
    ) -> Float[np.ndarray, "instances frames size"]:
        """Return the outliers that pull these sets' states to a target, by the thesis's (6.2).

        Refuse a Φ under which they are zero or endless.
        """
        outliers = steering.steering(self.phis, members)
        energies = np.square(outliers).sum(axis=(1, 2))
        if not (np.isfinite(energies) & (energies > 0)).all():
            raise InputError(
                "Under this Φ, steering a set needs no outliers, or endless ones, so it cannot be "
                "scaled to a strength. Use attack=random or constant, or fewer frames."
            )
        return outliers
