"""Round fractional solutions to sets by Bernoulli draws, as in the thesis's Algorithms 4 to 6."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from mcbench.engine.random import refined, threefry
from mcbench.ops.arrays import barrier, pytree, static, take
from mcbench.solvers.feasibility import Feasibility, Found

_CERTAIN = 1 - 2.0**-22
_LEAST_WIDTH = 32  # problems that are rounded at once


@pytree
class Bernoulli:
    """Rounds fractional solutions by drawing `draws` random sets from each."""

    feasibility: Feasibility
    draws: int = static()

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        largest = self.feasibility.max_nodes
        return self.draws * largest * largest * (4 + largest // 2)

    def __call__(self, weights: Array, x: Array) -> Found:
        """Draw random sets that hold each node with its probability in the fractional solution x.

        x is [nodes, problems, draws]. The result has `self.draws` sets for each problem, the
        problems varying fastest, with each set's total weight.
        """
        places = jnp.arange(self.draws * x.shape[1]).reshape(self.draws, -1, 1)
        return self._found(weights, x, places)

    def where_fractional(self, weights: Array, x: Array) -> Found:
        """Round each fractional x by drawing random sets, and keep the best of each size.

        A problem whose x is all 0 and 1 is skipped.
        """
        nodes, problems, draws = x.shape
        largest, count, x = self.feasibility.max_nodes, problems * draws, x.reshape(nodes, -1)
        width = min(_LEAST_WIDTH * max(count // (8 * _LEAST_WIDTH), 1), count)
        fractional = (x * (1 - x)).max(axis=0) > 0
        (waiting,) = jnp.nonzero(fractional, size=count + width, fill_value=count)

        def round_block(block: Array, found: Found) -> Found:
            """Round one block of the waiting problems, and put their best sets into `found`."""
            rows = lax.dynamic_slice_in_dim(waiting, block * width, width)
            problem, draw = jnp.divmod(jnp.minimum(rows, count - 1), draws)
            places = jnp.arange(self.draws)[:, None, None] * problems + problem
            of_block = barrier((weights[:, draw], x[:, None, problem * draws + draw]))
            best = self._found(*of_block, places).best_of_each_size()
            return jax.tree.map(lambda a, b: a.at[..., rows].set(b, mode="drop"), found, best)

        found = Found(jnp.full((largest, count), -jnp.inf), jnp.full((largest, largest, count), -1))
        found = lax.fori_loop(0, -(-fractional.sum() // width), round_block, found)
        return Found(found.value.reshape(-1, draws), found.members.reshape(largest, -1, draws))

    def _found(self, weights: Array, x: Array, places: Array) -> Found:
        """Draw random sets from the fractional solution x, and return them with their weights.

        There is one for each of the `places`, which number the random streams.
        """
        members = self._sample(weights, x, places)
        members = members.reshape(self.feasibility.max_nodes, -1, x.shape[2])
        return Found(self.feasibility.values(weights, members), members)

    def _sample(self, weights: Array, x: Array, places: Array) -> Array:
        """Draw a set for each of the `places`, which holds each node with its probability in x.

        It skips from member to member, so that a set costs only its own size. With the hazard
        −log(1 − x) of each node laid end to end, the next member is the node in which an
        exponential wait ends. A set that grows past the limit comes back empty.
        """
        nodes, largest = len(x), self.feasibility.max_nodes
        hazard = jnp.cumsum(-jnp.log1p(-jnp.clip(x, 0, _CERTAIN)), axis=0).reshape(nodes, -1)
        problem = jnp.arange(hazard.shape[1]).reshape(x.shape[1:])
        # The weights name the trial, whatever its place in a batch, and so seed its draws.
        seeds = lax.bitcast_convert_type(jnp.abs(weights).max(axis=0), jnp.uint32)

        def hazard_through(node: Array) -> Array:
            """Return the hazard of the nodes up to this one, for each fractional solution x.

            That is the sum of −log(1 − x): −log of the chance that none of them is drawn.
            """
            cell = jnp.minimum(node, nodes - 1) * problem.size + problem
            return take(hazard.ravel(), cell)

        def next_member(passed: Array, step: Array) -> tuple[Array, Array]:
            """Draw each set's next member by an exponential wait, or −1 if it has no more.

            Return the summed hazard −log(1 − x) up to that member, and the member.
            """
            counter = (places * (largest + 1) + step).astype(jnp.uint32)
            end = passed - jnp.log(refined(*threefry(jnp.zeros(2, jnp.uint32), seeds, counter)))

            def halve(node: Array, stride: Array) -> tuple[Array, None]:
                """Take one step of the binary search for the node at which the wait ends."""
                return node + jnp.where(hazard_through(node + stride - 1) <= end, stride, 0), None

            strides = 1 << jnp.arange(nodes.bit_length())[::-1]
            node, _ = lax.scan(halve, jnp.zeros(end.shape, jnp.int32), strides)
            return hazard_through(node), jnp.where(node < nodes, node, -1)

        start = jnp.zeros((self.draws, *problem.shape))
        _, members = lax.scan(next_member, start, jnp.arange(largest + 1))
        # A parallel running sum need not rise in its last bit, which could repeat a node.
        ascending = ((members[1:] > members[:-1]) | (members[1:] < 0)).all(axis=0)
        return jnp.where(ascending & (members[-1] < 0), members[:-1], -1)
