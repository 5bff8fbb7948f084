"""The exact solver: a quick pass, wider ones for what that cannot prove, and a MILP last."""

import numpy as np
from jaxtyping import Float

from mcbench.constraints.family import Family
from mcbench.constraints.items import SearchTooLarge
from mcbench.constraints.milp import Milp
from mcbench.graphs.entries import adjacency_of
from mcbench.solvers.exact.candidates import Classes
from mcbench.solvers.exact.combinations import combinations
from mcbench.solvers.exact.listed import Listed, rare_sets
from mcbench.solvers.exact.search import MAX_NUMBERS, BranchAndBound
from mcbench.solvers.exact.shortlist import shortlists
from mcbench.solvers.sets import Cascade, HostSolver, Solution

# Spare candidates of each class, and steps for each node of a set. A tile takes as long as its
# slowest draw, so a pass first gives up early, and then runs the same kernel for longer.
_PASSES = ((3, 8), (3, 40), (24, 30), (24, 400), (160, 1000))


def exact(family: Family) -> Cascade:
    graph, constraint = family.graph, family.constraint
    if family.listed is not None:
        return [Listed.of(family.listed), last_resort(family)]
    if constraint.hereditary and (rare := rare_sets(graph, constraint)) is not None:
        return [Listed.of(rare), last_resort(family)]
    classes = Classes.of(family.items, constraint)
    links = adjacency_of(graph) if constraint.hereditary else None
    possible = np.isin(np.arange(1, constraint.max_nodes + 1), family.sizes)

    cascade: Cascade = []
    degrees = (
        None if constraint.max_degree is None else (graph.degrees, np.int32(constraint.max_degree))
    )
    # Under a degree limit, the heaviest nodes hold the answer only if typical nodes fit.
    typical = np.median(graph.degrees) * constraint.max_nodes
    if links is not None and (constraint.max_degree is None or constraint.max_degree >= typical):
        cascade += shortlists(links, degrees, constraint, graph.nodes)
    if not constraint.hereditary or constraint.max_degree is not None:
        cascade += combinations(classes, links, constraint, possible)
    longest = len(classes.groups) * classes.group
    shortlisted = cascade and links and not degrees  # then the narrow searches would add nothing
    for spare, steps in _PASSES[2:] if shortlisted else _PASSES:
        count = classes.most_in_a_set(constraint.max_nodes) + spare
        count = longest if longest <= 2 * count else count
        search = BranchAndBound.of(classes, links, constraint, possible, count, steps)
        if search.numbers <= MAX_NUMBERS:
            cascade.append(search)
    if not cascade:
        raise SearchTooLarge(
            f"With {constraint} the exact search needs over {MAX_NUMBERS:,} numbers for one trial. "
            "Lower the limits, or use `relaxed` in place of `exact`."
        )
    return [*cascade, last_resort(family)]


def last_resort(family: Family) -> HostSolver:
    """Ends every exact cascade, even one that never needs it, so that frames' cascades join."""
    # One draw a call: a MILP can take seconds, and a checkpoint cannot fall inside a call.
    return HostSolver(lambda weights: by_milp(family.milp, family.sizes, weights), block=1)


def by_milp(milp: Milp, sizes: np.ndarray, weights: Float[np.ndarray, "nodes draws"]) -> Solution:
    largest, draws = milp.constraint.max_nodes, weights.shape[1]
    value = np.full((largest, draws), -np.inf, np.float32)
    members = np.full((largest, largest, draws), -1, np.int32)
    unproved = np.zeros(draws, bool)
    for draw, column in enumerate(weights.T):
        for size in sizes:
            found, proved = milp.solve(column, size)
            unproved[draw] |= not proved
            if found is not None:
                value[size - 1, draw] = column[found].sum()
                members[size - 1, :size, draw] = found
    return Solution(value, members, {"unproved": unproved})
