"""This module lists the kinds of event."""

from enum import IntEnum

import numpy as np


class Kind(IntEnum):
    """A kind is the simplest account of an alarm."""

    NONE = 0
    OFFSET = 1  # readings stay to one side of their prediction
    NOISE = 2  # they swing about it: oscillation, raised noise or a spike
    DRIFT = 3  # they have left their normal range, with no jump
    RELATION = 4  # they do not fit those of the other sensors
    STUCK = 5
    DEAD = 6
    FROZEN = 7


KIND_NAMES = np.array(["", *(kind.name.lower() for kind in list(Kind)[1:])], object)
