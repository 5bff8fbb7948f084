"""Run a cascade of solvers on weights that lie on the host."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from mcbench.engine import kernels
from mcbench.engine.devices import Hardware
from mcbench.engine.runner import in_threads, repeat_last
from mcbench.errors import InputError
from mcbench.ops.arrays import packed, pytree
from mcbench.solvers.sets import Cascade, DeviceSolver, HostSolver, Solution


def solve(cascade: Cascade, weights: np.ndarray, max_nodes: int, hardware: Hardware) -> Solution:
    """From [draws, nodes] weights to a solution with the draws first."""
    draws = len(weights)
    result = Solution(
        np.full((draws, max_nodes), -np.inf),
        np.full((draws, max_nodes, max_nodes), -1, np.int32),
        {},
    )
    pending = np.arange(draws)
    for solver in cascade:
        if len(pending):
            pending = _attempt(solver, weights, pending, result, hardware)
    return result


def _attempt(
    solver: DeviceSolver | HostSolver,
    weights: np.ndarray,
    pending: np.ndarray,
    result: Solution,
    hardware: Hardware,
) -> np.ndarray:
    """Write the solver's answers into the result; return the draws that it leaves unsettled."""
    host = solver if isinstance(solver, HostSolver) else None
    block = hardware.untiled(2 * weights.shape[1] + solver.footprint)
    # A few draws get a small kernel; powers of 16 keep the number of kernels low.
    block = min(
        block, host.block if host else 16 ** -(-max(len(pending) - 1, 255).bit_length() // 4)
    )
    stride, threads = block * len(hardware.devices), 1 if host else hardware.batch(0)
    function = hardware.replicate(_WrittenOut(host.finish if host else solver))

    def work(starts: Iterator[int]) -> list[np.ndarray]:
        unsettled = [pending[:0]]
        for start in starts:
            draws = pending[start : start + stride]
            given = weights[draws]
            inputs = [_normalised(given).T]
            inputs += [host.solve(inputs[0])] if host else []
            arguments = function, *jax.tree.map(partial(repeat_last, length=stride), inputs)
            answer = kernels.compiled(hardware, kernels.APPLY, arguments)[0].call(*arguments)
            solution, settled = jax.tree.map(partial(_first, len(draws)), answer)
            _record(result, draws, given, solution)
            unsettled.append(draws[~settled])
        return unsettled

    parts = in_threads(work, range(0, len(pending), stride), threads)
    return np.sort(np.concatenate([draws for part in parts for draws in part]))


def _first(count: int, array: Array) -> np.ndarray:
    return np.asarray(array)[..., :count]


def _normalised(weights: np.ndarray) -> np.ndarray:
    """float32 keeps more of weights near zero, and sets of one size rank alike after a shift."""
    low, high = (
        extreme(weights, axis=1, keepdims=True).astype(float) for extreme in (np.min, np.max)
    )
    if not (np.isfinite(low) & np.isfinite(high)).all():
        raise InputError("weights hold NaN or infinity; give finite numbers.")
    shift = np.clip(0, low, high)
    scale = 2.0 ** -np.frexp(np.maximum(high - shift, shift - low))[1].clip(-1000, 1000)
    return np.multiply(weights - shift, scale, out=np.empty(weights.shape, np.float32))


def _record(result: Solution, draws: np.ndarray, weights: np.ndarray, solution: Solution) -> None:
    found = -np.inf < solution.value.T
    members = packed(np.moveaxis(solution.members, -1, 0), found.shape[1])
    members[~found] = -1
    picked = np.take_along_axis(weights, members.reshape(len(draws), -1), 1).reshape(members.shape)
    value = np.einsum("dkm,dkm->dk", picked, members >= 0, dtype=float)
    result.value[draws], result.members[draws] = np.where(found, value, -np.inf), members
    for name, flag in solution.flags.items():
        result.flags.setdefault(name, np.zeros(len(result.value), bool))[draws] = flag


@pytree
class _WrittenOut:
    solver: Any

    def __call__(self, weights: Array, *solved: Any) -> tuple[Solution, Array]:
        sets = self.solver(weights, *solved)
        return sets.written_out(), sets.settled
