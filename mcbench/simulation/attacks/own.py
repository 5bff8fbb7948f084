"""A user's own function as an attack: from a NumPy generator to [frames, nodes] outliers."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mcbench.errors import InputError
from mcbench.own.function import Offers, OwnFunction, returned_array
from mcbench.simulation.instances import Instances
from mcbench.simulation.models import MOVING, VARYING

if TYPE_CHECKING:
    from mcbench.simulation.plant import Plant

_MOST_CELLS = 200_000_000  # frames × nodes, over all instances
_MOST_ATTACKED_CELLS = 5_000_000  # likewise


def draw_own(
    function: OwnFunction, offers: Offers, plant: Plant, count: int
) -> tuple[Instances, dict[str, Any]]:
    """The instances, and the hashes of the code and of what it drew, which name the point."""
    call, shape = function.bound(offers), (plant.frames, plant.graph.nodes)

    def draw(index: int) -> tuple[np.ndarray, ...]:
        return _nonzero(function.name, call, plant.attack_random("own attack", index), shape)

    first, code = function.tried(lambda: draw(0))
    count = min(count, _MOST_CELLS // (shape[0] * shape[1]), _MOST_ATTACKED_CELLS // len(first[0]))
    drawn = [first, *map(draw, range(1, count))]
    if all(all(map(np.array_equal, first, other)) for other in drawn):
        drawn = [first]
    instances = _instances(drawn, plant.frames)
    content = hashlib.sha256(instances.members.tobytes() + instances.outliers.tobytes())
    return instances, {"attack_code_hash": code, "instances_hash": content.hexdigest()[:16]}


def _nonzero(
    name: str, call: Callable, rng: np.random.Generator, shape: tuple[int, int]
) -> tuple[np.ndarray, ...]:
    """The frames, nodes and values of the outliers, with the largest scaled to one."""
    outliers = returned_array(name, call(rng))
    if outliers.shape != shape or outliers.dtype.kind not in "biuf":
        raise InputError(
            f"Attack {name!r} returned {outliers.dtype} of shape {outliers.shape}; return numbers "
            f"of shape [frames, nodes], which is {shape}."
        )
    frames, nodes = np.nonzero(outliers)
    values = outliers[frames, nodes].astype(float)
    if not len(values) or not np.isfinite(values).all():
        raise InputError(
            f"Attack {name!r} returned outliers that are all zero, or not finite, so they cannot "
            "be scaled to a strength. Return finite numbers, at least one of them not zero."
        )
    return frames, nodes, values / np.abs(values).max()


def _instances(drawn: list[tuple[np.ndarray, ...]], frames: int) -> Instances:
    """Lay the drawn outliers out on one set each or, where that changes, on one in each frame."""
    unions = [np.unique(nodes) for _, nodes, _ in drawn]
    widest = [int(np.bincount(frame).max()) for frame, _, _ in drawn]
    stays_put = list(map(len, unions)) == widest
    members = np.full((len(drawn), frames, max(widest)), -1, np.int32)
    outliers = np.zeros(members.shape)
    for index, ((frame, node, value), union) in enumerate(zip(drawn, unions, strict=True)):
        if stays_put:
            members[index, :, : len(union)], place = union, np.searchsorted(union, node)
        else:
            place = np.arange(len(frame)) - np.searchsorted(frame, frame)
            members[index, frame, place] = node
        outliers[index, frame, place] = value
    return Instances(VARYING if stays_put else MOVING, members, outliers)
