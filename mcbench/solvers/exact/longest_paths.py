"""Find the heaviest set of each size as a decision diagram's longest path, for many draws."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from llvmlite import ir
from numba import void
from numba.extending import intrinsic

from mcbench.constraints.diagram import COMPLETE, INFEASIBLE, Diagram, levels_of
from mcbench.engine.threads import check_stop
from mcbench.solvers.compiling import compiled, inner, lane_rows, read_only
from mcbench.solvers.sets import Solution

WIDE_LANES = 32  # draws that share each step; two registers halve its overhead
_STEP = np.dtype([(name, np.uint32) for name in ("node", "row", "without", "within", "next")])


class LongestPaths:
    """Solves on the host from a decision diagram, and proves every draw."""

    def __init__(self, diagram: Diagram, dtype: type = np.float32) -> None:
        """Lay out the diagram as tables for the solver, and compile that."""
        self.dtype = dtype
        node, without, within, roots = diagram
        rows = _rows(diagram)
        steps = np.column_stack([node, rows, rows[without], rows[within], without])
        steps = np.ascontiguousarray(steps, np.uint32).view(_STEP).ravel()
        self.tables = diagram, steps, *_chains(diagram)
        self.states, self.rows, self.sizes = len(node), int(rows.max()) + 1, len(roots)
        self(np.zeros((0, 0), np.float32))  # compiles it

    def __call__(self, weights: Float[np.ndarray, "nodes draws"]) -> Solution:
        """Return the heaviest set of each size for each draw, all of them proved."""
        check_stop()
        nodes, draws = weights.shape
        value: np.ndarray = np.empty((self.sizes, draws), self.dtype)
        members = np.empty((self.sizes, self.sizes, draws), np.int32)
        lengths = lane_rows(self.rows, self.dtype, WIDE_LANES)
        skips = lane_rows(self.states, np.uint8, WIDE_LANES)
        lengths[INFEASIBLE], lengths[COMPLETE] = -np.inf, 0
        skips[[INFEASIBLE, COMPLETE]] = 0
        picked = lane_rows(self.sizes, self.dtype, WIDE_LANES)
        work = (
            lane_rows(nodes, self.dtype, WIDE_LANES),
            lengths,
            skips,
            picked,
            np.empty(WIDE_LANES, np.uint32),
        )
        _solve(read_only(weights, self.dtype), self.tables, work, value, members)
        return Solution(value, members, {"unproved": np.zeros(draws, bool)})


def _chains(diagram: Diagram) -> tuple[np.ndarray, np.ndarray]:
    """Tabulate where leaving nodes out leads, and return the tables `starts` and `chains`.

    From a state where a path can land, n nodes left out lead to `chains[starts[state] + n]`.
    """
    reached = landings = np.unique(np.concatenate([diagram.within, diagram.roots]))
    steps = [(np.arange(len(landings)), reached)]
    while (going_on := reached > COMPLETE).any():
        reached = diagram.without[reached[going_on]]
        steps.append((steps[-1][0][going_on], reached))
    owner, chains = map(np.concatenate, zip(*steps, strict=True))
    starts, lengths = np.zeros(len(diagram.node), np.uint32), np.bincount(owner)
    starts[landings] = np.cumsum(lengths) - lengths
    return starts, chains[np.argsort(owner, kind="stable")]


def _rows(diagram: Diagram) -> Int[np.ndarray, " states"]:
    """Assign each state of the diagram a row of the working array, to hold its path's length.

    Rows are used again once their states are done with, so that they stay in the cache.
    """
    states = np.arange(len(diagram.node))
    last_use = states.copy()
    for arcs in (diagram.without, diagram.within):
        np.maximum.at(last_use, arcs, states)
    last_use[[INFEASIBLE, COMPLETE]] = len(states)
    rows, busy_until = np.empty(len(states), np.uint32), states[:0]
    for level in levels_of(diagram):
        new = level
        for arcs in (diagram.without, diagram.within):
            inherits = last_use[arcs[new]] == new
            rows[new[inherits]], new = rows[arcs[new[inherits]]], new[~inherits]
        lacking = len(new) - int((busy_until < level[0]).sum())
        busy_until = np.append(busy_until, np.full(max(lacking, 0), -1))
        rows[new] = np.flatnonzero(busy_until < level[0])[: len(new)]
        busy_until[rows[level]] = last_use[level]
    return rows


@compiled
def _solve(
    weights: np.ndarray, tables: tuple, work: tuple, value: np.ndarray, members: np.ndarray
) -> None:
    """Write each draw's best sets and their weights, as the longest paths through the diagram.

    `skips` tells how many nodes a state's longest path leaves out before it takes one.
    """
    diagram, steps, starts, chains = tables
    tile, lengths, skips, picked, reached = work
    for first in range(0, weights.shape[1], WIDE_LANES):
        lanes, start = np.uint64(min(WIDE_LANES, weights.shape[1] - first)), np.uint64(first)
        for node in range(len(weights)):
            for lane in range(lanes):
                tile[node, lane] = weights[node, start + lane]
        for state in range(np.uint64(COMPLETE + 1), np.uint64(len(steps))):
            step = steps[state]
            rows = step.node, step.row, step.without, step.within, np.uint32(state), step.next
            _choose(tile, lengths, skips, rows)  # type: ignore[call-arg]
        for row in range(len(diagram.roots)):
            for lane in range(lanes):
                reached[lane] = diagram.roots[row]
            for place in range(row + 1):
                for lane in range(lanes):
                    taken = chains[starts[reached[lane]] + skips[reached[lane], lane]]
                    members[row, place, start + lane] = diagram.node[taken]
                    picked[place, lane] = tile[diagram.node[taken], lane]
                    reached[lane] = diagram.within[taken]
            _add_from_the_heaviest(picked, row + 1, lanes)
            for lane in range(lanes):
                value[row, start + lane] = picked[0, lane] if reached[lane] == COMPLETE else -np.inf
            for place in range(row + 1, len(diagram.roots)):
                for lane in range(lanes):
                    members[row, place, start + lane] = -1


@inner
def _add_from_the_heaviest(picked: np.ndarray, count: int, lanes: np.uint64) -> None:
    """Add up the first `count` rows into the first, from the heaviest down.

    A shortlist adds in this order too, so both round alike.
    """
    for place in range(count):
        for later in range(place + 1, count):
            high, low = picked[place], picked[later]
            for lane in range(lanes):
                a, b = high[lane], low[lane]
                high[lane], low[lane] = a if a > b else b, b if a > b else a
    for place in range(1, count):
        for lane in range(lanes):
            picked[0, lane] += picked[place, lane]


@intrinsic
def _choose(typing: Any, tile: Any, lengths: Any, skips: Any, rows: Any) -> Any:
    """Update one state of the diagram in all lanes, with the longer of its two paths.

    One path takes the state's node, and the other leaves it out. It is written in LLVM's vectors,
    because the compiler cannot tell that rows never half overlap.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Write the LLVM vector code that compares the two paths, and stores the longer."""

        def row(argument: int, place: int) -> Any:
            """Return a vector pointer to the argument's row that the index at `place` names."""
            array = context.make_array(signature.args[argument])
            data = array(context, builder, arguments[argument]).data
            vector = ir.VectorType(
                context.get_data_type(signature.args[argument].dtype), WIDE_LANES
            )
            index = builder.zext(builder.extract_value(arguments[3], place), ir.IntType(64))
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])

        weight, length, without, within, skip, next_skip = map(row, (0, 1, 1, 1, 2, 2), range(6))
        left_out = builder.load(without)
        taken = builder.fadd(builder.load(within), builder.load(weight))
        better = builder.fcmp_ordered(">", taken, left_out)
        builder.store(builder.select(better, taken, left_out), length)
        zeros, ones = (
            ir.Constant(ir.VectorType(ir.IntType(8), WIDE_LANES), [n] * WIDE_LANES) for n in (0, 1)
        )
        builder.store(
            builder.select(better, zeros, builder.add(builder.load(next_skip), ones)), skip
        )
        return context.get_dummy_value()

    return void(tile, lengths, skips, rows), emit
