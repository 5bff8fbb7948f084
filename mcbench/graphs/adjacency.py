"""Look up on the device whether two nodes are linked."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int, UInt32

from mcbench.graphs.entries import Entries, entries_of
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import Operand, Scalar, ints, padded, pytree, take

# A dense matrix is quicker while it fits the cache, and sorted rows once the tables no longer do.
_FEWEST_NODES, _MOST_EDGES = 2048, 1_500_000
_EMPTY = -2  # neither a node nor the padding of a set
_MIXERS = np.array([[0x85EBCA6B, 0xC2B2AE35], [0x7FEB352D, 0x846CA68B]], np.uint32)
_MOST_ROUNDS = 100
_ROOMS = (2**18, 2**21)  # few lengths, so that graphs of many sizes share their kernels


@pytree
class EdgeBits:
    """Tells whether two nodes are linked, by the adjacency matrix with one bit for each entry.

    Its array has one length for all graphs, so that they share their kernels.
    """

    words: UInt32[Operand, " words"]
    nodes: Scalar

    @classmethod
    def of(cls, graph: Graph) -> "EdgeBits":
        """Pack the adjacency matrix of a graph."""
        rows, columns = np.vstack([graph.edges, graph.edges[:, ::-1]]).T
        entries, words = rows * graph.nodes + columns, np.zeros(_FEWEST_NODES**2 // 32, np.uint32)
        np.bitwise_or.at(words, entries >> 5, np.uint32(1) << (entries & 31).astype(np.uint32))
        return cls(words, ints(graph.nodes))

    def __call__(self, u: Array, v: Array) -> Array:
        """Tell for each pair of nodes `u` and `v` whether an edge links them."""
        entry = u * self.nodes + v
        return (take(self.words, entry >> 5) >> (entry & 31).astype(jnp.uint32)) & 1 > 0


@pytree
class HashedEdges:
    """Tells whether two nodes are linked, by a cuckoo hash of the edges.

    Each edge is at its slot in one of two tables, so two reads find it. A slot holds only the lower
    end. With that, its place tells the higher one.
    """

    tables: Int[Operand, " room"]  # one after the other, and room that like graphs may need
    slots: Scalar  # in each

    def __call__(self, u: Array, v: Array) -> Array:
        """Tell for each pair of nodes `u` and `v` whether an edge links them."""
        low, high = jnp.minimum(u, v), jnp.maximum(u, v)
        first, second = (
            take(self.tables, side * self.slots + _slot(side, low, high, self.slots)) == low
            for side in (0, 1)
        )
        return first | second


Adjacency = EdgeBits | Entries | HashedEdges


def adjacency_of(graph: Graph) -> Adjacency:
    """Return a function that tells whether nodes are linked, the quickest for this graph.

    Call it with two arrays of nodes.
    """
    if graph.nodes <= _FEWEST_NODES:
        return EdgeBits.of(graph)
    if len(graph.edges) > _MOST_EDGES:
        return entries_of(graph.adjacency.astype(bool))
    low, high = graph.edges.T
    # The tables are under 40% full, and have a slot for each higher end.
    slots = 1 << max(graph.nodes, len(low) * 5 // 4).bit_length()
    while (edges := _placed(low, high, slots)) is None:
        slots *= 2
    tables = np.append(low, _EMPTY).astype(np.int32)[edges].ravel()
    room = next((length for length in _ROOMS if length >= len(tables)), len(tables))
    return HashedEdges(padded(tables, room, _EMPTY), ints(slots))


def _slot(side: int, low: Any, high: Any, slots: Any) -> Any:
    """Hash edges to their slots in one of the two tables, in NumPy and JAX alike.

    `slots` is a power of two.
    """
    mixed = low.astype(np.uint32)
    for mixer in _MIXERS[side]:
        mixed = mixed * mixer
        mixed = mixed ^ (mixed >> 15)
    return ((mixed + high.astype(np.uint32)) & (slots - 1).astype(np.uint32)).astype(np.int32)


def _placed(low: np.ndarray, high: np.ndarray, slots: int) -> Int[np.ndarray, "2 slots"] | None:
    """Build the two tables of a cuckoo hash of the edges, which hold an edge's index or −1.

    Return None if the edges keep pushing each other out.
    """
    tables, homeless = np.full((2, slots), -1, np.int32), np.arange(len(low), dtype=np.int32)
    for turn in range(_MOST_ROUNDS):
        table = tables[turn % 2]
        wanted = _slot(turn % 2, low[homeless], high[homeless], np.int32(slots))
        before = table[wanted]
        table[wanted] = homeless
        won = table[wanted] == homeless
        homeless = np.where(won, before, homeless)
        if not len(homeless := homeless[homeless >= 0]):
            return tables
    return None
