"""The attack models say what a detector assumes of the outliers, and so which weights it reads."""

from typing import NamedTuple


class AttackModel(NamedTuple):
    """An attack model says in which ways the outliers are free to differ."""

    name: str
    signed: bool  # one offset everywhere, so a node's weight is its signed sum and not an energy
    each_frame: bool  # each frame has a set of its own
    holds_still: bool  # a node's offset is the same in every frame

    def degrees(self, frames: int) -> int:
        """Return the degrees of freedom of one weight of a clean node."""
        return 1 if self.holds_still or self.each_frame else frames

    def sets(self, frames: int) -> int:
        """Return how many attacked sets a trial has."""
        return frames if self.each_frame else 1

    def degrees_of_set(self, size: int, frames: int) -> int:
        """Return the degrees of freedom of the outliers on a set of this size, over all frames."""
        return 1 if self.signed else size * self.sets(frames) * self.degrees(frames)


CONSTANT = AttackModel("constant", signed=True, each_frame=False, holds_still=True)
STEADY = AttackModel("steady", signed=False, each_frame=False, holds_still=True)
VARYING = AttackModel("varying", signed=False, each_frame=False, holds_still=False)
MOVING = AttackModel("moving", signed=False, each_frame=True, holds_still=False)

# Each model is a special case of the next.
MODELS = {model.name: model for model in (CONSTANT, STEADY, VARYING, MOVING)}
