"""Search for the most likely set where the nodes' evidence is correlated.

A set's value is then no sum of weights. So the search starts from the sets that are heaviest by
the nodes' own scores, scores those truly, and improves them by swaps. Nothing is proved.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.graph_aware import merge_problems
from mcbench.detectors.models import Model, model_for
from mcbench.detectors.registry import MAX_SWAPPED
from mcbench.detectors.set_likelihood import ListedSets, SetLikelihood
from mcbench.engine.passes import HostStep
from mcbench.errors import InputError
from mcbench.ops.arrays import barrier, packed, pytree, static
from mcbench.ops.top import heaviest
from mcbench.simulation.residuals import Residuals
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.feasibility import Found
from mcbench.solvers.sets import HostSolver

MAX_LISTED = 2048  # a family this short is scored whole
_CALL_NUMBERS = 2**20  # of b in one call to the host, so that they stay in the cache


class SwapEffort(NamedTuple):
    """This says how widely a search looks. The stronger the correlation, the more it needs."""

    pool: int = 24  # nodes that may be swapped in
    clusters: tuple[np.ndarray, ...] = ()  # lists of [sets, size], whose best are further starts
    restarts: int = 0  # further searches from single nodes, and as many from the first list


def correlated_search(
    context: Context, precision: sparse.csr_array, likelihood: SetLikelihood, effort: SwapEffort
) -> list[Stage]:
    """Prepare the search for the likeliest set in correlated noise, which swaps nodes in and out.

    `precision` is the matrix Q, the inverse of the noise's covariance. `require_swaps` tells where
    it serves.
    """
    family, model = context.family, model_for(context)
    short_list = _short_list(family)
    solver = exact(family)[0]
    on_host = solver if isinstance(solver, HostSolver) else None
    start = _Start(
        likelihood,
        None if on_host else solver,
        None if short_list is None else likelihood.listed(short_list, precision),
        [likelihood.listed(sets, precision) for sets in effort.clusters],
        context.max_nodes,
        min(effort.pool, family.graph.nodes),
        effort.restarts,
        context.model.sets(context.frames),
    )

    @cache
    def swaps() -> Callable[..., Found]:
        """Build the local search on first use, so that Numba is loaded only then."""
        from mcbench.solvers.swaps import Swaps

        return Swaps(family, precision, likelihood.one_offset)

    def improve(seen: _Seen) -> Found:
        """Improve each draw's starting sets by swaps, and return the best of each size."""
        starts = seen.starts
        if on_host is not None:
            scores = seen.scores.reshape(len(seen.b), -1)
            members = on_host.solve(scores).members.swapaxes(0, 1)
            starts = [members.reshape(len(members), -1, *seen.b.shape[2:]), *starts]
        best = swaps()(seen.b, seen.pool, np.concatenate(starts, axis=1))
        for members in seen.restarts:
            other = swaps()(seen.b, seen.pool, members)
            is_better = other.value > best.value
            best = jax.tree.map(partial(np.where, is_better), other, best)
        return best

    def prepare() -> None:
        """Compile the searches on the host before the trials are timed."""
        swaps()
        if on_host is not None and on_host.prepare is not None:
            on_host.prepare()

    numbers = solver.footprint + 2 * context.max_nodes**3 + family.graph.nodes
    numbers += sum(clusters.members.size for clusters in start.clusters)
    numbers += 0 if start.listed is None else start.listed.members.size * context.frames
    fitting = max(_CALL_NUMBERS // (family.graph.nodes * context.frames), 1)
    host = HostStep(start, improve, 1 << (fitting.bit_length() - 1), parallel=True, prepare=prepare)
    return [Stage(_Decide(likelihood, model), model.problems * numbers, host=host)]


def listed_search(
    context: Context, precision: sparse.csr_array, likelihood: SetLikelihood, most: int
) -> list[Stage] | None:
    """Prepare the search that scores every feasible set, or return None if there are too many."""
    family, largest = context.family, context.max_nodes
    by_size = [family.all_of_size(size, most) for size in range(1, largest + 1)]
    sets = [packed(part, largest) for part in by_size if part is not None]
    if len(sets) < largest or sum(map(len, sets)) > most:
        return None
    listed = likelihood.listed(np.vstack(sets), precision)
    decide = _AmongListed(_Decide(likelihood, model_for(context), is_proved=True), listed)
    return [Stage(decide, listed.members.size * context.frames)]


def require_swaps(context: Context, name: str, instead: str) -> None:
    """Refuse a context that the search by swaps cannot handle, and suggest `instead`.

    `name` is the detector that was asked for.
    """
    if context.max_nodes > MAX_SWAPPED:
        raise InputError(
            f"`{name}` takes max_nodes up to {MAX_SWAPPED}, not {context.max_nodes}; "
            f"use `{instead}`."
        )
    if context.frame_families:
        raise InputError(
            f"`{name}` cannot follow links that fail under a moving attack; use `{instead}`."
        )
    context.family.constraint.edge_limit()


def _short_list(family: Family) -> Int[np.ndarray, "sets max_nodes"] | None:
    """Return the sets to score one by one: the whole family or else its items, if they are few.

    They are needed only under a constraint where swaps rarely lead to a feasible set.
    """
    constraint = family.constraint
    if constraint.limited_by_inner_edges:
        return None
    for sets in family.listed, packed(family.items.members, constraint.max_nodes):
        if sets is not None and len(sets) <= MAX_LISTED:
            return sets[constraint.allows(family.graph, sets)]
    return None


class _Seen(NamedTuple):
    """This is what the swaps start from. Each array ends in the axes [searches, trials]."""

    b: Any  # [nodes, independent columns, …]
    pool: Any  # [pool, …], the highest-scoring nodes in falling order
    starts: list[Any]  # [max_nodes, sets, …] each
    restarts: list[Any]  # [max_nodes, 1, …] each, for a search of its own
    scores: Any  # [nodes, signs, …], if the search on them is left to the host


@pytree
class _Start:
    """This finds, on the device, the sets that the swaps start from and the nodes to swap in."""

    likelihood: SetLikelihood
    solver: Any  # on the device, or None
    listed: ListedSets | None
    clusters: list[ListedSets]
    max_nodes: int = static()
    pool: int = static()
    restarts: int = static()
    searches: int = static()  # in one trial

    def __call__(self, residuals: Residuals) -> _Seen:
        """Score the nodes, and return the starting sets and the pool of nodes to swap in."""
        b = self.likelihood.evidence(residuals)
        b, scores = barrier((b, self.likelihood.node_scores(b)))
        pool = heaviest(jnp.abs(scores[:, 0]), self.pool).index
        starts = []
        if self.solver is not None:
            members = Found.of(self.solver(merge_problems(scores))).members
            starts.append(members.reshape(len(members), -1, b.shape[2]))
        if self.listed is not None:
            starts.append(self.listed(b).members)
        restarts = [pool[None, 1 : 1 + self.restarts]]
        for clusters in self.clusters:
            alone = jnp.square(b).sum(axis=1) / self.likelihood.diagonal[:, 0]
            leading = clusters.leading(b, alone, self.restarts)
            starts.append(self._widened(leading[:, :1]))
            if clusters is self.clusters[0]:
                restarts.append(leading[:, 1:])
        singly = [
            sets[:, row : row + 1]
            for sets in map(self._widened, restarts)
            for row in range(sets.shape[1])
        ]
        seen = _Seen(b, pool, starts, singly, scores if self.solver is None else None)
        return jax.tree.map(lambda array: array.reshape(*array.shape[:-1], self.searches, -1), seen)

    def _widened(self, members: Array) -> Array:
        """Fill [size, sets, draws] members up to `max_nodes` with −1."""
        spare = [(0, self.max_nodes - len(members)), (0, 0), (0, 0)]
        return jnp.pad(members, spare, constant_values=-1)


@pytree
class _Decide:
    """This chooses among the best sets of each size that a search has found."""

    likelihood: SetLikelihood
    model: Model
    is_proved: bool = static(default=False)

    def __call__(self, residuals: Residuals, best: Found) -> Verdict:
        """Choose each trial's set among the best of each size, and return it as a verdict."""
        best = self.likelihood.as_weights(jax.tree.map(merge_problems, best))
        flags = {} if self.is_proved else {"unproved": jnp.ones(best.value.shape[1], bool)}
        return self.likelihood.rescored(residuals, self.model.decide(best.sets(flags)))


@pytree
class _AmongListed:
    """This scores all the sets of a list on the device, and decides among the best of each size."""

    decide: _Decide
    listed: ListedSets

    def __call__(self, residuals: Residuals) -> Verdict:
        """Score every listed set, and return each trial's verdict."""
        best = self.listed(barrier(self.decide.likelihood.evidence(residuals)))
        return self.decide(residuals, jax.tree.map(lambda array: array[..., None, :], best))
