"""A MILP for each size: far slower than the search, but it proves some draws that that cannot."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mcbench.constraints.family import Family
from mcbench.constraints.milp import Milp
from mcbench.engine.threads import check_stop
from mcbench.solvers.sets import Cascade, HostSolver, Solution


def with_last_resort(cascade: Cascade, family: Family) -> Cascade:
    """For callers with a few draws. In a Monte Carlo run, one such draw could take minutes."""
    *quick, search = cascade
    if not isinstance(search, HostSolver):
        return cascade

    def solve(weights: np.ndarray) -> Solution:
        value, members, flags = found = search.solve(weights)
        for draw in np.flatnonzero(flags["unproved"]):
            other = by_milp(family.milp, family.sizes, weights[:, [draw]])
            better = other.value[:, 0] > value[:, draw]
            value[better, draw] = other.value[better, 0]
            members[better, :, draw] = other.members[better, :, 0]
            flags["unproved"][draw] = other.flags["unproved"][0]
        return found

    return [*quick, replace(search, solve=solve)]


def by_milp(milp: Milp, sizes: np.ndarray, weights: Float[np.ndarray, "nodes draws"]) -> Solution:
    largest, draws = milp.constraint.max_nodes, weights.shape[1]
    value = np.full((largest, draws), -np.inf, np.float32)
    members = np.full((largest, largest, draws), -1, np.int32)
    unproved = np.zeros(draws, bool)
    for draw, column in enumerate(weights.T):
        for size in sizes:
            check_stop()
            found, proved = milp.solve(column, size)
            unproved[draw] |= not proved
            if found is not None:
                value[size - 1, draw] = column[found].sum()
                members[size - 1, :size, draw] = found
    return Solution(value, members, {"unproved": unproved})
