"""Run several passes and many tiles in one call, so that a fast device never waits for the host.

What a pass leaves unsettled is packed together on the device and goes straight to the next.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, UInt32

from mcbench.engine.devices import AXIS
from mcbench.engine.kernels import FIRST_AXIS, WHOLE, Block, Program, tally_tiles
from mcbench.ops.arrays import pytree, static

_HEAD_SHARE = 256  # of a call's trials: the leftovers that are usually all there is to fetch


@pytree
class Chain:
    """A chain is the functions of the passes that run as one call, with their tiles' sizes."""

    functions: list[Any]
    lanes: tuple[int, ...] = static()  # of each one's tiles; powers of two
    length: int = static()  # the trials of one device in one call; a multiple of those


class Leftovers(NamedTuple):
    """These are, for each device, the offsets of the trials that the chain left unsettled."""

    count: Any  # [devices]
    head: Any  # [devices, some]
    every: Any  # [devices, length]

    def offsets(self) -> np.ndarray:
        """Fetch from all devices the unsettled trials, as offsets from the block's first trial."""
        count = np.asarray(self.count)
        rows = np.asarray(self.head if count.max() <= self.head.shape[1] else self.every)
        return rows[np.arange(rows.shape[1]) < count[:, None]]


def _tally(chain: Chain, counts: dict[str, Array], block: Block) -> tuple:
    """Run a chain's passes on one device's trials, each on those that the last left unsettled.

    Return the updated counts, each pass's sums for each tile, and the trials still unsettled.
    """
    share = -(-block.count // lax.axis_size(AXIS))  # even, also where the trials fill no device
    start = lax.axis_index(AXIS) * share
    offsets = (start + jnp.arange(chain.length)).astype(jnp.uint32)
    count = jnp.minimum(block.count - start, share)
    sums = []
    for function, lanes in zip(chain.functions, chain.lanes, strict=True):
        tiled = block._replace(count=count, offsets=offsets.reshape(-1, lanes))
        counts, (own_sums, unsettled, _) = tally_tiles(function, counts, tiled)
        sums.append(own_sums)
        offsets, count = _packed_together(offsets, unsettled.ravel())
    head = offsets[: max(chain.length // _HEAD_SHARE, 1)]
    return counts, (sums, Leftovers(count[None], head[None], offsets[None]))


def _packed_together(
    offsets: UInt32[Array, " trials"], chosen: Bool[Array, " trials"]
) -> tuple[Array, Array]:
    """Move the chosen trials' offsets to the front, and return them with their number."""
    ends = jnp.cumsum(chosen, dtype=jnp.int32)
    places = jnp.where(chosen, ends - 1, len(offsets))
    return jnp.zeros_like(offsets).at[places].set(offsets, mode="drop"), ends[-1]


CHAINED = Program(_tally, lambda *_: (WHOLE, FIRST_AXIS, WHOLE), trials_last=False, donated=(1,))
