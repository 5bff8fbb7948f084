"""The attack `constant` is the thesis's model M.1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.simulation.attacks.attack import Aimable
from mcbench.simulation.models import CONSTANT

if TYPE_CHECKING:
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class ConstantAttack(Aimable):
    """All nodes of one set get the same constant offset."""

    name = "constant"
    model = CONSTANT

    def outliers(self, plant: Plant, members: np.ndarray) -> np.ndarray:
        return np.where(members >= 0, 1.0, 0.0)
