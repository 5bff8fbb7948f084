"""The attack `varying` is the thesis's model M.2."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.simulation.attacks.attack import Aimable
from mcbench.simulation.models import VARYING

if TYPE_CHECKING:
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class VaryingAttack(Aimable):
    """Changing values on one set steer it to a target."""

    name = "varying"
    model = VARYING
    steers = True

    def outliers(self, plant: Plant, members: np.ndarray) -> np.ndarray:
        return plant.steer(members)
