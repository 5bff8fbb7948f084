"""A study gives the engine passes, each of which maps a block of trials to an outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

NO_BIN = 2**31 - 1  # leaves a trial out of a histogram


class Outcome(NamedTuple):
    """An outcome is what a block of trials gave. Trials lie along the last axis of every array."""

    bins: dict[str, Array]  # each trial's bin in each histogram
    sums: dict[str, Array]  # added up over the trials
    rows: dict[str, Array]  # kept for the first trials
    settled: Array  # the others are not counted, and go on to the next pass


@dataclass(frozen=True)
class HostStep:
    """A host step is work outside the device's kernels. Trials lie along each array's last axis."""

    observe: Callable[..., Any]  # of the trials; a pytree, compiled
    solve: Callable[[Any], Any]  # NumPy in and out; sees only the trials that count
    block: int = 32  # the most trials in one call
    # Whether `solve` works outside the interpreter lock. Each core then calls it, on as many trials
    # as take a moment. A call that may take longer uses `threads.check_stop`.
    parallel: bool = False
    # Builds or compiles what `solve` needs, once a trial has come this far; quick when repeated.
    prepare: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Pass:
    """A pass is one attempt at a trial. Of a study's passes, the last settles every trial.

    `function` is a pytree, such as `jax.tree_util.Partial`: its arrays are arguments of the
    kernel, so other values compile nothing. It takes the trials, and after a host step also that
    step's result.
    """

    function: Callable[..., Outcome]
    bins: dict[str, int]  # the length of each histogram
    footprint: int  # about how many numbers a trial holds; sets the tile
    host: HostStep | None = None
    # Brings a pass's kept rows, now with trials first, to the form that all passes share.
    tidy: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] = dict
    most_trials: int = 2**31  # that it can be given at once; no call is made wider
