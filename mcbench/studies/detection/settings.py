"""The settings of a run, checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.registry import DETECTORS, SIZE_RULES
from mcbench.errors import (
    InputError,
    require_between,
    require_choice,
    require_whole,
    zero_or_between,
)
from mcbench.settings import distinct, false_alarm_rates, setting
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.models import MODELS, AttackModel
from mcbench.solvers.relaxed import CUT_FORMS, DEFAULT_DRAWS
from mcbench.studies.detection.conditions import HARDER, Conditions
from mcbench.studies.settings import MAX_TRIALS, THE_RUN, StudySettings

if TYPE_CHECKING:
    import networkx as nx

MAX_ATTACKED_CELLS = 2048  # max_nodes × frames
DEFAULT_ONR = (0.01, 0.1, 0.2, 0.5)
_MAPPINGS = {"assume": {"attack": "moving"}, "draws": DEFAULT_DRAWS, "trials_for": {"lasso": 1000}}
_ASSUMED = ("attack", "constraint", *CONSTRAINTS.owners)

_AttackSettings = ATTACKS.settings("The attack")
_ConstraintSettings = CONSTRAINTS.settings("The attack")


@dataclass(kw_only=True)
class Settings(
    StudySettings,
    Conditions,
    _ConstraintSettings,  # type: ignore[misc, valid-type]
    _AttackSettings,  # type: ignore[misc, valid-type]
):
    """Simulate the null and an attack, and return a row for each detector, strength and P_fa."""

    graph: str | PathLike[str] | nx.Graph | None = setting(
        None,
        "sensor, community, grid, random, scale_free or small_world; in Python also a file's path "
        "or a networkx graph. By default sensor, or community under constraint=clustered",
        heading="The network",
    )
    nodes: int = setting(50, "of a generated graph, up to 1,000,000", key="graph.nodes")

    attack: str = setting("constant", ATTACKS.help, heading="The attack")
    constraint: str = setting("spread", CONSTRAINTS.help)
    frames: int = setting(4, "in a trial")
    onr: float | Sequence[float] | None = setting(
        DEFAULT_ONR, "the outlier-to-noise ratios, averaged over all nodes"
    )
    snr: float | Sequence[float] | None = setting(
        None, "in place of onr: the ratios at each attacked node, for size sweeps"
    )

    detectors: str | Callable | Sequence[str | Callable] = setting(
        ("exact", "lasso", "energy"),
        "; ".join(f"{name}: {detector.help}" for name, detector in DETECTORS.items()),
        heading="The detectors",
    )
    size_rule: str = setting("power", "or penalised, which names fewer innocent nodes")
    cut_form: str = setting("quadratic", "or lovasz: how reference and relaxed relax the cut")
    draws: Mapping[str, int] = setting(DEFAULT_DRAWS, "Bernoulli draws in a rounding")
    workers: int | None = setting(None, "processes for reference; by default one for each core")
    pfa: float | Sequence[float] = setting(
        (0.01,), "false-alarm rates; P_d needs trials × pfa of 10 or more"
    )

    assume: Mapping[str, Any] = setting(
        dict.fromkeys(_ASSUMED), "what the detectors assume, if not the truth", heading=HARDER
    )
    lambdas: float | Sequence[float] = setting(
        (1.0, 2.0, 4.0), "the soft thresholds of the detector smooth, in σ", heading=HARDER
    )
    ridge: float = setting(0.0, "above 0, smooth fits an elastic net", heading=HARDER)

    trials_for: Mapping[str, int] = setting({}, "fewer trials for a slow detector", heading=THE_RUN)
    precision: float | None = setting(
        None, "stop once P_d's interval is narrower than this", heading=THE_RUN
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, example in _MAPPINGS.items():
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name} is {given!r}; give a dict such as {example}.")
        self.check_conditions()
        self._check_attack()
        self._check_detectors()

    def options_of(self, detector: str) -> dict[str, Any]:
        """The settings that change a built-in detector's answers."""
        draws = int({**DEFAULT_DRAWS, **self.draws}.get(detector, 0))
        values = vars(self) | {"draws": draws}
        return {name: values[name] for name in DETECTORS[detector].options}

    def trials_of(self, detector: str) -> int:
        own = self.trials_for.get(detector)
        own = self.trials if own is None else own
        return min(require_whole(f"trials_for.{detector}", own, 1, MAX_TRIALS), self.trials)

    def _check_attack(self) -> None:
        from mcbench.graphs.graph import MAX_NODES

        self.nodes = require_whole("graph.nodes", self.nodes, 2, MAX_NODES)
        self.attacker = ATTACKS.build(self.attack, vars(self))
        if self.reactive and not self.attacker.steers:
            steering = [name for name, attack in ATTACKS.classes.items() if attack.steers]
            raise InputError(f"reactive=true needs an attack that steers: {', '.join(steering)}.")
        self.true_constraint = CONSTRAINTS.build(self.constraint, vars(self))
        self.assumed_model, self.assumed_constraint = self._assumed()
        self.frames = require_whole("frames", self.frames, 1, MAX_ATTACKED_CELLS)
        largest = max(self.true_constraint.max_nodes, self.assumed_constraint.max_nodes)
        if self.frames * largest > MAX_ATTACKED_CELLS:
            raise InputError(
                f"max_nodes × frames is {largest} × {self.frames}; lower one of them "
                f"to bring it to {MAX_ATTACKED_CELLS:,} at most."
            )
        self.axis = "onr" if self.snr is None else "snr"
        given = next(values for values in (self.snr, self.onr, DEFAULT_ONR) if values is not None)
        self.strengths = [require_between(self.axis, v, 0, 1e9) for v in distinct(self.axis, given)]

    def _assumed(self) -> tuple[AttackModel | None, Constraint]:
        """The model is None where it is the attack's own."""
        for name in self.assume:
            require_choice("key of assume", name, _ASSUMED)
        given = {name: value for name, value in self.assume.items() if value is not None}
        if "attack" in given:
            require_choice("assume.attack", given["attack"], MODELS)
        name = given.get("constraint", self.constraint)
        true_limits = self.true_constraint.limits.items()
        shared = {key: value for key, value in true_limits if name in CONSTRAINTS.owners[key]}
        return MODELS.get(given.get("attack", "")), CONSTRAINTS.build(name, shared | given)

    def _check_detectors(self) -> None:
        require_choice("size_rule", self.size_rule, SIZE_RULES)
        require_choice("cut_form", self.cut_form, CUT_FORMS)
        for name, draws in self.draws.items():
            require_choice("detector in draws", name, DEFAULT_DRAWS)
            require_whole(f"draws.{name}", draws, 1, 100_000)
        if self.workers is not None:
            self.workers = require_whole("workers", self.workers, 1, 1024)
        lambdas = distinct("lambdas", self.lambdas)
        self.lambdas = [require_between("lambdas", value, 0, 1e6) for value in lambdas]
        self.ridge = zero_or_between("ridge", self.ridge, 1e6)
        self.pfas = false_alarm_rates(self.pfa)
        if self.precision is not None:
            self.precision = require_between("precision", self.precision, 0, 1)
        self.named_detectors = self._named_detectors()
        for name in self.trials_for:
            require_choice("detector in trials_for", name, {**DETECTORS, **self.named_detectors})
            self.trials_of(name)

    def _named_detectors(self) -> dict[str, Callable | None]:
        """Each detector's name, with its function if it is the user's own."""
        named: dict[str, Callable | None] = {}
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
