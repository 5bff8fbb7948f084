"""The settings of a detection, checked."""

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

MAX_WINDOW = 400
MAX_ATTACKED_CELLS = 2048  # max_nodes × window
SMALLEST_SIMULATED_PFA = 1e-6

ConstraintSettings = CONSTRAINTS.settings("Limits of the suspect set", grouped=False)


@dataclass
class Settings(ConstraintSettings):  # type: ignore[misc, valid-type]
    """Look for faults and attacks in readings; return `.windows`, `.events`, `.suspects`, `.nodes`.

    Readings and history are paths, data frames or [frames, nodes] arrays, the graph is a path or a
    networkx graph, and Φ is a path or a matrix.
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
        self.pfa = require_between("pfa", self.pfa, 0, 1)
        self.window = require_whole("window", self.window, 1, MAX_WINDOW)
        self.seed = require_whole("seed", self.seed, 0, 2**63 - 1)
        self.exclude, self.exclude_times = _texts(self.exclude), _texts(self.exclude_times)
        self.time, self.missing = _texts(self.time), _texts(self.missing)
        require_choice("device", self.device, DEVICES)
        require_choice("attack", self.attack, MODELS)
        self.model = MODELS[self.attack]
        self.set_constraint = CONSTRAINTS.build(self.constraint, vars(self))
        if (
            not self.model.signed
            and self.window * self.set_constraint.max_nodes > MAX_ATTACKED_CELLS
        ):
            raise InputError(
                f"max_nodes × window is {self.set_constraint.max_nodes} × {self.window}; lower one "
                f"of them to bring it to {MAX_ATTACKED_CELLS:,} at most."
            )
        if self.sigma is not None:
            self.sigma = require_between("sigma", self.sigma, 0, 1e30)

    def without_inputs(self) -> Settings:
        """What a fitted monitor keeps."""
        return replace(
            self, readings=None, graph=None, graph_columns=None, history=None, phi=None, out=None
        )

    def require_a_basis(self) -> None:
        """Either a history or a known model must say what is normal."""
        known = [self.phi is not None, self.sigma is not None]
        if any(known) and self.history is not None:
            raise InputError("Both a history and a model (phi, sigma) are given; give one of them.")
        if self.history is None and not all(known):
            raise InputError(
                "Nothing says what is normal. Give a clean history (--history), a known model "
                "(both --phi and --sigma), or a saved monitor (--monitor)."
            )
        if self.history is not None and not self.model.signed:
            raise InputError(
                f"The attack model {self.attack!r} needs a known model (--phi and --sigma); with a "
                "history, leave it at 'constant'."
            )
        if self.history is None and self.exclude_times:
            raise InputError("exclude_times leaves out parts of a history, and none is given.")
        if self.history is None and self.pfa < SMALLEST_SIMULATED_PFA:
            raise InputError(f"pfa is {self.pfa:g}; give {SMALLEST_SIMULATED_PFA:g} or more.")
        if self.graph_columns is not None and not isinstance(self.graph, str | PathLike):
            raise InputError("graph_columns names columns of a graph's file; give one with graph.")


def _texts(values: Any) -> list[str]:
    """None, one value or several, as a list."""
    empty = values is None or (hasattr(values, "__len__") and not len(values))
    return [] if empty else [str(value) for value in distinct("the list", values)]
