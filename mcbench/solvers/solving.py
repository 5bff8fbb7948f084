"""Run a cascade of solvers on weights that lie on the host."""

from typing import Any

import numpy as np
from jax import Array
from jaxtyping import Float, Int

from mcbench.engine.devices import Hardware
from mcbench.engine.given import Rows, run_on_arrays
from mcbench.engine.passes import Outcome, Pass
from mcbench.engine.runner import Runner
from mcbench.errors import InputError
from mcbench.ops.arrays import packed, pytree
from mcbench.solvers.sets import Cascade, DeviceSolver, HostSolver, Solution

SetsBySize = Int[np.ndarray, "draws sizes width"]  # positions, padded with −1


def solve(
    cascade: Cascade, weights: Float[np.ndarray, "draws nodes"], max_nodes: int, hardware: Hardware
) -> Solution:
    """Find each draw's best sets in float32, and return them with their values in float64.

    The answers have the draws first.
    """
    if not len(weights):
        return Solution(np.empty((0, max_nodes)), np.empty((0, max_nodes, max_nodes), np.int32), {})
    passes = [_pass(solver, weights.shape[1]) for solver in cascade]
    rows = run_on_arrays(Runner(hardware), passes, weights, _normalised, _with_values)
    return Solution(rows.pop("value"), rows.pop("members"), rows)


def summed(
    members: SetsBySize, weights: Float[np.ndarray, "draws nodes"]
) -> Float[np.ndarray, "draws sizes"]:
    """Add up the weights of each set in float64. An empty set gets −inf."""
    picked = np.take_along_axis(weights, members.reshape(len(weights), -1), 1)
    picked = np.where(members >= 0, picked.reshape(members.shape), 0)
    return np.where(members[..., 0] >= 0, np.einsum("dkm->dk", picked, dtype=float), -np.inf)


def tidied(value: Float[np.ndarray, "draws sizes"], members: SetsBySize) -> SetsBySize:
    """Put each set's nodes in ascending order, and empty the sets whose value is −inf."""
    members = packed(members, value.shape[1])
    members[~(value > -np.inf)] = -1
    return members


def _pass(solver: DeviceSolver | HostSolver, nodes: int) -> Pass:
    """Wrap a solver as a pass of the engine that keeps every draw's sets."""
    footprint = 2 * nodes + solver.footprint
    if isinstance(solver, HostSolver):
        return Pass(_WrittenOut(solver.finish), {}, footprint, solver.step(_AsGiven()), _tidy)
    return Pass(_WrittenOut(solver), {}, footprint, tidy=_tidy)


def _normalised(weights: np.ndarray) -> np.ndarray:
    """Shift and scale each draw into [−1, 1], as float32. Sets of one size keep their order."""
    low, high = (
        extreme(weights, axis=1, keepdims=True).astype(float) for extreme in (np.min, np.max)
    )
    if not (np.isfinite(low) & np.isfinite(high)).all():
        raise InputError("weights hold NaN or infinity; give finite numbers.")
    shift = np.clip(0, low, high)  # float32 keeps more of weights near zero
    scale = 2.0 ** -np.frexp(np.maximum(high - shift, shift - low))[1].clip(-1000, 1000)
    return np.multiply(weights - shift, scale, out=np.empty(weights.shape, np.float32))


def _tidy(rows: Rows) -> Rows:
    """Tidy the sets of a pass, and drop their values, which are those of the normalised weights."""
    members = tidied(rows["value"], rows["members"])
    return {name: row for name, row in rows.items() if name != "value"} | {"members": members}


def _with_values(rows: Rows, weights: np.ndarray) -> Rows:
    """Add the values that the sets have under the caller's own weights."""
    return rows | {"value": summed(rows["members"], weights)}


@pytree
class _AsGiven:
    """Hands the weights to a solver on the host unchanged."""

    def __call__(self, weights: Array) -> Array:
        """Return the weights unchanged."""
        return weights


@pytree
class _WrittenOut:
    """Runs a solver, and keeps the set of every size as rows of the outcome."""

    solver: Any

    def __call__(self, weights: Array, *solved: Any) -> Outcome:
        """Solve the draws, and return their values, members and flags as an outcome's rows."""
        sets = self.solver(weights, *solved)
        value, members, flags = sets.written_out()
        return Outcome({}, {}, {"value": value, "members": members, **flags}, sets.settled)
