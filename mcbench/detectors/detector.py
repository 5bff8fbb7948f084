"""A detector is a list of stages, each of which maps a block of residuals to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from mcbench.constraints.family import Family
from mcbench.engine.passes import HostStep
from mcbench.errors import InputError
from mcbench.ops.arrays import packed
from mcbench.simulation.colour import Colour
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.meters import Meters
from mcbench.simulation.models import AttackModel
from mcbench.simulation.residuals import Reads
from mcbench.solvers.per_frame import per_frame
from mcbench.solvers.sets import Cascade


class Verdict(NamedTuple):
    """A verdict holds a detector's answers for a block of trials."""

    statistic: Array  # [trials], in units of σ
    # [width, frames or 1, trials] named nodes, with −1 in unused places; None names nothing
    members: Array | None = None
    settled: Array | None = None  # [trials]; False passes a trial on to the next stage
    flags: dict[str, Array] | None = None  # [trials] each; counted in the results
    fitted: Array | None = None  # [trials] the estimated outlier energy, for the thesis's curves
    keys: Array | None = None  # [2, trials] the statistic in full, for an `OrderedBinning`


@dataclass(frozen=True)
class Stage:
    """A stage is one attempt of a detector at a block of trials.

    `decide` is a pytree from residuals to a verdict. With a host step, whose `observe` also takes
    residuals, `decide` gets that step's result as well.
    """

    decide: Callable[..., Verdict]
    footprint: int = 0  # numbers held for a trial, beside the residuals
    reads: Reads = field(default_factory=Reads)
    host: HostStep | None = None


@dataclass(frozen=True)
class Context:
    """A context holds all that a detector is prepared from, once for a graph."""

    family: Family
    model: AttackModel  # that it assumes
    frames: int
    options: dict[str, Any] = field(default_factory=dict)
    instances: Instances | None = None  # the true attack, for a detector that knows some of it
    workers: int | None = None  # processes, for a detector that has a pool
    # Where links fail under a moving attack, each frame's own; `family` is then of their union.
    frame_families: list[Family] = field(default_factory=list)
    colour: Colour | None = None  # of the noise, for a detector that knows it
    basis: np.ndarray | None = None  # [nodes, rank] of the smooth signal, likewise
    onr: float = 0.0  # the attack's strength, likewise
    white: bool = True  # whether the null's residuals really are white and Gaussian
    # What keeps the residuals from being known outliers in Gaussian noise of a known colour.
    unknowns: tuple[str, ...] = ()
    meters: Meters | None = None  # None where each node is its own meter
    trials: int = 0  # that a series is to have; many repay the compile of one more quick stage

    @property
    def max_nodes(self) -> int:
        """Return the size of the largest set that the detector looks for."""
        return self.family.constraint.max_nodes

    @property
    def attack(self) -> Instances:
        """Return the true attack, or refuse where the residuals are recorded ones."""
        if self.instances is None:
            raise InputError("This detector must know the attack, so it needs a simulation.")
        return self.instances

    def cascade(self, solver: Callable[[Family], Cascade]) -> Cascade:
        """Return a solver's cascade for the family or, where links fail, for each frame's own."""
        if not self.frame_families:
            return solver(self.family)
        return [per_frame([solver(family)[-1] for family in self.frame_families])]


def tidy_members(rows: dict[str, np.ndarray], width: int) -> dict[str, np.ndarray]:
    """Return kept rows with their named nodes as [trials, frames or 1, width]."""
    if "members" not in rows:
        return rows
    return rows | {"members": packed(rows["members"].swapaxes(1, 2), width)}
