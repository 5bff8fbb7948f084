"""Build the exact solver: quick passes on the device, then a search on the host for the rest."""

import math
from collections.abc import Callable
from functools import cache, partial

import jax
import numpy as np

from mcbench.constraints.decomposition import ConnectedSets
from mcbench.constraints.family import Family
from mcbench.ops.arrays import rounded_up
from mcbench.solvers.exact.combinations import combinations
from mcbench.solvers.exact.listed import Listed
from mcbench.solvers.exact.shortlist import shortlists
from mcbench.solvers.per_frame import per_frame
from mcbench.solvers.sets import Cascade, HostSolver, Solution

_BLOCK = 4096
_FEW_FRAMES = 8  # with more, a quick pass seldom settles all the frames of a trial
_MOST_STATES = 4_000_000  # in the diagrams of all frames, to bound the memory
# A CPU scores so many connected sets, and so many more for each node, quicker than it searches.
_MOST_LISTED, _LISTED_A_NODE = 20_000, 4
_NODES_A_RANK = 8  # drawing one of the heaviest costs about as much as drawing so many nodes
_LEFT_OVER_NODES, _SPARE_DEPTH, _MOST_DEPTH = 50, 4, 128


def exact(family: Family, for_gpu: bool = False) -> Cascade:
    """Return the solvers that together prove the best sets of a family, the quickest first."""
    if _outgrows_its_list(family):
        return [on_host(family)]
    if family.listed is not None:
        return [*Listed.of_each([family.listed])]
    if family.constraint.limited_by_inner_edges:
        return [*shortlists(family, for_gpu), on_host(family)]
    return [*combinations(family), on_host(family)]


def search_depth(family: Family) -> int:
    """Return how many of the heaviest nodes nearly always settle a draw on the host.

    Return 0 where a search among them does not pay.
    """
    constraint = family.constraint
    if not constraint.limited_by_inner_edges or family.diagram is not None:
        return 0
    if constraint.max_degree is None and shortlists(family):
        return 0
    # A draw that is left over costs in proportion to the graph.
    depth = family.ranks_needed(chance=1 - _LEFT_OVER_NODES / family.graph.nodes)
    depth = rounded_up(depth + 2 * max(math.ceil(family.surplus_edges), 0) + _SPARE_DEPTH)
    depth = min(depth, _MOST_DEPTH)
    is_enough = constraint.max_nodes + _SPARE_DEPTH <= _MOST_DEPTH
    return depth if is_enough and _NODES_A_RANK * depth <= family.graph.nodes else 0


def exact_in_each_frame(families: list[Family], for_gpu: bool = False) -> Cascade:
    """Return the exact solvers for draws whose frames each have a family of their own."""
    short = [family for family in families if not _outgrows_its_list(family)]
    lists = [family.listed for family in short if family.listed is not None]
    if len(lists) == len(families):
        return [per_frame(Listed.of_each(lists))]
    search = per_frame([on_host(family, _MOST_STATES // len(families)) for family in families])
    if len(families) > _FEW_FRAMES or not families[0].constraint.limited_by_inner_edges:
        return [search]
    quick = [shortlists(family, for_gpu) for family in families]
    return [*map(per_frame, zip(*quick, strict=False)), search]


def on_host(
    family: Family, most_states: int = _MOST_STATES, dtype: type = np.float32
) -> HostSolver:
    """Return the search that settles every draw, with a proof unless its steps run out.

    It compares weights in `dtype`, and uses the family's diagram if that has few enough states.
    """
    if isinstance(family.decomposition, ConnectedSets):
        counts = family.decomposition.survey.counts
        return compiled_on_demand(partial(_connected_search, family, counts, dtype), family)
    items = family.items

    def build() -> Callable[..., Solution]:
        """Build the search: on the family's decision diagram if it is small, else by branching."""
        if family.diagram is not None and len(family.diagram.node) <= most_states:
            from mcbench.solvers.exact.longest_paths import LongestPaths

            return LongestPaths(family.diagram, dtype)
        from mcbench.solvers.exact.search import BranchAndBound

        return BranchAndBound(family, items, family.sizes, dtype=dtype)

    return compiled_on_demand(build, family)


def _outgrows_its_list(family: Family) -> bool:
    """Tell whether a family is of so many connected sets that a search beats scoring them all."""
    if not isinstance(family.decomposition, ConnectedSets):
        return False
    if jax.default_backend() != "cpu":
        return family.listed is None
    most = _MOST_LISTED + _LISTED_A_NODE * family.graph.nodes
    return bool(family.decomposition.survey.counts.sum() > most)


def _connected_search(family: Family, counts: np.ndarray, dtype: type) -> Callable[..., Solution]:
    """Build the host's search for the heaviest connected set of each size.

    `counts` estimates how many connected sets each size has, and weights are compared in `dtype`.
    """
    from mcbench.solvers.exact.connected_search import ConnectedSearch

    # Ruling a size out takes the list, so that is tried only if the survey missed one.
    sizes = 1 + np.arange(len(counts)) if counts.all() else family.sizes
    return ConnectedSearch(family.graph, family.constraint, sizes, dtype=dtype)


def compiled_on_demand(build: Callable[[], Callable[..., Solution]], family: Family) -> HostSolver:
    """Wrap a search so that nothing is built, and Numba is not loaded, until a draw needs it."""
    prepared = cache(build)
    return HostSolver(
        lambda *given: prepared()(*given),
        block=_BLOCK,
        parallel=True,
        prepare=prepared,
        outputs=family.constraint.max_nodes**2,
    )
