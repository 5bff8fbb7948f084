"""Define what every solver returns, and the kinds of solver: on the device and on the host.

On the device, nodes come first and draws last.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from mcbench.engine.passes import HostStep
from mcbench.ops.arrays import barrier, pick, pytree
from mcbench.ops.top import Top, heaviest

# What a solver can say of a draw.
FLAGS = {
    "unproved": "were not proved optimal, and count with the best set found",
    "unconverged": "had a relaxation that did not converge, and were rounded as it stood",
    "fallback": "had a rounding with no feasible set, and fell back on the best single node",
    "infeasible": "got an infeasible set from the solver, which was passed over",
    "failed": "gave NaN or a failed solve, so the intervals cover either outcome",
}


@dataclass(frozen=True)
class Sets:
    """Holds the heaviest feasible set of each size, for a batch of draws."""

    value: Array  # [sizes, draws], −inf where no set is found
    # From a row of `value` for each draw to [width, draws] positions, with −1 in unused places.
    # It is a function because detectors need the members of one size only.
    members: Callable[[Array], Array]
    settled: Array  # [draws]; False passes the draw on to the next solver
    flags: dict[str, Array] = field(default_factory=dict)  # [draws] each; counted in the results
    ceiling: Array | None = None  # [sizes, draws] what no set passes, settled or not

    def written_out(self) -> "Solution":
        """Return a `Solution` in which the members of every size's set are stored as an array."""
        rows = jnp.broadcast_to(jnp.arange(len(self.value))[:, None], self.value.shape)
        return Solution(self.value, jax.vmap(self.members)(rows), self.flags)


class Solution(NamedTuple):
    """Holds the same answers as `Sets`, with every size's members written out as an array."""

    value: Any  # [sizes, draws]
    members: Any  # [sizes, width, draws]
    flags: dict[str, Any]

    def sets(self, settled: Array | None = None) -> Sets:
        """Convert to `Sets`. By default, every draw counts as settled."""
        settled = jnp.ones(self.value.shape[1], bool) if settled is None else settled

        def members(row: Array) -> Array:
            """Return the nodes of each draw's set for the size in its `row`."""
            return barrier(pick(barrier(self.members), barrier(row)[None, None]))[0]

        return Sets(self.value, members, settled, self.flags)


class DeviceSolver(Protocol):
    """A device solver is a pytree that maps [nodes, draws] weights to `Sets` inside a kernel.

    It promises that each set with a finite value is feasible, and that no draw's answer depends on
    another draw. An exact one settles only the draws that it has proved.
    """

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""

    def __call__(self, weights: Array) -> Sets:
        """Return the heaviest feasible set of each size that it finds, for each draw."""


class AmongHeaviest:
    """This is the base of device solvers that look at the `length` heaviest nodes alone.

    A subclass gives `among`, and promises to settle no draw that another node could change.
    """

    length: int

    def among(self, top: Top) -> Sets:
        """Solve from the heaviest nodes, given that no other weighs more than `top.rest`."""
        raise NotImplementedError

    def __call__(self, weights: Array) -> Sets:
        """Pick the `length` heaviest nodes from all weights, and solve among those."""
        return self.among(heaviest(weights, self.length))


@pytree
class _AsSolved:
    """Passes on a `Solution` from the host as it is."""

    footprint = 0

    def __call__(self, weights: Array, solution: Solution) -> Sets:
        """Return the host's solution as `Sets`, without looking at the weights."""
        return solution.sets()


@dataclass(frozen=True)
class HostSolver:
    """Describes a solver that works in NumPy, outside the kernels.

    `solve` takes [nodes, draws] weights, and gives arrays with the draws last. `finish`, a pytree,
    makes `Sets` of the weights and those arrays inside a kernel.
    """

    solve: Callable[..., Any]
    finish: Any = field(default_factory=_AsSolved)
    block: int = 32  # this and the next two as for a `HostStep`
    parallel: bool = False
    prepare: Callable[[], Any] | None = None
    outputs: int = 0  # about how many numbers `solve` gives for a draw

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        return self.outputs + self.finish.footprint

    def step(self, observe: Callable[..., Any]) -> HostStep:
        """Wrap the solver as a step of the engine.

        `observe` gives the arguments of `solve` as [rows, …, trials], and `finish` gets answers
        shaped alike.
        """
        return HostStep(observe, self._solve_all, self.block, self.parallel, self.prepare)

    def _solve_all(self, seen: Any) -> Any:
        """Flatten a trial's problems into draws, solve them, and shape the answers back."""
        arrays = jax.tree.leaves(seen)
        answers = self.solve(*(array.reshape(len(array), -1) for array in arrays))
        return jax.tree.map(lambda x: x.reshape(x.shape[:-1] + arrays[0].shape[1:]), answers)


# Each solver takes the draws that the one before it left unsettled; the last settles them all.
Cascade = list[DeviceSolver | HostSolver]
