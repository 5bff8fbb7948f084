"""The attack `moving` is the thesis's model M.3."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.models import MOVING

if TYPE_CHECKING:
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class MovingAttack(Attack):
    """Changing values steer a new set in each frame."""

    name = "moving"
    model = MOVING
    steers = True

    def outliers(self, plant: Plant, members: np.ndarray) -> np.ndarray:
        return plant.steer(members)
