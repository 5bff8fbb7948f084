"""Branch and bound over each class's heaviest items, for all draws in lock-step.

The items left out are stood in for by wildcards: as heavy as the best of them, in conflict with
nothing. A draw is proved when the search ends and no set with a wildcard beats its winners.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mcbench.arrays import Table, pytree, static
from mcbench.graphs.links import Links
from mcbench.solvers.candidates import Classes
from mcbench.solvers.sets import Sets, Solution
from mcbench.solvers.top import Top, first_maximum

CLOSED = 1 << 13  # more conflicts than any limit allows
_TRIED = 1 << 14  # closes a candidate at one depth only: it may still follow an earlier one


class _Draw(NamedTuple):
    value: Array  # [candidates]
    members: Array  # [width, candidates]
    degree: Array  # [candidates]
    # [budget left, nodes added − 1, candidate]: a bound on adding it and later candidates
    bound: Array
    wild: Array  # [budget left, nodes added − 1]: the best that wildcards alone add


class _State(NamedTuple):
    depth: Array  # −1 when the search is over
    path: Array  # [depth] candidates taken
    totals: Array  # [depth] the value before each step
    used: Array  # [depth, 4] nodes, budget, degree and inner edges, likewise
    conflicts: Array  # [depth, candidates] edges that each would add, or CLOSED
    best: Array  # [sizes]
    winners: Array  # [sizes, depth] candidates
    ceiling: Array  # [sizes] the best set with a wildcard
    steps: Array


@pytree
class Search:
    classes: Classes
    links: Links | None  # under a limit on inner edges
    possible: Table  # [sizes] whether any set of that size is feasible
    max_inner_edges: Table
    max_degree: Table
    max_steps: Table
    count: int = static()  # candidates of each class

    @property
    def footprint(self) -> int:
        bounds = (self.classes.budget + 1) * (len(self.possible) + 1)
        return len(self.classes.members) + (3 * bounds + 64) * self.count * len(self.classes.size)

    def __call__(self, weights: Array) -> Sets:
        top = self.classes.heaviest(weights, self.count)
        # Class by class, and within a class from the heaviest down.
        value, item = (jnp.swapaxes(a, 0, 1).reshape(-1, a.shape[2]) for a in top[:2])
        bound, wild = self._bounds(value, top)
        members = jnp.moveaxis(self.classes.members[item.T], 2, 1)
        draws = _Draw(value.T, members, self.classes.degree[item.T], bound, wild)
        best, winners, settled = jax.vmap(self._search, out_axes=-1)(draws)
        return Solution(best, winners, {}).sets(settled)

    def _bounds(self, value: Array, top: Top) -> tuple[Array, Array]:
        """Knapsack tables that ignore conflicts, filled one size at a time."""
        sizes, budgets = len(self.possible), jnp.arange(self.classes.budget + 1)[:, None]
        kind = jnp.arange(len(value)) // self.count
        size, left = self.classes.size, budgets - self.classes.cost

        def add_size(tables: tuple[Array, Array], total: Array) -> tuple:
            later, wild = tables  # [size, budget, candidate, draws] and [size, budget, draws]
            fits = ((size <= total) & (left >= 0))[..., None]
            row, column = jnp.maximum(total - size, 0), jnp.maximum(left, 0)
            only_wild = jnp.where(fits, top.rest + wild[row, column], -jnp.inf).max(axis=1)
            rest = later[row[kind], column[:, kind], jnp.arange(len(value))]
            bound = jnp.where(fits[:, kind], value + rest, -jnp.inf)
            shifted = jnp.concatenate([bound[:, 1:], only_wild[:, None]], axis=1)
            later = later.at[total].set(lax.cummax(shifted, axis=1, reverse=True))
            return (later, wild.at[total].set(only_wild)), bound

        shape = (sizes + 1, len(budgets))
        empty = jnp.zeros(shape + value.shape), jnp.zeros(shape + value.shape[1:])
        (_, wild), bound = lax.scan(add_size, empty, jnp.arange(1, sizes + 1))
        return bound.transpose(3, 1, 0, 2), wild[1:].T

    def _search(self, draw: _Draw) -> tuple[Array, Array, Array]:
        sizes = len(self.possible)
        start = _State(
            depth=jnp.int32(0),
            path=jnp.zeros(sizes, jnp.int32),
            totals=jnp.zeros(sizes + 1),
            used=jnp.zeros((sizes + 1, 4), jnp.int32),
            conflicts=jnp.zeros((sizes + 1, len(draw.value)), jnp.int16),
            best=jnp.where(self.possible, -jnp.inf, jnp.inf),  # nothing beats an impossible size
            winners=jnp.full((sizes, sizes), -1),
            ceiling=draw.wild[-1],
            steps=jnp.int32(0),
        )
        end = lax.while_loop(
            lambda state: (state.depth >= 0) & (state.steps < self.max_steps),
            lambda state: self._step(draw, state),
            start,
        )
        members = jnp.where(end.winners[:, :, None] >= 0, draw.members.T[end.winners], -1)
        settled = (end.depth < 0) & (end.ceiling <= end.best).all()
        return jnp.where(self.possible, end.best, -jnp.inf), members.reshape(sizes, -1), settled

    def _step(self, draw: _Draw, state: _State) -> _State:
        """Take the most promising open candidate, or step back if there is none."""
        depth, sizes = state.depth, jnp.arange(1, len(self.possible) + 1)
        total, conflicts = state.totals[depth], state.conflicts[depth]
        nodes, spent, degree, inner = state.used[depth]
        to_beat = state.best.at[nodes + sizes - 1].get(mode="fill", fill_value=jnp.inf)
        bound = total + draw.bound[self.classes.budget - spent]
        promise = jnp.where(bound > to_beat[:, None], bound, -jnp.inf).max(axis=0)
        fits = (inner + conflicts <= self.max_inner_edges) & (
            degree + draw.degree <= self.max_degree
        )
        promise, chosen = first_maximum(jnp.where(fits, promise, -jnp.inf))
        descend = promise > -jnp.inf

        kind = chosen // self.count
        adds = (
            self.classes.size[kind],
            self.classes.cost[kind],
            draw.degree[chosen],
            conflicts[chosen],
        )
        used = state.used[depth] + jnp.stack(adds)
        total += draw.value[chosen]
        path = jnp.where(sizes <= depth, state.path, jnp.where(sizes == depth + 1, chosen, -1))
        better = descend & (sizes == used[0]) & (total > state.best)
        wild = total + draw.wild[self.classes.budget - used[1], sizes - used[0] - 1]

        candidate, level = jnp.arange(len(conflicts)), jnp.arange(len(sizes) + 1)[:, None]
        below = (conflicts & ~_TRIED) + self._conflicts(draw, chosen)
        below = jnp.where(candidate > chosen, below, CLOSED)
        stack = jnp.where(
            (level == depth) & (candidate == chosen), conflicts | _TRIED, state.conflicts
        )
        deeper = level == depth + 1
        return _State(
            depth=depth + jnp.where(descend, 1, -1),
            path=path,
            totals=jnp.where(deeper[:, 0], total, state.totals),
            used=jnp.where(deeper, used, state.used),
            conflicts=jnp.where(deeper, jnp.minimum(below, CLOSED).astype(jnp.int16), stack),
            best=jnp.where(better, total, state.best),
            winners=jnp.where(better[:, None], path, state.winners),
            ceiling=jnp.where(
                descend & (sizes > used[0]), jnp.maximum(state.ceiling, wild), state.ceiling
            ),
            steps=state.steps + 1,
        )

    def _conflicts(self, draw: _Draw, chosen: Array) -> Array:
        """For each candidate, the edges that it shares with the chosen one; CLOSED if they overlap."""
        taken = draw.members[:, chosen]
        if self.links is not None:
            return self.links(jnp.maximum(taken[0], 0), jnp.maximum(draw.members[0], 0)).astype(int)
        overlap = jnp.zeros(len(draw.value), bool)
        for node in jnp.where(taken >= 0, taken, -2):
            for row in draw.members:
                overlap |= row == node
        return jnp.where(overlap, CLOSED, 0)
