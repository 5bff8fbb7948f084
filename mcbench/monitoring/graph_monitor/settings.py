"""The settings of a detection, checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mcbench.constraints.registry import CONSTRAINTS
from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.simulation.models import MODELS

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

MAX_WINDOW = 400
MAX_ATTACKED_CELLS = 2048  # max_nodes × window
SMALLEST_SIMULATED_PFA = 1e-6


@dataclass
class Settings:
    """Look for an attack in readings; return `.windows`, `.events`, `.suspects` and `.nodes`.

    readings, history: paths, data frames or [frames, nodes] arrays. The history is clean.
    graph: a path or a networkx graph. By default it is learned from the history, or is Φ's pattern.
    pfa: the share of clean windows that may raise an alarm.
    window: the frames that are judged together.
    constraint: "size" (only `max_nodes`), "spread" (`max_inner_edges`, 1 by default) or
        "clustered" (`max_cut`, 5 by default); all obey `max_nodes` and `max_degree`.
    phi, sigma: the model x_t = Φ x_{t−1} + σ n_t, in place of a history. Φ is a path or a matrix.
    attack: "constant"; with a known model also "varying" or "moving".
    exclude: the names of columns that are no sensors.
    day_first: whether 04/07/16 is in July, where the files do not settle it.
    out: a folder for the tables and the page.
    """

    readings: str | PathLike[str] | pd.DataFrame | ArrayLike
    graph: str | PathLike[str] | nx.Graph | None = None
    history: str | PathLike[str] | pd.DataFrame | ArrayLike | None = None
    pfa: float = 0.01
    _: KW_ONLY
    window: int = 4
    constraint: str = "size"
    max_nodes: int = 5
    max_inner_edges: int | None = None
    max_cut: int | None = None
    max_degree: int | None = None
    phi: Any = None
    sigma: float | None = None
    attack: str = "constant"
    exclude: str | Sequence[str] = ()
    day_first: bool | None = None
    seed: int = 0
    device: str = "auto"
    out: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        self.pfa = require_between("pfa", self.pfa, 0, 1)
        self.window = require_whole("window", self.window, 1, MAX_WINDOW)
        self.seed = require_whole("seed", self.seed, 0, 2**63 - 1)
        names: Any = () if self.exclude is None else self.exclude
        self.exclude = [*map(str, [names] if np.isscalar(names) else names)]
        require_choice("attack", self.attack, MODELS)
        self.model = MODELS[self.attack]
        self.limits = CONSTRAINTS.build(self.constraint, vars(self))
        if not self.model.signed and self.window * self.limits.max_nodes > MAX_ATTACKED_CELLS:
            raise InputError(
                f"max_nodes × window is {self.limits.max_nodes} × {self.window}; lower one of them "
                f"to bring it to {MAX_ATTACKED_CELLS:,} at most."
            )
        self._check_model()

    def _check_model(self) -> None:
        known = [self.phi is not None, self.sigma is not None]
        if any(known) and self.history is not None:
            raise InputError("Both a history and a model (phi, sigma) are given; give one of them.")
        if self.history is None and not all(known):
            raise InputError(
                "Nothing says what is normal. Give a clean history (--history), or a known model "
                "(both --phi and --sigma)."
            )
        if self.history is not None and not self.model.signed:
            raise InputError(
                f"The attack model {self.attack!r} needs a known model (--phi and --sigma); with a "
                "history, leave it at 'constant'."
            )
        if self.history is None:
            self.sigma = require_between("sigma", self.sigma, 0, 1e30)
            if self.pfa < SMALLEST_SIMULATED_PFA:
                raise InputError(f"pfa is {self.pfa:g}; give {SMALLEST_SIMULATED_PFA:g} or more.")
