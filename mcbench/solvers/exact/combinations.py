"""Try every combination of the classes' heaviest items that stays near the top of each class.

An item's *drop* is how many ranks it lies below the highest that it could have in its combination.
All combinations are tried whose drops add up to `slack` at most. Any other can be lifted until they
add up to one more, and gains weight by it; so those few bound all that is left out. The lifting can
spare items with a small drop, and so their conflicts still count. The others become wildcards.
"""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mcbench.constraints.family import Family
from mcbench.ops.arrays import (
    Operand,
    Scalar,
    barrier,
    ints,
    larger,
    packed,
    padded,
    pick,
    pytree,
    rounded_up,
    static,
    take,
)
from mcbench.solvers.exact.candidates import Classes
from mcbench.solvers.exact.listed import Listed, best_row, by_size, total_weights
from mcbench.solvers.sets import Sets

MOST_COMBINATIONS = 20_000  # scoring more takes longer than a search
_SLACKS = (3, 2, 1)


def combinations(family: Family) -> list["Combinations"]:
    """Return, in a list, the `Combinations` solver that tries the most sets and still pays.

    The list is empty if even the smallest one would have too many combinations.
    """
    passes = (Combinations.of(family, slack) for slack in _SLACKS)
    return list(itertools.islice(filter(None, passes), 1))


@pytree
class Combinations:
    """Solves on the device from the heaviest items of each class, and proves what it can.

    Its tables name slots: the places of the candidates, and then those of their wildcards.
    """

    classes: Classes
    alone: Listed  # the items that leave room for no other, of which only the best matter
    tried: list[Int[Operand, "combinations size"]]  # for each size; rows of −1 fill it up
    bounding: list[Int[Operand, "combinations size"]]
    max_degree: Scalar | None
    count: int = static()  # candidates of each class

    @classmethod
    def of(cls, family: Family, slack: int) -> "Combinations | None":
        """Build the solver for a family, or return None if it would try too many combinations.

        `slack` says how many ranks in all a tried combination may go below the heaviest items.
        """
        items, constraint = family.items, family.constraint
        combines = family.decomposition.combines(items)
        classes = Classes.of(items.where(combines), family)
        count = classes.most_in_a_set(constraint.max_nodes) + slack
        if (ranked := _ranked(classes, constraint.max_nodes, count + 1, slack + 1)) is None:
            return None
        kind, rank, drop = ranked
        sizes, place = np.where(kind >= 0, classes.size[kind], 0), np.arange(classes.width)
        near = drop.sum(axis=1) <= slack
        wild = ~near[:, None] & (drop >= (slack + 1) // (kind >= 0).sum(axis=1, keepdims=True))
        slots = ((rank + count * wild) * len(classes.size) + kind)[..., None] * len(place) + place

        def table(rows: np.ndarray, size: int) -> Operand:
            """Tabulate the chosen combinations of `size` nodes, as indexes into `_slots`' rows."""
            rows = rows & (sizes.sum(axis=1) == size) & (size in family.sizes)
            filled = slots[rows][place < sizes[rows, :, None]].reshape(-1, size).astype(np.int32)
            return padded(filled, rounded_up(len(filled), least=16), -1)

        tried, bounding = (
            [table(rows, size) for size in range(1, constraint.max_nodes + 1)]
            for rows in (near, ~near)
        )
        degree = None if constraint.max_degree is None else ints(constraint.max_degree)
        (alone,) = Listed.of_each([packed(items.members[~combines], constraint.max_nodes)])
        return cls(classes, alone, tried, bounding, degree, count)

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        combinations = sum(map(len, self.tried + self.bounding))
        return len(self.classes.members) + self.alone.footprint + combinations

    def __call__(self, weights: Array) -> Sets:
        """Return each size's best combination of the heaviest items, settled where it is proved."""
        nodes, worth, degrees = barrier(self._slots(weights))

        def score(table: Operand) -> Array:
            """Weigh each combination. One that overlaps or passes the degree limit gets −inf."""
            slots: list = list(jnp.maximum(table, 0).T)
            feasible: Any = True
            for a, b in itertools.combinations([take(nodes, slot) for slot in slots], 2):
                feasible &= a != b
            if self.max_degree is not None:
                feasible &= sum(take(degrees, slot) for slot in slots) <= self.max_degree
            return jnp.where(feasible, total_weights(worth, table), -jnp.inf)

        value, slots_of = by_size([best_row(table, score) for table in self.tried])
        alone = self.alone(weights)
        alone_wins, value = alone.value > value, larger(alone.value, value)
        left_out = jnp.stack([score(table).max(axis=0) for table in self.bounding])

        def members(row: Array) -> Array:
            """Return the nodes of each draw's best set, for the size in its `row`."""
            slots = slots_of(row)
            combined = jnp.where(slots >= 0, pick(nodes, jnp.maximum(slots, 0)), -1)
            return jnp.where(pick(alone_wins, row[None]), alone.members(row), combined)

        settled = (value >= left_out).all(axis=0)
        return Sets(value, members, settled, ceiling=jnp.maximum(value, left_out))

    def _slots(self, weights: Array) -> tuple[Array, Array, Array]:
        """Tabulate the nodes of each draw's heaviest items, with one row (slot) for each node.

        Return the slots' nodes, weights and degrees, each as [slots, draws]. An item's first slot
        holds its totals. The slots of wildcards follow: stand-ins that overlap nothing, and weigh
        the most that any item from their rank on does.
        """
        top, draws = self.classes.heaviest(weights, self.count), weights.shape[1]
        item = barrier(top.index.reshape(-1, draws))
        # The order within a class is not exact, so a wildcard weighs the most from its rank on.
        wildcards = [top.rest]
        for value in top.value[::-1]:
            wildcards.insert(0, jnp.maximum(wildcards[0], value))
        worth = jnp.concatenate([*top.value, *wildcards])
        degrees = jnp.pad(take(self.classes.degree, item), [(0, len(worth) - len(item)), (0, 0)])
        nodes = jnp.stack([take(column, item) for column in self.classes.members.T], axis=1)
        nodes, first = nodes.reshape(-1, draws), np.arange(self.classes.width)[:, None] == 0
        worth, degrees = (
            jnp.where(first, x[:, None], 0).reshape(-1, draws) for x in (worth, degrees)
        )
        unlike_any = -2 - jnp.arange(len(worth) - len(nodes))[:, None] + jnp.zeros(draws, int)
        return jnp.concatenate([nodes, unlike_any]), worth, degrees


def _ranked(classes: Classes, max_nodes: int, ranks: int, slack: int) -> np.ndarray | None:
    """List the combinations of heavy items to try, or return None if they are too many.

    They keep within the limits, and go down at most `slack` ranks in all from the heaviest items.
    The result is [3, combinations, max_nodes]: each item's class (−1 for none), rank and drop.
    """
    kind, rank = np.nonzero(np.arange(ranks) < classes.lengths[:, None])
    most = np.array([max_nodes, classes.budget, slack])
    last, used, rows = np.array([-1]), np.zeros((1, 3), int), np.zeros((3, 1, 0), int)
    by_length = []
    for length in range(1, max_nodes + 1):
        row, added = np.nonzero(last[:, None] < np.arange(len(kind)))
        item = np.stack([kind[added], rank[added], rank[added]])
        item[2] -= (rows[0, row] == item[0, :, None]).sum(axis=1)
        used = used[row] + np.stack([classes.size[item[0]], classes.cost[item[0]], item[2]], axis=1)
        fits = (used <= most).all(axis=1)
        last, used, rows = added[fits], used[fits], np.dstack([rows[:, row[fits]], item[:, fits]])
        unused = np.tile([[[-1]], [[0]], [[0]]], (len(last), max_nodes - length))
        by_length.append(np.dstack([rows, unused]))
        if sum(part.shape[1] for part in by_length) > MOST_COMBINATIONS:
            return None
    return np.hstack(by_length)
