"""The attack `random` treats all nodes alike, whatever their place in a file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.simulation.attacks.attack import Aimable
from mcbench.simulation.models import VARYING

if TYPE_CHECKING:
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class Random(Aimable):
    """Each node of one set gets equal energy, in a random direction over the frames."""

    name = "random"
    model = VARYING

    @property
    def is_single(self) -> bool:
        return False

    def outliers(self, plant: Plant, members: np.ndarray) -> np.ndarray:
        directions = plant.attack_random("directions").normal(size=members.shape)
        return directions / np.linalg.norm(directions, axis=1, keepdims=True) * (members >= 0)
