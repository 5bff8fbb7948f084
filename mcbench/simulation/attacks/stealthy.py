"""The attack `stealthy` is that of the thesis's section 7.2, which spends the least energy."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mcbench.errors import require_whole
from mcbench.settings import setting
from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.attacks.varying import VaryingAttack
from mcbench.simulation.instances import Instances

if TYPE_CHECKING:
    from mcbench.constraints.constraint import Constraint
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True)
class Stealthy(Attack):
    """The set that is cheapest to steer is steered."""

    name = "stealthy"
    model = VaryingAttack.model
    steers = saves_energy = True

    min_nodes: int | None = setting(None, "the fewest nodes; by default the largest feasible size")

    @property
    def is_single(self) -> bool:
        return True

    def draw(self, plant: Plant, constraint: Constraint, count: int) -> Instances:
        """Draw the one instance: the cheapest to steer among the solver's sets of each size.

        The solver ranks sets by their nodes' own costs; its winners are then really steered.
        """
        nominal = VaryingAttack().draw(plant, constraint, 1)
        largest = nominal.members.shape[2]
        least = largest if self.min_nodes is None else self.min_nodes
        least = require_whole("min_nodes", least, 1, largest)
        candidates = []
        for nodes in plant.cheapest_to_steer(constraint):
            if len(nodes) >= least:
                members = np.tile(nodes, (1, plant.frames, 1))
                candidates.append(Instances(self.model, members, plant.steer(members)))
        cheapest = min([*candidates, nominal], key=lambda instances: instances.energies[0])
        return replace(cheapest, nominal=nominal)
