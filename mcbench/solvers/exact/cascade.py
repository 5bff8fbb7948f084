"""The exact solver: a quick pass, wider ones for what that cannot prove, and a MILP last."""

import numpy as np

from mcbench.constraints.family import Family
from mcbench.constraints.items import SearchTooLarge
from mcbench.graphs.entries import links_of
from mcbench.solvers.exact.candidates import Classes
from mcbench.solvers.exact.combinations import combinations
from mcbench.solvers.exact.listed import Listed, rare_sets
from mcbench.solvers.exact.search import MAX_NUMBERS, Search
from mcbench.solvers.exact.shortlist import shortlists
from mcbench.solvers.sets import Cascade, HostSolver

# Spare candidates of each class, and steps for each node of a set. A tile takes as long as its
# slowest draw, so a pass first gives up early, and then runs the same kernel for longer.
_PASSES = ((3, 8), (3, 40), (24, 30), (24, 400), (160, 1000))


def exact(family: Family) -> Cascade:
    graph, limits = family.graph, family.limits
    if family.listed is not None:
        return [Listed.of(family.listed), last_resort(family)]
    if limits.max_cut is None and (rare := rare_sets(graph, limits)) is not None:
        return [Listed.of(rare), last_resort(family)]
    classes = Classes.of(family.items, limits)
    links = links_of(graph) if limits.max_cut is None else None
    possible = np.isin(np.arange(1, limits.max_nodes + 1), family.sizes)

    cascade: Cascade = []
    degrees = None if limits.max_degree is None else (graph.degrees, np.int32(limits.max_degree))
    # Under a degree limit, the heaviest nodes hold the answer only if typical nodes fit.
    typical = np.median(graph.degrees) * limits.max_nodes
    if links is not None and (limits.max_degree is None or limits.max_degree >= typical):
        cascade += shortlists(links, degrees, limits, graph.nodes)
    if limits.max_cut is not None or limits.max_degree is not None:
        cascade += combinations(classes, links, limits, possible)
    longest = len(classes.groups) * classes.group
    shortlisted = cascade and links and not degrees  # then the narrow searches would add nothing
    for spare, steps in _PASSES[2:] if shortlisted else _PASSES:
        count = classes.most_in_a_set(limits.max_nodes) + spare
        count = longest if longest <= 2 * count else count
        search = Search.of(classes, links, limits, possible, count, steps)
        if search.numbers <= MAX_NUMBERS:
            cascade.append(search)
    if not cascade:
        raise SearchTooLarge(
            f"With {limits} the exact search needs over {MAX_NUMBERS:,} numbers for one trial. "
            "Lower the limits, or use `relaxed` in place of `exact`."
        )
    return [*cascade, last_resort(family)]


def last_resort(family: Family) -> HostSolver:
    """Ends every exact cascade, even one that never needs it, so that frames' cascades join."""
    # One draw a call: a MILP can take seconds, and a checkpoint cannot fall inside a call.
    return HostSolver(lambda weights: family.milp.best_sets(family.sizes, weights), block=1)
