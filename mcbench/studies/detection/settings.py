"""The settings of a run, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from mcbench.constraints.limits import Limits
from mcbench.detectors.custom import Function
from mcbench.detectors.registry import DETECTORS
from mcbench.detectors.size_rules import SIZE_RULES
from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.graphs.graph import MAX_NODES
from mcbench.settings import distinct, false_alarm_rates
from mcbench.simulation.attacks import ATTACKS
from mcbench.solvers.relaxed import batched as relaxed
from mcbench.solvers.relaxed import reference
from mcbench.solvers.relaxed.relaxation import CUT_FORMS
from mcbench.studies.detection.conditions import Conditions, zero_or_between
from mcbench.studies.settings import MAX_TRIALS, StudySettings

if TYPE_CHECKING:
    import networkx as nx

MAX_ATTACKED_CELLS = 2048  # max_nodes × frames
DEFAULT_DRAWS = {"reference": reference.DRAWS, "relaxed": relaxed.DRAWS}
_LIMITS = ("constraint", "max_nodes", "max_inner_edges", "max_cut", "max_degree")
DEFAULT_ONR = (0.01, 0.1, 0.2, 0.5)
_MAPPINGS = {"assume": {"attack": "moving"}, "draws": DEFAULT_DRAWS, "trials_for": {"lasso": 1000}}


@dataclass(kw_only=True)
class Settings(StudySettings, Conditions):
    """Simulate the null and an attack, and return a row for each detector, ONR and P_fa.

    graph: a generator's name (with `nodes`), a file's path or a networkx graph. By default
        "sensor", or "community" for a clustered attack.
    attack: "constant", "varying", "moving" or "stealthy" (on `min_nodes` or more), over `frames`.
    constraint: "spread" (`max_inner_edges`, 1 by default) or "clustered" (`max_cut`, 5 by
        default); both also obey `max_nodes` and `max_degree`.
    onr, snr: the strengths, over all nodes or for each attacked node; `snr` replaces `onr`.
    detectors: names, or functions from [trials, frames, nodes] residuals to a statistic for each
        trial, or to that and the named positions.
    size_rule: "power" or "penalised".
    cut_form: "quadratic" or "lovasz", how `relaxed` and `reference` relax the cut.
    draws: Bernoulli draws in a rounding; by default {"reference": 1000, "relaxed": 100}.
    workers: processes for `reference`; by default one for each core.
    assume: what the detectors assume, if not the truth: "attack", "constraint" or a limit.
    noise: "white", "student" (`dof`) or "colored" (`graph_correlation`, `time_correlation` or a
        `covariance` file). docs/scenarios.md has these, the other `Conditions`, and the `lambdas`
        and `ridge` of the detector "smooth".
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
    min_nodes: int | None = None
    assume: Mapping[str, Any] = field(default_factory=dict)
    frames: int = 4
    onr: float | Sequence[float] | None = None
    snr: float | Sequence[float] | None = None
    detectors: str | Function | Sequence[str | Function] = ("exact", "lasso", "energy")
    size_rule: str = "power"
    cut_form: str = "quadratic"
    draws: Mapping[str, int] = field(default_factory=dict)
    workers: int | None = None
    lambdas: float | Sequence[float] = (1.0, 2.0, 4.0)
    ridge: float = 0.0
    pfa: float | Sequence[float] = (0.01,)
    trials_for: Mapping[str, int] = field(default_factory=dict)
    precision: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_conditions()
        self.nodes = require_whole("graph.nodes", self.nodes, 2, MAX_NODES)
        for name, example in _MAPPINGS.items():
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name} is {given!r}; give a dict such as {example}.")
        require_choice("attack", self.attack, (*ATTACKS, "stealthy"))
        self.model = "varying" if self.attack == "stealthy" else self.attack
        if self.min_nodes is not None and self.attack != "stealthy":
            raise InputError(f"min_nodes={self.min_nodes} needs attack=stealthy.")
        if self.reactive and self.attack == "constant":
            raise InputError(
                "reactive=true needs an attack that steers: varying, moving or stealthy."
            )
        self.lambdas = [
            require_between("lambdas", v, 0, 1e6) for v in distinct("lambdas", self.lambdas)
        ]
        self.ridge = zero_or_between("ridge", self.ridge, 1e6)
        require_choice("size_rule", self.size_rule, SIZE_RULES)
        require_choice("cut_form", self.cut_form, CUT_FORMS)
        for name, draws in self.draws.items():
            require_choice("detector in draws", name, DEFAULT_DRAWS)
            require_whole(f"draws.{name}", draws, 1, 100_000)
        if self.workers is not None:
            self.workers = require_whole("workers", self.workers, 1, 1024)
        self.limits = _limits(**{name: getattr(self, name) for name in _LIMITS})
        self.assumed_attack, self.assumed_limits = self._assumed()
        self.frames = require_whole("frames", self.frames, 1, MAX_ATTACKED_CELLS)
        largest = max(self.limits.max_nodes, self.assumed_limits.max_nodes)
        if self.frames * largest > MAX_ATTACKED_CELLS:
            raise InputError(
                f"max_nodes × frames is {largest} × {self.frames}; lower one of them "
                f"to bring it to {MAX_ATTACKED_CELLS:,} at most."
            )
        self.axis = "onr" if self.snr is None else "snr"
        given = next(values for values in (self.snr, self.onr, DEFAULT_ONR) if values is not None)
        self.strengths = [require_between(self.axis, v, 0, 1e9) for v in distinct(self.axis, given)]
        self.pfas = false_alarm_rates(self.pfa)
        if self.precision is not None:
            self.precision = require_between("precision", self.precision, 0, 1)
        self.named_detectors = self._named_detectors()
        for name in self.trials_for:
            require_choice("detector in trials_for", name, {**DETECTORS, **self.named_detectors})
            self.trials_of(name)

    def options_of(self, detector: str) -> dict[str, Any]:
        """The settings that change a built-in detector's answers."""
        draws = int({**DEFAULT_DRAWS, **self.draws}.get(detector, 0))
        values = vars(self) | {"draws": draws}
        return {name: values[name] for name in DETECTORS[detector].options}

    def trials_of(self, detector: str) -> int:
        own = self.trials_for.get(detector)
        own = self.trials if own is None else own
        return min(require_whole(f"trials_for.{detector}", own, 1, MAX_TRIALS), self.trials)

    @property
    def assumes_otherwise(self) -> bool:
        return (self.assumed_attack, self.assumed_limits) != (self.model, self.limits)

    def _assumed(self) -> tuple[str, Limits]:
        for name in self.assume:
            require_choice("key of assume", name, ("attack", *_LIMITS))
        given = {name: value for name, value in self.assume.items() if value is not None}
        attack = given.pop("attack", self.model)
        require_choice("assume.attack", attack, ATTACKS)
        limits = {name: getattr(self, name) for name in _LIMITS}
        if given.get("constraint", self.constraint) != self.constraint:
            limits |= {"max_inner_edges": None, "max_cut": None}
        return attack, _limits(**limits | given)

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


def _limits(
    constraint: str,
    max_nodes: int,
    max_inner_edges: int | None,
    max_cut: int | None,
    max_degree: int | None,
) -> Limits:
    require_choice("constraint", constraint, ("spread", "clustered"))
    if constraint == "spread":
        if max_cut is not None:
            raise InputError(f"max_cut={max_cut} needs constraint=clustered.")
        return Limits(
            max_nodes, 1 if max_inner_edges is None else max_inner_edges, None, max_degree
        )
    if max_inner_edges is not None:
        raise InputError(f"max_inner_edges={max_inner_edges} needs constraint=spread.")
    return Limits(max_nodes, None, 5 if max_cut is None else max_cut, max_degree)
