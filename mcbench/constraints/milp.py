"""Find feasible sets by a mixed-integer programme with one variable a node, which HiGHS solves."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.graphs.graph import Graph

TIME_LIMIT = 10.0  # seconds for one size of one draw
_ATTEMPT_SECONDS = 2.5  # to find any set; HiGHS is deaf to Ctrl-C meanwhile
_OPTIMAL, _INFEASIBLE = 0, 2


@dataclass
class Effort:
    """Tracks the processor time that several searches for a set may still take."""

    seconds: float = 4.0
    ran_out: bool = False


class Milp:
    """Finds the heaviest feasible set of one size, under a constraint that counts edges."""

    def __init__(
        self, graph: Graph, constraint: Constraint, time_limit: float = TIME_LIMIT
    ) -> None:
        """Find the nodes that may be in a feasible set, and keep the time limit for a solve."""
        self.graph, self.constraint, self.time_limit = graph, constraint, time_limit
        self.nodes = np.flatnonzero(constraint.eligible(graph))

    def solve(self, weights: np.ndarray, size: int) -> tuple[np.ndarray | None, bool]:
        """Return the heaviest feasible set of this size that is found, or None, and a flag.

        The flag says whether that answer is proved. A node of weight −inf is left out.
        """
        return self._solve(weights, size, self.time_limit, gap=0)

    def any_set(
        self, weights: np.ndarray, size: int, effort: Effort
    ) -> tuple[np.ndarray | None, bool]:
        """Find any feasible set of this size, quickly, within the time that `effort` has left.

        Return it or None, and whether None proves that there is none.
        """
        limit = _ATTEMPT_SECONDS
        while effort.seconds > 0:
            start = time.thread_time()
            nodes, certain = self._solve(weights, size, limit, gap=1e30)
            worked = time.thread_time() - start
            effort.seconds -= worked
            if nodes is not None or certain:
                return nodes, certain
            if worked > 0.8 * _ATTEMPT_SECONDS:
                break
            limit *= 2  # HiGHS goes by the wall clock, and the machine is busy
        effort.ran_out = True
        return None, False

    def _solve(
        self, weights: np.ndarray, size: int, seconds: float, gap: float
    ) -> tuple[np.ndarray | None, bool]:
        """Seek the heaviest feasible set of this size with HiGHS, for at most `seconds`.

        Return its nodes or None, and whether HiGHS finished: it then has a set within the relative
        `gap` of the best, or has proved that there is none.
        """
        from scipy.optimize import Bounds, LinearConstraint, milp

        count, gain = len(self.nodes), weights[self.nodes].astype(float)
        usable = gain > -np.inf
        if size > usable.sum():
            return None, True
        matrix, upper = self._constraints
        is_node = np.arange(matrix.shape[1]) < count
        # Sets have one size, so a shift is free; the scale puts HiGHS's tolerances below float32's.
        gain = np.where(usable, gain - np.median(gain[usable]), 0)
        cost = np.zeros(len(is_node))
        # The heavy nodes set it, not a few that are masked by huge negative weights.
        cost[:count] = np.minimum(-gain * (1e4 / (gain.max() or -gain.min() or 1)), 1e15)
        result = milp(
            cost,
            integrality=is_node,
            bounds=Bounds(0, np.append(usable, np.ones(len(cost) - count))),
            constraints=[LinearConstraint(matrix, ub=upper), LinearConstraint(is_node, size, size)],
            options={"time_limit": seconds, "mip_rel_gap": gap},
        )
        nodes = None if result.x is None else self.nodes[result.x[:count] > 0.5]
        return nodes, result.status in (_OPTIMAL, _INFEASIBLE)

    @cached_property
    def _constraints(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the matrix A and the bounds b of the programme's constraints, Ax ≤ b.

        Its variables are the eligible nodes, and then the edges between them.
        """
        constraint, count = self.constraint, len(self.nodes)
        inner = sparse.triu(self.graph.adjacency[self.nodes][:, self.nodes]).tocoo()
        select = sparse.eye_array(count, format="csr")
        u, v, edge = select[inner.row], select[inner.col], sparse.eye_array(inner.nnz)
        degree, no_edge = self.graph.degrees[None, self.nodes], np.zeros((1, inner.nnz))
        rows: list[tuple[Any, Any, float]] = [
            (degree, no_edge, np.inf if constraint.max_degree is None else constraint.max_degree)
        ]
        # An edge's variable stands for "both ends are in the set".
        per_degree, per_inner_edge, most = constraint.edge_limit()
        if per_inner_edge > 0:  # the edge costs, so its variable must be held up
            rows.append((u + v, -edge, 1))
        elif per_inner_edge < 0:
            rows += [(-u, edge, 0), (-v, edge, 0)]
        if per_degree or per_inner_edge or most < 0:
            rows.append((per_degree * degree, no_edge + per_inner_edge, most))
        matrix = sparse.block_array([list(map(sparse.coo_array, row[:2])) for row in rows])
        return matrix.tocsr(), np.concatenate([np.full(row[0].shape[0], row[2]) for row in rows])
