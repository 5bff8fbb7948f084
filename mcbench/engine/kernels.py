"""Compile a function once for a shape, to run one block on each device."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from mcbench.engine import kernel_store
from mcbench.engine.devices import AXIS, Hardware
from mcbench.engine.passes import NO_BIN, Outcome
from mcbench.engine.random import Trials
from mcbench.engine.shared_draws import DrawnTrials
from mcbench.engine.tally import KEPT_TRIALS
from mcbench.ops.arrays import barrier, compiling_for

MAX_KERNELS = 128
WHOLE, FIRST_AXIS = PartitionSpec(), PartitionSpec(AXIS)


class Block(NamedTuple):
    """A block is the trials `first + offsets`, of which the first `count` are wanted."""

    key: Any
    first: Any
    count: Any
    offsets: Any  # [tiles, lanes]; a device takes its tiles one after another
    common: Any = None  # [tiles, …] each: the draws that several versions of a pass share

    def trials(self, tile: Any) -> Trials:
        """Return the trials of one tile."""
        ids = self.first + self.offsets[tile]
        if self.common is None:
            return Trials(self.key, ids)
        return DrawnTrials(self.key, ids, [values[tile] for values in self.common])

    def on_this_device(self) -> "Block":
        """Return the block with its count of wanted trials less those of the earlier devices."""
        return self._replace(count=self.count - lax.axis_index(AXIS) * self.offsets.size)

    def over_tiles(self, advance: Callable[[Any, Any], Any], state: Any) -> Any:
        """Run `advance(tile, state)` for the tiles that hold a wanted trial."""
        (tiles, lanes), first = self.offsets.shape, np.int32(0)
        if tiles == 1:
            return advance(first, state)
        filled = jnp.minimum(-(-self.count // lanes), tiles)
        return lax.fori_loop(first, filled, advance, state)


class Program(NamedTuple):
    """A program says what one device does, and how the devices share arguments and results."""

    body: Callable[..., Any]
    argument_specs: Callable[..., tuple]
    trials_last: bool  # in the results; otherwise each device's part follows along the first axis
    donated: tuple[int, ...] = ()


class Kernel(NamedTuple):
    """A kernel is a program that has been compiled for arguments of certain shapes."""

    call: Any  # JAX's compiled function
    bytes: int  # of working memory on one device


def _tally(
    function: Callable[..., Outcome], counts: dict[str, Array], block: Block, *solved: Any
) -> tuple:
    """Run a pass on this device's share of a block, and tally its trials.

    Return the updated counts and, by tile, the sums, a bit for each unsettled trial, and the rows.
    """
    own = block.on_this_device()
    return tally_tiles(function, counts, own, *solved, flags=_packed, kept=KEPT_TRIALS)


def tally_tiles(
    function: Callable[..., Outcome],
    counts: dict[str, Array],
    block: Block,
    *solved: Any,
    flags: Callable[[Array], Array] = jnp.asarray,
    kept: int = 0,
) -> tuple:
    """Run a pass on one device's tiles, and add the trials that it settles to the counts.

    Return the counts; and each tile's sums, the `flags` of its unsettled trials, and its rows if it
    holds any of the first `kept` trials.
    """
    tiles, lanes = block.offsets.shape
    lane = jnp.arange(lanes)

    @jax.jit  # so that it is traced once
    def tally_tile(tile: Any, counts: dict[str, Array]) -> tuple[dict[str, Array], tuple]:
        """Run the pass on one tile; return the new counts, and its sums, open trials and rows."""
        own = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, tile * lanes, lanes, -1), solved)
        outcome = function(block.trials(tile), *own)
        wanted = tile * lanes + lane < block.count
        counted = wanted & outcome.settled
        counts = {
            name: _with_trials(so_far, outcome.bins[name], counted)
            for name, so_far in counts.items()
        }
        sums = {name: jnp.where(counted, x, 0).sum(axis=-1) for name, x in outcome.sums.items()}
        rows = {name: x[..., :kept] for name, x in outcome.rows.items() if kept}
        return counts, (sums, flags(wanted & ~outcome.settled), rows)

    def advance(tile: Any, state: tuple) -> tuple:
        """Tally one tile, and write its results at the tile's place in the state."""

        def put(all: Array, one: Array) -> Array:
            """Return the array of all tiles' results with this tile's result written into it."""
            return all.at[tile].set(one, mode="drop")

        counts, found = tally_tile(tile, state[0])
        return counts, jax.tree.map(put, state[1], found)

    def zeros(shapes: Any, length: int) -> Any:
        """Return zeros for `length` tiles of results with these shapes."""
        return jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), shapes)

    *of_each, rows = jax.eval_shape(tally_tile, np.int32(0), counts)[1]
    found = *zeros(of_each, tiles), zeros(rows, min(math.ceil(kept / lanes), tiles))
    return block.over_tiles(advance, (counts, found))


def _with_trials(copies: Array, bins: Array, counted: Array) -> Array:
    """Return the histogram with each counted trial added to its bin.

    The histogram is held as several copies, to which the trials go in turn. The scatter is a scalar
    loop on a CPU, so all that can be is worked out before it.
    """
    count, length = copies.shape
    cells = jnp.arange(len(counted)) % count * length + bins
    cells = barrier(jnp.where(counted & (bins < length), cells, NO_BIN))
    flat = copies.ravel().at[cells].add(1, mode="drop", wrap_negative_indices=False)
    return flat.reshape(copies.shape)


def _observe(function: Callable[..., Any], block: Block) -> Any:
    """Work out a host step's input on the device for each tile, and join the tiles' trials."""
    tiles, lanes = block.offsets.shape
    observe_tile = jax.jit(lambda tile: barrier(function(block.trials(tile))))

    def advance(tile: Any, seen: Any) -> Any:
        """Observe one tile, and write the result at the tile's trials along the last axis."""

        def put(all: Array, one: Array) -> Array:
            """Return the array of all trials with this tile's values written into it."""
            return lax.dynamic_update_slice_in_dim(all, one, tile * lanes, -1)

        return jax.tree.map(put, seen, observe_tile(tile))

    shapes = jax.eval_shape(observe_tile, np.int32(0))
    seen = jax.tree.map(lambda x: jnp.zeros((*x.shape[:-1], tiles * lanes), x.dtype), shapes)
    return block.on_this_device().over_tiles(advance, seen)


def _draw(function: Callable[..., Any], block: Block) -> Any:
    """Return what a function gives for each tile, along a new first axis."""
    draw_tile = jax.jit(lambda tile: barrier(function(block.trials(tile))))

    def advance(tile: Any, drawn: Any) -> Any:
        """Call the function on one tile, and write the result in the tile's row."""
        return jax.tree.map(lambda all, one: all.at[tile].set(one), drawn, draw_tile(tile))

    shapes = jax.eval_shape(draw_tile, np.int32(0))
    drawn = jax.tree.map(lambda x: jnp.zeros((len(block.offsets), *x.shape), x.dtype), shapes)
    return block.on_this_device().over_tiles(advance, drawn)


def _packed(flags: Array) -> Array:
    """Pack flags into bytes. Bit b of byte i is flag b × bytes + i, so that it vectorises."""
    padded = barrier(jnp.pad(flags, (0, -len(flags) % 8)).astype(jnp.uint8))
    return reduce(jnp.bitwise_or, [row << bit for bit, row in enumerate(padded.reshape(8, -1))])


def no_counts(hardware: Hardware, bins: dict[str, int]) -> dict[str, np.ndarray]:
    """Return empty histograms. A short one has copies, so that a GPU's threads do not queue."""
    devices = len(hardware.devices)
    shapes = {name: (devices * (64 if n <= 1024 else 1), n) for name, n in bins.items()}
    return {name: np.zeros(shape, np.int32) for name, shape in shapes.items()}


def _last_axes(tree: Any) -> Any:
    """Return the specs that share the last axis of each array among the devices."""
    return jax.tree.map(lambda array: PartitionSpec(*[None] * (array.ndim - 1), AXIS), tree)


_BLOCK = Block(WHOLE, WHOLE, WHOLE, FIRST_AXIS, FIRST_AXIS)

TALLY = Program(
    _tally,
    lambda function, counts, block, *solved: (WHOLE, FIRST_AXIS, _BLOCK, *_last_axes(solved)),
    trials_last=False,
    donated=(1,),
)
OBSERVE = Program(_observe, lambda *_: (WHOLE, _BLOCK), trials_last=True)
DRAW = Program(_draw, lambda *_: (WHOLE, _BLOCK), trials_last=False)

_kernels: OrderedDict[Any, Kernel] = OrderedDict()
_looking_up = threading.Lock()
_compiling: WeakValueDictionary[Any, threading.Lock] = WeakValueDictionary()


def signature_of(arguments: Any) -> tuple:
    """Return a pytree's structure and its arrays' shapes and types, which fix its kernel."""
    leaves, structure = jax.tree.flatten(arguments)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def compiled(hardware: Hardware, program: Program, arguments: tuple) -> tuple[Kernel, float]:
    """Return the kernel for arguments of these shapes, and the seconds that it took to compile.

    Threads compile different kernels side by side, and wait for each other over the same one.
    """
    signature = hardware, program, signature_of(arguments)
    with _looking_up:
        this_kernel = _compiling.setdefault(signature, threading.Lock())
    with this_kernel:
        with _looking_up:
            if signature in _kernels:
                _kernels.move_to_end(signature)
                return _kernels[signature], 0.0
        start = time.perf_counter()
        kernel = _compile(hardware, program, arguments)
        with _looking_up:
            _kernels[signature] = kernel
            if len(_kernels) > MAX_KERNELS:
                _kernels.popitem(last=False)
        return kernel, time.perf_counter() - start


def _compile(hardware: Hardware, program: Program, arguments: tuple) -> Kernel:
    """Compile a program for all the devices. It is traced unless an earlier command has done so."""
    specs = program.argument_specs(*arguments)
    shardings = jax.tree.map(lambda spec: NamedSharding(hardware.mesh, spec), specs)
    function = _on_all_devices(hardware, program, specs)
    # A GPU multiplies matrices in TF32 by default, which would break proofs; a caller's own
    # choice of 64-bit arrays must not change the counts.
    with (
        jax.default_matmul_precision("highest"),
        jax.enable_x64(False),
        compiling_for(hardware.platform),
    ):
        if path := kernel_store.path_of(hardware, (program.body, signature_of(arguments))):
            function = kernel_store.traced_once(path, function, arguments, shardings)
        jitted = jax.jit(function, in_shardings=shardings, donate_argnums=program.donated)
        executable = jitted.lower(*arguments).compile(hardware.compiler_options)
    memory = executable.memory_analysis()
    return Kernel(executable, memory.temp_size_in_bytes if memory else 0)


def _on_all_devices(hardware: Hardware, program: Program, specs: tuple) -> Callable[..., Any]:
    """Return the function that runs a program on each device, with its share of the arguments."""

    def sharded(out_specs: Any) -> Callable[..., Any]:
        """Map the program over the devices, whose results are joined as `out_specs` says."""
        return jax.shard_map(
            program.body, mesh=hardware.mesh, in_specs=specs, out_specs=out_specs, check_vma=False
        )

    def on_all_devices(*arguments: Any) -> Any:
        """Run the program on each device, and join the results along their first or last axis."""
        if not program.trials_last:
            return sharded(FIRST_AXIS)(*arguments)
        return sharded(_last_axes(jax.eval_shape(sharded(WHOLE), *arguments)))(*arguments)

    return on_all_devices
