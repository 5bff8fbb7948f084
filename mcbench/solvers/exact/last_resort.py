"""Solve a MILP for each size, which is slow but proves some draws that the search cannot."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mcbench.constraints.family import Family
from mcbench.constraints.milp import Milp
from mcbench.engine.threads import check_stop
from mcbench.solvers.sets import Cascade, HostSolver, Solution


def with_last_resort(cascade: Cascade, family: Family) -> Cascade:
    """Let the cascade's search hand the draws that it cannot prove to a MILP.

    This is for callers with a few draws. In a Monte Carlo run, one such draw could take minutes.
    """
    *quick, search = cascade
    if not isinstance(search, HostSolver):
        return cascade

    def solve(weights: np.ndarray) -> Solution:
        """Search all draws, and retry by a MILP those that stay unproved."""
        solution = search.solve(weights)
        retry_by_milp(solution, family, weights, np.flatnonzero(solution.flags["unproved"]))
        return solution

    return [*quick, replace(search, solve=solve)]


def retry_by_milp(
    solution: Solution, family: Family, weights: Float[np.ndarray, "nodes draws"], draws: np.ndarray
) -> None:
    """Solve the given draws again, and put any better set and the MILP's verdict in `solution`."""
    if not family.constraint.counts_edges:
        return
    value, members, flags = solution
    for draw in draws:
        retried = by_milp(family.milp, family.sizes, weights[:, [draw]])
        better = retried.value[:, 0] > value[:, draw]
        value[better, draw] = retried.value[better, 0]
        members[better, :, draw] = retried.members[better, :, 0]
        flags["unproved"][draw] = retried.flags["unproved"][0]


def by_milp(milp: Milp, sizes: np.ndarray, weights: Float[np.ndarray, "nodes draws"]) -> Solution:
    """Solve each of the sizes for each draw, by one MILP each."""
    largest, draws = milp.constraint.max_nodes, weights.shape[1]
    value = np.full((largest, draws), -np.inf, weights.dtype)
    members = np.full((largest, largest, draws), -1, np.int32)
    unproved = np.zeros(draws, bool)
    for draw, column in enumerate(weights.T):
        for size in sizes:
            check_stop()
            nodes, proved = milp.solve(column, size)
            unproved[draw] |= not proved
            if nodes is not None:
                value[size - 1, draw] = column[nodes].sum()
                members[size - 1, :size, draw] = nodes
    return Solution(value, members, {"unproved": unproved})
