"""Run a cascade of solvers on weights that lie on the host."""

from functools import partial
from typing import Any

import numpy as np
from jax import Array
from jaxtyping import Float

from mcbench.engine.devices import Hardware
from mcbench.engine.given import Rows, run_on_arrays
from mcbench.engine.passes import Outcome, Pass
from mcbench.engine.runner import Runner
from mcbench.errors import InputError
from mcbench.ops.arrays import packed, pytree
from mcbench.solvers.sets import Cascade, DeviceSolver, HostSolver, Solution


def solve(
    cascade: Cascade, weights: Float[np.ndarray, "draws nodes"], max_nodes: int, hardware: Hardware
) -> Solution:
    """A solution with the draws first, and with its values summed in float64."""
    if not len(weights):
        return Solution(np.empty((0, max_nodes)), np.empty((0, max_nodes, max_nodes), np.int32), {})
    passes = [_pass(solver, weights.shape[1], max_nodes) for solver in cascade]
    rows = run_on_arrays(Runner(hardware), passes, weights, _normalised, _with_values)
    return Solution(rows.pop("value"), rows.pop("members"), rows)


def _with_values(rows: Rows, weights: np.ndarray) -> Rows:
    members = rows["members"]
    picked = np.take_along_axis(weights, members.reshape(len(weights), -1), 1)
    value = np.einsum("dkm,dkm->dk", picked.reshape(members.shape), members >= 0, dtype=float)
    return rows | {"value": np.where(members[..., 0] >= 0, value, -np.inf)}


def _pass(solver: DeviceSolver | HostSolver, nodes: int, max_nodes: int) -> Pass:
    footprint, tidy = 2 * nodes + solver.footprint, partial(_tidy, max_nodes=max_nodes)
    if isinstance(solver, HostSolver):
        host = solver.step(_Weights())
        return Pass(_WrittenOut(solver.finish), {}, footprint, host, tidy)
    return Pass(_WrittenOut(solver), {}, footprint, tidy=tidy)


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


def _tidy(rows: Rows, max_nodes: int) -> Rows:
    members = packed(rows["members"], max_nodes)
    members[~(rows["value"] > -np.inf)] = -1
    return {name: row for name, row in rows.items() if name != "value"} | {"members": members}


@pytree
class _Weights:
    def __call__(self, weights: Array) -> Array:
        return weights


@pytree
class _WrittenOut:
    solver: Any

    def __call__(self, weights: Array, *solved: Any) -> Outcome:
        sets = self.solver(weights, *solved)
        value, members, flags = sets.written_out()
        return Outcome({}, {}, {"value": value, "members": members, **flags}, sets.settled)
