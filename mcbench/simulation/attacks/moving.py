"""The thesis's M.3."""

from dataclasses import dataclass

from mcbench.simulation.attacks.varying import Varying
from mcbench.simulation.models import MOVING


@dataclass(frozen=True, kw_only=True)
class Moving(Varying):
    """The same steering, on a new set in each frame."""

    name = "moving"
    model = MOVING
