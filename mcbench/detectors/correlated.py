"""Search for the most likely set where the nodes' evidence is correlated.

A set's value is then no sum of weights. So the search starts from the sets that are heaviest by
the nodes' own scores, scores those truly, and improves them by swaps. Nothing is proved.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.graph_aware import merge_problems
from mcbench.detectors.models import Model, model_for
from mcbench.detectors.set_likelihood import SetLikelihood
from mcbench.engine.passes import HostStep
from mcbench.errors import InputError
from mcbench.ops.arrays import Operand, barrier, ints, packed, padded, pytree, rounded_up, static
from mcbench.ops.top import heaviest
from mcbench.simulation.residuals import Residuals
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.feasibility import Found
from mcbench.solvers.sets import HostSolver

POOL = 24  # nodes that may be swapped in
MAX_LISTED = 2048  # a family this short is scored whole
MAX_NODES = 20
_CALL_NUMBERS = 2**20  # of b in one call to the host, so that they stay in the cache


def correlated_search(
    context: Context,
    precision: sparse.csr_array,
    likelihood: SetLikelihood,
    name: str,
    instead: str,
) -> list[Stage]:
    """Prepare the search with `precision` as Q, for the detector `name`.

    Where the search cannot serve, the refusal points to the detector `instead`.
    """
    _require_a_search(context, name, instead)
    family, model = context.family, model_for(context)
    solver, listed = exact(family)[0], _short_list(family)
    on_host = solver if isinstance(solver, HostSolver) else None
    searches = context.model.sets(context.frames)
    start = _Start(likelihood, None if on_host else solver, listed, searches)

    @cache
    def swaps() -> Callable[..., Found]:
        from mcbench.solvers.swaps import Swaps

        return Swaps(family, precision, likelihood.one_offset)

    def improve(seen: _Seen) -> Found:
        starts = seen.starts
        if on_host is not None:
            scores = seen.scores.reshape(len(seen.b), -1)
            members = on_host.solve(scores).members.swapaxes(0, 1)
            starts = [members.reshape(len(members), -1, *seen.b.shape[2:]), *starts]
        return swaps()(seen.b, seen.pool, np.concatenate(starts, axis=1))

    def prepare() -> None:
        swaps()
        if on_host is not None and on_host.prepare is not None:
            on_host.prepare()

    numbers = solver.footprint + 2 * context.max_nodes**3 + family.graph.nodes
    numbers += 0 if listed is None else listed.size * context.frames
    fitting = max(_CALL_NUMBERS // (family.graph.nodes * context.frames), 1)
    host = HostStep(start, improve, 1 << (fitting.bit_length() - 1), parallel=True, prepare=prepare)
    return [Stage(_Decide(likelihood, model), model.problems * numbers, host=host)]


def _require_a_search(context: Context, name: str, instead: str) -> None:
    """Refuse sets that are too large, links that fail, and a constraint that counts no edges."""
    if context.max_nodes > MAX_NODES:
        raise InputError(
            f"`{name}` takes max_nodes up to {MAX_NODES}, not {context.max_nodes}; use `{instead}`."
        )
    if context.frame_families:
        raise InputError(
            f"`{name}` cannot follow links that fail under a moving attack; use `{instead}`."
        )
    context.family.constraint.edge_limit()


def _short_list(family: Family) -> Int[np.ndarray, "max_nodes sets"] | None:
    """Return the sets to score one by one: the whole family or else its items, if they are few.

    They are needed only under a constraint where swaps rarely lead to a feasible set.
    """
    constraint = family.constraint
    if constraint.limited_by_inner_edges:
        return None
    for sets in family.listed, packed(family.items.members, constraint.max_nodes):
        if sets is not None and len(sets) <= MAX_LISTED:
            sets = sets[constraint.allows(family.graph, sets)]
            return ints(padded(sets, rounded_up(len(sets)), -1).T)
    return None


class _Seen(NamedTuple):
    """This is what the swaps start from. Each array ends in the axes [searches, trials]."""

    b: Any  # [nodes, independent columns, …]
    pool: Any  # [POOL or fewer, …]
    starts: list[Any]  # [max_nodes, sets, …] each
    scores: Any  # [nodes, signs, …], if the search on them is left to the host


@pytree
class _Start:
    """This finds, on the device, the sets that the swaps start from and the nodes to swap in."""

    likelihood: SetLikelihood
    solver: Any  # on the device, or None
    listed: Int[Operand, "max_nodes sets"] | None
    searches: int = static()  # in one trial

    def __call__(self, residuals: Residuals) -> _Seen:
        b = self.likelihood.evidence(residuals)
        b, scores = barrier((b, self.likelihood.node_scores(b)))
        pool = heaviest(jnp.abs(scores[:, 0]), min(POOL, len(scores))).index
        starts = []
        if self.solver is not None:
            members = Found.of(self.solver(merge_problems(scores))).members
            starts.append(members.reshape(len(members), -1, b.shape[2]))
        if self.listed is not None:
            starts.append(self.likelihood.best_listed(b, self.listed).members)
        seen = _Seen(b, pool, starts, scores if self.solver is None else None)
        return jax.tree.map(lambda array: array.reshape(*array.shape[:-1], self.searches, -1), seen)


@pytree
class _Decide:
    """This chooses among the best sets of each size that the swaps have found."""

    likelihood: SetLikelihood
    model: Model

    def __call__(self, residuals: Residuals, best: Found) -> Verdict:
        best = self.likelihood.as_weights(jax.tree.map(merge_problems, best))
        verdict = self.model.decide(best.sets({"unproved": jnp.ones(best.value.shape[1], bool)}))
        return self.likelihood.rescored(residuals, verdict)
