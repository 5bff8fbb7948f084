"""The class `Attack` states what every attack provides."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jaxtyping import Float, Int

from mcbench.errors import InputError
from mcbench.settings import declared, distinct, setting
from mcbench.simulation.instances import Instances
from mcbench.simulation.models import AttackModel

if TYPE_CHECKING:
    from mcbench.constraints.constraint import Constraint
    from mcbench.graphs.graph import Graph
    from mcbench.own.function import Offers, OwnFunction
    from mcbench.simulation.plant import Plant

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Attack:
    """An attack draws instances: the nodes that it holds in each frame, and what it adds to them.

    Most attacks take random feasible sets, and so a subclass gives only `name`, `model` and
    `outliers`. A subclass promises that:

    - all its randomness comes from the plant, so that a seed gives the same instances;
    - it draws at least one instance, and no more than it is asked for;
    - a set holds no node twice, and is feasible unless `is_aimed` says that the user chose it;
    - its outliers are finite, zero in a set's unused places, and not all zero in any instance;
    - its outliers fit its `model`, since the residuals are drawn by that model's weights;
    - all that changes its instances is a `setting`, and so names the point.
    """

    name: ClassVar[str]
    model: ClassVar[AttackModel]  # that detectors assume, unless told otherwise
    steers: ClassVar[bool] = False  # whether it follows the schedule, and so can react to noise
    saves_energy: ClassVar[bool] = False  # whether it spends less than the nominal strength

    rescale: bool = setting(
        True, "whether each instance is scaled to the strength; false scales all by one factor"
    )

    def __post_init__(self) -> None:
        """Refuse a value of `rescale` that is neither true nor false."""
        if not isinstance(self.rescale, bool):
            raise InputError(f"attack.rescale is {self.rescale!r}; give true or false.")

    @property
    def label(self) -> str:
        """Return the attack's name in the results."""
        return self.name

    @property
    def own_functions(self) -> list[OwnFunction]:
        """Return the user's functions that the attack runs."""
        return []

    @property
    def is_single(self) -> bool:
        """Return whether all its instances would be the same."""
        return self.is_aimed

    @property
    def is_aimed(self) -> bool:
        """Return whether the user chose its nodes, which then need not be a feasible set."""
        return False

    def mount(self, target: Target, count: int) -> MountedAttack:
        """Aim so many instances of the attack at one network. They are drawn on first use."""
        return MountedAttack(self, target, 1 if self.is_single else count)

    def draw(self, plant: Plant, constraint: Constraint, count: int) -> Instances:
        """Draw so many instances, or fewer where they are costly to draw."""
        if self.steers:
            count = min(count, plant.most_to_steer(constraint.max_nodes))
        members = self.members(plant, constraint, count)
        is_uniform = not self.is_aimed and len(members) > 1
        return Instances(self.model, members, self.outliers(plant, members), is_uniform=is_uniform)

    def members(
        self, plant: Plant, constraint: Constraint, count: int
    ) -> Int[np.ndarray, "instances frames size"]:
        """Choose the attacked nodes of each instance and frame, with −1 in unused places."""
        return plant.random_sets(constraint, self.model, count)

    def outliers(
        self, plant: Plant, members: Int[np.ndarray, "instances frames size"]
    ) -> Float[np.ndarray, "instances frames size"]:
        """Return what the attack adds to each of the members, at any scale."""
        raise NotImplementedError

    def identity(self, graph: Graph) -> dict[str, Any]:
        """Return the attack's name and settings as they stand in a point's name."""
        settings = {field.name: getattr(self, field.name) for field in declared(self)}
        return {"attack": self.label} | settings


@dataclass(frozen=True, kw_only=True)
class Aimable(Attack):
    """An aimable attack holds one set in all frames, and the user may choose that set."""

    targets: str | Sequence[Hashable] | None = setting(
        None, "the attacked nodes by name, in place of random sets"
    )

    @property
    def is_aimed(self) -> bool:
        return self.targets is not None

    def members(self, plant: Plant, constraint: Constraint, count: int) -> np.ndarray:
        if self.targets is None:
            return super().members(plant, constraint, count)
        return np.tile(self.target_positions(plant.graph), (count, plant.frames, 1))

    def identity(self, graph: Graph) -> dict[str, Any]:
        if self.targets is None:
            return super().identity(graph)
        names = ", ".join(str(graph.labels[node]) for node in self.target_positions(graph))
        return super().identity(graph) | {"targets": names}

    def target_positions(self, graph: Graph) -> np.ndarray:
        """Find the nodes that `targets` names, and return their positions in ascending order."""
        from mcbench.files.names import require_names

        wanted = distinct("attack.targets", self.targets)
        positions = require_names(wanted, graph.labels, "attack.targets: the graph has no node")
        return np.unique(positions).astype(np.int32)


@dataclass(frozen=True)
class Target:
    """A target holds all that an attack is drawn for."""

    plant: Plant
    constraint: Constraint
    offers: Offers  # to a user's function
    axis: str  # "snr" or "onr": the ratio that is equal in instances of different sizes
    meters: int | None = None  # their number, where an attack may add to a linear measurement's


@dataclass(frozen=True)
class MountedAttack:
    """A mounted attack is an attack on one network, with the instances that it draws there."""

    attack: Attack
    target: Target
    count: int  # of instances that are asked for

    @cached_property
    def instances(self) -> Instances:
        """Draw the instances, and warn if the user has chosen sets that are not feasible."""
        drawn = self._draw()
        if self.attack.is_aimed and drawn.on_meters is None:
            self._warn_of_infeasible_sets(drawn)
        return replace(drawn, rescaled=self.attack.rescale)

    @property
    def identity(self) -> dict[str, Any]:
        """Return the attack's part of the point's name."""
        return self.attack.identity(self.target.plant.graph)

    @property
    def usual_model(self) -> AttackModel | None:
        """Return the model that detectors assume at every strength, or None if that varies."""
        return self.attack.model

    def chosen_model(self, onr: float) -> AttackModel | None:
        """Return the model that suits the attack at this strength, or None if it has its own."""
        return None

    def _draw(self) -> Instances:
        """Draw the attack's instances, and say so if there are fewer than were asked for."""
        drawn = self.attack.draw(self.target.plant, self.target.constraint, self.count)
        if len(drawn) < self.count:
            log.info("Attacks are costly to draw here, so there are only %d.", len(drawn))
        return drawn

    def _warn_of_infeasible_sets(self, drawn: Instances) -> None:
        """Warn if a drawn set breaks the constraint, so that no search can name it whole."""
        graph, constraint = self.target.plant.graph, self.target.constraint
        sets = drawn.sets.reshape(-1, drawn.sets.shape[2])
        if sets.shape[1] > constraint.max_nodes or not constraint.allows(graph, sets).all():
            log.warning(
                "The attack has sets that are not feasible with %s, so no search can name them "
                "whole.",
                constraint,
            )
