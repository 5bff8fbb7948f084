"""Sort items into classes by the budget that they use, and pick each class's heaviest."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mcbench.constraints.family import Family
from mcbench.constraints.items import Items
from mcbench.ops.arrays import Operand, barrier, larger, padded, pytree, rounded_up, static
from mcbench.ops.top import Top, heaviest, over_rows, within_groups
from mcbench.solvers.exact.listed import total_weights

GROUP = 8


@pytree
class Classes:
    """Holds items sorted into classes of one size and cost.

    Each class is cut into groups of equal length, so that all classes share one array.
    """

    members: Int[Operand, "items width"]  # padded with −1; empty items fill up groups
    degree: Int[Operand, " items"]
    groups: Int[Operand, "longest_class classes"]  # the last group is empty
    size: Int[Operand, " classes"]
    cost: Int[Operand, " classes"]
    lengths: Int[Operand, " classes"]  # items
    budget: int = static()
    group: int = static()

    @classmethod
    def of(cls, items: Items, family: Family) -> "Classes":
        """Sort the items into classes, and pad the tables to lengths that share kernels."""
        budget = min(
            family.decomposition.budget, family.constraint.max_nodes * int(items.cost.max())
        )
        codes, kind, counts = np.unique(
            items.size * (budget + 1) + items.cost, return_inverse=True, return_counts=True
        )
        group = GROUP if counts.max() > 256 and len(codes) > 1 else 1
        lengths = -(-counts // group)
        total = rounded_up(int(lengths.sum()) + 1)
        rows = np.full(total * group, -1)
        groups = np.full((rounded_up(int(lengths.max())), len(codes)), total - 1, np.int32)
        for index, start in enumerate(np.cumsum(lengths) - lengths):
            rows[start * group :][: counts[index]] = np.flatnonzero(kind == index)
            groups[: lengths[index], index] = start + np.arange(lengths[index])
        members = padded(items.members, len(kind) + 1, -1)[rows]
        size, cost = np.divmod(codes.astype(np.int32), budget + 1)
        degree, counts = items.degree[rows].astype(np.int32), counts.astype(np.int32)
        return cls(members, degree, groups, size, cost, counts, budget, group)

    @property
    def width(self) -> int:
        """Return the size of the largest item."""
        return self.members.shape[1]

    def most_in_a_set(self, max_nodes: int) -> int:
        """Return the most items of one size and cost that a feasible set can hold."""
        by_cost = np.where(self.cost > 0, self.budget // np.maximum(self.cost, 1), max_nodes)
        return int(np.minimum(max_nodes // self.size, by_cost).max())

    def heaviest(self, weights: Array, count: int) -> Top:
        """Find the heaviest items of each class (one size and cost), as [count, classes, draws].

        The weight is −inf where a class has fewer than `count`.
        """
        scores = barrier(total_weights(weights, self.members))
        draws = weights.shape[1]
        best = over_rows(larger, scores.reshape(-1, self.group, draws).swapaxes(0, 1))
        spare = [(0, max(count - len(self.groups), 0)), (0, 0)]
        groups = jnp.pad(self.groups, spare, constant_values=len(best) - 1)
        top = heaviest(barrier(best)[groups], count)
        top = top._replace(index=groups[top.index, jnp.arange(len(self.size))[:, None]])
        if self.group == 1:
            return top
        return within_groups(top, self.group, lambda rows: scores[rows, jnp.arange(draws)])
