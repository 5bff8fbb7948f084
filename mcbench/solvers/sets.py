"""What every solver returns. On the device, nodes come first and draws last."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.arrays import pick


@dataclass(frozen=True)
class Sets:
    """The heaviest feasible set of each size, for a batch of draws."""

    value: Array  # [sizes, draws], −inf where no set is found
    # From a row of `value` for each draw to [width, draws] positions, with −1 in unused places.
    # It is a function because detectors need the members of one size only.
    members: Callable[[Array], Array]
    settled: Array  # [draws]; False passes the draw on to the next solver
    flags: dict[str, Array] = field(default_factory=dict)  # [draws] each; counted in the results


class Solution(NamedTuple):
    """`Sets` with every size's members written out."""

    value: Any  # [sizes, draws]
    members: Any  # [sizes, width, draws]
    flags: dict[str, Any]

    def sets(self, settled: Array | None = None) -> Sets:
        settled = jnp.ones(self.value.shape[1], bool) if settled is None else settled
        return Sets(
            self.value, lambda row: pick(self.members, row[None, None])[0], settled, self.flags
        )


class DeviceSolver(Protocol):
    """A pytree that maps [nodes, draws] weights to `Sets` inside a kernel."""

    @property
    def footprint(self) -> int:
        """About how many numbers it holds for a draw, beside the weights."""

    def __call__(self, weights: Array) -> Sets: ...


@dataclass(frozen=True)
class HostSolver:
    """Maps [nodes, draws] weights to a `Solution` in NumPy."""

    solve: Callable[[np.ndarray], Solution]


# Each solver takes the draws that the one before it left unsettled; the last settles them all.
Cascade = list[DeviceSolver | HostSolver]
