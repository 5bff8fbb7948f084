"""Run one pass over the trials that are still open, in calls that threads share out."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from mcbench.engine import kernels
from mcbench.engine.chained import CHAINED, Chain
from mcbench.engine.kernels import Block
from mcbench.engine.passes import HostStep, Pass
from mcbench.engine.shared_draws import CommonPart, OwnPart, differing_arrays
from mcbench.engine.tally import KEPT_TRIALS, Histogram, Tally
from mcbench.engine.threads import in_threads
from mcbench.ops.arrays import padded

if TYPE_CHECKING:
    from mcbench.engine.runner import Runner

FIRST_CALL = 4  # trials in the first call of a parallel host step, whose pace is not yet known
_CALL_SECONDS, _GROWTH = 0.1, 32  # that its calls then grow to, and by how much at a time
_PACE_SECONDS = 1.0  # of a pass, before its pace is believed
_SHARED_BLOCK = 4  # times shorter than usual, so that shared draws stay in a CPU's cache

Ids = range | np.ndarray


class Overrun(Exception):
    """A pass is too slow to end in time. It has come as far as the trial `reached`."""

    def __init__(self, reached: int) -> None:
        """Keep the id of the first trial that the pass did not start."""
        self.reached = reached


@dataclass
class Yield:
    """This is what one version of a pass has given so far."""

    tally: Tally = field(default_factory=Tally)
    rows: list[tuple[np.ndarray, dict[str, np.ndarray]]] = field(default_factory=list)  # with ids
    unsettled: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Sequence[Yield]) -> Yield:
        """Add up what several threads have given."""
        whole = cls()
        for part in parts:
            whole.tally = whole.tally.then(part.tally)
            whole.rows += part.rows
            whole.unsettled += part.unsettled
        return whole

    @property
    def pending(self) -> np.ndarray:
        """Return the ids of the unsettled trials in ascending order, for the next pass."""
        return np.sort(np.concatenate(self.unsettled))

    def add_sums(self, by_tile: dict[str, Array]) -> None:
        """Add the sums that one call gave for each tile to this tally."""
        sums = {name: np.asarray(values, float).sum(axis=0) for name, values in by_tile.items()}
        self.tally = self.tally.then(Tally(sums=sums))


class Attempt:
    """An attempt runs a pass, or several versions of it that share their draws, on some trials."""

    program = kernels.TALLY

    def __init__(
        self, runner: Runner, versions: Sequence[Pass], key: np.ndarray, trials: Ids, keep: int
    ) -> None:
        """Prepare the versions of a pass for these trials, with any draws that they share."""
        self.runner, self.hardware = runner, runner.hardware
        self.trials, self.keep, self.bins = trials, keep, versions[0].bins
        self.footprint, self.shape = versions[0].footprint, runner.shape(versions[0])
        self.hosts = [step.host for step in versions if step.host is not None]
        functions: list[Any] = [step.function for step in versions]
        observers: list[Any] = [host.observe for host in self.hosts]
        common = None
        if len(versions) > 1:
            drawing = observers or functions
            common = CommonPart(drawing[0], differing_arrays(drawing))
            drawing[:] = [OwnPart(function, common.differing) for function in drawing]
            devices = len(self.hardware.devices)
            self.shape = devices * max(self.shape[0] // devices // _SHARED_BLOCK, 1), self.shape[1]
        arrays = key, functions, observers, common
        self.consecutive = np.arange(self.stride, dtype=np.uint32).reshape(self.shape)
        # A call or two are quicker to take the arrays themselves. A host step makes short calls.
        if len(trials) > (self.shape[1] if self.hosts else 2 * self.stride):
            arrays = self.hardware.replicate(arrays)
            self.consecutive = self.hardware.split(self.consecutive)
        self.key, self.functions, self.observers, self.common = arrays

    @property
    def stride(self) -> int:
        """Return the most trials that one call can take."""
        return math.prod(self.shape)

    def run(self, deadline: float) -> list[Yield]:
        """Run the trials in threads, and return a result for each version of the pass.

        Versions differ only in their arrays, as those for several strengths do. Raise `Overrun` if
        that would end long past the time.
        """
        threads, self.call_size = self._prepare_host() if self.hosts else self.prepare_device()
        threads = min(threads, math.ceil(len(self.trials) / self.call_size))
        by_thread = in_threads(self._work, self._calls(threads, deadline), threads)
        return [Yield.joined(parts) for parts in zip(*by_thread, strict=True)]

    def prepare_device(self) -> tuple[int, int]:
        """Compile the kernel, and return how many threads call it, and on how many trials."""
        block = self._with_common(self._block(self.trials[:1]))
        kernel = self._kernel(self.program, (self.functions[0], self._no_counts(), block))
        threads = self.runner.threads(self.hardware.batch(kernel.bytes))
        # A call costs only the tiles that it fills, so a few trials are shared among the threads.
        lanes = self._least_call()
        return threads, min(self.stride, lanes * math.ceil(len(self.trials) / threads / lanes))

    def _least_call(self) -> int:
        """Return the fewest trials worth a call, since a call with fewer takes just as long."""
        return self.shape[1] * len(self.hardware.devices)

    def _prepare_host(self) -> tuple[int, int]:
        """Prepare the host step, and return how many threads call it, and on how many trials."""
        start = time.perf_counter()
        for host in self.hosts:
            if host.prepare is not None:
                host.prepare()
        self.runner.compile_seconds += time.perf_counter() - start
        if not self.hosts[0].parallel:
            return 1, self.stride
        threads = self.hardware.host_batch(self.stride * self.footprint)
        return self.runner.threads(threads), min(FIRST_CALL, self.stride)

    def _calls(self, threads: int, deadline: float) -> Iterator[Ids]:
        """Yield the trials' ids for one call after another.

        Raise `Overrun` if the pace so far shows that the rest would end well past the deadline.
        """
        began, first_calls, start = self.runner.clock(), threads * self.call_size, 0
        while start < len(self.trials):
            now = self.runner.clock()
            if start >= first_calls and now - began > _PACE_SECONDS:
                rest = (now - began) * (len(self.trials) - start) / start
                if rest > max(deadline - now, now - began):
                    raise Overrun(int(self.trials[start]))
            ids = self.trials[start : start + self.call_size]
            yield ids
            start += len(ids)

    def _work(self, calls: Iterator[Ids]) -> list[Yield]:
        """Run blocks of trials in this thread until none is left, and return what they gave.

        There is one result for each version of the pass, such as one for each strength.
        """
        kernel, yields = None, [Yield() for _ in self.functions]
        counts = [self._no_counts() for _ in self.functions]
        for ids in calls:
            block = self._with_common(self._block(ids))
            for version, function in enumerate(self.functions):
                if self.hosts:
                    solved = self._solve_on_host(version, block, len(ids))
                    arguments: tuple = (
                        function,
                        counts[version],
                        block._replace(common=None),
                        solved,
                    )
                else:
                    arguments = function, counts[version], block
                kernel = kernel or self._kernel(self.program, arguments)
                counts[version], results = kernel.call(*arguments)
                self._read(yields[version], ids, *results)
        for given, dense in zip(yields, counts, strict=True):
            histograms = {
                name: Histogram.of(np.asarray(copies).sum(axis=0, dtype=np.int32))
                for name, copies in dense.items()
            }
            given.tally = replace(given.tally, histograms=histograms)
        return yields

    def _read(self, given: Yield, ids: Ids, *results: Any) -> None:
        """Add one call's sums, unsettled trials and kept rows to the results in `given`."""
        sums, bits, rows = results
        given.add_sums(sums)
        given.unsettled.append(_ids_at(ids, _set_bits(np.asarray(bits), self.shape[1])))
        if ids[0] < self.keep:
            first = np.asarray(ids[:KEPT_TRIALS])
            first = first[first < self.keep]
            kept = {name: _first_trials(tiled, len(first)) for name, tiled in rows.items()}
            given.rows.append((first, kept))

    def _block(self, ids: Ids) -> Block:
        """Return the block that runs the trials with these ids in one call."""
        if isinstance(ids, range):
            return Block(self.key, np.uint32(ids.start), np.int32(len(ids)), self.consecutive)
        offsets = padded(ids, self.stride, ids[0]).reshape(self.shape)
        return Block(self.key, np.uint32(0), np.int32(len(ids)), offsets)

    def _with_common(self, block: Block) -> Block:
        """Attach to a block the draws that all versions of the pass share, if there are several."""
        if self.common is None:
            return block
        arguments = self.common, block
        return block._replace(common=self._kernel(kernels.DRAW, arguments).call(*arguments))

    def _solve_on_host(self, version: int, block: Block, count: int) -> Any:
        """Run a pass's host step on a block: fetch its input from the device, and solve it.

        The answers are padded to the length of a whole block.
        """
        host: HostStep = self.hosts[version]
        arguments = self.observers[version], block
        seen = self._kernel(kernels.OBSERVE, arguments).call(*arguments)
        seen = jax.tree.map(lambda array: np.asarray(array)[..., :count], seen)
        start = time.perf_counter()
        solved = host.solve(seen)
        if host.parallel:
            growth = min(_CALL_SECONDS / (time.perf_counter() - start + 1e-9), _GROWTH)
            self.call_size = min(math.ceil(count * growth), self.stride)
        return jax.tree.map(partial(_repeat_last, length=self.stride), solved)

    def _no_counts(self) -> dict[str, np.ndarray]:
        """Return an empty histogram for each quantity that the pass bins."""
        return kernels.no_counts(self.hardware, self.bins)

    def _kernel(self, program: kernels.Program, arguments: tuple) -> kernels.Kernel:
        """Compile a program for these arguments, and add the time to the runner's compile time."""
        kernel, seconds = kernels.compiled(self.hardware, program, arguments)
        self.runner.compile_seconds += seconds
        return kernel


class ChainedAttempt(Attempt):
    """This runs the leading device passes as one, on consecutive trials whose rows are not kept."""

    program = CHAINED

    def __init__(self, runner: Runner, steps: list[Pass], key: np.ndarray, trials: range) -> None:
        """Join the passes into one chain, and set how many trials a call of it takes."""
        lanes = tuple(runner.shape(step)[1] for step in steps)
        length = max(runner.hardware.chained_tiles * lanes[0], *lanes)
        chain: Any = Chain([step.function for step in steps], lanes, length)
        super().__init__(runner, [replace(steps[0], function=chain)], key, trials, keep=0)
        self.shape, self.lanes = (len(self.hardware.devices), length), lanes[0]

    def _least_call(self) -> int:
        """Return the fewest trials worth a call, which is one tile for each device."""
        return self.lanes * len(self.hardware.devices)

    def _block(self, ids: Ids) -> Block:
        """Return the block that runs the trials with these consecutive ids in one call."""
        return Block(self.key, np.uint32(ids[0]), np.int32(len(ids)), None)

    def _read(self, given: Yield, ids: Ids, *results: Any) -> None:
        """Add each pass's sums from one call to `given`, with the trials that are left open."""
        sums_of_passes, leftovers = results
        for sums in sums_of_passes:
            given.add_sums(sums)
        given.unsettled.append(_ids_at(ids, leftovers.offsets()))


def _repeat_last(array: np.ndarray, length: int) -> np.ndarray:
    """Lengthen the last axis to `length`, by repeating its last entry."""
    if array.shape[-1] == length:
        return array
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, length - array.shape[-1])], "edge")


def _first_trials(tiled: Array, count: int) -> np.ndarray:
    """Return the first trials of [tiles, …, lanes], as [count, …]."""
    filled = np.asarray(tiled)[: math.ceil(count / tiled.shape[-1])]
    return np.moveaxis(filled, -1, 1).reshape(-1, *tiled.shape[1:-1])[:count]


def _set_bits(packed: np.ndarray, lanes: int) -> np.ndarray:
    """Return the places of the set bits in [tiles, bytes]. Most bytes have none."""
    occupied = np.flatnonzero(packed != 0)
    bit = np.flatnonzero(np.unpackbits(packed.ravel()[occupied], bitorder="little").view(bool))
    tile, byte = np.divmod(occupied[bit >> 3], packed.shape[1])
    return tile * lanes + (bit & 7) * packed.shape[1] + byte


def _ids_at(ids: Ids, places: np.ndarray) -> np.ndarray:
    """Return the ids of the trials at these positions among `ids`."""
    return (ids.start + places).astype(np.uint32) if isinstance(ids, range) else ids[places]
