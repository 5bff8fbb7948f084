"""Compile a function once for a shape, to run one block on each device."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from mcbench.engine.devices import AXIS, Hardware
from mcbench.engine.passes import Outcome
from mcbench.engine.random import Trials
from mcbench.engine.tally import KEPT_TRIALS

MAX_KERNELS = 128
_WHOLE, _FIRST_AXIS = PartitionSpec(), PartitionSpec(AXIS)


class Block(NamedTuple):
    """The trials `first + offsets`, of which the first `count` are wanted."""

    key: Any
    first: Any
    count: Any
    offsets: Any

    @property
    def trials(self) -> Trials:
        return Trials(self.key, self.first + self.offsets)


class Program(NamedTuple):
    """What one device does, and how the devices share its arguments and results."""

    body: Callable[..., Any]
    argument_specs: Callable[..., tuple]
    trials_last: bool  # in the results; otherwise each device's part follows along the first axis
    donated: tuple[int, ...] = ()


class Kernel(NamedTuple):
    call: Callable[..., Any]
    bytes: int  # of working memory on one device


def _tally(
    function: Callable[..., Outcome], counts: dict[str, Array], block: Block, *solved: Any
) -> tuple:
    """The updated counts, the block's sums, a bit for each unsettled trial, and the first rows."""
    outcome = function(block.trials, *solved)
    length = len(block.offsets)
    lane = jnp.arange(length)
    wanted = lax.axis_index(AXIS) * length + lane < block.count
    counted = wanted & outcome.settled
    counts = {
        name: count.at[lane % len(count), outcome.bins[name]].add(
            counted.astype(jnp.int32), mode="drop"
        )
        for name, count in counts.items()
    }
    sums = {name: jnp.where(counted, x, 0).sum(axis=-1)[None] for name, x in outcome.sums.items()}
    rows = {name: jnp.moveaxis(x[..., :KEPT_TRIALS], -1, 0) for name, x in outcome.rows.items()}
    return counts, sums, jnp.packbits(wanted & ~outcome.settled)[None], rows


def no_counts(hardware: Hardware, bins: dict[str, int]) -> dict[str, Array]:
    """Empty histograms. A short one has several copies, so that a GPU's threads do not queue."""
    devices = len(hardware.devices)
    shapes = {name: (devices * (64 if n <= 1024 else 1), n) for name, n in bins.items()}
    return hardware.split({name: np.zeros(shape, np.int32) for name, shape in shapes.items()})


def _last_axes(tree: Any) -> Any:
    return jax.tree.map(lambda array: PartitionSpec(*[None] * (array.ndim - 1), AXIS), tree)


_BLOCK = Block(_WHOLE, _WHOLE, _WHOLE, _FIRST_AXIS)

TALLY = Program(
    _tally,
    lambda function, counts, block, *solved: (_WHOLE, _FIRST_AXIS, _BLOCK, *_last_axes(solved)),
    trials_last=False,
    donated=(1,),
)
OBSERVE = Program(
    lambda function, block: function(block.trials), lambda *_: (_WHOLE, _BLOCK), trials_last=True
)
APPLY = Program(
    lambda function, *inputs: function(*inputs),
    lambda function, *inputs: (_WHOLE, *_last_axes(inputs)),
    trials_last=True,
)

_kernels: OrderedDict[Any, Kernel] = OrderedDict()
_compiling = threading.Lock()


def compiled(hardware: Hardware, program: Program, arguments: tuple) -> tuple[Kernel, float]:
    """The kernel for arguments of these shapes, and the seconds that it took to compile now."""
    leaves, structure = jax.tree.flatten(arguments)
    signature = hardware, program, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    with _compiling:
        if signature in _kernels:
            _kernels.move_to_end(signature)
            return _kernels[signature], 0.0
        start = time.perf_counter()
        kernel = _kernels[signature] = _compile(hardware, program, arguments)
        if len(_kernels) > MAX_KERNELS:
            _kernels.popitem(last=False)
        return kernel, time.perf_counter() - start


def _compile(hardware: Hardware, program: Program, arguments: tuple) -> Kernel:
    specs = program.argument_specs(*arguments)

    def moved(tree: Any, source: int, target: int) -> Any:
        move = program.trials_last
        return jax.tree.map(lambda x: jnp.moveaxis(x, source, target) if move else x, tree)

    def on_all_devices(*arguments: Any) -> Any:
        sharded = jax.shard_map(
            lambda *arguments: moved(program.body(*arguments), -1, 0),
            mesh=hardware.mesh,
            in_specs=specs,
            out_specs=_FIRST_AXIS,
            check_vma=False,
        )
        return moved(sharded(*arguments), 0, -1)

    shardings = jax.tree.map(lambda spec: NamedSharding(hardware.mesh, spec), specs)
    jitted = jax.jit(on_all_devices, in_shardings=shardings, donate_argnums=program.donated)
    # A GPU multiplies matrices in TF32 by default, which would break proofs; a caller's own
    # choice of 64-bit arrays must not change the counts.
    with jax.default_matmul_precision("highest"), jax.enable_x64(False):
        executable = jitted.lower(*arguments).compile(hardware.compiler_options)
    memory = executable.memory_analysis()
    return Kernel(executable, memory.temp_size_in_bytes if memory else 0)
