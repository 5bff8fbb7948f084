"""Draw the weights of the nodes that are not attacked, from the heaviest down.

They are independent and alike, so the heaviest few can be drawn first, as order statistics at
random nodes, and the others given those. A detector that reads only the heaviest then pays nothing
for the size of the graph, and still sees the same trial as one that reads every node.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mcbench.engine.random import Trials, refined
from mcbench.ops.arrays import Operand, Scalar, barrier, high_word, pytree, static
from mcbench.simulation import streams
from mcbench.simulation.laws import Law


@pytree
class Clean:
    """This draws the weights of the clean nodes, either the heaviest alone or all of them."""

    law: Law
    left_out: Int[Operand, "width columns trials"]  # ascending; beyond the graph for none
    left_out_count: Scalar
    population: Scalar  # the nodes of the graph
    nodes: int = static()  # the same, or 0 in a kernel that reads only the heaviest
    ranks: int = static()  # drawn first, at each of the law's ends; with none, all are drawn alike

    @property
    def signs(self) -> np.ndarray:
        """Return +1 for the law's upper tail and, if the lower matters too, −1, as [ends, 1]."""
        return np.array([[1], [-1]], np.float32)[: self.law.ends]

    def heaviest(self, trials: Trials, count: int) -> tuple[Array, Array]:
        """Draw the heaviest clean weights and their nodes, as [count, ends × columns, trials].

        The ends are the law's upper tail and, if it matters, its lower one, whose weights are
        negated.
        """
        tail, nodes = self._extremes(trials, count)
        weights = self.law.quantile(1 - tail, tail)
        return weights.reshape(count, -1, tail.shape[-1]), nodes.reshape(count, -1, tail.shape[-1])

    def every(self, trials: Trials) -> Array:
        """Draw the weight of every node without an attack, as [nodes, columns, trials].

        The rows of the nodes in `left_out`, which are the attacked ones, hold values that mean
        nothing.
        """
        assert self.nodes, "A stage reads more than its `reads` says."
        places = self._places(self.nodes)
        if not self.ranks:
            return self.law.draw(trials, streams.WEIGHTS, places)
        tail, nodes = self._extremes(trials, self.ranks)
        high, low = tail[-1, 0], tail[-1, 1:].sum(axis=0)
        word, step = trials.bits(streams.WEIGHTS, places)[0], (1 - high - low) * 2.0**-32
        below, above = (step * (bits.astype(jnp.float32) + 0.5) for bits in (word, ~word))
        weights = self.law.quantile(low + below, high + above)
        column, trial = np.arange(places.shape[1])[:, None], jnp.arange(tail.shape[-1])
        return weights.at[nodes, column, trial].set(
            barrier(self.signs[:, None] * self.law.quantile(1 - tail, tail)),
            mode="promise_in_bounds",
            unique_indices=True,
        )

    def _extremes(self, trials: Trials, count: int) -> tuple[Array, Array]:
        """Draw the `count` most extreme clean weights as tail chances, and the nodes with them.

        Both are [count, ends, columns, trials]. The ends take turns, and no draw depends on a later
        one, so `count` changes none of them.
        """
        ends, steps = self.law.ends, count * self.law.ends
        step = np.arange(steps)[:, None, None]
        left = self.population - self.left_out_count - step
        a, b = trials.bits(streams.RANKS, self._places(steps))
        # The outermost of n uniform points takes the share 1 − u^(1/n) of the gap that they lie in.
        # The barriers cut long chains of arithmetic, which a CPU cannot overlap, into short ones.
        uniform, codes = barrier((_under_one(refined(a, b)), high_word(b, left.astype(jnp.uint32))))
        shares = barrier(-jnp.expm1(barrier(jnp.log1p(-uniform) * barrier(1 / left))))
        tail, gap = jnp.zeros(()), jnp.ones(())
        for earlier, share in enumerate(shares):
            tail += np.float32((step >= earlier) & (step % ends == earlier % ends)) * (gap * share)
            gap *= 1 - share

        # A code counts the nodes that are still free; each taken one at or below it moves it on.
        nodes = codes
        for earlier in range(steps - 2, -1, -1):
            nodes += (step > earlier) & (nodes >= codes[earlier])
        nodes = barrier(nodes.astype(jnp.int32))
        for taken in self.left_out:
            nodes += nodes >= taken
        tail, nodes = barrier((_under_one(tail), nodes))
        shape = count, ends, *tail.shape[1:]
        return tail.reshape(shape), nodes.reshape(shape)

    def _places(self, rows: int) -> Array:
        """Return distinct places, as [rows, columns], so that each weight gets a random number."""
        return jnp.arange(rows * self.left_out.shape[1]).reshape(rows, -1)


def _under_one(chance: Array) -> Array:
    """Keep a chance below one, to which float32 may have rounded it."""
    return jnp.where(chance < 1, chance, 1 - 2.0**-24)
