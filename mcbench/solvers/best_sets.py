"""`mcbench.best_sets`: the solvers, on the caller's own weights."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcbench.constraints.connected import Connected
from mcbench.constraints.constraint import Constraint
from mcbench.constraints.family import Family
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.constraints.size import Size
from mcbench.engine.devices import Hardware
from mcbench.errors import InputError, public, require_choice
from mcbench.files.graphs import from_networkx
from mcbench.graphs.graph import Graph
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.exact.last_resort import with_last_resort
from mcbench.solvers.relaxed.batched import relaxed
from mcbench.solvers.relaxed.reference import reference
from mcbench.solvers.sets import FLAGS, Cascade
from mcbench.solvers.solving import solve

if TYPE_CHECKING:
    import networkx as nx

log = logging.getLogger(__name__)

SOLVERS: dict[str, Callable[..., Cascade]] = {
    "exact": lambda family: with_last_resort(exact(family), family),
    "relaxed": relaxed,
    "reference": reference,
}


class BestSets(NamedTuple):
    value: np.ndarray  # [draws, max_nodes]; −inf where no set of that size is found
    members: np.ndarray  # [draws, max_nodes, max_nodes] positions, padded with −1
    proved: np.ndarray  # [draws]: every size is proved optimal, or proved to have no set


@public
def best_sets(
    graph: nx.Graph | Graph,
    weights: ArrayLike,
    max_nodes: int = 5,
    max_inner_edges: int | None = None,
    max_cut: int | None = None,
    max_degree: int | None = None,
    solver: str = "exact",
    device: str = "auto",
    connected: bool = False,
) -> BestSets:
    """For each draw and each size up to `max_nodes`, the heaviest set within the given limits.

    `weights` is [draws, nodes], in the order of `list(graph)`. With `connected`, each set is
    connected. The search compares sets in float32; the values returned are their sums in float64.
    The solvers "relaxed" and "reference" relax and round: their sets are feasible, and never
    proved best.
    """
    require_choice("solver", solver, SOLVERS)
    graph = graph if isinstance(graph, Graph) else from_networkx(graph)
    constraint = implied_constraint(
        connected,
        max_nodes=max_nodes,
        max_inner_edges=max_inner_edges,
        max_cut=max_cut,
        max_degree=max_degree,
    )
    weights = np.atleast_2d(weights)
    if weights.dtype.kind not in "biuf" or weights.shape[1:] != (graph.nodes,):
        raise InputError(
            f"weights are {weights.dtype} of shape {weights.shape}; give numbers of shape "
            f"[draws, {graph.nodes}]."
        )
    cascade = _cascade(graph, constraint, solver, device)
    value, members, flags = solve(cascade, weights, constraint.max_nodes, Hardware.choose(device))
    counts = {name: int(flag.sum()) for name, flag in flags.items() if name != "fallback"}
    for name in filter(counts.get, counts):
        log.warning("%s: %d of %d draws %s.", solver, counts[name], len(value), FLAGS[name])
    unproved = flags.get("unproved", np.full(len(value), solver != "exact"))
    return BestSets(value, members, ~unproved)


def implied_constraint(connected: bool = False, **limits: int | None) -> Constraint:
    """The constraint whose own limit is given."""
    owners = CONSTRAINTS.owners
    own = [name for name, value in limits.items() if value is not None and len(owners[name]) == 1]
    if len(own) > 1:
        raise InputError(f"Both {own[0]} and {own[1]} are given; give one of them.")
    implied = owners[own[0]][0] if own else Size.name
    return CONSTRAINTS.build(Connected.name if connected else implied, limits)


@lru_cache(maxsize=4)
def _cascade(graph: Graph, constraint: Constraint, solver: str, device: str) -> Cascade:
    options = {"device": device} if solver == "relaxed" else {}
    return SOLVERS[solver](Family(graph, constraint), **options)
