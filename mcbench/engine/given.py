"""Run passes and plain functions on arrays that the caller gives, in place of drawn trials."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from mcbench.engine.devices import Hardware, host_threads
from mcbench.engine.passes import Pass
from mcbench.engine.random import NO_KEY, Trials
from mcbench.engine.runner import Runner
from mcbench.engine.threads import in_threads
from mcbench.ops.arrays import Operand, barrier, compiling_for, floats, padded, pytree, take

_CHUNK_NUMBERS = 2**22
_CHUNK_ROWS = (16, 8192)

Rows = dict[str, np.ndarray]


def run_on_arrays(
    runner: Runner,
    passes: Sequence[Pass],
    values: Float[np.ndarray, "rows ..."],
    prepare: Callable[[np.ndarray], np.ndarray] = floats,
    finish: Callable[[Rows, np.ndarray], Rows] = lambda rows, values: rows,
) -> Rows:
    """Run passes on given values in place of random trials, and return their output rows.

    Each row of `values` gets the kept rows of the pass that settles it. In place of trials, each
    pass and each host step gets some of the values, as […, rows]. `prepare` turns a chunk of them
    into float32, so that no copy of them all is made, and `finish` gets a chunk's rows beside its
    values.
    """
    fitting = _CHUNK_NUMBERS // prepare(values[:1]).size
    most = int(np.clip(1 << fitting.bit_length() >> 1, *_CHUNK_ROWS))
    # A few rows get a short array; with only two lengths, few kernels are compiled.
    length = min(most, 256) if len(values) <= 256 else most
    starts = range(0, len(values), length)
    # Much of a chunk's time is NumPy's, so threads take whole chunks where the passes allow it.
    side_by_side = all(step.host is None or step.host.parallel for step in passes)
    threads = min(host_threads(), len(starts) - 1) if side_by_side else 1
    found: Rows = {}

    def work(own_starts: Iterator[int]) -> None:
        """Run the passes on the chunks that start at these rows, and store what they keep."""
        own = runner.one_block_at_a_time() if threads > 1 else runner
        for start in own_starts:
            chunk = values[start : start + length]
            given = runner.hardware.replicate(padded(prepare(chunk), length, 0))
            for name, rows in finish(run_on_rows(own, passes, given, len(chunk)), chunk).items():
                # A name that only a late pass gives stays zero where no chunk reached that pass.
                if name not in found:
                    found.setdefault(name, np.zeros((len(values), *rows.shape[1:]), rows.dtype))
                found[name][start : start + length] = rows

    in_threads(work, starts, threads)
    return found


def run_on_rows(
    runner: Runner, passes: Sequence[Pass], values: Float[Array, "rows ..."], count: int
) -> Rows:
    """Run passes on the first `count` rows of an array that is already on the devices."""
    fed = [_fed(step, values) for step in passes]
    return runner.run(fed, NO_KEY, range(count), keep=count).rows


def on_device(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile a function for the devices that hold its first argument, and leave its result there.

    That argument comes from `Hardware.replicate`, or from another such function.
    """

    @cache
    def compiled(sharding: Any) -> Callable[..., Array]:
        """Return the function as it runs on each of these devices."""
        hardware = Hardware(tuple(sharding.mesh.devices))
        traced = compiling_for(hardware.platform)(function)
        return jax.jit(traced, out_shardings=sharding, compiler_options=hardware.compiler_options)

    @wraps(function)
    def call(first: Array, *others: Any) -> Array:
        """Call the compiled function in float32, whatever the caller has chosen for JAX."""
        with jax.enable_x64(False):
            return compiled(first.sharding)(first, *others)

    return call


def _fed(step: Pass, values: Operand) -> Pass:
    """Return a copy of the pass that reads rows of `values` where it would draw trials."""
    host = step.host and replace(step.host, observe=_Fed(step.host.observe, values))
    return replace(step, function=_Fed(step.function, values), host=host, most_trials=len(values))


@pytree
class _Fed:
    """This calls a function on the rows of `values` that the trials' ids point to."""

    function: Any
    values: Float[Operand, "rows ..."]

    def __call__(self, trials: Trials, *solved: Any) -> Any:
        """Call the function on the trials' rows of `values`, with the trials on the last axis."""
        rows = take(self.values, jnp.minimum(trials.ids, len(self.values) - 1))
        return self.function(barrier(jnp.moveaxis(rows, 0, -1)), *solved)
