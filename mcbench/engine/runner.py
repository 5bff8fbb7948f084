"""Run a range of trials through a study's passes."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import takewhile

import jax
import numpy as np

from mcbench.engine.attempts import FIRST_CALL, Attempt, ChainedAttempt, Ids, Overrun, Yield
from mcbench.engine.devices import Hardware, cores
from mcbench.engine.passes import Pass
from mcbench.engine.random import NO_KEY
from mcbench.engine.tally import KEPT_TRIALS, Tally
from mcbench.engine.threads import in_threads
from mcbench.errors import InputError

log = logging.getLogger(__name__)

_CHAINED_BLOCKS = 8  # a shorter range does not repay compiling the chain
_HOST_NUMBERS = 2**22  # in one call of a parallel host step, which clears them all
_FETCHED_NUMBERS = 2**24  # in one call of any host step beside a GPU
_MANY_TRIALS = 1000


class Runner:
    """A runner takes trials through passes on one kind of hardware, within its memory."""

    def __init__(self, hardware: Hardware, batch: int | None = None) -> None:
        """Set up a runner on this hardware; `batch` is how many blocks run at once, if given."""
        self.hardware = hardware
        self.batch = batch  # blocks in flight on each device; None fits it to the memory
        self.compile_seconds = 0.0
        # After a lack of memory, the threads and then the tiles are so many times fewer or smaller.
        self.fewer_threads = self.shrink = 1
        self._last_threads = 1
        self._runs_since_lack, self._patience = 0, 1
        self._told_of_host = False

    def one_block_at_a_time(self) -> "Runner":
        """Return a copy that runs only one block at a time, for a thread that shares the device."""
        own = copy(self)
        own.batch = 1
        return own

    def clock(self) -> float:
        """Return the time in seconds, not counting those spent compiling."""
        return time.perf_counter() - self.compile_seconds

    def threads(self, fitting: int) -> int:
        """Return how many threads work on a pass, given how many should fit the memory."""
        self._last_threads = max((self.batch or fitting) // self.fewer_threads, 1)
        return self._last_threads

    def shape(self, step: Pass) -> tuple[int, int]:
        """Return the shape [tiles, lanes] of the trials in one call of a pass, over all devices."""
        tiles, lanes = self.hardware.block(step.footprint)
        if (host := step.host) is not None:
            if host.parallel:
                most = min(host.block, _HOST_NUMBERS // step.footprint)
                lanes = min(lanes, host.block)
                tiles = min(tiles, max(most // lanes, 1))
            else:
                tiles, lanes = 1, min(tiles * lanes, host.block)
            if self.hardware.platform != "cpu":
                numbers = _HOST_NUMBERS if host.parallel else _FETCHED_NUMBERS
                lanes = min(lanes, 1 << max(numbers // step.footprint, 1).bit_length() - 1)
        share = math.ceil(step.most_trials / len(self.hardware.devices))
        tiles, lanes = min(tiles, math.ceil(share / lanes)), min(lanes, share)
        return tiles * len(self.hardware.devices), max(lanes // self.shrink, 1)

    def stride(self, step: Pass) -> int:
        """Return the most trials that one call of a pass takes."""
        return math.prod(self.shape(step))

    def smallest_round(self, step: Pass) -> int:
        """Return the fewest trials worth a round of this pass, as fewer would take as long.

        On a GPU it is less than a tile, since fewer trials leave less to slow later passes.
        """
        if step.host is not None:
            return cores() * FIRST_CALL if step.host.parallel else self.stride(step)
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
        """Take a range of trials through the passes, and return their tally.

        The trials are fewer than 2³¹ and draw their noise from `key`. Those below `keep` keep their
        rows. If they turn out to need more than `seconds`, only the first of them are tallied.
        """
        return self.run_together([passes], key, trials, keep, seconds)[0]

    def run_together(
        self,
        versions: Sequence[Sequence[Pass]],
        key: np.ndarray,
        trials: range,
        keep: int = 0,
        seconds: float = math.inf,
    ) -> list[Tally]:
        """Take the same trials through several versions of the passes, and return a tally for each.

        The versions' first passes differ only in their arrays, and draw their noise once. The
        tallies share the time evenly. The other arguments are those of `run`.
        """
        compiled_before = self.compile_seconds
        while True:
            start = self.clock()
            try:
                tallies = self._run(versions, key, trials, min(keep, KEPT_TRIALS), start + seconds)
                break
            except Overrun as overrun:
                # Earlier passes have counted later trials, so the shorter range starts afresh.
                trials = range(trials.start, overrun.reached)
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                _raise_unless_out_of_memory(error)
                self._use_less_memory(versions[0])
        self._try_more_memory()
        running = (self.clock() - start) / len(versions)
        compiling = (self.compile_seconds - compiled_before) / len(versions)
        return [replace(tally, seconds=running, compile_seconds=compiling) for tally in tallies]

    def compile_side_by_side(self, steps: Sequence[Pass]) -> list[float]:
        """Compile device passes on all cores, and return the seconds that each took."""
        seconds = [0.0] * len(steps)

        def work(indexes: Iterator[int]) -> None:
            """Compile the passes with these indexes in one thread, and note the time of each."""
            for index in indexes:
                own = self.one_block_at_a_time()
                try:
                    Attempt(own, [steps[index]], NO_KEY, range(1), keep=0).prepare_device()
                except (jax.errors.JaxRuntimeError, ValueError) as error:
                    _raise_unless_out_of_memory(error)  # `run` finds a tile that fits
                seconds[index] = own.compile_seconds - self.compile_seconds

        in_threads(work, range(len(steps)), cores())
        return seconds

    def chained(self, passes: Sequence[Pass], trials: int) -> list[Pass]:
        """Return the leading passes that run as one call on so many trials, if any do."""
        if not self.hardware.chained_tiles or trials < _CHAINED_BLOCKS * self.stride(passes[0]):
            return []
        return list(takewhile(lambda step: step.host is None, passes))

    def _run(
        self,
        versions: Sequence[Sequence[Pass]],
        key: np.ndarray,
        trials: range,
        keep: int,
        deadline: float,
    ) -> list[Tally]:
        """Take the trials through each version of the passes once, and return a tally for each.

        The versions run their first pass together, unless it is chained to later ones.
        """
        kept = range(trials.start, min(trials.stop, keep))
        chained = [] if kept else self.chained(versions[0], len(trials))
        # Waiting for the host between passes would cost a GPU more than drawing again.
        if len(chained) > 1 or (chained and len(versions) == 1):
            done = len(chained)
            attempts = [ChainedAttempt(self, [*passes[:done]], key, trials) for passes in versions]
            firsts = [attempt.run(deadline)[0] for attempt in attempts]
        else:
            done = 1
            attempt = Attempt(self, [passes[0] for passes in versions], key, trials, keep)
            self._tell_of_host(versions[0][0], trials, trials)
            firsts = attempt.run(deadline)

        tallies = []
        for passes, first in zip(versions, firsts, strict=True):
            yields, pending = [(passes[0], first)], first.pending
            for step in passes[done:]:
                if len(pending):
                    self._tell_of_host(step, pending, trials)
                    (given,) = Attempt(self, [step], key, pending, keep).run(deadline)
                    yields.append((step, given))
                    pending = given.pending
            if len(pending):
                raise RuntimeError(f"The last pass left {len(pending)} trials unsettled.")
            tallies.append(_tally_of(yields, len(trials), kept))
        return tallies

    def _tell_of_host(self, step: Pass, pending: Ids, trials: range) -> None:
        """Say, once, that a GPU idles because most trials need a host step."""
        is_most = len(pending) >= _MANY_TRIALS and 2 * len(pending) > len(trials)
        if step.host and is_most and self.hardware.platform != "cpu" and not self._told_of_host:
            self._told_of_host = True
            log.warning("Most trials are solved on the host here, so the CPU sets the speed.")

    def _use_less_memory(self, passes: Sequence[Pass]) -> None:
        """React to a lack of memory, by halving the threads or else the size of the tiles."""
        if self._last_threads > 1:
            self.fewer_threads *= 2
            self._last_threads //= 2
        elif any(self.shape(step)[1] > 1 for step in passes):
            self.shrink *= 2
        else:
            raise InputError(
                f"The device ({self.hardware}) has no memory for even one trial. Free some, or "
                "choose a smaller problem or another `device`."
            )
        self._runs_since_lack, self._patience = 0, 2 * self._patience
        log.warning("The device is out of memory; going on with a smaller batch.")

    def _try_more_memory(self) -> None:
        """Double the tiles or threads again, some runs after a lack of memory halved them.

        Another program may have freed its memory by then.
        """
        self._runs_since_lack += 1
        if self._runs_since_lack >= self._patience:
            self._runs_since_lack = 0
            if self.shrink > 1:
                self.shrink //= 2
            elif self.fewer_threads > 1:
                self.fewer_threads //= 2


def _tally_of(yields: list[tuple[Pass, Yield]], trials: int, kept: range) -> Tally:
    """Add up what the passes gave into one tally.

    A kept trial has the row of the last pass that it reached.
    """
    total = Tally(trials)
    rows: dict[str, np.ndarray] = {}
    for step, given in yields:
        total = total.then(given.tally)
        for ids, untidy in given.rows:
            for name, values in step.tidy(untidy).items():
                if name not in rows:
                    rows[name] = np.zeros((len(kept), *values.shape[1:]), values.dtype)
                rows[name][ids - kept.start] = values
    return replace(total, rows=rows)


def _raise_unless_out_of_memory(error: Exception) -> None:
    """Raise the error again, unless it says that the device's memory ran out."""
    if "RESOURCE_EXHAUSTED" not in str(error):
        raise error
