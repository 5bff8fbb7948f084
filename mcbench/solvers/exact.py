"""The exact solver: a quick pass, wider ones for what that cannot prove, and a MILP last."""

from functools import partial

import numpy as np

from mcbench.graphs.links import links_of
from mcbench.solvers.candidates import Classes
from mcbench.solvers.family import Family
from mcbench.solvers.items import SearchTooLarge
from mcbench.solvers.listed import Listed
from mcbench.solvers.search import CLOSED, Search
from mcbench.solvers.sets import Cascade, HostSolver
from mcbench.solvers.shortlist import Shortlist, spare_nodes

MAX_FOOTPRINT = 50_000_000
# Spare candidates of each class, and steps for each node of a set.
_PASSES = ((3, 40), (24, 400), (160, 4000))


def exact(family: Family) -> Cascade:
    graph, limits = family.graph, family.limits
    if family.listed is not None:
        return [Listed.of(family.listed)]
    classes = Classes.of(family.items, limits)
    links = links_of(graph) if limits.max_cut is None else None
    inner = limits.max_inner_edges if limits.max_inner_edges is not None else CLOSED
    inner = min(inner, CLOSED - 1)

    cascade: Cascade = []
    passes = _PASSES
    spare = spare_nodes(limits.max_nodes)
    if links is not None and limits.max_degree is None and spare is not None:
        cascade.append(Shortlist(links, limits.max_nodes, inner, spare))
        passes = _PASSES[1:]
    longest = len(classes.groups) * classes.group
    for spare, steps in passes:
        search = Search(
            classes,
            links,
            possible=np.isin(np.arange(1, limits.max_nodes + 1), family.sizes),
            max_inner_edges=np.int32(inner),
            max_degree=np.int32(limits.max_degree or 0),
            max_steps=np.int32(steps * limits.max_nodes),
            count=min(classes.most_in_a_set(limits.max_nodes) + spare, longest),
        )
        if search.footprint <= MAX_FOOTPRINT:
            cascade.append(search)
    if not cascade:
        raise SearchTooLarge(
            f"With {limits} the exact search needs over {MAX_FOOTPRINT:,} numbers for one trial. "
            "Lower the limits, or use `relaxed` in place of `exact`."
        )
    return [*cascade, HostSolver(partial(family.milp.best_sets, family.sizes))]
