"""What every attack provides."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jaxtyping import Float, Int

from mcbench.settings import declared, distinct, setting
from mcbench.simulation.instances import Instances
from mcbench.simulation.models import AttackModel

if TYPE_CHECKING:
    from mcbench.constraints.constraint import Constraint
    from mcbench.graphs.graph import Graph
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class Attack:
    """Most attacks take random feasible sets, and only say what they add to them."""

    name: ClassVar[str]
    model: ClassVar[AttackModel]  # that detectors assume, unless told otherwise
    steers: ClassVar[bool] = False  # whether it follows the schedule, and so can react to noise
    saves_energy: ClassVar[bool] = False  # whether it spends less than the nominal strength

    @property
    def is_single(self) -> bool:
        """Whether all its instances would be the same."""
        return self.is_aimed

    @property
    def is_aimed(self) -> bool:
        """Whether the user chose its nodes, which then need not be a feasible set."""
        return False

    def draw(self, plant: Plant, constraint: Constraint, count: int) -> Instances:
        """So many instances; fewer where they are costly to draw."""
        if self.steers:
            count = min(count, plant.most_to_steer(constraint.max_nodes))
        members = self.members(plant, constraint, count)
        is_uniform = not self.is_aimed and len(members) > 1
        return Instances(self.model, members, self.outliers(plant, members), is_uniform=is_uniform)

    def members(
        self, plant: Plant, constraint: Constraint, count: int
    ) -> Int[np.ndarray, "instances frames size"]:
        return plant.random_sets(constraint, self.model.each_frame, count)

    def outliers(
        self, plant: Plant, members: Int[np.ndarray, "instances frames size"]
    ) -> Float[np.ndarray, "instances frames size"]:
        """At any scale: each instance is scaled to each strength."""
        raise NotImplementedError

    def identity(self, graph: Graph) -> dict[str, Any]:
        """Its name and settings as they stand in a point's name."""
        return {"attack": self.name} | {one.name: getattr(self, one.name) for one in declared(self)}


@dataclass(frozen=True, kw_only=True)
class Aimable(Attack):
    """An attack on one set, which the user may choose."""

    targets: str | Sequence[Hashable] | None = setting(
        None, "the attacked nodes by name, in place of random sets"
    )

    @property
    def is_aimed(self) -> bool:
        return self.targets is not None

    def members(self, plant: Plant, constraint: Constraint, count: int) -> np.ndarray:
        if self.targets is None:
            return super().members(plant, constraint, count)
        return np.tile(self.positions(plant.graph), (count, plant.frames, 1))

    def identity(self, graph: Graph) -> dict[str, Any]:
        if self.targets is None:
            return super().identity(graph)
        names = ", ".join(str(graph.labels[node]) for node in self.positions(graph))
        return super().identity(graph) | {"targets": names}

    def positions(self, graph: Graph) -> np.ndarray:
        from mcbench.files.names import require_names

        wanted = distinct("attack.targets", self.targets)
        found = require_names(wanted, graph.labels, "attack.targets: the graph has no node")
        return np.unique(found).astype(np.int32)
