"""Score every set of a family that is short enough to list."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array
from jaxtyping import Int

from mcbench.constraints.items import Members
from mcbench.ops.arrays import Operand, padded, pick, pytree, rounded_up, take
from mcbench.ops.top import first_maximum
from mcbench.solvers.sets import Sets


@pytree
class Listed:
    tables: list[Int[Operand, "sets size"]]  # for each size; rows of −1 fill it up

    @classmethod
    def of_each(cls, families: list[Members]) -> list["Listed"]:
        """They have one shape, and so share a kernel."""
        tables = []
        for size in range(1, families[0].shape[1] + 1):
            sets = [family[(family >= 0).sum(axis=1) == size, :size] for family in families]
            length = rounded_up(max(map(len, sets)), least=48)
            tables.append([padded(own, length, -1) for own in sets])
        return [cls(list(own)) for own in zip(*tables, strict=True)]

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


def total_weights(weights: Array, sets: Operand) -> Array:
    """[sets, draws] sums over [sets, width] positions padded with −1; −inf for an empty set."""
    total = jnp.where(sets[:, :1] >= 0, 0, -jnp.inf)
    for column in sets.T:
        rows = take(weights, jnp.maximum(column, 0))
        total = total + jnp.where(column[:, None] >= 0, rows, 0)
    return total
