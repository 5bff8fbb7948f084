"""Score every set of a family that is short enough to list."""

import math
from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mcbench.constraints.constraint import Constraint
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import Operand, padded, pick, pytree, rounded_up, take
from mcbench.ops.top import first_maximum
from mcbench.solvers.sets import Sets

MOST_SETS = 12_000  # scoring more takes longer than a search


@pytree
class Listed:
    tables: list[
        Int[Operand, "sets size"]
    ]  # for each size, [sets, size] positions; rows of −1 fill it up

    @classmethod
    def of(cls, family: np.ndarray) -> "Listed":
        sizes = (family >= 0).sum(axis=1)
        tables = [family[sizes == size, :size] for size in range(1, family.shape[1] + 1)]
        return cls([padded(table, rounded_up(len(table), least=48), -1) for table in tables])

    @property
    def footprint(self) -> int:
        return sum(len(table) for table in self.tables)

    def __call__(self, weights: Array) -> Sets:
        value, members = best_of_tables(self.tables, partial(total_weights, weights))
        return Sets(value, members, jnp.ones(weights.shape[1], bool))


def best_of_tables(
    tables: list[Int[Operand, "sets size"]], score: Callable[[Operand], Array]
) -> tuple[Array, Callable[[Array], Array]]:
    """Each table's best score, and a function from a table for each draw to its best row."""
    value, winners = zip(*(first_maximum(score(table)) for table in tables), strict=True)
    rows = [
        jnp.pad(
            take(table, winner).T, [(0, len(tables) - table.shape[1]), (0, 0)], constant_values=-1
        )
        for table, winner in zip(tables, winners, strict=True)
    ]
    return jnp.stack(value), lambda table: pick(jnp.stack(rows), table[None, None])[0]


def rare_sets(graph: Graph, constraint: Constraint) -> np.ndarray | None:
    """[sets, max_nodes] under limits that hold for subsets too, or None unless they are rare.

    They are on a small, dense graph, and then the heaviest nodes seldom hold the answer.
    """
    nodes = np.flatnonzero(constraint.eligible(graph)).astype(np.int32)
    if len(nodes) > 40:
        return None
    found = [nodes[:, None]]
    for _ in range(constraint.max_nodes - 1):
        row, added = np.nonzero(found[-1][:, -1:] < nodes)
        grown = np.column_stack([found[-1][row], nodes[added]])
        found.append(grown[constraint.allows(graph, grown)])
        if sum(map(len, found)) > MOST_SETS:
            return None
    if 4 * len(found[-1]) >= math.comb(len(nodes), constraint.max_nodes):
        return None
    return np.concatenate([padded(sets.T, constraint.max_nodes, -1).T for sets in found])


def total_weights(weights: Array, sets: Operand) -> Array:
    """[sets, draws] sums over [sets, width] positions padded with −1; −inf for an empty set."""
    total = jnp.where(sets[:, :1] >= 0, 0, -jnp.inf)
    for column in sets.T:
        rows = take(weights, jnp.maximum(column, 0))
        total = total + jnp.where(column[:, None] >= 0, rows, 0)
    return total
