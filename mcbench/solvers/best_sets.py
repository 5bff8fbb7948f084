"""`mcbench.best_sets` runs the solvers on the caller's own weights."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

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
from mcbench.ops.arrays import compiling_for, on_cpu
from mcbench.solvers.exact.cascade import exact, on_host
from mcbench.solvers.exact.last_resort import with_last_resort
from mcbench.solvers.relaxed.batched import relaxed
from mcbench.solvers.relaxed.reference import reference
from mcbench.solvers.sets import FLAGS, Cascade, HostSolver, Solution
from mcbench.solvers.solving import solve, summed, tidied
from mcbench.solvers.wide_weights import narrowed, solve_in_float64, too_wide_for_float32

if TYPE_CHECKING:
    import networkx as nx

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

SOLVERS: dict[str, Callable[[Family], Cascade]] = {
    "exact": lambda family: with_last_resort(exact(family, for_gpu=not on_cpu()), family),
    "relaxed": relaxed,
    "reference": reference,
}


class BestSets(NamedTuple):
    """Holds the heaviest feasible set of each size, for each draw of weights."""

    value: np.ndarray  # [draws, max_nodes]; −inf where no set of that size is found
    members: np.ndarray  # [draws, max_nodes, max_nodes] positions, padded with −1
    proved: np.ndarray  # [draws]: every size is proved optimal, or proved to have no set


def _naming_the_limits(function: Function) -> Function:
    """Show the registered constraints' settings in a signature, in place of its `**limits`."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    limits = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in CONSTRAINTS.owners
        if name not in signature.parameters
    ]
    function.__dict__["__signature__"] = signature.replace(parameters=named + limits)
    return function


@public
@_naming_the_limits
def best_sets(
    graph: nx.Graph | Graph,
    weights: ArrayLike,
    max_nodes: int = 5,
    *,
    constraint: str | None = None,
    connected: bool = False,
    solver: str = "exact",
    device: str = "auto",
    **limits: int | None,
) -> BestSets:
    """Find the heaviest feasible set of each size up to `max_nodes`, for each draw of weights.

    Args:
        graph: A networkx graph.
        weights: [draws, nodes] numbers, in the order of `list(graph)`. They may be of any
            magnitude. A weight of −inf keeps its node out of that draw's sets.
        max_nodes: The largest size.
        constraint: The name of a constraint, as in `run`, with its default limits. Without it,
            only the limits that you give apply.
        connected: Short for `constraint="connected"`.
        solver: "exact" proves its sets best. "relaxed" and "reference" relax and round: their sets
            are feasible, and never proved.
        device: "auto", "cpu" or "gpu".
        **limits: The constraint's settings: `max_inner_edges` inside the set, `max_cut` edges that
            leave it, and `max_degree` for the sum of its degrees.

    Returns:
        A named tuple. `value` is [draws, max_nodes], the sum of each set's weights, or −inf where
        no set of that size is found. `members` is [draws, max_nodes, max_nodes], each set's
        positions in `list(graph)`, padded with −1. `proved` is [draws], and says that no feasible
        set is heavier by more than rounding.

    Example:
        >>> import networkx as nx
        >>> best = best_sets(nx.path_graph(4), [[3, 4, 2, -np.inf]], max_nodes=3, max_inner_edges=0)
        >>> best.value.tolist()
        [[4.0, 5.0, -inf]]
        >>> best.members[0, 1].tolist()
        [0, 2, -1]
    """
    require_choice("solver", solver, SOLVERS)
    if not isinstance(graph, Graph):
        graph = from_networkx(graph)
    chosen = implied_constraint(constraint, connected, max_nodes=max_nodes, **limits)
    family, hardware = _family(graph, chosen), Hardware.choose(device)
    weights = np.atleast_2d(weights)
    if weights.dtype.kind not in "biuf" or weights.shape[1:] != (graph.nodes,):
        raise InputError(
            f"weights are {weights.dtype} of shape {weights.shape}; give numbers of shape "
            f"[draws, {graph.nodes}]."
        )
    if not weights.max(initial=0) < np.inf:
        raise InputError("weights hold NaN or +inf; give finite numbers, or -inf to mask a node.")

    value, members, flags = _solve_at_any_range(family, solver, weights, hardware)
    for name, flag in flags.items():
        if name != "fallback" and flag.any():
            log.warning("%s: %d of %d draws %s.", solver, flag.sum(), len(value), FLAGS[name])
    unproved = flags.get("unproved", np.full(len(value), solver != "exact"))
    return BestSets(value, members, ~unproved)


def implied_constraint(
    constraint: str | None = None, connected: bool = False, **limits: int | None
) -> Constraint:
    """Build the named constraint or, without a name, the first that takes the given limits."""
    if connected and constraint not in (None, Connected.name):
        raise InputError(f"Both connected and constraint={constraint} are given; give one of them.")
    if connected:
        constraint = Connected.name
    if constraint is None:
        owners = CONSTRAINTS.owners
        given = [name for name, value in limits.items() if value is not None]
        telling = [name for name in given if Size.name not in owners[name]]
        fitting = [
            choice
            for choice in (Size.name, *CONSTRAINTS.classes)
            if all(choice in owners[name] for name in telling)
        ]
        if not fitting:
            raise InputError(f"Both {' and '.join(telling)} are given; give one of them.")
        constraint = fitting[0]
    return CONSTRAINTS.build(constraint, limits)


def _solve_at_any_range(
    family: Family, solver: str, weights: np.ndarray, hardware: Hardware
) -> Solution:
    """Find each draw's best sets, also where its weights span too wide a range for float32."""
    largest, wide = family.constraint.max_nodes, too_wide_for_float32(weights)
    if not wide.any():
        return solve(_cascade(family, solver, hardware), weights, largest, hardware)
    if solver != "exact":
        stand_ins = weights.astype(float)
        stand_ins[wide] = narrowed(weights[wide], largest)
        _, members, flags = solve(_cascade(family, solver, hardware), stand_ins, largest, hardware)
        value = summed(members, weights)
        return Solution(value, tidied(value, members), flags)

    value = np.empty((len(weights), largest))
    members = np.empty((len(weights), largest, largest), np.int32)
    unproved = np.zeros(len(weights), bool)
    plain = solve(_cascade(family, solver, hardware), weights[~wide], largest, hardware)
    precise = solve_in_float64(_float64_search(family), family, weights[wide])
    for draws, solution in (~wide, plain), (wide, precise):
        value[draws], members[draws] = solution.value, solution.members
        unproved[draws] = solution.flags.get("unproved", False)
    return Solution(value, members, {"unproved": unproved})


# Repeated calls on one graph prepare its solvers once.
_family = lru_cache(maxsize=4)(Family)


@lru_cache(maxsize=4)
def _cascade(family: Family, solver: str, hardware: Hardware) -> Cascade:
    """Build the named solver for a family, once."""
    with compiling_for(hardware.platform):
        return SOLVERS[solver](family)


@lru_cache(maxsize=4)
def _float64_search(family: Family) -> HostSolver:
    """Build the exact search in float64 for a family, once."""
    return on_host(family, dtype=np.float64)
