"""Solve a batch of relaxations by a primal-dual method (PDHG) that needs only sparse products.

A problem has converged when its objective meets a dual bound, and what it still violates is worth
as little at the dual's prices.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float
from scipy import sparse

from mcbench.graphs.products import Gathered, gathered
from mcbench.ops.arrays import (
    Operand,
    Scalar,
    barrier,
    column_sums,
    floats,
    larger,
    pytree,
    rounded_up,
    smaller,
    static,
)
from mcbench.ops.top import heaviest
from mcbench.solvers.relaxed.relaxation import Relaxation

TOLERANCE = 4e-4  # of the objective
MAX_ITERATIONS = 8000
# The balance of the two step sizes, for weights of unit spread.
_DUAL_WEIGHT = {"hinge": 4.0, "quadratic": 4.0, "lovasz": 8.0}


class _Phase(NamedTuple):
    """Says how problems are iterated up to a certain age.

    Most need a few iterations and some need thousands, so older ones go in narrower blocks.
    """

    until: int  # iterations
    between_tests: int
    narrowing: int  # a block holds this many times fewer problems than the batch


PHASES = {
    "hinge": (_Phase(160, 40, 16), _Phase(MAX_ITERATIONS, 120, 128)),
    "quadratic": (_Phase(20, 20, 1), _Phase(80, 10, 8), _Phase(MAX_ITERATIONS, 20, 128)),
    "lovasz": (_Phase(80, 40, 1), _Phase(400, 40, 8), _Phase(MAX_ITERATIONS, 200, 64)),
}


class _Iterate(NamedTuple):
    """Holds the primal and dual variables that each iteration moves."""

    x: Array  # [nodes, problems]
    edge_prices: Array  # [edges, problems]
    degree_price: Array


class _BatchState(NamedTuple):
    """Holds a batch of problems and how far each has come, with the problems on the last axis."""

    gain: Array  # [nodes, problems] the weights, less the k-th heaviest, over their spread
    size: Array
    offset: Array  # what that shift took from the objective
    point: _Iterate
    size_price: Array
    threshold: Array  # of the edges' projection; like `size_price`, it starts the next search
    converged: Array
    iterations: Array


@pytree
class PrimalDual:
    """Solves the relaxation of every size for a batch of draws, inside a kernel."""

    to_edges: Gathered
    to_nodes: Gathered
    node_step: Float[Operand, "nodes 1"]
    edge_step: Scalar
    degree_step: Scalar
    degrees: Float[Operand, "nodes 1"] | None  # less their mean; None with no limit on them
    mean_degree: Scalar
    max_degree: Scalar
    budget: Scalar
    possible: Bool[Operand, " sizes"]
    form: str = static()
    edges: int = static()

    @classmethod
    def of(cls, relaxation: Relaxation) -> "PrimalDual":
        """Prepare the products and the step sizes for a relaxation."""
        incidence, degrees = relaxation.incidence, relaxation.graph.degrees
        edges, limit = rounded_up(incidence.shape[0]), relaxation.constraint.max_degree
        filler = sparse.csr_array((edges - incidence.shape[0], len(degrees)))
        incidence = sparse.vstack([incidence, filler])
        # Diagonal preconditioning, by Pock and Chambolle; two constraints share the dual's step.
        typical, share = max(degrees.mean(), 1), 1 if limit is None else 0.5
        weight = _DUAL_WEIGHT[relaxation.form]
        node_step = typical / (weight * np.maximum(degrees, 1))
        centred = degrees - np.average(degrees, weights=node_step)
        return cls(
            gathered(sparse.csr_array(incidence)),
            gathered(sparse.csr_array(incidence.T)),
            floats(node_step[:, None]),
            floats(share * weight / (2 * typical)),
            floats(share / (node_step @ centred**2 or 1)),
            None if limit is None else floats(centred[:, None]),
            floats(degrees[0] - centred[0]),
            floats(limit or 0),
            floats(relaxation.budget or 0),
            relaxation.possible,
            relaxation.form,
            edges,
        )

    def __call__(self, weights: Array) -> tuple[Array, Array]:
        """Solve the relaxed heaviest-set problem for each size and draw of weights.

        Return each node's fractional membership x, as [nodes, sizes, draws], and whether each
        problem has converged. A problem of an impossible size counts as converged.
        """
        state = self._start(weights)
        for phase in PHASES[self.form]:
            state = self._phase(state, phase)
        shape = len(self.possible), weights.shape[1]
        return state.point.x.reshape(-1, *shape), state.converged.reshape(shape)

    def _start(self, weights: Array) -> _BatchState:
        """Return the first state, in which the problem of size k holds the k heaviest nodes."""
        (nodes, draws), sizes = weights.shape, len(self.possible)
        row = jnp.minimum(jnp.arange(sizes), nodes - 1)
        top = heaviest(weights, min(sizes, nodes))
        spread = jnp.maximum(weights.std(axis=0), 1e-30)
        kth = top.value[row]
        x = jnp.cumsum(top.index[row] == jnp.arange(nodes)[:, None, None], axis=1) > 0
        size = jnp.repeat(row + 1.0, draws)
        zero = jnp.zeros_like(size)
        state = _BatchState(
            gain=((weights[:, None] - kth) / spread).reshape(nodes, -1),
            size=size,
            offset=size * (kth / spread).ravel(),
            point=_Iterate(x.reshape(nodes, -1) * 1.0, jnp.zeros((self.edges, len(size))), zero),
            size_price=zero,
            threshold=zero,
            converged=jnp.repeat(~self.possible, draws),
            iterations=zero,
        )
        over_edges, over_degree = self._excess(state)
        return state._replace(converged=state.converged | ((over_edges <= 0) & (over_degree <= 0)))

    def _phase(self, state: _BatchState, phase: _Phase) -> _BatchState:
        """Iterate each problem until it converges, or has had `phase.until` iterations.

        They go a block at a time. A block's width follows from its problems' age, so no answer
        depends on the other problems.
        """
        width = max(len(state.size) // phase.narrowing, min(len(state.size), 16))
        advance = partial(self._advance, count=phase.between_tests)

        def is_open(state: _BatchState) -> Array:
            """Tell for each problem whether it has neither converged nor outlived the phase."""
            return ~state.converged & (state.iterations < phase.until)

        def advance_all(state: _BatchState) -> _BatchState:
            """Iterate all problems at once, and keep the result for the open ones."""
            return jax.tree.map(lambda a, b: jnp.where(is_open(state), a, b), advance(state), state)

        def advance_some(state: _BatchState) -> _BatchState:
            """Iterate only the first `width` unfinished problems, which lie on the first axis."""
            (rows,) = jnp.nonzero(is_open(state), size=width, fill_value=len(state.size))
            some = advance(jax.tree.map(lambda a: a.at[rows].get(mode="clip").T, state))
            return jax.tree.map(lambda a, b: a.at[rows].set(b.T, mode="drop"), state, some)

        def unfinished(state: _BatchState) -> Array:
            """Tell whether any problem is still open."""
            return is_open(state).any()

        if width == len(state.size):
            return lax.while_loop(unfinished, advance_all, state)
        by_problem = lax.while_loop(unfinished, advance_some, jax.tree.map(jnp.transpose, state))
        return jax.tree.map(jnp.transpose, by_problem)

    def _advance(self, start: _BatchState, count: int) -> _BatchState:
        """Do `count` primal–dual iterations on a batch of problems, and test for convergence.

        In a linear programme each is pulled towards `start`, by Halpern's method.
        """

        def iterate(index: Array, state: _BatchState) -> _BatchState:
            """Do one primal–dual step, and accelerate it unless it is the last.

            It is overshot and, in a linear programme, pulled towards the starting point.
            """
            stepped = self._step(state)
            usual = (1.8, 0.0) if self.form == "quadratic" else (2.0, 1 / (index + 2))
            reach, anchor = jnp.where(index < count - 1, jnp.array(usual), jnp.array([1, 0]))

            def mixed(first: Array, old: Array, new: Array) -> Array:
                """Overshoot the step from `old` to `new`, and pull the result towards `first`."""
                return anchor * first + (1 - anchor) * (old + reach * (new - old))

            return stepped._replace(
                point=jax.tree.map(mixed, start.point, state.point, stepped.point)
            )

        state = lax.fori_loop(0, count, iterate, start)
        return state._replace(converged=self._converged(state), iterations=state.iterations + count)

    def _step(self, state: _BatchState) -> _BatchState:
        """Do one primal–dual iteration: update x, and then the prices of the constraints."""
        x, edge_prices, degree_price = state.point
        new, size_price = self._onto_size(
            barrier(x + self.node_step * self._net_gain(state)), state
        )
        ahead = 2 * new - x
        outside, threshold = self._beyond_budget(
            barrier(edge_prices * (1 / self.edge_step) + self.to_edges @ ahead), state.threshold
        )
        degree_price = jnp.maximum(
            degree_price + self.degree_step * self._over_degree(ahead, state), 0
        )
        point = _Iterate(new, outside * self.edge_step, degree_price)
        return state._replace(point=point, size_price=size_price, threshold=threshold)

    def _net_gain(self, state: _BatchState) -> Array:
        """Return the Lagrangian's gradient: each node's weight, less its edge and degree prices."""
        gain = state.gain - self.to_nodes @ state.point.edge_prices
        return gain if self.degrees is None else gain - self.degrees * state.point.degree_price

    def _over_degree(self, x: Array, state: _BatchState) -> Array:
        """Return by how much the fractional set x passes the limit on its total degree.

        It is 0 where there is no limit.
        """
        if self.degrees is None:
            return jnp.zeros_like(state.size)
        return column_sums(x * self.degrees) + self.mean_degree * state.size - self.max_degree

    def _onto_size(self, x: Array, state: _BatchState) -> tuple[Array, Array]:
        """Project x so that it lies in [0, 1] and sums to the set's size; also return the price.

        The price is the Lagrange multiplier of that sum. It comes from Newton's method, kept within
        a bracket.
        """

        def refine(_: int, search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            """Narrow the search for the price by a Newton step, or else by bisection."""
            price, low, high = search
            moved = x - self.node_step * price
            surplus = column_sums(_in_box(moved)) - state.size
            slope = column_sums(jnp.where((moved > 0) & (moved < 1), self.node_step, 0))
            low, high = jnp.where(surplus > 0, price, low), jnp.where(surplus < 0, price, high)
            newton = price + surplus / jnp.where(slope > 0, slope, mean_step)
            inside = (
                ((newton > low) & (newton < high))
                | (jnp.abs(surplus) < 1e-4)
                | jnp.isinf(high - low)
            )
            return jnp.where(inside, newton, (low + high) / 2), low, high

        mean_step = self.node_step.mean()
        endless = jnp.full_like(state.size, jnp.inf)
        price, _, _ = lax.fori_loop(0, 4, refine, (state.size_price, -endless, endless))
        return barrier(_in_box(x - self.node_step * price)), price

    def _charged(self, edges: Array) -> Array:
        """Return how much of the budget each edge's value uses, in the hinge or Lovász form."""
        return larger(edges - 1, 0) if self.form == "hinge" else jnp.abs(edges)

    def _beyond_budget(self, edges: Array, threshold: Array) -> tuple[Array, Array]:
        """Return the part of each edge's value that must go, for all edges to fit their budget.

        Also return the threshold at which the values were cut, from which the next call starts.
        """
        if self.form == "quadratic":
            kept = jnp.sqrt(self.budget / jnp.maximum(column_sums(jnp.square(edges)), 1e-30))
            return edges * barrier(larger(1 - kept, 0)), threshold
        charged = self._charged(edges)
        for _ in range(3):  # Newton's method
            above = charged > threshold
            surplus = column_sums(jnp.where(above, charged, 0)) - self.budget
            threshold = barrier(larger(surplus / larger(column_sums(above * 1.0), 1), 0))
        threshold = jnp.where(self.budget > 0, threshold, jnp.inf)
        removed = smaller(charged, threshold)
        return jnp.where(edges < 0, -removed, removed), threshold

    def _excess(self, state: _BatchState) -> tuple[Array, Array]:
        """Return by how much each fractional set passes its limits on edges and on total degree."""
        edges = self.to_edges @ state.point.x
        if self.form == "quadratic":
            over = jnp.sqrt(jnp.square(edges).sum(axis=0)) - jnp.sqrt(self.budget)
        else:
            over = self._charged(edges).sum(axis=0) - self.budget
        return over, self._over_degree(state.point.x, state)

    def _converged(self, state: _BatchState) -> Array:
        """Tell for each problem whether its duality gap and its violations are within tolerance."""
        x, prices, degree_price = state.point
        if self.form == "quadratic":
            edge_price = jnp.sqrt(jnp.square(prices).sum(axis=0))
            paid = edge_price * jnp.sqrt(self.budget)
        else:
            edge_price = jnp.abs(prices).max(axis=0)
            paid = edge_price * self.budget + (prices.sum(axis=0) if self.form == "hinge" else 0)
        paid += degree_price * (self.max_degree - self.mean_degree * state.size)
        profit = jnp.maximum(self._net_gain(state) - state.size_price, 0).sum(axis=0)
        bound = paid + state.size_price * state.size + profit
        value = (state.gain * x).sum(axis=0)

        over_edges, over_degree = (jnp.maximum(over, 0) for over in self._excess(state))
        missing = jnp.abs(x.sum(axis=0) - state.size)
        violation = edge_price * over_edges + degree_price * over_degree
        violation += missing * (jnp.abs(state.size_price) + jnp.abs(state.offset) / state.size)
        scale = jnp.maximum(jnp.abs(value + state.offset), 0.1)
        return jnp.maximum(jnp.abs(bound - value), violation) <= TOLERANCE * scale


def _in_box(x: Array) -> Array:
    """Clip to [0, 1]."""
    return smaller(larger(x, 0), 1)
