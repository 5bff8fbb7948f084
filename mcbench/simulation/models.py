"""The attack models: what a detector assumes of the outliers, and so the weights it reads."""

from typing import NamedTuple


class AttackModel(NamedTuple):
    name: str
    signed: bool  # one offset everywhere, so a node's weight is its signed sum and not an energy
    each_frame: bool  # each frame has a set of its own


CONSTANT = AttackModel("constant", signed=True, each_frame=False)
VARYING = AttackModel("varying", signed=False, each_frame=False)
MOVING = AttackModel("moving", signed=False, each_frame=True)

MODELS = {model.name: model for model in (CONSTANT, VARYING, MOVING)}
