"""Declare and check the settings of `mcbench simulate`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path

from mcbench.constraints.constraint import MAX_SET
from mcbench.errors import InputError, require_between, require_whole
from mcbench.settings import setting

MAX_FRAMES = 10**7


@dataclass
class ExampleSettings:
    """Write a graph, a clean history and readings with an attack, and return the attack."""

    out: str | PathLike[str] = setting("demo", "the folder", heading="The files", is_path=True)
    _: KW_ONLY
    history: int = setting(4032, "frames, 5 minutes apart: two weeks")
    frames: int = setting(288, "of readings: one day")
    seed: int = setting(0, "draws the graph, the attack and the noise")

    graph: str | Path = setting(
        "sensor", "or community, grid, random, scale_free, small_world", heading="The network"
    )
    nodes: int = setting(50, "of a generated graph", key="graph.nodes")
    columns: Sequence[str | int] | None = setting(
        None, "the two ends in an edge list, by name or by position from 1", key="graph.columns"
    )
    neighbours: int | None = setting(
        None,
        "in a file of positions or distances, link each to so many nearest",
        key="graph.neighbours",
    )

    attacked: int = setting(3, "nodes; 0 plants no attack", heading="The attack")
    offset: float = setting(3.0, "in units of σ, added in each frame of the attack")
    duration: int = setting(24, "frames")

    def __post_init__(self) -> None:
        """Check the settings, and refuse those that do not fit together."""
        if not self.out:
            raise InputError(f"out is {self.out!r}; give the name of a folder.")
        for name in ("columns", "neighbours"):
            if getattr(self, name) is not None and not isinstance(self.graph, Path):
                raise InputError(f"graph.{name} needs a file; give graph.path, or leave it out.")
        self.seed = require_whole("seed", self.seed, 0, 2**63 - 1)
        self.history = require_whole("history", self.history, 1, MAX_FRAMES)
        self.frames = require_whole("frames", self.frames, 2, MAX_FRAMES)
        second_half = self.frames - self.frames // 2
        self.duration = min(require_whole("duration", self.duration, 1, MAX_FRAMES), second_half)
        self.attacked = require_whole("attacked", self.attacked, 0, MAX_SET)
        self.offset = require_between("offset", self.offset, -1e6, 1e6)
