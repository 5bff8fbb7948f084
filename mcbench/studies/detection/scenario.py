"""What a seed draws: it joins a plant, a constraint, an attack and a law of the noise."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mcbench.detectors.detector import Context
from mcbench.detectors.registry import Detector
from mcbench.engine.random import generator
from mcbench.errors import InputError, require_choice, require_whole
from mcbench.graphs.generators import GENERATORS, generate
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import floats
from mcbench.settings import declared
from mcbench.simulation.direct import Direct
from mcbench.simulation.full import Full
from mcbench.simulation.instances import Instances
from mcbench.simulation.models import AttackModel
from mcbench.simulation.noises.white import White
from mcbench.simulation.plant import Plant
from mcbench.simulation.residuals import Source
from mcbench.simulation.smooth import smooth_basis
from mcbench.studies.detection import naming
from mcbench.studies.detection.conditions import Conditions
from mcbench.studies.detection.settings import Settings

MAX_CELLS = 50_000_000  # nodes × frames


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
        self.attack, self.noise = settings.attacker, settings.noise_law
        self.constraint = settings.true_constraint
        self.colour = self.noise.colour(self.graph, settings.frames)
        self.plant = Plant(
            self.graph,
            settings.frames,
            settings.seed,
            settings.dynamics,
            settings.link_failure,
            settings.device,
        )

    @property
    def config(self) -> dict[str, Any]:
        """All that affects the trials."""
        settings = self.settings
        values = {
            **{one.name: getattr(settings, one.name) for one in declared(Conditions)},
            **self.noise.identity(self.colour),
            "graph_hash": self.graph.fingerprint,
            "nodes": self.graph.nodes,
            "attack": self.attack.name,
            **{one.name: getattr(self.attack, one.name) for one in declared(self.attack)},
            "constraint": self.constraint.name,
            **self.constraint.limits,
            "frames": settings.frames,
            "seed": settings.seed,
        }
        assumed = self.assumed_model, settings.assumed_constraint
        if assumed != (self.attack.model, self.constraint):
            values |= naming.assumed_config(*assumed)
        return naming.point_config(values, settings, self.noise, self.attack, self.constraint)

    @property
    def assumed_model(self) -> AttackModel:
        return self.settings.assumed_model or self.attack.model

    @cached_property
    def instances(self) -> Instances:
        return self.attack.draw(self.plant, self.constraint)

    @property
    def onrs(self) -> list[float]:
        """The strengths as ONRs, rounded so that both axes name a strength alike."""
        share = 1.0
        if self.settings.axis == "snr":
            nominal = self.instances.nominal or self.instances
            share = nominal.cells.mean() / (self.settings.frames * self.graph.nodes)
        return list(dict.fromkeys(float(f"{s * share:.12g}") for s in self.settings.strengths))

    def context(self, detector: Detector, options: dict[str, Any]) -> Context:
        model, constraint = self.assumed_model, self.settings.assumed_constraint
        if detector.knows_attack:
            model, constraint = self.instances.model, self.constraint
        family = self.plant.family(constraint)
        if constraint != self.constraint:
            family.require_a_set()
        each_frame = self.plant.families(constraint, model.each_frame)
        return Context(
            family,
            model,
            self.settings.frames,
            options,
            self.instances,
            self.settings.workers,
            each_frame if len(each_frame) > 1 else [],
            self.colour,
            self._basis,
        )

    def attacked(self, onr: float) -> Source:
        """The residuals under attack."""
        sigmas = self.instances.sigmas(onr, self.graph.nodes)
        if not self.settings.needs_trajectories:
            return self._white_null.attacked_by(self.instances, sigmas)
        reactive = self.settings.reactive
        return self._full_null(onr).attacked_by(self.instances, sigmas, self.plant, reactive)

    def null(self, onr: float | None = None) -> Source:
        """The residuals with no attack. Under a wrong Φ they depend on σ, which `onr` sets."""
        return self._full_null(onr) if self.settings.needs_trajectories else self._white_null

    def assumed_null(self, detector: Detector) -> Source:
        """The null as the detector's own model has it."""
        if not detector.knows_colour and not detector.knows_signal:
            return self._white_null
        noise = self.colour.sampler() if detector.knows_colour else White().sampler(self.colour)
        full = Full.null(self.plant, noise, self._width, len(self.instances))
        return replace(full, signal=self._signal if detector.knows_signal else None)

    @property
    def _width(self) -> int:
        """Of the arrays of attacked nodes: the same however many a seed draws."""
        return max(self.constraint.max_nodes, self.instances.members.shape[2])

    @cached_property
    def _white_null(self) -> Direct:
        shape = self.graph.nodes, self.settings.frames, self._width
        model, count = self.instances.model, len(self.instances)
        return Direct.null(model, *shape, self.constraint.hereditary, count)

    @cached_property
    def _trajectories(self) -> Full:
        deviation = self.settings.observation_noise
        return replace(
            Full.null(
                self.plant, self.noise.sampler(self.colour), self._width, len(self.instances)
            ),
            observation_noise=floats(deviation) if deviation else None,
            signal=self._signal,
        )

    def _full_null(self, onr: float | None) -> Full:
        if onr is None or not self.settings.phi_error:
            return self._trajectories
        sigmas = self.instances.sigmas(onr, self.graph.nodes)
        return self._trajectories.mistaken(self.plant, self.settings.phi_error, sigmas)

    @cached_property
    def _basis(self) -> np.ndarray | None:
        rank = self.settings.signal_rank
        return smooth_basis(self.graph, rank) if rank else None

    @property
    def _signal(self) -> np.ndarray | None:
        if self._basis is None:
            return None
        nodes, rank = self._basis.shape
        return floats(self._basis * np.sqrt(self.settings.signal_power * nodes / rank))


def _graph(settings: Settings) -> tuple[str, Graph]:
    given = settings.true_constraint.default_graph if settings.graph is None else settings.graph
    if isinstance(given, str) and not Path(given).suffix and not Path(given).is_file():
        require_choice("graph", given, GENERATORS)
        return given, generate(given, settings.nodes, generator(settings.seed, "graph"))

    from mcbench.files.graphs import from_networkx, read_graph_file

    if isinstance(given, str | PathLike):
        return Path(given).name, read_graph_file(given)
    if not hasattr(given, "edges"):
        raise InputError(
            f"graph is {given!r}; give a generator's name, a path or a networkx graph."
        )
    return given.name or "networkx", from_networkx(given)
