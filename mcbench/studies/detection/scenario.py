"""The instance that a seed draws: a graph, its dynamics, its noise and an attack."""

import hashlib
from dataclasses import fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.constraints.limits import Limits
from mcbench.detectors.detector import Context, Detector
from mcbench.engine.devices import Hardware
from mcbench.engine.random import generator
from mcbench.errors import InputError, require_choice, require_whole
from mcbench.graphs.generators import GENERATORS, generate
from mcbench.graphs.graph import Graph
from mcbench.graphs.products import product
from mcbench.ops.arrays import floats, padded
from mcbench.simulation import attacks, dynamics, noise
from mcbench.simulation.attacks import Attack
from mcbench.simulation.direct import Direct
from mcbench.simulation.full import Full
from mcbench.simulation.residuals import Source
from mcbench.simulation.smooth import smooth_basis
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.solving import solve
from mcbench.studies.detection.conditions import Conditions
from mcbench.studies.detection.settings import Settings

MAX_CELLS = 50_000_000  # nodes × frames
# Part of every point's name. Raise it when a seed would give other trials or a detector other
# answers, so that stored trials are not continued with unlike ones.
REVISION = 2


class Scenario:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.label, self.graph = _graph(settings)
        if self.graph.nodes * settings.frames > MAX_CELLS:
            raise InputError(
                f"nodes × frames is {self.graph.nodes:,} × {settings.frames}; lower one of them to "
                f"bring it to {MAX_CELLS:,} at most."
            )
        require_whole("signal_rank", settings.signal_rank, 0, min(self.graph.nodes - 1, 500))
        path = settings.covariance
        self._covariance = None if path is None else noise.read_covariance(path, self.graph)
        self._families: dict[tuple[Limits, bool], list[Family]] = {}

    @property
    def config(self) -> dict[str, Any]:
        """All that affects the trials."""
        settings, matrix = self.settings, self._covariance
        assumed = {"attack": settings.assumed_attack, **vars(settings.assumed_limits)}
        return {
            "revision": REVISION,
            "graph_hash": self.graph.fingerprint,
            "nodes": self.graph.nodes,
            "attack": settings.attack,
            "constraint": settings.constraint,
            **vars(settings.limits),
            "frames": settings.frames,
            "seed": settings.seed,
            **{field.name: getattr(settings, field.name) for field in fields(Conditions)},
            "covariance": None
            if matrix is None
            else hashlib.sha256(matrix.tobytes()).hexdigest()[:12],
            **({"min_nodes": settings.min_nodes} if settings.min_nodes else {}),
            **(
                {f"assumed_{k}": v for k, v in assumed.items()}
                if settings.assumes_otherwise
                else {}
            ),
        }

    @property
    def onrs(self) -> list[float]:
        """The strengths as ONRs, rounded so that both axes name a strength alike."""
        share = 1.0
        if self.settings.axis == "snr":
            share = (self._nominal.members >= 0).sum() / (self.settings.frames * self.graph.nodes)
        return list(dict.fromkeys(float(f"{s * share:.12g}") for s in self.settings.strengths))

    @cached_property
    def attack(self) -> Attack:
        return self._stealthiest() if self.settings.attack == "stealthy" else self._nominal

    @property
    def spent(self) -> float:
        """The share of the nominal ONR that the attack uses."""
        return self.attack.energy / self._nominal.energy

    def context(self, detector: Detector, options: dict[str, Any]) -> Context:
        settings = self.settings
        model, limits = settings.assumed_attack, settings.assumed_limits
        if detector.knows_attack:
            model, limits = settings.model, settings.limits
        elif settings.assumes_otherwise and limits != settings.limits:
            self._families_of(limits, each_frame=False)[0].draw(
                1, generator(0, "check")
            )  # or refuse
        each_frame = self._families_of(limits, each_frame=model == "moving")
        return Context(
            self._families_of(limits, each_frame=False)[0],
            model,
            settings.frames,
            self.attack.members,
            options,
            settings.workers,
            each_frame if len(each_frame) > 1 else [],
            self._colour,
            self._basis,
        )

    def source(self, onr: float | None, attacked: bool) -> Source:
        """The true residuals. A null needs an ONR only where it depends on σ."""
        settings, nodes = self.settings, self.graph.nodes
        sigma = np.inf if onr is None else self._nominal.sigma(onr, nodes)
        if not settings.needs_trajectories:
            return self._direct(sigma if attacked else np.inf)
        drive, reaction = self.attack.outliers, np.zeros(1)
        states = dynamics.clean_states(self._phis)
        if settings.reactive:
            reaction = attacks.pull(settings.frames)[:, None]
            drive = reaction * (
                attacks.target(nodes) - np.take_along_axis(states[1:], self.attack.members, 1)
            )
        errors = [
            (a - b) @ x for a, b, x in zip(self._phis, self._believed_phis, states, strict=False)
        ]
        return self._full(
            self._noise,
            attacked * drive / sigma,
            attacked * reaction,
            self._believed_phis,
            bias=floats(np.array(errors).T / sigma) if settings.phi_error else None,
            observation_noise=floats(settings.observation_noise)
            if settings.observation_noise
            else None,
            signal=self._signal,
        )

    def assumed_null(self, detector: Detector) -> Source:
        """The null as the detector's own model has it."""
        if not detector.knows_colour and not detector.knows_signal:
            return self._direct(np.inf)
        law = self._colour.noise() if detector.knows_colour else noise.White()
        signal, nothing = self._signal if detector.knows_signal else None, np.zeros(1)
        return self._full(
            law, nothing, nothing, self._phis, bias=None, observation_noise=None, signal=signal
        )

    def _direct(self, sigma: float) -> Direct:
        settings, spread = self.settings, self.settings.constraint == "spread"
        return Direct.of(
            self.attack, sigma, self.graph.nodes, settings.model, settings.limits.max_nodes, spread
        )

    def _full(
        self,
        law: noise.Noise,
        drive: np.ndarray,
        reaction: np.ndarray,
        believed: list,
        **extras: Any,
    ) -> Full:
        nodes, distinct = self.graph.nodes, len(self._alive)
        attacked, drive = self.attack.by_node(drive, nodes, self._rows)
        _, reaction = self.attack.by_node(reaction, nodes, self._rows)
        phis, believed = (
            [product(phi) for phi in phis[:distinct]] for phis in (self._phis, believed)
        )
        return Full(law, phis, believed, attacked, drive, reaction, nodes=nodes, **extras)

    @property
    def _rows(self) -> int:
        sets = self.settings.frames if self.settings.attack == "moving" else 1
        return min(self.settings.limits.max_nodes * sets, self.graph.nodes)

    @cached_property
    def _alive(self) -> np.ndarray:
        """[frames, edges], or one row if no link ever fails."""
        settings = self.settings
        shape = settings.frames if settings.link_failure else 1, len(self.graph.edges)
        return generator(settings.seed, "failures").random(shape) >= settings.link_failure

    def _families_of(self, limits: Limits, each_frame: bool) -> list[Family]:
        """One for each frame's graph; or one for their union, whose sets are feasible in all."""
        key = limits, each_frame and len(self._alive) > 1
        if key not in self._families:
            rows = self._alive if key[1] else [self._alive.any(axis=0)]
            graph = self.graph
            graphs = [graph if up.all() else Graph(graph.nodes, graph.edges[up]) for up in rows]
            self._families[key] = [Family(graph, limits) for graph in graphs]
        return self._families[key]

    def _transitions(self, factors: np.ndarray | float) -> list[sparse.csr_array]:
        settings = self.settings
        rng = generator(settings.seed, "dynamics")
        weights = dynamics.edge_weights(settings.dynamics, self.graph, self._alive, rng) * factors
        return [dynamics.transition(self.graph, row) for row in weights] * (
            settings.frames // len(weights)
        )

    @cached_property
    def _phis(self) -> list[sparse.csr_array]:
        return self._transitions(1.0)

    @cached_property
    def _believed_phis(self) -> list[sparse.csr_array]:
        errors = generator(self.settings.seed, "error in phi").normal(size=len(self.graph.edges))
        return self._transitions(1 + self.settings.phi_error * errors)

    @cached_property
    def _nominal(self) -> Attack:
        """The attack that sets σ; for a stealthy attacker, the `varying` one."""
        settings, moving = self.settings, self.settings.attack == "moving"
        rng = generator(settings.seed, "attacked set")
        families = self._families_of(settings.limits, moving)
        count = settings.frames // len(families) if moving else 1
        sets = [nodes for family in families for nodes in family.draw(count, rng)]
        sets = [padded(nodes, max(map(len, sets)), -1) for nodes in sets]
        members = np.broadcast_to(sets, (settings.frames, len(sets[0])))
        if settings.attack == "constant":
            return Attack(members, np.ones(members.shape))
        return attacks.steering(self._phis, members)

    def _stealthiest(self) -> Attack:
        """The solver ranks sets by their nodes' own costs; its winners are then steered."""
        settings, largest = self.settings, self._nominal.members.shape[1]
        least = require_whole("min_nodes", settings.min_nodes or largest, 1, largest)
        (family,) = self._families_of(settings.limits, each_frame=False)
        costs = attacks.steering_costs(self._phis)
        best = solve(
            exact(family), -costs[None], settings.limits.max_nodes, Hardware.choose(settings.device)
        )
        sets = [nodes[nodes >= 0] for nodes in best.members[0, least - 1 :] if nodes[0] >= 0]
        tried = [
            attacks.steering(self._phis, np.tile(nodes, (settings.frames, 1))) for nodes in sets
        ]
        return min([*tried, self._nominal], key=lambda attack: attack.energy)

    @cached_property
    def _colour(self) -> noise.Colour:
        settings = self.settings
        correlations = settings.graph_correlation or 0.0, settings.time_correlation or 0.0
        return noise.Colour(self.graph, settings.frames, *correlations, self._covariance)

    @cached_property
    def _noise(self) -> noise.Noise:
        if self.settings.noise == "student":
            return noise.Student(floats(self.settings.dof or 0))
        return self._colour.noise() if self.settings.noise == "colored" else noise.White()

    @cached_property
    def _basis(self) -> np.ndarray | None:
        return (
            smooth_basis(self.graph, self.settings.signal_rank)
            if self.settings.signal_rank
            else None
        )

    @property
    def _signal(self) -> np.ndarray | None:
        if self._basis is None:
            return None
        nodes, rank = self._basis.shape
        return (self._basis * np.sqrt(self.settings.signal_power * nodes / rank)).astype(np.float32)


def _graph(settings: Settings) -> tuple[str, Graph]:
    given = settings.graph
    if given is None:
        given = "community" if settings.constraint == "clustered" else "sensor"
    if isinstance(given, str) and not Path(given).suffix and not Path(given).is_file():
        require_choice("graph", given, GENERATORS)
        return given, generate(given, settings.nodes, generator(settings.seed, "graph"))
    if isinstance(given, str | PathLike):
        from mcbench.files.graphs import read_graph_file

        return Path(given).name, read_graph_file(given)
    if not hasattr(given, "edges"):
        raise InputError(
            f"graph is {given!r}; give a generator's name, a path or a networkx graph."
        )
    return given.name or "networkx", Graph.from_networkx(given)
