"""What every attack provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from jaxtyping import Float, Int

from mcbench.simulation.instances import Instances
from mcbench.simulation.models import AttackModel

if TYPE_CHECKING:
    from mcbench.constraints.constraint import Constraint
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class Attack:
    """Most attacks take random feasible sets, and only say what they add to them."""

    name: ClassVar[str]
    model: ClassVar[AttackModel]  # that detectors assume, unless told otherwise
    steers: ClassVar[bool] = False  # whether it follows the schedule, and so can react to noise
    saves_energy: ClassVar[bool] = False  # whether it spends less than the nominal strength

    def draw(self, plant: Plant, constraint: Constraint) -> Instances:
        members = plant.random_sets(constraint, self.model.each_frame)
        return Instances(self.model, members, self.outliers(plant, members))

    def outliers(
        self, plant: Plant, members: Int[np.ndarray, "instances frames size"]
    ) -> Float[np.ndarray, "instances frames size"]:
        """At any scale: each instance is scaled to each strength."""
        raise NotImplementedError
