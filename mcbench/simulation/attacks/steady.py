"""The attack `steady` biases each attacked node by an amount of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.simulation.attacks.attack import Aimable
from mcbench.simulation.models import STEADY

if TYPE_CHECKING:
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class SteadyAttack(Aimable):
    """Each node of one set gets a constant offset, of a random size and sign."""

    name = "steady"
    model = STEADY

    @property
    def is_single(self) -> bool:
        return False

    def outliers(self, plant: Plant, members: np.ndarray) -> np.ndarray:
        instances, _, size = members.shape
        offsets = plant.attack_random("offsets").normal(size=(instances, 1, size))
        return offsets * (members >= 0)
