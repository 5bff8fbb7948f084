"""The exact solver: quick passes on the device, and a search on the host for what they leave."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mcbench.constraints.family import Family
from mcbench.solvers.exact.combinations import combinations
from mcbench.solvers.exact.listed import Listed
from mcbench.solvers.exact.shortlist import shortlists
from mcbench.solvers.per_frame import per_frame
from mcbench.solvers.sets import Cascade, HostSolver, Solution

_BLOCK = 4096


def exact(family: Family) -> Cascade:
    if family.listed is not None:
        return [*Listed.of_each([family.listed])]
    quick = shortlists(family) if family.constraint.hereditary else combinations(family)
    return [*quick, on_host(family)]


def exact_in_each_frame(families: list[Family]) -> Cascade:
    """Quick passes would seldom settle all the frames of a trial."""
    lists = [family.listed for family in families if family.listed is not None]
    if len(lists) == len(families):
        return [per_frame(Listed.of_each(lists))]
    return [per_frame([on_host(family) for family in families])]


def on_host(family: Family) -> HostSolver:
    """It settles every draw, with a proof unless its budget runs out."""
    items = family.items

    def build() -> Callable[[np.ndarray], Solution]:
        if family.diagram is not None:
            from mcbench.solvers.exact.longest_paths import LongestPaths

            return LongestPaths(family.diagram)
        from mcbench.solvers.exact.search import BranchAndBound

        return BranchAndBound(family, items, family.sizes)

    return compiled_on_demand(build, family)


def compiled_on_demand(
    build: Callable[[], Callable[[np.ndarray], Solution]], family: Family
) -> HostSolver:
    """Nothing is built, and Numba is not loaded, until a draw needs it."""

    @cache
    def prepared() -> Callable[[np.ndarray], Solution]:
        solve = build()
        solve(np.zeros((family.graph.nodes, 0), np.float32))
        return solve

    return HostSolver(
        lambda weights: prepared()(weights),
        block=_BLOCK,
        parallel=True,
        prepare=prepared,
        outputs=family.constraint.max_nodes**2,
    )
