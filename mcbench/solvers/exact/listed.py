"""Score every set of a family that is short enough to list."""

from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mcbench.constraints.items import Members
from mcbench.ops.arrays import Operand, barrier, padded, pick, pytree, rounded_up, take
from mcbench.ops.top import first_maximum
from mcbench.solvers.sets import Sets

_SHORT, _GROUP = 256, 16


@pytree
class Listed:
    """Solves on the device by scoring every feasible set."""

    tables: list[Int[Operand, "sets size"]]  # for each size; all −1 if it has no set

    @classmethod
    def of_each(cls, families: list[Members]) -> list["Listed"]:
        """Build a solver for each list of sets. They have one shape, and so share a kernel."""
        tables = []
        for size in range(1, families[0].shape[1] + 1):
            sets = [family[(family >= 0).sum(axis=1) == size, :size] for family in families]
            length = rounded_up(max(map(len, sets)), least=48)
            tables.append([_filled(table, length) for table in sets])
        return [cls(list(of_family)) for of_family in zip(*tables, strict=True)]

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        return sum(len(table) // _group(table) for table in self.tables)

    def __call__(self, weights: Array) -> Sets:
        """Score every listed set, and return each draw's best of each size, all settled."""
        best = [_best_set(weights, table) for table in self.tables]
        return Sets(*by_size(best), jnp.ones(weights.shape[1], bool))


def _group(table: Operand) -> int:
    """Return how many of the table's sets are scored as one group."""
    return 1 if len(table) <= _SHORT else _GROUP


def _filled(sets: Members, length: int) -> Members:
    """Lengthen a table by repeating its sets, which are quicker to score than masked rows."""
    return np.resize(sets, (length, sets.shape[1])) if len(sets) else padded(sets, length, -1)


def _best_set(weights: Array, table: Int[Operand, "sets size"]) -> tuple[Array, Array]:
    """Return the weight of the table's heaviest set in each draw, and that set as [size, draws].

    A long table keeps only each group's best score, and the winning group is scored again.
    """

    def score(sets: Operand, look_up: Callable = take) -> Array:
        """Add up the weights of each set's nodes, in each draw."""
        return reduce(jnp.add, [look_up(weights, jnp.maximum(nodes, 0)) for nodes in sets.T])

    if (group := _group(table)) == 1:
        value, nodes = best_row(table, score)
    else:
        # Written out, because XLA does not vectorise look-ups inside a reduction.
        maxima = reduce(jnp.maximum, [score(table[row::group]) for row in range(group)])
        value, winner = first_maximum(barrier(maxima))
        rows = winner[:, None] * group + np.arange(group)
        _, row = first_maximum(score(take(table, rows), pick))
        nodes = take(table, winner * group + row).T
    return jnp.where(table[0, 0] >= 0, value, -jnp.inf), nodes


def best_row(
    table: Int[Operand, "sets size"], score: Callable[[Operand], Array]
) -> tuple[Array, Array]:
    """Return the table's best score in each draw, and the row that has it as [size, draws]."""
    value, winner = first_maximum(barrier(score(table)))
    return value, take(table, winner).T


def by_size(best: list[tuple[Array, Array]]) -> tuple[Array, Callable[[Array], Array]]:
    """Turn the value and the set of each size into the `value` and `members` of a `Sets`."""
    value, sets = zip(*barrier(best), strict=True)

    def members(row: Array) -> Array:
        """Return the nodes of each draw's set for the size in its `row`, padded with −1."""
        chosen, places = barrier(row), []
        for place in range(len(sets)):
            node = jnp.full_like(row, -1)
            for size in range(place, len(sets)):
                node = jnp.where(chosen == size, sets[size][place], node)
            places.append(node)
        return jnp.stack(barrier(places))

    return jnp.stack(value), members


def total_weights(weights: Array, sets: Operand) -> Array:
    """Weigh [sets, width] positions padded with −1, as [sets, draws]. An empty set gets −inf."""
    total = jnp.where(sets[:, :1] >= 0, 0, -jnp.inf)
    for column in sets.T:
        rows = take(weights, jnp.maximum(column, 0))
        total = total + jnp.where(column[:, None] >= 0, rows, 0)
    return total
