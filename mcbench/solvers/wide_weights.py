"""Solve for weights that float32 cannot hold, as they mask a node with −inf or span too far."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float

from mcbench.constraints.constraint import MAX_SET
from mcbench.constraints.family import Family
from mcbench.engine.devices import cores
from mcbench.engine.threads import in_threads
from mcbench.solvers.exact.last_resort import retry_by_milp
from mcbench.solvers.sets import HostSolver, Solution
from mcbench.solvers.solving import summed, tidied

Weights = Float[np.ndarray, "draws nodes"]

# The smallest difference between two weights that each tells apart, as a share of their range.
_FLOAT32_RESOLUTION, _MILP_RESOLUTION = 2.0**-24, 2.0**-34
_SHRINK = 1 / (2 * MAX_SET)  # a power of two after which no sum or difference overflows
_CHUNK_NUMBERS = 2**16


def too_wide_for_float32(weights: Weights) -> Bool[np.ndarray, " draws"]:
    """Tell for each draw whether it has a weight that is not finite, or two that float32 blurs."""
    wide = np.empty(len(weights), bool)

    def work(chunks: Iterator[slice]) -> None:
        """Mark the draws of these chunks that float32 cannot hold."""
        for chunk in chunks:
            wide[chunk] = _blurred(weights[chunk], _FLOAT32_RESOLUTION)

    in_threads(work, _chunks(weights), cores())
    return wide


def solve_in_float64(search: HostSolver, family: Family, weights: Weights) -> Solution:
    """Run a float64 search of the host on all cores. The answers have the draws first.

    The search only adds and compares, so a huge weight blurs no set but those that hold it.
    """
    draws, largest = len(weights), family.constraint.max_nodes
    value, members = np.empty((draws, largest)), np.empty((draws, largest, largest), np.int32)
    unproved = np.empty(draws, bool)

    def work(chunks: Iterator[slice]) -> None:
        """Search these chunks of draws, retry unproved ones by a MILP, and store the sets."""
        for chunk in chunks:
            shrunk = np.multiply(weights[chunk].T, _SHRINK, dtype=float)
            solution = search.solve(shrunk)
            open_draws = np.flatnonzero(solution.flags["unproved"])
            clear = [draw for draw in open_draws if _milp_resolves(shrunk[:, draw])]
            retry_by_milp(solution, family, shrunk, np.array(clear, int))
            members[chunk] = tidied(solution.value.T, np.moveaxis(solution.members, -1, 0))
            value[chunk] = summed(members[chunk], weights[chunk])
            unproved[chunk] = solution.flags["unproved"]

    if search.prepare is not None:
        search.prepare()
    in_threads(work, _chunks(weights), cores())
    return Solution(value, members, {"unproved": unproved})


def narrowed(weights: Weights, max_nodes: int) -> Weights:
    """Shrink the huge gaps between weights, keeping their order, for a solver that proves nothing.

    A gap stays wide enough to outweigh the typical differences within a whole set.
    """
    order = np.argsort(weights, axis=1)
    ordered = np.multiply(np.take_along_axis(weights, order, axis=1), _SHRINK, dtype=float)
    for row, nodes in zip(ordered, order, strict=True):
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(np.diff(row), nan=0, posinf=np.inf)
        steps = np.sort(gaps[(gaps > 0) & (gaps < np.inf)])
        typical = steps[(len(steps) - 1) // 2] if len(steps) else 1.0
        widest = max_nodes * max(len(steps), 1)
        row[nodes] = np.append(0, np.cumsum(np.minimum(gaps / widest, typical) / typical))
    return ordered


def _blurred(weights: Weights, resolution: float) -> Bool[np.ndarray, " draws"]:
    """Flag the draws with a weight that is not finite, or with two too close to tell apart.

    Too close is unequal, but nearer than `resolution` times the range of the draw's weights.
    """
    ordered = weights.astype(float, order="C")
    ordered.sort(axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        spread, gaps = ordered[:, -1:] - ordered[:, :1], np.diff(ordered, axis=1)
    return ~np.isfinite(spread[:, 0]) | ((gaps > 0) & (gaps < resolution * spread)).any(axis=1)


def _milp_resolves(draw: Float[np.ndarray, " nodes"]) -> bool:
    """Tell whether a MILP's tolerances are fine enough for the weights of the unmasked nodes."""
    return not _blurred(draw[None, draw > -np.inf], _MILP_RESOLUTION)[0]


def _chunks(weights: Weights) -> list[slice]:
    """Split the draws into runs that stay in the cache, but fill a vector's lanes."""
    length = max(_CHUNK_NUMBERS // weights.shape[1], 16)
    return [slice(start, start + length) for start in range(0, len(weights), length)]
