"""The attack models say what a detector assumes of the outliers, and so which weights it reads."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class AttackModel:
    """An attack model says in which ways the outliers are free to differ.

    Under each model a node has a *weight*, and a set's statistic follows from the sum of its
    nodes' weights. This class allows any values on one set, so a weight is a node's energy.
    """

    name: str

    # The search for the heaviest set runs once for each of these signs of the weights.
    signs: ClassVar[tuple[int, ...]] = (1,)
    signed: ClassVar[bool] = False  # whether a weight is a signed sum, and not an energy
    each_frame: ClassVar[bool] = False  # whether each frame has a set of its own
    holds_still: ClassVar[bool] = False  # whether a node's offset is the same in every frame

    def degrees(self, frames: int) -> int:
        """Return the degrees of freedom of one weight of a clean node."""
        return frames

    def sets(self, frames: int) -> int:
        """Return how many attacked sets a trial has."""
        return 1

    def problems(self, frames: int) -> int:
        """Return how many searches for a heaviest set a trial takes."""
        return len(self.signs) * self.sets(frames)

    def degrees_of_set(self, size: Any, frames: int) -> Any:
        """Return the degrees of freedom of the outliers on a set of this size, over all frames."""
        return size * self.sets(frames) * self.degrees(frames)

    def energy(self, statistic: Any) -> Any:
        """Return the outliers' energy that a detector's statistic stands for, in units of σ²."""
        return statistic

    def amplitudes(self, outliers: np.ndarray) -> np.ndarray:
        """Return by how much outliers shift the root of each weight, or the signed weight.

        The outliers are [frames, nodes], and the result is [sets, nodes].
        """
        return np.linalg.norm(outliers, axis=0, keepdims=True)


class _OffsetForEachNode(AttackModel):
    """Each node of one set has a constant offset, so a weight is the square of a node's sum."""

    holds_still = True

    def degrees(self, frames: int) -> int:
        return 1

    def amplitudes(self, outliers: np.ndarray) -> np.ndarray:
        return outliers.sum(axis=0, keepdims=True) / np.sqrt(len(outliers))


class _OneOffset(_OffsetForEachNode):
    """All nodes of one set share one offset, so a weight is a node's sum, with either sign."""

    signs = (1, -1)
    signed = True

    def degrees_of_set(self, size: Any, frames: int) -> Any:
        return np.ones_like(size)

    def energy(self, statistic: Any) -> Any:
        return statistic**2


class _SetInEachFrame(AttackModel):
    """Each frame has a set of its own, so a weight is the square of one reading."""

    each_frame = True

    def degrees(self, frames: int) -> int:
        return 1

    def sets(self, frames: int) -> int:
        return frames

    def amplitudes(self, outliers: np.ndarray) -> np.ndarray:
        return outliers


CONSTANT: AttackModel = _OneOffset("constant")
STEADY: AttackModel = _OffsetForEachNode("steady")
VARYING = AttackModel("varying")
MOVING: AttackModel = _SetInEachFrame("moving")

# Each model is a special case of the next.
MODELS = {model.name: model for model in (CONSTANT, STEADY, VARYING, MOVING)}
