"""Branch and bound over each class's heaviest items, for all draws in lock-step.

The items left out are stood in for by wildcards: as heavy as the best of them, in conflict with
nothing. A draw is proved when the search ends and no set with a wildcard beats its winners.

Candidates are ordered by their heaviest node, their leader. Those with one leader overlap, so the
bounds take one of them at most: otherwise one heavy node would be counted many times.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool

from mcbench.constraints.constraint import Constraint
from mcbench.graphs.entries import Adjacency
from mcbench.ops.arrays import Operand, Scalar, pick, pytree, static, take
from mcbench.ops.top import Top, first_maximum
from mcbench.solvers.exact.candidates import Classes
from mcbench.solvers.sets import Sets, Solution

CLOSED = 1 << 13  # more conflicts than any limit allows
_TRIED = 1 << 14  # closes a candidate at one depth only: it may still follow an earlier one
MAX_NUMBERS = 50_000_000


class _Candidates(NamedTuple):
    value: Array  # [candidates]
    members: Array  # [width, candidates]
    cost: Array  # [3, candidates] nodes, budget and degree
    following: Array  # [candidates] the first candidate with a later leader


class _Bounds(NamedTuple):
    taking: Array  # [budget, nodes − 1, c] the most that candidate c and later ones can add
    wild: Array  # [budget, nodes − 1] the most that wildcards alone can
    rest: Array  # the heaviest wildcard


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
class BranchAndBound:
    classes: Classes
    links: Adjacency | None  # under a limit on inner edges
    possible: Bool[Operand, " sizes"]  # whether any set of that size is feasible
    max_inner_edges: Scalar
    max_degree: Scalar
    max_steps: Scalar
    count: int = static()  # candidates of each class
    patient: bool = static()  # it runs long, on the few draws that need it

    @classmethod
    def of(
        cls,
        classes: Classes,
        links: Adjacency | None,
        constraint: Constraint,
        possible: np.ndarray,
        count: int,
        steps_a_node: int,
    ) -> "BranchAndBound":
        numbers = (
            constraint.most_inner_edges,
            constraint.max_degree or 0,
            steps_a_node * constraint.max_nodes,
        )
        inner, degree, steps = np.array(numbers, np.int32)
        return cls(classes, links, possible, inner, degree, steps, count, steps_a_node > 100)

    @property
    def numbers(self) -> int:
        """About how many a draw holds."""
        bounds = (self.classes.budget + 1) * (len(self.possible) + 1)
        return len(self.classes.members) + (3 * bounds + 64) * self.count * len(self.classes.size)

    @property
    def footprint(self) -> int:
        """A patient search asks for narrow tiles: each place in one costs as its slowest does."""
        return self.numbers * (16 if self.patient else 1)

    def __call__(self, weights: Array) -> Sets:
        top = self.classes.heaviest(weights, self.count)
        draw = jax.vmap(self._solve, in_axes=-1, out_axes=-1)
        best, winners, settled = draw(weights, top)
        return Solution(best, winners, {}).sets(settled)

    def _solve(self, weights: Array, top: Top) -> tuple[Array, Array, Array]:
        candidates = self._ordered(weights, top)
        return self._search(candidates, self._bounds(candidates, top.rest))

    def _ordered(self, weights: Array, top: Top) -> _Candidates:
        value, item = top.value.ravel(), top.index.ravel()
        members = self.classes.members[item].T
        heavy, row = first_maximum(jnp.where(members >= 0, weights[members], -jnp.inf))
        leader, place = pick(members, row[None])[0], jnp.arange(len(item))
        _, leader, order = lax.sort((-heavy, leader, place), num_keys=2, is_stable=False)
        last_of_leader = jnp.diff(leader, append=-2) != 0
        following = lax.cummin(jnp.where(last_of_leader, place + 1, len(item)), reverse=True)
        kind = order % len(self.classes.size)
        cost = self.classes.size[kind], self.classes.cost[kind], self.classes.degree[item[order]]
        return _Candidates(value[order], members[:, order], jnp.stack(cost), following)

    def _bounds(self, candidates: _Candidates, rest: Array) -> _Bounds:
        """Knapsack tables, filled one size at a time."""
        sizes, budgets = len(self.possible), jnp.arange(self.classes.budget + 1)[:, None]
        columns = len(candidates.value) + 1

        def add_size(later: Array, total: Array) -> tuple[Array, Array]:
            """later[nodes, budget, c] is the most from c on; the last column is the wildcards'."""

            def taking(value: Array, size: Operand, cost: Operand, then: Array | int) -> Array:
                fits = (size <= total) & (cost <= budgets)
                cell = ((total - size) * len(budgets) + budgets - cost) * columns + then
                after = take(later.ravel(), jnp.where(fits, cell, 0))
                return jnp.where(fits, value + after, -jnp.inf)

            size, cost, _ = candidates.cost
            wild = taking(rest, self.classes.size, self.classes.cost, columns - 1)
            bound = taking(candidates.value, size, cost, candidates.following)
            both = jnp.concatenate([bound, wild.max(axis=1, keepdims=True)], axis=1)
            return later.at[total].set(lax.cummax(both, axis=1, reverse=True)), both

        nothing = jnp.zeros((sizes + 1, len(budgets), columns))
        both = lax.scan(add_size, nothing, jnp.arange(1, sizes + 1))[1].swapaxes(0, 1)
        return _Bounds(both[..., :-1], both[..., -1], rest.max())

    def _search(self, draw: _Candidates, bounds: _Bounds) -> tuple[Array, Array, Array]:
        sizes = len(self.possible)
        start = _State(
            depth=jnp.int32(0),
            path=jnp.zeros(sizes, jnp.int32),
            totals=jnp.zeros(sizes + 1),
            used=jnp.zeros((sizes + 1, 4), jnp.int32),
            conflicts=jnp.zeros((sizes + 1, len(draw.value)), jnp.int16),
            best=jnp.where(self.possible, -jnp.inf, jnp.inf),  # nothing beats an impossible size
            winners=jnp.full((sizes, sizes), -1),
            ceiling=bounds.wild[-1],
            steps=jnp.int32(0),
        )
        end = lax.while_loop(
            lambda state: (state.depth >= 0) & (state.steps < self.max_steps),
            lambda state: self._step(draw, bounds, state),
            start,
        )
        members = jnp.where(end.winners[:, :, None] >= 0, draw.members.T[end.winners], -1)
        settled = (end.depth < 0) & (end.ceiling <= end.best).all()
        return jnp.where(self.possible, end.best, -jnp.inf), members.reshape(sizes, -1), settled

    def _step(self, draw: _Candidates, bounds: _Bounds, state: _State) -> _State:
        """Take the most promising open candidate, or step back if there is none."""
        depth, sizes = state.depth, jnp.arange(1, len(self.possible) + 1)
        total, conflicts = state.totals[depth], state.conflicts[depth]
        nodes, spent, degree, inner = state.used[depth]
        to_beat = state.best.at[nodes + sizes - 1].get(mode="fill", fill_value=jnp.inf)
        within_degree = degree + draw.cost[2] <= self.max_degree
        fits = within_degree & (inner + conflicts <= self.max_inner_edges)
        bound = bounds.taking[self.classes.budget - spent]
        if self.links is not None:
            edges = jnp.where(
                within_degree & (_running_count(fits) > 0), conflicts & ~_TRIED, CLOSED
            )
            bound = jnp.minimum(
                bound, self._heaviest_open(draw, bounds.rest, edges, inner)[:, None]
            )
        promise = jnp.where(total + bound > to_beat[:, None], bound, -jnp.inf).max(axis=0)
        promise, chosen = first_maximum(jnp.where(fits, promise, -jnp.inf))
        descend = promise > -jnp.inf

        used = state.used[depth] + jnp.append(draw.cost[:, chosen], conflicts[chosen])
        total += draw.value[chosen]
        path = jnp.where(sizes <= depth, state.path, jnp.where(sizes == depth + 1, chosen, -1))
        better = descend & (sizes == used[0]) & (total > state.best)
        wild = total + bounds.wild[self.classes.budget - used[1], sizes - used[0] - 1]

        candidate, level = jnp.arange(len(conflicts)), jnp.arange(len(sizes) + 1)[:, None]
        below = (conflicts & ~_TRIED) + self._conflicts(draw, chosen)
        below = jnp.where(candidate >= draw.following[chosen], below, CLOSED)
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

    def _heaviest_open(self, draw: _Candidates, rest: Array, edges: Array, inner: Array) -> Array:
        """A bound for each number of further nodes that knows the edges to those taken."""
        spare = self.max_inner_edges - inner
        costly = (edges > 0) & (edges <= spare)
        usable = (edges == 0) | (costly & (_running_count(costly) <= spare))
        ranked = usable & (_running_count(usable) == jnp.arange(1, len(self.possible) + 1)[:, None])
        return jnp.cumsum(jnp.maximum(jnp.where(ranked, draw.value, -jnp.inf).max(axis=1), rest))

    def _conflicts(self, draw: _Candidates, chosen: Array) -> Array:
        """The edges that each candidate shares with the chosen one; CLOSED if they overlap."""
        taken = draw.members[:, chosen]
        if self.links is not None:
            return self.links(jnp.maximum(taken[0], 0), jnp.maximum(draw.members[0], 0)).astype(int)
        taken = jnp.where(taken >= 0, taken, -2)

        def with_node(index: Array, overlap: Array) -> Array:
            return reduce(jnp.logical_or, [row == taken[index] for row in draw.members], overlap)

        nothing = jnp.zeros(len(draw.value), bool)
        overlap = lax.fori_loop(0, len(taken), with_node, nothing, unroll=len(taken) <= 10)
        return jnp.where(overlap, CLOSED, 0)


def _running_count(values: Array) -> Array:
    """For short vectors as a matrix product, which XLA runs several times faster."""
    if len(values) > 256:
        return jnp.cumsum(values)
    return values.astype(jnp.float32) @ jnp.tri(len(values)).T
