"""Declare and check the settings of a detection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from mcbench.constraints.registry import CONSTRAINTS
from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.settings import DEVICES, Option, distinct, setting
from mcbench.simulation.models import MODELS

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from numpy.typing import ArrayLike

    Source: TypeAlias = str | PathLike[str] | pd.DataFrame | ArrayLike

ATTACKS = ("constant", "varying", "moving")  # the attack models that a known model is served for
MAX_WINDOW = 400
MAX_ATTACKED_CELLS = 2048  # max_nodes × window
SMALLEST_SIMULATED_PFA = 1e-6

ConstraintSettings = CONSTRAINTS.settings("Limits of the suspect set", grouped=False)


@dataclass
class DetectSettings(ConstraintSettings):  # type: ignore[misc, valid-type]
    """Look for faults and attacks in readings, and say when, of what kind and at which nodes.

    Readings and history are paths, data frames or [frames, nodes] arrays, the graph is a path or a
    networkx graph, and Φ is a path or a matrix. The parameters are listed below the example.

    Returns:
        A result with the tables `windows`, `events`, `suspects` and `nodes`, the `notes` on what
        was left out, and the counts of rows that are `unjudged`.

    >>> import numpy as np
    >>> import mcbench
    >>> history, readings = np.split(np.random.default_rng(0).standard_normal((2100, 8)), [2000])
    >>> readings[40:60, 3] += 10
    >>> event = mcbench.detect(readings, history=history).strongest_events(1).iloc[0]
    >>> event.kind, event.suspects, round(event.offsets[0])
    ('offset', [3], 10)
    """

    readings: Source | None = setting(
        None,
        "a row for each time and a column for each node, as CSV, Parquet or Excel",
        heading="Readings, and what is normal",
        option=Option("READINGS", positional=True),
    )
    graph: str | PathLike[str] | nx.Graph | None = setting(
        None,
        "edge list, matrix, GraphML, GML, .mtx, .mat, .m or .inp; left out, it is learned from "
        "the history, or is the pattern of Φ",
        is_path=True,
    )
    history: Source | Sequence[Source] | None = setting(
        None,
        "readings of normal operation, in one file or several; P_fa 0.01 needs about 500 frames",
        option=Option("FILE", several=True),
    )
    pfa: float = setting(0.01, "the share of clean windows that may raise an alarm")
    _: KW_ONLY
    exclude_times: str | Sequence[str] = setting(
        (),
        "parts of the history to leave out, ends included, such as 2024-05-02/2024-05-03; "
        "row numbers from 0 where it has no times",
        option=Option("FROM/TO", several=True),
    )
    phi: Any = setting(
        None, "in place of a history: Φ of the model x_t = Φ x_t-1 + σ n_t", is_path=True
    )
    sigma: float | None = setting(None, "σ of that model", option=Option("NUMBER"))
    window: int = setting(
        4,
        "frames judged together; longer finds smaller, lasting offsets",
        heading="What to look for",
    )
    constraint: str = setting("size", f"on the suspect set. {CONSTRAINTS.help}")
    attack: str = setting("constant", "with a known model, also varying or moving")
    time: str | Sequence[str] | None = setting(
        None,
        "the columns that tell the time, by name or by position from 1; none takes the rows as "
        "evenly spaced",
        heading="Files",
        option=Option("COLUMN", several=True),
    )
    step: str | float | None = setting(
        None,
        "the time from frame to frame, such as 30s or 5min; the readings within a frame are "
        "averaged. Left out, it is the sensors' usual one",
        option=Option("DURATION", parse=str),
    )
    hold: bool = setting(False, "a blank or a missing row means that the reading has not changed")
    missing: str | float | Sequence[str | float] = setting(
        (), "further words or numbers that mean no reading", option=Option("MARK", several=True)
    )
    exclude: str | Sequence[str] = setting(
        (), "columns that are no sensors", option=Option("NAME", several=True)
    )
    day_first: bool | None = setting(
        None,
        "whether 04/07/16 is in July, where the files do not settle it",
        option=Option(opposite="month-first"),
    )
    graph_columns: Sequence[str | int] | None = setting(
        None,
        "the two columns of the graph's file that hold an edge's ends, by name or by position "
        "from 1",
        option=Option("COLUMN", several=True),
    )
    graph_neighbours: int | None = setting(
        None,
        "where the graph's file holds positions or distances, link each sensor to so many nearest",
        option=Option("K"),
    )
    out: str | PathLike[str] | None = setting(
        None,
        "a folder for the tables and the page; the command takes a new one in outputs/detect, "
        "unless it is given --monitor",
        option=Option("DIR"),
    )
    seed: int = setting(
        0, "draws a known model's null, and the planted errors", heading="Computation"
    )
    device: str = setting("auto", "or cpu, or gpu")

    def __post_init__(self) -> None:
        """Check each setting, and put it in the form in which the monitor uses it."""
        self.pfa = require_between("pfa", self.pfa, 0, 1)
        self.window = require_whole("window", self.window, 1, MAX_WINDOW)
        self.seed = require_whole("seed", self.seed, 0, 2**63 - 1)
        self.exclude, self.exclude_times = _texts(self.exclude), _texts(self.exclude_times)
        self.time, self.missing = _texts(self.time), _texts(self.missing)
        require_choice("device", self.device, DEVICES)
        require_choice("attack", self.attack, ATTACKS)
        if not isinstance(self.hold, bool):
            raise InputError(f"hold is {self.hold!r}; give True or False.")
        self.step = self.grid_step = None if self.step is None else _step_as_number(self.step)
        self.model = MODELS[self.attack]
        self.sums_windows = self.model.signed  # a sensor's weight is its sum over the window
        self.keeps_its_set = not self.model.each_frame  # so an event's suspects form one set
        self.set_constraint = CONSTRAINTS.build(self.constraint, vars(self))
        if (
            not self.sums_windows
            and self.window * self.set_constraint.max_nodes > MAX_ATTACKED_CELLS
        ):
            raise InputError(
                f"max_nodes × window is {self.set_constraint.max_nodes} × {self.window}; lower one "
                f"of them to bring it to {MAX_ATTACKED_CELLS:,} at most."
            )
        if self.sigma is not None:
            self.sigma = require_between("sigma", self.sigma, 0, 1e30)

    def without_inputs(self) -> DetectSettings:
        """Return the settings that a fitted monitor keeps, without the data and the folder."""
        inputs = ("readings", "graph", "graph_columns", "graph_neighbours", "history", "phi", "out")
        nothing: dict[str, Any] = dict.fromkeys(inputs)
        return replace(self, **nothing)

    def require_a_basis(self) -> None:
        """Refuse the settings unless either a history or a known model says what is normal."""
        known = [self.phi is not None, self.sigma is not None]
        if any(known) and self.history is not None:
            raise InputError("Both a history and a model (phi, sigma) are given; give one of them.")
        if self.history is None and not all(known):
            raise InputError(
                "Nothing says what is normal. Give a clean history (--history), a known model "
                "(both --phi and --sigma), or a saved monitor (--monitor)."
            )
        if self.history is not None and not self.sums_windows:
            raise InputError(
                f"The attack model {self.attack!r} needs a known model (--phi and --sigma); with a "
                "history, leave it at 'constant'."
            )
        if self.history is None and self.exclude_times:
            raise InputError("exclude_times leaves out parts of a history, and none is given.")
        if self.history is None and self.pfa < SMALLEST_SIMULATED_PFA:
            raise InputError(f"pfa is {self.pfa:g}; give {SMALLEST_SIMULATED_PFA:g} or more.")
        for name in ("graph_columns", "graph_neighbours"):
            if getattr(self, name) is not None and not isinstance(self.graph, str | PathLike):
                raise InputError(f"{name} says how to read a graph's file; give one with graph.")


def _step_as_number(step: Any) -> float:
    """Return a step in seconds. A plain number stays as it is, for times that are plain numbers."""
    import pandas as pd  # slow to import, and the command's help does without

    try:
        number = float(step)
    except (TypeError, ValueError):
        try:
            number = pd.Timedelta(step).total_seconds()
        except ValueError:
            number = 0
    if isinstance(step, bool) or not 1e-6 <= number < 1e15:
        raise InputError(f"step is {step!r}; give a duration such as 30s, 5min or 1h.")
    return number


def _texts(values: Any) -> list[str]:
    """Return None, one value or several as a list of texts."""
    empty = values is None or (hasattr(values, "__len__") and not len(values))
    return [] if empty else [str(value) for value in distinct("the list", values)]
