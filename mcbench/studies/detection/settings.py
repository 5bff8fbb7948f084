"""The class `Settings` declares and checks the settings of `mcbench run`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.registry import DETECTORS, MAX_SWAPPED, SIZE_RULES, Detector, counts_edges
from mcbench.errors import (
    InputError,
    require_between,
    require_choice,
    require_whole,
    zero_or_between,
)
from mcbench.own.finding import is_own
from mcbench.own.function import OwnFunction, require_takers
from mcbench.settings import distinct, false_alarm_rates, setting
from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.attacks.own import OwnAttack
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.measurements.registry import chosen_measurement
from mcbench.simulation.models import MODELS, AttackModel
from mcbench.solvers.relaxed import CUT_FORMS, DEFAULT_DRAWS
from mcbench.studies.detection.chosen_detectors import OFFERED, OFFERED_TO_METERS, chosen_detectors
from mcbench.studies.detection.conditions import HARDER, Conditions
from mcbench.studies.settings import MAX_TRIALS, THE_RUN, StudySettings

if TYPE_CHECKING:
    import networkx as nx

MAX_ATTACKED_CELLS = 2048  # max_nodes × frames
MAX_INSTANCES = 65_536
LOWEST_PFA = 1e-12
USUAL_PFA = 1e-3  # the default trials reach it, so a run with fewer is meant to be quick
USUAL_PFA_SECONDS, LOW_PFA_SECONDS = 5, 600
DEFAULT_ONR = (0.01, 0.1, 0.2, 0.5)
_MAPPINGS = {
    "assume": {"attack": "moving"},
    "draws": DEFAULT_DRAWS,
    "trials_for": {"lasso": 1000},
    "params": {"radius": 2},
}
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
    """Simulate the null and an attack on a graph, and measure how well each detector does.

    Returns a data frame with a row for each detector, strength and P_fa. Its columns hold the
    settings, the `threshold`, the detection rate `pd` and the `auc`, and how well the attacked
    nodes were named (`error`, `precision`, `recall`); docs/run.md lists them all. With `out`, the
    results are stored, and the same call goes on from there.

    >>> import mcbench
    >>> table = mcbench.run(nodes=12, max_nodes=2, detectors="energy", snr=[1, 50], trials=1000)
    >>> table.snr.tolist(), float(table.pd[1])
    ([1.0, 50.0], 1.0)

    Each setting is a keyword:
    """

    graph: str | PathLike[str] | nx.Graph | None = setting(
        None,
        "sensor, community, grid, random, scale_free or small_world; in Python also a file's path "
        "or a networkx graph. By default sensor, or community under constraint=clustered",
        heading="The network",
    )
    nodes: int = setting(50, "of a generated graph, up to 1,000,000", key="graph.nodes")
    columns: Sequence[str | int] | None = setting(
        None, "the two ends in an edge list, by name or by position from 1", key="graph.columns"
    )
    neighbours: int | None = setting(
        None,
        "link each sensor to so many nearest, where the file holds positions or distances",
        key="graph.neighbours",
    )

    attack: str | Callable = setting(
        "constant", f"{ATTACKS.help}\nor your own, as file.py:name", heading="The attack"
    )
    instances: int = setting(
        256,
        "attacks that are drawn, through which the trials cycle; 1 is the thesis's protocol",
        frozen=1,
    )
    constraint: str = setting("spread", CONSTRAINTS.help)
    frames: int = setting(4, "in a trial")
    onr: float | Sequence[float] | None = setting(
        DEFAULT_ONR, "the outlier-to-noise ratios, averaged over all nodes"
    )
    snr: float | Sequence[float] | None = setting(
        None, "in place of onr: the ratios at each attacked node, for size sweeps"
    )
    needed: float | None = setting(None, "search for the strength at which P_d reaches this")

    detectors: str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable] | None = (
        setting(
            None,
            "\n".join(f"{name}: {detector.help}" for name, detector in DETECTORS.items())
            + "\nor your own, as file.py:name or module:name"
            "\nby default exact, topk, lasso and energy, or those that suit the measurement",
            heading="The detectors",
        )
    )
    params: Mapping[str, Any] = setting(
        {}, "values for those of your own functions that have a parameter of that name"
    )
    size_rule: str = setting("power", "or penalised, which names fewer innocent nodes")
    cut_form: str = setting("quadratic", "or lovasz: how reference and relaxed relax the cut")
    draws: Mapping[str, int] = setting(DEFAULT_DRAWS, "Bernoulli draws in a rounding")
    workers: int | None = setting(None, "processes for reference; by default one for each core")
    pfa: float | Sequence[float] = setting((0.01,), f"false-alarm rates, down to {LOWEST_PFA:g}")

    assume: Mapping[str, Any] = setting(
        dict.fromkeys(_ASSUMED), "what the detectors assume, if not the truth", heading=HARDER
    )
    lambdas: float | Sequence[float] = setting(
        (1.0, 2.0, 4.0), "the soft thresholds of the detector smooth, in σ", heading=HARDER
    )
    ridge: float = setting(0.0, "above 0, smooth fits an elastic net", heading=HARDER)

    trials_for: Mapping[str, int] = setting({}, "fewer trials for a slow detector", heading=THE_RUN)
    shared_noise: bool = setting(
        False,
        "above 64 nodes, let all detectors see the same noise, which is slower",
        heading=THE_RUN,
    )
    theory: bool = setting(
        False, "draw the thesis's theoretical curves in the report", heading=THE_RUN
    )
    precision: float | None = setting(
        None, "stop once P_d's interval is narrower than this", heading=THE_RUN
    )
    tail_seconds: float | None = setting(
        None,
        "the longest projected time for a threshold that needs more than `trials`; by default "
        f"{LOW_PFA_SECONDS}, or {USUAL_PFA_SECONDS} for a P_fa of {USUAL_PFA:g} or more",
        heading=THE_RUN,
    )

    def __post_init__(self) -> None:
        """Check each setting, and build the attack, constraint and detectors that they name."""
        super().__post_init__()
        for name, example in _MAPPINGS.items():
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name} is {given!r}; give a dict such as {example}.")
        for name in "shared_noise", "theory":
            if not isinstance(given := getattr(self, name), bool):
                raise InputError(f"{name} is {given!r}; give true or false.")
        self.check_conditions()
        self.measuring = chosen_measurement(
            self.measurement, vars(self), self.params, OFFERED_TO_METERS
        )
        self.require_conditions_of(self.measuring)
        self._check_attack()
        self._check_strengths()
        self._check_detectors()

    @property
    def own_functions(self) -> list[OwnFunction]:
        """Return the user's functions that shape the trials, and so belong to the point."""
        return [*self.attacker.own_functions, *self.measuring.own_functions]

    @property
    def params_of_point(self) -> dict[str, Any]:
        """Return the values of the parameters of those functions."""
        return {k: v for function in self.own_functions for k, v in function.params.items()}

    def options_of(self, detector: Detector, name: str) -> dict[str, Any]:
        """Return the settings that change a detector's answers."""
        draws = int({**DEFAULT_DRAWS, **self.draws}.get(name, 0))
        values = vars(self) | {"draws": draws}
        return {option: values[option] for option in detector.options}

    def trials_of(self, detector: str) -> int:
        """Return how many trials a detector gets, which `trials_for` may lower."""
        if (fewer := self.trials_for.get(detector)) is None:
            return self.trials
        return min(require_whole(f"trials_for.{detector}", fewer, 1, MAX_TRIALS), self.trials)

    def time_limit(self, pfa: float) -> float:
        """Return the most seconds that a threshold may take beyond the run's own trials."""
        if self.tail_seconds is not None:
            return self.tail_seconds
        return USUAL_PFA_SECONDS if pfa >= USUAL_PFA else LOW_PFA_SECONDS

    def _check_attack(self) -> None:
        """Check the sizes, and build the attack, the constraint and what detectors assume."""
        from mcbench.graphs.graph import MAX_NODES

        self.nodes = require_whole("graph.nodes", self.nodes, 2, MAX_NODES)
        self.instances = require_whole("instances", self.instances, 1, MAX_INSTANCES)
        self.attacker = self._built_attack()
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

    def _check_strengths(self) -> None:
        """Settle whether strengths are SNRs or ONRs, and check each of them."""
        self.axis = "onr" if self.snr is None else "snr"
        given = next(values for values in (self.snr, self.onr, DEFAULT_ONR) if values is not None)
        self.strengths = [require_between(self.axis, v, 0, 1e9) for v in distinct(self.axis, given)]
        if self.needed is not None and given is DEFAULT_ONR:  # the search finds its own
            self.axis, self.strengths = "snr", []

    def _built_attack(self) -> Attack:
        """Return the attack that the setting `attack` names, built in or the user's own."""
        if not is_own(self.attack):
            return ATTACKS.build(self.attack, vars(self))
        function = OwnFunction(self.attack, self.params, OFFERED)
        if function.name in ATTACKS.classes:
            function.name = f"own {function.name}"
        for name, owners in ATTACKS.owners.items():
            if name != "rescale" and getattr(self, name) is not None:
                raise InputError(
                    f"{name} needs attack={' or '.join(owners)}. Your own attack takes params."
                )
        return OwnAttack(function=function, rescale=self.rescale)

    def _assumed(self) -> tuple[AttackModel | None, Constraint]:
        """Return the model and the constraint that detectors assume.

        The model is None where it is the attack's own.
        """
        for name in self.assume:
            require_choice("key of assume", name, _ASSUMED)
        given = {name: value for name, value in self.assume.items() if value is not None}
        if "attack" in given:
            require_choice("assume.attack", given["attack"], MODELS)
        name = given.get("constraint", self.constraint)
        true_limits = self.true_constraint.limits.items()
        shared = {key: value for key, value in true_limits if name in CONSTRAINTS.owners[key]}
        return MODELS.get(given.get("attack", "")), CONSTRAINTS.build(name, shared | given)

    def _default_detectors(self) -> list[str]:
        """Return the measurement's usual detectors, without any that might be refused here."""
        names, constraint = list(self.measuring.detectors), self.assumed_constraint
        if constraint.max_nodes > MAX_SWAPPED or not counts_edges(constraint):
            names = ["exact" if name == "glrt" else name for name in names]
        return [name for name in names if name != "clairvoyant" or not self.unknowns]

    def _check_detectors(self) -> None:
        """Check the detectors with their options, and the rates at which they are measured."""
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
        if self.tail_seconds is not None:
            self.tail_seconds = zero_or_between("tail_seconds", self.tail_seconds, math.inf)
        if self.precision is not None:
            self.precision = require_between("precision", self.precision, 0, 1)
        if self.needed is not None:
            self.needed = require_between("needed", self.needed, max(self.pfas), 1)
        named = self._default_detectors() if self.detectors is None else self.detectors
        self.chosen_detectors = chosen_detectors(named, self.params)
        detectors = [chosen.detector for chosen in self.chosen_detectors]
        functions = [detector for detector in detectors if isinstance(detector, OwnFunction)]
        require_takers(self.params, [*functions, *self.own_functions])
        for name in self.trials_for:
            require_choice(
                "detector in trials_for", name, {**DETECTORS, **dict(self.chosen_detectors)}
            )
            self.trials_of(name)
