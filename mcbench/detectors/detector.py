"""What a detector is: stages that map a block of residuals to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from mcbench.constraints.family import Family
from mcbench.engine.passes import HostStep
from mcbench.simulation.residuals import Reads
from mcbench.solvers.per_frame import per_frame
from mcbench.solvers.sets import Cascade


class Verdict(NamedTuple):
    statistic: Array  # [trials], in units of σ
    # [width, frames or 1, trials] named nodes, with −1 in unused places; None names nothing
    members: Array | None = None
    settled: Array | None = None  # [trials]; False passes a trial on to the next stage
    flags: dict[str, Array] | None = None  # [trials] each; counted in the results
    fitted: Array | None = None  # [trials] the estimated outlier energy, for the thesis's curves


@dataclass(frozen=True)
class Stage:
    """`judge` is a pytree from residuals to a verdict.

    With a host step, whose `observe` also takes residuals, `judge` gets its result as well.
    """

    judge: Callable[..., Verdict]
    footprint: int = 0  # numbers held for a trial, beside the residuals
    reads: Reads = field(default_factory=Reads)
    host: HostStep | None = None


@dataclass(frozen=True)
class Context:
    """What a detector is prepared from, once for a graph."""

    family: Family
    model: str  # the attack model that it assumes
    frames: int
    attacked: np.ndarray  # [frames, size] the true set, for the oracle alone
    options: dict[str, Any] = field(default_factory=dict)
    workers: int | None = None  # processes, for a detector that has a pool
    # Where links fail under a moving attack, each frame's own; `family` is then of their union.
    frame_families: list[Family] = field(default_factory=list)
    colour: Any = None  # the noise's `Colour`, for a detector that knows it
    basis: np.ndarray | None = None  # [nodes, rank] of the smooth signal, likewise

    def cascade(self, solver: Callable[[Family], Cascade]) -> Cascade:
        return per_frame([solver(family) for family in self.frame_families or [self.family]])


@dataclass(frozen=True)
class Detector:
    prepare: Callable[[Context], list[Stage]]
    options: tuple[str, ...] = ()  # the settings that change its answers
    width: int | None = None  # the most nodes that it names in a frame, if not max_nodes
    knows_attack: bool = False
    knows_colour: bool = False
    knows_signal: bool = False
