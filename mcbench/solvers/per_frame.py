"""Run the solvers of several frames, each of which has its own graph, as one solver.

The draws come frame after frame.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.ops.arrays import pytree, static
from mcbench.solvers.sets import DeviceSolver, HostSolver, Sets, Solution

log = logging.getLogger(__name__)

_QUIET_SECONDS = 3.0


def per_frame(solvers: Sequence[DeviceSolver | HostSolver]) -> DeviceSolver | HostSolver:
    """Join the frames' solvers into one, which gives each its own frame's share of the draws.

    They are all on the host or all on the device.
    """
    hosts = [solver for solver in solvers if isinstance(solver, HostSolver)]
    if not hosts:
        return _joined(solvers)
    steps = [host.prepare for host in hosts if host.prepare]
    return replace(
        hosts[0],
        solve=partial(_each_on_host, [host.solve for host in hosts]),
        finish=_joined([host.finish for host in hosts]),
        prepare=cache(partial(_prepare_each, steps)) if steps else None,
    )


def _prepare_each(steps: list[Callable[[], Any]]) -> None:
    """Prepare every frame's solver, and say how long that takes if it is slow."""
    for frame, step in enumerate(steps):
        start = time.monotonic()
        step()
        rest = (time.monotonic() - start) * (len(steps) - frame - 1)
        if frame == 1 and rest > _QUIET_SECONDS:  # the first frame also compiles
            log.info("Preparing the search on each frame's graph takes about %.0f s.", rest)


def _each_on_host(solvers: list[Callable], weights: np.ndarray) -> Any:
    """Split the draws equally among the solvers, and join their answers."""
    parts = np.split(weights, len(solvers), axis=1)
    answers = [solve(part) for solve, part in zip(solvers, parts, strict=True)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *answers)


def _joined(solvers: Sequence[Any]) -> Any:
    """Join the frames' device solvers into one solver.

    Those of one shape are stacked, so that the shape is compiled once.
    """
    if not jax.tree.leaves(solvers):  # they hold nothing of their graphs
        return solvers[0]
    alike = defaultdict(list)
    for frame, solver in enumerate(solvers):
        leaves, structure = jax.tree.flatten(solver)
        alike[structure, tuple(map(np.shape, leaves))].append(frame)
    stacks = [
        jax.tree.map(lambda *leaves: np.stack(leaves), *[solvers[frame] for frame in frames])
        for frames in alike.values()
    ]
    footprint = max(solver.footprint for solver in solvers)
    return _Stacked(stacks, [np.array(frames, np.int32) for frames in alike.values()], footprint)


@pytree
class _Stacked:
    """Runs each stack of solvers in a loop over its frames, and puts the answers back in order."""

    stacks: list[Any]
    frames: list[Any]  # of each stack
    footprint: int = static()

    def __call__(self, weights: Array, *solved: Any) -> Sets:
        """Solve each frame's share of the draws with that frame's solver, and join the sets."""
        order = jnp.concatenate(self.frames)
        lanes = weights.shape[1] // len(order)

        def solve(solver_and_frame: tuple[Any, Array]) -> tuple[Solution, Array]:
            """Run one frame's solver on its draws; return the sets, and which are settled."""
            solver, frame = solver_and_frame
            share = partial(lax.dynamic_slice_in_dim, start_index=frame * lanes, slice_size=lanes)
            sets = solver(*jax.tree.map(partial(share, axis=-1), (weights, *solved)))
            return sets.written_out(), sets.settled

        def side_by_side(*parts: Array) -> Array:
            """Join the stacks' answers along the axis of draws, in the order of the frames."""
            by_frame = jnp.moveaxis(jnp.concatenate(parts)[jnp.argsort(order)], 0, -2)
            return by_frame.reshape(*by_frame.shape[:-2], -1)

        answers = [lax.map(solve, stack) for stack in zip(self.stacks, self.frames, strict=True)]
        solution, settled = jax.tree.map(side_by_side, *answers)
        return replace(solution.sets(), settled=settled)
