"""The settings of a run, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from mcbench.detectors.custom import Function
from mcbench.detectors.registry import DETECTORS
from mcbench.detectors.size_rules import SIZE_RULES
from mcbench.engine.jobs import MAX_TRIALS
from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.simulation.attacks import ATTACKS
from mcbench.solvers import reference, relaxed
from mcbench.solvers.limits import Limits
from mcbench.solvers.relaxation import CUT_FORMS
from mcbench.studies.command import StudySettings, distinct

if TYPE_CHECKING:
    import networkx as nx

MAX_ATTACKED_CELLS = 2048  # max_nodes × frames
DEFAULT_DRAWS = {"reference": reference.DRAWS, "relaxed": relaxed.DRAWS}
DEFAULT_ONR = (0.01, 0.1, 0.2, 0.5)


@dataclass(kw_only=True)
class Settings(StudySettings):
    """Simulate the null and an attack, and return a row for each detector, ONR and P_fa.

    graph: a generator's name (with `nodes`), a file's path or a networkx graph. By default
        "sensor", or "community" for a clustered attack.
    attack: "constant", "varying" or "moving", over `frames` frames.
    constraint: "spread" (`max_inner_edges`, 1 by default) or "clustered" (`max_cut`, 5 by
        default); both also obey `max_nodes` and `max_degree`.
    onr, snr: the attack's strengths, over all nodes or for each attacked node; give one of them.
    detectors: names, or functions from [trials, frames, nodes] residuals to a statistic for each
        trial, or to that and the named positions.
    size_rule: "power" or "penalised".
    cut_form: "quadratic" or "lovasz", how `relaxed` and `reference` relax the cut.
    draws: Bernoulli draws in a rounding; by default {"reference": 1000, "relaxed": 100}.
    workers: processes for `reference`; by default one for each core.
    trials: for the null and for each strength; `trials_for` gives some detectors fewer.
    precision: stop early once P_d's interval is narrower than this.
    out: a folder in which results are stored and from which they are resumed.
    """

    graph: str | PathLike[str] | nx.Graph | None = None
    nodes: int = 50
    attack: str = "constant"
    constraint: str = "spread"
    max_nodes: int = 5
    max_inner_edges: int | None = None
    max_cut: int | None = None
    max_degree: int | None = None
    frames: int = 4
    onr: float | Sequence[float] | None = None
    snr: float | Sequence[float] | None = None
    detectors: str | Function | Sequence[str | Function] = ("exact", "lasso", "energy")
    size_rule: str = "power"
    cut_form: str = "quadratic"
    draws: Mapping[str, int] = field(default_factory=dict)
    workers: int | None = None
    pfa: float | Sequence[float] = (0.01,)
    trials_for: Mapping[str, int] = field(default_factory=dict)
    precision: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("attack", self.attack, ATTACKS)
        require_choice("size_rule", self.size_rule, SIZE_RULES)
        require_choice("cut_form", self.cut_form, CUT_FORMS)
        for name, draws in self.draws.items():
            require_choice("detector in draws", name, DEFAULT_DRAWS)
            require_whole(f"draws.{name}", draws, 1, 100_000)
        if self.workers is not None:
            self.workers = require_whole("workers", self.workers, 1, 1024)
        self.limits = self._limits()
        self.frames = require_whole("frames", self.frames, 1, MAX_ATTACKED_CELLS)
        if self.frames * self.limits.max_nodes > MAX_ATTACKED_CELLS:
            raise InputError(
                f"max_nodes × frames is {self.limits.max_nodes} × {self.frames}; lower one of them "
                f"to bring it to {MAX_ATTACKED_CELLS:,} at most."
            )
        self.axis = "onr" if self.snr is None else "snr"
        given = next(values for values in (self.snr, self.onr, DEFAULT_ONR) if values is not None)
        self.strengths = [require_between(self.axis, v, 0, 1e9) for v in distinct(self.axis, given)]
        self.pfas = [require_between("pfa", v, 0, 1) for v in distinct("pfa", self.pfa)]
        if self.precision is not None:
            self.precision = require_between("precision", self.precision, 0, 1)
        self.named_detectors = self._named_detectors()
        for name in self.trials_for:
            require_choice("detector in trials_for", name, {**DETECTORS, **self.named_detectors})

    def options_of(self, detector: str) -> dict[str, Any]:
        """The settings that change a built-in detector's answers."""
        draws = int({**DEFAULT_DRAWS, **self.draws}.get(detector, 0))
        values = vars(self) | {"draws": draws}
        return {name: values[name] for name in DETECTORS[detector].options}

    def trials_of(self, detector: str) -> int:
        own = self.trials_for.get(detector) or self.trials
        return min(require_whole(f"trials_for.{detector}", own, 1, MAX_TRIALS), self.trials)

    def _limits(self) -> Limits:
        require_choice("constraint", self.constraint, ("spread", "clustered"))
        inner, cut = self.max_inner_edges, self.max_cut
        if self.constraint == "spread":
            if cut is not None:
                raise InputError(f"max_cut={cut} needs constraint=clustered.")
            inner = 1 if inner is None else inner
        else:
            if inner is not None:
                raise InputError(f"max_inner_edges={inner} needs constraint=spread.")
            cut = 5 if cut is None else cut
        return Limits(self.max_nodes, inner, cut, self.max_degree)

    def _named_detectors(self) -> dict[str, Function | None]:
        """Each detector's name, with its function if it is the user's own."""
        named: dict[str, Function | None] = {}
        for detector in distinct("detectors", self.detectors):
            if not callable(detector):
                require_choice("detector", detector, DETECTORS)
                named[detector] = None
                continue
            name = getattr(getattr(detector, "func", detector), "__name__", type(detector).__name__)
            if name in named or name in DETECTORS:
                raise InputError(f"Two detectors are called {name!r}; give yours another __name__.")
            named[name] = detector
        return named
