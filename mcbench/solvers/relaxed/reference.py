"""Build `reference`: the thesis's Algorithms 1 to 3, relaxed by cvxpy and rounded in JAX."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.constraints.family import Family
from mcbench.engine.devices import cores
from mcbench.errors import InputError
from mcbench.ops.arrays import pytree, static
from mcbench.ops.top import first_maximum
from mcbench.solvers.feasibility import Feasibility, Found
from mcbench.solvers.relaxed import DEFAULT_DRAWS
from mcbench.solvers.relaxed.pool import Solve, solve_each
from mcbench.solvers.relaxed.relaxation import Relaxation
from mcbench.solvers.relaxed.rounding import Bernoulli
from mcbench.solvers.sets import Cascade, HostSolver, Sets

MAX_LIFTED_NODES = 500


def reference(
    family: Family,
    draws: int = DEFAULT_DRAWS["reference"],
    cut_form: str = "quadratic",
    workers: int | None = None,
    exact_size: bool = True,
) -> Cascade:
    """Return the thesis's own solver, which solves a relaxation for each size in cvxpy.

    It rounds each solution x by drawing random sets, which hold each node with its chance in x.
    Without `exact_size` it is the method as published, whose weights must be positive.
    """
    from mcbench.solvers.relaxed import convex

    solve = partial(
        convex.each_size, Relaxation(family.graph, family.constraint, cut_form), exact_size
    )
    workers = workers or cores()
    pooled = partial(in_pool, solve, family.constraint.max_nodes, workers)
    return [
        HostSolver(
            pooled, _RoundSolved(_bernoulli(family, draws), each_size=exact_size), 16 * workers
        )
    ]


def lifted_reference(family: Family, draws: int, cut_form: str, workers: int | None) -> Cascade:
    """Return the solver for a constant offset, which uses Dinkelbach's method.

    Its weights come as +s for all trials, and then as −s.
    """
    from mcbench.solvers.relaxed import convex

    if family.graph.nodes > MAX_LIFTED_NODES:
        raise InputError(
            f"For attack=constant, `reference` solves for a nodes × nodes matrix and takes "
            f"{MAX_LIFTED_NODES} nodes at most; this graph has {family.graph.nodes:,}. "
            "Use `relaxed`."
        )
    start = family.draw(1, np.random.default_rng(0))[0]
    solve = partial(convex.dinkelbach, Relaxation(family.graph, family.constraint, cut_form), start)
    workers = workers or cores()

    def for_both_signs(weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Solve the first half of the draws, and repeat the answers for their negatives."""
        answers = in_pool(solve, 1, workers, weights[:, : weights.shape[1] // 2])
        return tuple(np.concatenate([answer, answer], axis=-1) for answer in answers)

    return [
        HostSolver(
            for_both_signs, _RoundSolved(_bernoulli(family, draws), each_size=True), 8 * workers
        )
    ]


def in_pool(
    solve: Solve, problems: int, workers: int, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Solve each draw's relaxations in a pool of processes.

    Return x as [nodes, problems, draws], and which draws failed.
    """
    answers = solve_each(solve, weights.T, workers)
    nothing = np.zeros((len(weights), problems), np.float32)
    x = np.stack([nothing if answer is None else answer for answer in answers], axis=-1)
    return x, np.array([answer is None for answer in answers])


def _bernoulli(family: Family, draws: int) -> Bernoulli:
    """Build the rounding that draws so many random sets from each solution."""
    return Bernoulli(Feasibility.of(family.graph, family.constraint), draws)


@pytree
class _RoundSolved:
    """Rounds the pool's solutions, and falls back on the best single node where that fails."""

    rounding: Bernoulli
    each_size: bool = static()  # keep the best draw of each size, not just each problem's best

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        return self.rounding.footprint

    def __call__(self, weights: Array, solved: tuple[Array, Array]) -> Sets:
        """Round the pool's solutions into the best set of each size, with none where it failed."""
        x, failed = solved
        found = self.rounding(weights, x)
        value = found.value.reshape(-1, *x.shape[1:])
        members = found.members.reshape(-1, *value.shape)
        if not self.each_size:
            size = (1.0 * (members >= 0)).sum(axis=0)
            value = jnp.where(size <= jnp.arange(1, x.shape[1] + 1)[:, None], value, -jnp.inf)
            best, row = first_maximum(value)
            found = Found(best, jnp.take_along_axis(members, row[None, None], axis=1)[:, 0])
        fallback = (value.max(axis=0) == -jnp.inf).any(axis=0)
        single = self.rounding.feasibility.best_node(weights)
        found = found.joined(single._replace(value=jnp.where(fallback, single.value, -jnp.inf)))
        found = found._replace(value=jnp.where(failed, -jnp.inf, found.value))
        return found.best_of_each_size().sets({"fallback": fallback, "failed": failed})
