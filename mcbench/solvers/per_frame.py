"""One cascade for each frame's own graph, run as one. The draws come frame after frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.ops.arrays import pytree
from mcbench.solvers.sets import Cascade, HostSolver, Sets


def per_frame(cascades: list[Cascade]) -> Cascade:
    """A frame with fewer passes on the device repeats its last."""
    if len(cascades) == 1:
        return cascades[0]
    on_device = [[s for s in cascade if not isinstance(s, HostSolver)] for cascade in cascades]
    depth = max(map(len, on_device))
    joined: Cascade = [
        _Each([own[min(i, len(own) - 1)] for own in on_device]) for i in range(depth)
    ]
    if hosts := [s for cascade in cascades for s in cascade if isinstance(s, HostSolver)]:
        solve = partial(_each_on_host, [host.solve for host in hosts])
        joined.append(HostSolver(solve, _Each([host.finish for host in hosts]), hosts[0].block))
    return joined


def _each_on_host(solvers: list[Callable], weights: np.ndarray) -> Any:
    parts = np.split(weights, len(solvers), axis=1)
    answers = [solve(part) for solve, part in zip(solvers, parts, strict=True)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *answers)


@pytree
class _Each:
    solvers: list[Any]

    @property
    def footprint(self) -> int:
        return max(solver.footprint for solver in self.solvers)

    def __call__(self, weights: Array, *solved: Any) -> Sets:
        inputs = weights, *solved

        def share(frame: int, array: Array) -> Array:
            return jnp.split(array, len(self.solvers), axis=-1)[frame]

        found = [s(*jax.tree.map(partial(share, t), inputs)) for t, s in enumerate(self.solvers)]

        def members(row: Array) -> Array:
            parts = [sets.members(share(t, row)) for t, sets in enumerate(found)]
            width = max(map(len, parts))
            return jnp.hstack(
                [jnp.pad(p, [(0, width - len(p)), (0, 0)], constant_values=-1) for p in parts]
            )

        fields = [(sets.value, sets.settled, sets.flags) for sets in found]
        value, settled, flags = jax.tree.map(
            lambda *arrays: jnp.concatenate(arrays, axis=-1), *fields
        )
        return Sets(value, members, settled, flags)
