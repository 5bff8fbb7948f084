"""Improve sets in coloured noise by swapping, adding or dropping one node, a draw at a time.

A set's value is Σ b_Aᵀ (Q_AA)⁻¹ b_A over b's columns, or (Σ b_A)² / Σ Q_AA for one offset. The
values of all its neighbours follow from one inverse of Q_AA, by Schur complements.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.solvers.compiling import compiled, inner, saying_if_it_compiles
from mcbench.solvers.feasibility import Found

ROUNDS = 4


class _SparseRows(NamedTuple):
    """Holds a sparse matrix over the nodes, row by row, in a form that Numba can read."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "_SparseRows":
        """Copy a SciPy CSR matrix into this form, with each row's columns in ascending order."""
        matrix = matrix.sorted_indices()
        starts, columns = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
        return cls(starts, columns, matrix.data.astype(float))


class _SwapTables(NamedTuple):
    """Holds what the swaps read: the precision matrix Q, the graph and the limits."""

    precision: _SparseRows
    adjacency: _SparseRows
    diagonal: np.ndarray
    degrees: np.ndarray
    edge_limit: tuple[int, int, int]
    max_degree: float
    signed: bool


class _SwapSpace(NamedTuple):
    """Holds the working arrays for the set in hand.

    A *slot* is a place in the pool or, after those, in the set.
    """

    slot: np.ndarray  # [nodes]; the last slot stands for every other node
    node: np.ndarray  # [slots]
    b: np.ndarray  # [slots, columns]
    precision: np.ndarray  # [max_nodes, slots] from each member
    links: np.ndarray  # likewise
    touching: np.ndarray  # [slots] edges to the set
    inverse: np.ndarray  # [max_nodes, max_nodes] of Q_AA
    fit: np.ndarray  # [max_nodes, columns] that inverse times b_A
    row_sums: np.ndarray  # [max_nodes] of Q_AA
    share: np.ndarray  # [max_nodes] that inverse times a newcomer's column of Q
    rest: np.ndarray  # [columns] the newcomer's b, less what the set explains
    changed: np.ndarray  # [max_nodes] for each size, since its neighbours were last tried
    round_sets: np.ndarray  # [max_nodes, max_nodes]


class Swaps:
    """Improves sets by local search, bringing in nodes from each draw's pool."""

    def __init__(self, family: Family, precision: sparse.csr_array, signed: bool) -> None:
        """Lay out the precision matrix, the graph and the limits for the search.

        `signed` says that all nodes of an attacked set share one offset.
        """
        graph, constraint = family.graph, family.constraint
        per_degree, per_inner_edge, most = constraint.edge_limit()
        self.max_nodes = constraint.max_nodes
        self.problem = _SwapTables(
            _SparseRows.of(precision),
            _SparseRows.of(graph.adjacency),
            precision.diagonal().astype(float),
            graph.degrees.astype(float),
            (int(per_degree), int(per_inner_edge), int(most)),
            float(np.inf if constraint.max_degree is None else constraint.max_degree),
            bool(signed),
        )
        nothing = np.zeros((1, 1, 0))
        with saying_if_it_compiles("Compiling the swaps takes about 3 s, once for all runs."):
            self(nothing, nothing[0], nothing)

    def __call__(
        self,
        b: Float[np.ndarray, "nodes columns ..."],
        pool: Int[np.ndarray, "pool ..."],
        starts: Int[np.ndarray, "max_nodes sets ..."],
    ) -> Found:
        """Improve the feasible sets `starts` by swaps, and return the best found of each size.

        `b` holds the nodes' evidence, and `pool` the nodes that may be swapped in.
        """
        shape, largest, columns = b.shape[2:], self.max_nodes, b.shape[1]
        draws, slots = int(np.prod(shape)), len(pool) + largest + 1
        space = _SwapSpace(
            slot=np.full(len(b), slots - 1, np.uint8),
            node=np.empty(slots, np.int32),
            b=np.empty((slots, columns)),
            precision=np.empty((largest, slots)),
            links=np.empty((largest, slots)),
            touching=np.empty(slots),
            inverse=np.empty((largest, largest)),
            fit=np.empty((largest, columns)),
            row_sums=np.empty(largest),
            share=np.empty(largest),
            rest=np.empty(columns),
            changed=np.empty(largest, bool),
            round_sets=np.empty((largest, largest), np.int32),
        )
        value = np.full((draws, largest), -np.inf)
        members = np.full((draws, largest, largest), -1, np.int32)
        _improve(
            self.problem,
            space,
            np.array(b.reshape(len(b), columns, draws), np.float32, order="C"),
            np.array(pool.reshape(len(pool), draws).T, np.int32, order="C"),
            np.array(starts.reshape(*starts.shape[:2], draws).T, np.int32, order="C"),
            (value, members),
        )
        if self.problem.signed:
            np.sqrt(value, out=value, where=value > 0)
        draws_last: Any = value.T.astype(np.float32), members.T
        return Found(*(array.reshape(*array.shape[:-1], *shape) for array in draws_last))


@compiled
def _improve(
    problem: _SwapTables,
    space: _SwapSpace,
    b: np.ndarray,
    pool: np.ndarray,
    starts: np.ndarray,
    answers: tuple,
) -> None:
    """Search each draw locally from its starting sets, and write the best sets into `answers`.

    For a few rounds, it tries the sets that are one swap away from the best so far.
    """
    largest, first = len(space.changed), pool.shape[1]
    for draw in range(len(pool)):
        best = answers[0][draw], answers[1][draw]
        for slot in range(first):
            _put(space, slot, pool[draw, slot], b, draw)
        for row in range(largest):
            space.changed[row] = False
        for round_ in range(ROUNDS + 1):
            sets = starts[draw]
            if round_:
                sets = space.round_sets[: _take_changed(space, best, round_)]
            for members in sets:
                size = 0
                for node in members:
                    if node >= 0:
                        _put(space, first + size, node, b, draw)
                        size += 1
                _look_around(problem, space, first, size, round_ > 0, best)
                for slot in range(first, first + size):
                    space.slot[space.node[slot]] = len(space.node) - 1
                for slot in range(first):
                    space.slot[np.uint32(space.node[slot])] = slot
        for slot in range(first):
            space.slot[space.node[slot]] = len(space.node) - 1


@inner
def _put(space: _SwapSpace, slot: int, node: int, b: np.ndarray, draw: int) -> None:
    """Load a node and its values of `b` for this draw into a slot of the working arrays."""
    space.slot[node], space.node[slot] = slot, node
    for column in range(b.shape[1]):
        space.b[slot, column] = b[node, column, draw]


@inner
def _take_changed(space: _SwapSpace, best: tuple, round_: int) -> int:
    """Queue for this round the best sets that have changed, and return how many they are.

    A size that has no set yet starts from the empty one.
    """
    (value, members), count = best, 0
    for row in range(len(value)):
        if space.changed[row] or (round_ == 1 and value[row] == -np.inf):
            for place in range(len(value)):
                space.round_sets[count, place] = members[row, place]
            count += 1
        space.changed[row] = False
    return count


@inner
def _look_around(
    problem: _SwapTables, space: _SwapSpace, first: int, size: int, neighbours: bool, best: tuple
) -> None:
    """Score the current set, or else those one move away, and update `best` with any better.

    A neighbour has a newcomer, lacks a member, or both. Dropping the member `size` drops none.
    """
    counts = _read_members(problem, space, first, size)
    total, norm = _sums(space, first, size) if problem.signed else (_fit(space, first, size), 1.0)

    # The slot `first` stands for no newcomer.
    for new in range(0 if neighbours else first, first + 1):
        comes, explained, pivot = new < first, False, 0.0
        if comes and space.slot[space.node[new]] != new:
            continue
        for old in range(0 if neighbours else size, size + 1):
            goes = old < size
            move = new if comes else -1, old if goes else -1
            row = size + int(comes) - int(goes) - 1
            if not (0 <= row < len(space.changed) and _allows(problem, space, first, move, counts)):
                continue
            if comes and not explained:
                pivot, explained = _explain(problem, space, size, new), True
            if problem.signed:
                value = _offset_value(space, first, move, total, norm + pivot)
            else:
                value = _free_value(space, move, total, pivot)
            if value > best[0][row] * (1 + 1e-9):  # else rounding would find one set again
                best[0][row], space.changed[row] = value, True
                _write_out(space, first, size, move, best[1][row])


@inner
def _spread(matrix: _SparseRows, space: _SwapSpace, node: int, by_slot: np.ndarray) -> None:
    """Copy a node's row of a sparse matrix into `by_slot`, for the nodes now in the search."""
    for slot in range(len(by_slot)):
        by_slot[slot] = 0
    for entry in range(matrix.starts[node], matrix.starts[node + 1]):
        by_slot[space.slot[matrix.columns[entry]]] = matrix.values[entry]


@inner
def _read_members(
    problem: _SwapTables, space: _SwapSpace, first: int, size: int
) -> tuple[float, float]:
    """Load the rows of the precision matrix and of the graph for the current set's members.

    Return the set's degree and inner edges.
    """
    for slot in range(len(space.touching)):
        space.touching[slot] = 0
    for member in range(size):
        node = space.node[first + member]
        start, end = problem.precision.starts[node], problem.precision.starts[node + 1]
        if end - start == len(space.slot):  # a full row is quicker looked up than run through
            row = problem.precision.values[start:end]
            for slot in range(first + size):
                space.precision[member, slot] = row[space.node[slot]]
        else:
            _spread(problem.precision, space, node, space.precision[member])
        _spread(problem.adjacency, space, node, space.links[member])
        for slot in range(len(space.touching)):
            space.touching[slot] += space.links[member, slot]
    degree = inner_edges = 0.0
    for slot in range(first, first + size):
        degree += problem.degrees[space.node[slot]]
        inner_edges += space.touching[slot] / 2
    return degree, inner_edges


@inner
def _allows(
    problem: _SwapTables, space: _SwapSpace, first: int, move: tuple, counts: tuple
) -> bool:
    """Tell whether the current set stays feasible after a move (newcomer, leaver).

    `counts` holds its total degree and its inner edges before the move.
    """
    (new, old), (degree, inner_edges) = move, counts
    if new >= 0:
        degree += problem.degrees[space.node[new]]
        inner_edges += space.touching[new]
    if old >= 0:
        degree -= problem.degrees[space.node[first + old]]
        inner_edges -= space.touching[first + old] + (space.links[old, new] if new >= 0 else 0)
    per_degree, per_inner_edge, most = problem.edge_limit
    return (
        per_degree * degree + per_inner_edge * inner_edges <= most and degree <= problem.max_degree
    )


@inner
def _sums(space: _SwapSpace, first: int, size: int) -> tuple[float, float]:
    """Return the sum of b, and that of the precision matrix Q, over the current set's nodes.

    Q's row sums over the set are kept in `space`.
    """
    total = norm = 0.0
    for member in range(size):
        space.row_sums[member] = 0
        for other in range(size):
            space.row_sums[member] += space.precision[member, first + other]
        total, norm = total + space.b[first + member, 0], norm + space.row_sums[member]
    return total, norm


@inner
def _fit(space: _SwapSpace, first: int, size: int) -> float:
    """Fit free outliers to the current set, and return the energy that they explain.

    The inverse of the set's block of the precision matrix, by Gauss–Jordan, is kept in `space`.
    """
    inverse, total = space.inverse, 0.0
    for row in range(size):
        for column in range(size):
            inverse[row, column] = space.precision[row, first + column]
    for step in range(size):
        scale, inverse[step, step] = 1 / inverse[step, step], 1
        for column in range(size):
            inverse[step, column] *= scale
        for row in range(size):
            if row != step:
                factor, inverse[row, step] = inverse[row, step], 0
                for column in range(size):
                    inverse[row, column] -= factor * inverse[step, column]
    for row in range(size):
        for column in range(len(space.rest)):
            fit = 0.0
            for other in range(size):
                fit += inverse[row, other] * space.b[first + other, column]
            space.fit[row, column] = fit
            total += fit * space.b[first + row, column]
    return total


@inner
def _explain(problem: _SwapTables, space: _SwapSpace, size: int, new: int) -> float:
    """Work out what adding the node in slot `new` to the current set would change.

    Return its Schur complement in the precision matrix Q, and keep in `space` the part of its b
    that the set leaves unexplained. For one offset, return what the newcomer adds to Σ Q_AA.
    """
    pivot = np.float64(problem.diagonal[space.node[new]])
    if problem.signed:
        for member in range(size):
            pivot += 2 * space.precision[member, new]
        return pivot
    for member in range(size):
        share = 0.0
        for other in range(size):
            share += space.inverse[member, other] * space.precision[other, new]
        space.share[member] = share
        pivot -= share * space.precision[member, new]
    for column in range(len(space.rest)):
        rest = space.b[new, column]
        for member in range(size):
            rest -= space.precision[member, new] * space.fit[member, column]
        space.rest[column] = rest
    return pivot


@inner
def _offset_value(space: _SwapSpace, first: int, move: tuple, total: float, norm: float) -> float:
    """Return the set's score after a move, for an attack with one offset on all its nodes.

    A move is (newcomer, leaver), with −1 for none.
    """
    new, old = move
    if new >= 0:
        total += space.b[new, 0]
    if old >= 0:
        total -= space.b[first + old, 0]
        norm += space.precision[old, first + old] - 2 * space.row_sums[old]
        norm -= 2 * space.precision[old, new] if new >= 0 else 0.0
    return total * total / norm


@inner
def _free_value(space: _SwapSpace, move: tuple, total: float, pivot: float) -> float:
    """Return the set's score after a move, for an attack with a free outlier on each node.

    A move is (newcomer, leaver), with −1 for none.
    """
    new, old = move
    scale = 1 / space.inverse[old, old] if old >= 0 else 0.0
    share = space.share[old] if old >= 0 and new >= 0 else 0.0
    lost = gained = 0.0
    for column in range(len(space.rest)):
        freed = space.fit[old, column] if old >= 0 else 0.0
        rest = space.rest[column] + share * scale * freed
        lost, gained = lost + freed * freed, gained + rest * rest
    return total - lost * scale + (gained / (pivot + share * share * scale) if new >= 0 else 0.0)


@inner
def _write_out(space: _SwapSpace, first: int, size: int, move: tuple, members: np.ndarray) -> None:
    """Write the nodes that the set in hand has after a move into `members`."""
    (new, old), count = move, 0
    for member in range(size):
        if member != old:
            members[count] = space.node[first + member]
            count += 1
    if new >= 0:
        members[count] = space.node[new]
