"""Run a range of trials through a study's passes."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import jax
import numpy as np
from jax import Array

from mcbench.engine import kernels
from mcbench.engine.chained import CHAINED, Chain
from mcbench.engine.devices import Hardware, cores, host_threads
from mcbench.engine.kernels import Block
from mcbench.engine.passes import HostStep, Pass
from mcbench.engine.random import NO_KEY
from mcbench.engine.tally import KEPT_TRIALS, Histogram, Tally
from mcbench.engine.threads import in_threads
from mcbench.errors import InputError
from mcbench.ops.arrays import padded

log = logging.getLogger(__name__)

_PACE_SECONDS = 1.0  # of a pass, before its pace is believed
_CHAINED_BLOCKS = 8
_HOST_NUMBERS = 2**22  # in one call of a host step, which clears them all however few it fills
_FIRST_CALL, _CALL_SECONDS, _GROWTH = 4, 0.1, 32  # of a parallel host step


class _Overrun(Exception):
    """A pass is too slow to end in time. It has come as far as the trial `reached`."""

    def __init__(self, reached: int) -> None:
        self.reached = reached


class Runner:
    def __init__(self, hardware: Hardware, batch: int | None = None) -> None:
        self.hardware = hardware
        self.batch = batch  # blocks in flight on each device; None fits it to the memory
        self.shrink = 1
        self.compile_seconds = 0.0

    def one_block_at_a_time(self) -> "Runner":
        """For one of several threads that share the device."""
        own = copy(self)
        own.batch = 1
        return own

    def clock(self) -> float:
        """Seconds, not counting those spent compiling."""
        return time.perf_counter() - self.compile_seconds

    def shape(self, step: Pass) -> tuple[int, int]:
        """The trials of one call, a block for each device, as [tiles, lanes]."""
        tiles, lanes = self.hardware.block(step.footprint)
        if step.host is not None:
            lanes = min(lanes if step.host.parallel else tiles * lanes, step.host.block)
            most = min(step.host.block, _HOST_NUMBERS // step.footprint)
            tiles = min(tiles, max(most // lanes, 1)) if step.host.parallel else 1
        return tiles * len(self.hardware.devices), max(lanes // self.shrink, 1)

    def stride(self, step: Pass) -> int:
        return math.prod(self.shape(step))

    def smallest_round(self, step: Pass) -> int:
        """Fewer trials would take as long. On a GPU, fewer leave less to slow later passes."""
        if step.host is not None:
            return cores() * _FIRST_CALL if step.host.parallel else self.stride(step)
        lanes = self.shape(step)[1] * len(self.hardware.devices)
        return min(lanes * (self.batch or self.hardware.batch(0)), 1024)

    def run(
        self,
        passes: Sequence[Pass],
        key: np.ndarray,
        trials: range,
        keep: int = 0,
        seconds: float = math.inf,
    ) -> Tally:
        """Tally trials of one key's epoch, fewer than 2³¹, keeping rows for those below `keep`.

        If they turn out to need more than `seconds`, only the first of them are tallied.
        """
        before = self.compile_seconds
        while True:
            try:
                tally = self._run(passes, key, trials, min(keep, KEPT_TRIALS), seconds)
                return replace(tally, compile_seconds=self.compile_seconds - before)
            except _Overrun as overrun:
                # Earlier passes have counted later trials, so the shorter range starts afresh.
                trials = range(trials.start, overrun.reached)
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                _raise_unless_out_of_memory(error)
                self._use_less_memory(passes)

    def compile_side_by_side(self, steps: Sequence[Pass]) -> list[float]:
        """The seconds that each device pass took. One compile alone would leave cores idle."""
        seconds = [0.0] * len(steps)

        def work(indexes: Iterator[int]) -> None:
            for index in indexes:
                own = self.one_block_at_a_time()
                try:
                    _Attempt(own, steps[index], NO_KEY, range(1), keep=0).share_out()
                except (jax.errors.JaxRuntimeError, ValueError) as error:
                    _raise_unless_out_of_memory(error)  # `run` finds a tile that fits
                seconds[index] = own.compile_seconds - self.compile_seconds

        in_threads(work, range(len(steps)), cores())
        return seconds

    def _chained(self, passes: Sequence[Pass], trials: int) -> list[Pass]:
        """The passes to run as one call. Only a long range repays compiling them all."""
        if not self.hardware.chained_tiles or trials < _CHAINED_BLOCKS * self.stride(passes[0]):
            return []
        return list(takewhile(lambda step: step.host is None, passes))

    def _use_less_memory(self, passes: Sequence[Pass]) -> None:
        if self.batch != 1:
            self.batch = 1
        elif any(self.shape(step)[1] > 1 for step in passes):
            self.shrink *= 2
        else:
            raise InputError(
                f"The device ({self.hardware}) has no memory for even one trial. Free some, or "
                "choose a smaller problem or another `device`."
            )
        log.warning("The device is out of memory; going on with a smaller batch.")

    def _run(
        self, passes: Sequence[Pass], key: np.ndarray, trials: range, keep: int, seconds: float
    ) -> Tally:
        start = self.clock()
        total = Tally(len(trials))
        rows: dict[str, np.ndarray] = {}
        kept = len(range(trials.start, min(trials.stop, keep)))
        pending: range | np.ndarray = trials
        if not kept and (chained := self._chained(passes, len(trials))):
            chain = _ChainedAttempt(self, chained, key, trials)
            pending, passes = chain.run(deadline=start + seconds), passes[len(chained) :]
            total = total.then(chain.tally)
        for step in passes:
            if not len(pending):
                break
            attempt = _Attempt(self, step, key, pending, keep)
            pending = attempt.run(deadline=start + seconds)
            total = total.then(attempt.tally)
            for ids, found in attempt.rows:
                for name, values in step.tidy(found).items():
                    if name not in rows:
                        rows[name] = np.zeros((kept, *values.shape[1:]), values.dtype)
                    rows[name][ids - trials.start] = values
        if len(pending):
            raise RuntimeError(f"The last pass left {len(pending)} trials unsettled.")
        return replace(total, seconds=self.clock() - start, rows=rows)


class _Attempt:
    """One pass over the trials that are still open."""

    program = kernels.TALLY

    def __init__(
        self, runner: Runner, step: Pass, key: np.ndarray, trials: range | np.ndarray, keep: int
    ) -> None:
        self.runner, self.hardware, self.stride = runner, runner.hardware, runner.stride(step)
        self.host, self.trials, self.keep = step.host, trials, keep
        self.shape = runner.shape(step)
        self.key, self.function = key, step.function
        self.consecutive = np.arange(self.stride, dtype=np.uint32).reshape(self.shape)
        if len(trials) > self.shape[1]:  # a single call is quicker to take the arrays itself
            self.key, self.function = self.hardware.replicate((key, step.function))
            self.consecutive = self.hardware.split(self.consecutive)
        self.no_counts = partial(kernels.no_counts, self.hardware, step.bins)
        self.tally = Tally()
        self.rows: list[tuple[np.ndarray, dict[str, np.ndarray]]] = []

    def run(self, deadline: float) -> np.ndarray:
        """The trials that stay unsettled."""
        threads, self.size = self.share_out() if self.host is None else self._ready(self.host)
        began, first_calls = self.runner.clock(), threads * self.size

        def blocks() -> Iterator[range | np.ndarray]:
            start = 0
            while start < len(self.trials):
                now = self.runner.clock()
                if start >= first_calls and now - began > _PACE_SECONDS:
                    rest = (now - began) * (len(self.trials) - start) / start
                    if rest > max(deadline - now, now - began):
                        raise _Overrun(int(self.trials[start]))
                ids = self.trials[start : start + self.size]
                yield ids
                start += len(ids)

        results = in_threads(self._work, blocks(), min(threads, -(-len(self.trials) // self.size)))
        for tally, _ in results:
            self.tally = self.tally.then(tally)
        return np.sort(np.concatenate([ids for _, unsettled in results for ids in unsettled]))

    def share_out(self) -> tuple[int, int]:
        """The threads, and the trials of one call."""
        arguments = self.function, self.no_counts(), self._block(self.trials[:1])
        kernel = self._kernel(self.program, arguments)
        threads = self.runner.batch or self.hardware.batch(kernel.bytes)
        # A call costs only the tiles that it fills, so a few trials are shared among the threads.
        lanes = self.shape[1] * len(self.hardware.devices)
        return threads, min(self.stride, lanes * math.ceil(len(self.trials) / threads / lanes))

    def _ready(self, host: HostStep) -> tuple[int, int]:
        """Likewise for a host step, whose first calls are short until its pace is known."""
        if host.prepare is not None:
            start = time.perf_counter()
            host.prepare()
            self.runner.compile_seconds += time.perf_counter() - start
        self.observe = self.hardware.replicate(host.observe)
        if not host.parallel:
            return 1, self.stride
        return self.runner.batch or host_threads(), min(_FIRST_CALL, self.stride)

    def _work(self, blocks: Iterator[range | np.ndarray]) -> tuple[Tally, list[np.ndarray]]:
        kernel, counts, tally = None, self.no_counts(), Tally()
        unsettled = [np.empty(0, np.uint32)]
        for ids in blocks:
            block = self._block(ids)
            arguments = self.function, counts, block, *self._solve_on_host(block, len(ids))
            kernel = kernel or self._kernel(self.program, arguments)
            counts, found = kernel.call(*arguments)
            sums, left = self._read(ids, *found)
            unsettled.append(left)
            for own in sums:
                tally = tally.then(
                    Tally(sums={n: np.asarray(s, float).sum(0) for n, s in own.items()})
                )
        histograms = {
            name: Histogram.of(np.asarray(count).sum(0, np.int32)) for name, count in counts.items()
        }
        return replace(tally, histograms=histograms), unsettled

    def _read(self, ids: range | np.ndarray, *found: Any) -> tuple[list[dict], np.ndarray]:
        """A call's sums and its unsettled trials; its rows are kept."""
        sums, bits, rows = found
        if ids[0] < self.keep:
            first = np.asarray(ids[:KEPT_TRIALS])
            first = first[first < self.keep]
            self.rows.append((first, {n: _first_trials(x, len(first)) for n, x in rows.items()}))
        return [sums], _at(ids, _set_bits(np.asarray(bits), self.shape[1]))

    def _block(self, ids: range | np.ndarray) -> Block:
        if isinstance(ids, range):
            return Block(self.key, np.uint32(ids.start), np.int32(len(ids)), self.consecutive)
        offsets = padded(ids, self.stride, ids[0]).reshape(self.shape)
        return Block(self.key, np.uint32(0), np.int32(len(ids)), offsets)

    def _solve_on_host(self, block: Block, count: int) -> tuple:
        if self.host is None:
            return ()
        arguments = self.observe, block
        seen = self._kernel(kernels.OBSERVE, arguments).call(*arguments)
        seen = jax.tree.map(lambda array: np.asarray(array)[..., :count], seen)
        start = time.perf_counter()
        solved = self.host.solve(seen)
        if self.host.parallel:
            growth = min(_CALL_SECONDS / (time.perf_counter() - start + 1e-9), _GROWTH)
            self.size = min(math.ceil(count * growth), self.stride)
        return (jax.tree.map(partial(_repeat_last, length=self.stride), solved),)

    def _kernel(self, program: kernels.Program, arguments: tuple) -> kernels.Kernel:
        kernel, seconds = kernels.compiled(self.hardware, program, arguments)
        self.runner.compile_seconds += seconds
        return kernel


class _ChainedAttempt(_Attempt):
    """The leading passes on the device, over consecutive trials whose rows are not kept."""

    program = CHAINED

    def __init__(self, runner: Runner, steps: list[Pass], key: np.ndarray, trials: range) -> None:
        lanes = tuple(runner.shape(step)[1] for step in steps)
        length = max(runner.hardware.chained_tiles * lanes[0], *lanes)
        chain: Any = Chain([step.function for step in steps], lanes, length)
        super().__init__(runner, replace(steps[0], function=chain), key, trials, keep=0)
        self.shape = len(self.hardware.devices), length
        self.stride = math.prod(self.shape)

    def _block(self, ids: range | np.ndarray) -> Block:
        return Block(self.key, np.uint32(ids[0]), np.int32(len(ids)), None)

    def _read(self, ids: range | np.ndarray, *found: Any) -> tuple[list[dict], np.ndarray]:
        sums, leftovers = found
        return sums, _at(ids, leftovers.offsets())


def _raise_unless_out_of_memory(error: Exception) -> None:
    if "RESOURCE_EXHAUSTED" not in str(error):
        raise error


def _repeat_last(array: np.ndarray, length: int) -> np.ndarray:
    """Fill the last axis up to a block's length."""
    if array.shape[-1] == length:
        return array
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, length - array.shape[-1])], "edge")


def _first_trials(tiled: Array, count: int) -> np.ndarray:
    """From [tiles, …, lanes] to [count, …]."""
    filled = np.asarray(tiled)[: math.ceil(count / tiled.shape[-1])]
    return np.moveaxis(filled, -1, 1).reshape(-1, *tiled.shape[1:-1])[:count]


def _set_bits(packed: np.ndarray, lanes: int) -> np.ndarray:
    """The places of the set bits in [tiles, bytes]; most bytes have none."""
    occupied = np.flatnonzero(packed != 0)
    bit = np.flatnonzero(np.unpackbits(packed.ravel()[occupied], bitorder="little").view(bool))
    tile, byte = np.divmod(occupied[bit >> 3], packed.shape[1])
    return tile * lanes + (bit & 7) * packed.shape[1] + byte


def _at(ids: range | np.ndarray, places: np.ndarray) -> np.ndarray:
    return (ids.start + places).astype(np.uint32) if isinstance(ids, range) else ids[places]
