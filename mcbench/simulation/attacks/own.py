"""A user's own attack is a function from a NumPy generator to [frames, nodes] outliers.

One that asks for H may instead return [frames, meters], which is plain bad data on the meters.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcbench.errors import InputError
from mcbench.own.function import OwnFunction, returned_array
from mcbench.simulation.attacks.attack import Attack, MountedAttack, Target
from mcbench.simulation.instances import Instances
from mcbench.simulation.models import MOVING, VARYING, AttackModel

if TYPE_CHECKING:
    from mcbench.simulation.strongest_model import ModelChoice

_MOST_CELLS = 200_000_000  # frames × nodes, over all instances
_MOST_ATTACKED_CELLS = 5_000_000  # likewise


@dataclass(frozen=True, kw_only=True)
class OwnAttack(Attack):
    """This attack calls a user's function once for each instance."""

    function: OwnFunction

    @property
    def label(self) -> str:
        return self.function.name

    @property
    def own_functions(self) -> list[OwnFunction]:
        return [self.function]

    @property
    def is_single(self) -> bool:
        return False

    @property
    def is_aimed(self) -> bool:
        return True

    def mount(self, target: Target, count: int) -> MountedAttack:
        return _MountedOwnAttack(self, target, count)


class _Cells(NamedTuple):
    """This lists the outliers of one instance that are not zero."""

    frames: np.ndarray
    nodes: np.ndarray
    values: np.ndarray
    columns: int  # of the array that they came from

    def equals(self, other: _Cells) -> bool:
        """Return whether another instance has the same outliers."""
        pairs: list[Any] = list(zip(self, other, strict=True))
        return all(np.array_equal(ours, theirs) for ours, theirs in pairs)


@dataclass(frozen=True)
class _MountedOwnAttack(MountedAttack):
    """A user's attack is known by what it draws, and gets the model that finds it best."""

    attack: OwnAttack

    @property
    def identity(self) -> dict[str, Any]:
        drawn, code_hash = self._called
        added = drawn.on_meters or drawn
        content = hashlib.sha256(added.members.tobytes() + added.outliers.tobytes())
        hashes = {"attack_code_hash": code_hash, "instances_hash": content.hexdigest()[:16]}
        scaling = {"scaled_by": self.target.axis} if self._is_scaled_by_size(drawn) else {}
        where = {"attack_on": "meters"} if drawn.on_meters else {}
        return super().identity | hashes | scaling | where

    @property
    def usual_model(self) -> None:
        return None

    def chosen_model(self, onr: float) -> AttackModel:
        drawn, _ = self._called
        return drawn.model if drawn.on_meters else self._model_choice.at(onr)

    def _draw(self) -> Instances:
        """Return the instances of the user's attack, with the attack model that suits them."""
        drawn, _ = self._called
        if drawn.model == MOVING or drawn.on_meters:
            return drawn
        # Any model can draw the residuals of a set that stays put.
        return replace(drawn, model=self._model_choice.typical())

    @cached_property
    def _model_choice(self) -> ModelChoice:
        """Return the small simulation that tells which attack model finds this attack best."""
        from mcbench.simulation.strongest_model import ModelChoice

        drawn, _ = self._called
        return ModelChoice(drawn, self.target.plant.graph.nodes, self.target.constraint.max_nodes)

    @cached_property
    def _called(self) -> tuple[Instances, str]:
        """Call the function for each instance. Return those, and the fingerprint of its code."""
        function, plant = self.attack.function, self.target.plant
        call = function.bound(self.target.offers)

        def draw(index: int, widths: list[int]) -> _Cells:
            """Call the user's function for the instance with this index, and check its outliers."""
            return self._checked_cells(call, plant.attack_random("own attack", index), widths)

        first, code_hash = function.tried(lambda: draw(0, self._widths))
        fitting = _MOST_CELLS // (plant.frames * first.columns)
        count = min(self.count, fitting, _MOST_ATTACKED_CELLS // len(first.values))
        all_cells = [first, *(draw(index, [first.columns]) for index in range(1, count))]
        if all(first.equals(other) for other in all_cells):
            all_cells = [first]
        drawn = replace(_as_instances(all_cells, plant.frames), rescaled=self.attack.rescale)
        equal_snr = self._is_scaled_by_size(drawn) and self.target.axis == "snr"
        drawn = replace(drawn, equal_snr=equal_snr)
        is_on_nodes = first.columns == plant.graph.nodes
        return drawn if is_on_nodes else Instances.of_bad_data(drawn), code_hash

    @property
    def _widths(self) -> list[int]:
        """Return the number of nodes and, if the function may add to them, that of the meters."""
        nodes, meters = self.target.plant.graph.nodes, self.target.meters
        if meters is None or "H" not in self.attack.function.asked:
            return [nodes]
        if meters == nodes:
            raise InputError(
                f"Attack {self.attack.label!r} asks for H, which is square, so its outliers could "
                "be on the nodes or on the meters. To attack the nodes, bind H with "
                "functools.partial; to attack the meters, add a row of zeros to H."
            )
        return [nodes, meters]

    def _is_scaled_by_size(self, drawn: Instances) -> bool:
        """Return whether the instances differ in size, so that SNR and ONR scale them otherwise."""
        return self.attack.rescale and bool(np.ptp(drawn.cells))

    def _checked_cells(self, call: Callable, rng: np.random.Generator, widths: list[int]) -> _Cells:
        """Call the function once, and refuse outliers that cannot be scaled to a strength."""
        name = self.attack.label
        shapes = [(self.target.plant.frames, width) for width in widths]
        outliers = returned_array(name, call(rng))
        if outliers.shape not in shapes or outliers.dtype.kind not in "biuf":
            wanted = ", or ".join(map(self._spelled, shapes))
            raise InputError(
                f"Attack {name!r} returned {outliers.dtype} of shape {outliers.shape}; return "
                f"numbers of shape {wanted}."
            )
        frames, nodes = np.nonzero(outliers)
        values = outliers[frames, nodes].astype(float)
        if not len(values) or not np.isfinite(values).all():
            raise InputError(
                f"Attack {name!r} returned outliers that are all zero, or not finite, so they "
                "cannot be scaled to a strength. Return finite numbers, at least one of them not "
                "zero."
            )
        if self.attack.rescale:  # instances that differ only in scale are then one and the same
            values /= np.abs(values).max()
        return _Cells(frames, nodes, values, outliers.shape[1])

    def _spelled(self, shape: tuple[int, int]) -> str:
        """Name a shape that the function may return, for a message."""
        columns = "nodes" if shape[1] == self.target.plant.graph.nodes else "meters"
        return f"[frames, {columns}], which is {shape}"


def _as_instances(all_cells: list[_Cells], frames: int) -> Instances:
    """Lay the drawn outliers out on one set each or, where that changes, on one in each frame."""
    unions = [np.unique(cells.nodes) for cells in all_cells]
    widest = [int(np.bincount(cells.frames).max()) for cells in all_cells]
    stays_put = list(map(len, unions)) == widest
    members = np.full((len(all_cells), frames, max(widest)), -1, np.int32)
    outliers = np.zeros(members.shape)
    for index, ((frame, node, value, _), union) in enumerate(zip(all_cells, unions, strict=True)):
        if stays_put:
            members[index, :, : len(union)], place = union, np.searchsorted(union, node)
        else:
            place = np.arange(len(frame)) - np.searchsorted(frame, frame)
            members[index, frame, place] = node
        outliers[index, frame, place] = value
    return Instances(VARYING if stays_put else MOVING, members, outliers)
