"""Run passes on arrays that the caller gives, in place of drawn trials."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mcbench.engine.passes import Pass
from mcbench.engine.random import Trials
from mcbench.engine.runner import Runner
from mcbench.ops.arrays import Operand, barrier, floats, padded, pytree, take

_CHUNK_NUMBERS = 2**22
_CHUNK_ROWS = (16, 8192)
_NO_KEY = np.zeros(2, np.uint32)


def run_on_arrays(
    runner: Runner,
    passes: Sequence[Pass],
    values: Float[np.ndarray, "rows ..."],
    prepare: Callable[[np.ndarray], np.ndarray] = floats,
) -> dict[str, np.ndarray]:
    """The kept rows of the pass that settles each row of `values`.

    In place of trials, each pass and each host step gets some of the values, as […, rows].
    `prepare` turns a chunk of them into float32, so that no copy of them all is made.
    """
    fitting = _CHUNK_NUMBERS // prepare(values[:1]).size
    most = int(np.clip(1 << fitting.bit_length() >> 1, *_CHUNK_ROWS))
    # A few rows get a short array; with only two lengths, few kernels are compiled.
    length = min(most, 256) if len(values) <= 256 else most
    found = []
    for start in range(0, len(values), length):
        chunk = prepare(values[start : start + length])
        given = runner.hardware.replicate(padded(chunk, length, 0))
        fed = [_fed(step, given) for step in passes]
        found.append(runner.run(fed, _NO_KEY, range(len(chunk)), keep=len(chunk)).rows)
    return _joined(found)


def _fed(step: Pass, values: Operand) -> Pass:
    host = step.host and replace(step.host, observe=_Fed(step.host.observe, values))
    return replace(step, function=_Fed(step.function, values), host=host)


@pytree
class _Fed:
    function: Any
    values: Float[Operand, "rows ..."]

    def __call__(self, trials: Trials, *solved: Any) -> Any:
        rows = take(self.values, jnp.minimum(trials.ids, len(self.values) - 1))
        return self.function(barrier(jnp.moveaxis(rows, 0, -1)), *solved)


def _joined(chunks: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """A name that only a late pass gives is zero in the chunks that never reached that pass."""
    examples = {name: rows for chunk in chunks for name, rows in chunk.items()}

    def rows_of(chunk: dict[str, np.ndarray], name: str) -> np.ndarray:
        if name in chunk:
            return chunk[name]
        return padded(examples[name][:0], len(next(iter(chunk.values()))), 0)

    return {name: np.concatenate([rows_of(chunk, name) for chunk in chunks]) for name in examples}
