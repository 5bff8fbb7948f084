"""A scenario is what a seed draws: a plant, a constraint, an attack and a law of the noise."""

import hashlib
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.detector import Context
from mcbench.detectors.metered import require_a_meaning, require_a_number_for_each_node
from mcbench.detectors.own import own_detector
from mcbench.detectors.own_solver import own_solver
from mcbench.detectors.registry import Detector
from mcbench.engine.random import generator
from mcbench.errors import InputError, require_choice, require_whole
from mcbench.graphs.generators import GENERATORS, generate
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import floats
from mcbench.own.function import Offers, OwnFunction
from mcbench.results.result import clear_of
from mcbench.settings import declared
from mcbench.simulation.attacks.attack import Target
from mcbench.simulation.direct import Direct
from mcbench.simulation.full import Full
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.linear import LinearMeters
from mcbench.simulation.measurements.meters import MeteredSource, Meters
from mcbench.simulation.models import AttackModel
from mcbench.simulation.noises.white import White
from mcbench.simulation.plant import Plant
from mcbench.simulation.residuals import Source
from mcbench.simulation.smooth import smooth_basis
from mcbench.studies.detection import naming
from mcbench.studies.detection.conditions import DYNAMICS, Conditions
from mcbench.studies.detection.settings import Settings

MAX_CELLS = 50_000_000  # nodes × frames


class Scenario:
    """A scenario gives the sources of one point's trials, and what its detectors may know.

    Another `purpose` keeps the graph, and draws other instances of the attack.
    """

    def __init__(self, settings: Settings, purpose: str = "run") -> None:
        """Build the graph, the plant, the noise and the attack that the settings describe."""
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
        self.plant = Plant(
            self.graph,
            settings.frames,
            settings.seed,
            _dynamics(settings.dynamics, self.graph),
            settings.link_failure,
            settings.device,
            purpose,
        )
        offers = self._offers(self.constraint)
        self.meters = settings.measuring.meters(self.plant, self.noise, offers)
        if isinstance(self.meters, LinearMeters):
            self.colour, linear_meters = self.meters.colour, self.meters.count
        else:
            self.colour, linear_meters = self.noise.colour(self.graph, settings.frames), None
        target = Target(self.plant, self.constraint, offers, settings.axis, linear_meters)
        self._mounted = self.attack.mount(target, settings.instances)
        if self.meters is not None and purpose == "run":
            self._require_meaningful_detectors(self.meters)

    @property
    def config(self) -> dict[str, Any]:
        """Return all that affects the trials, from which the point gets its name."""
        settings = self.settings
        values = {
            "revision": naming.revision(self._mounted.count, self.constraint),
            **{field.name: getattr(settings, field.name) for field in declared(Conditions)},
            **self.noise.identity(self.colour),
            "graph_hash": self.graph.fingerprint,
            "nodes": self.graph.nodes,
            **({"neighbours": settings.neighbours} if settings.neighbours else {}),
            **_dynamics_identity(self.plant.dynamics),
            **self._mounted.identity,
            **(self.meters.identity if self.meters else {}),
            "instances": self._mounted.count,
            "constraint": self.constraint.name,
            **self.constraint.limits,
            "frames": settings.frames,
            "seed": settings.seed,
        }
        usual_model = self._mounted.usual_model
        assumed = settings.assumed_model or usual_model, settings.assumed_constraint
        if assumed != (usual_model, self.constraint):
            values |= naming.assumed_config(*assumed)
        config = naming.point_config(values, settings, self.noise, self.attack, self.constraint)
        return config | clear_of(values, naming.columns_of(settings.params_of_point))

    def chosen_model(self, onr: float) -> AttackModel | None:
        """Return the model that suits a user's attack at this strength.

        Return None where the attack or `assume` settles the model.
        """
        return None if self.settings.assumed_model else self._mounted.chosen_model(onr)

    @cached_property
    def instances(self) -> Instances:
        """Return the drawn instances of the attack, through which the trials cycle."""
        drawn = self._mounted.instances
        return self.meters.measured(drawn) if self.meters else drawn

    @property
    def onrs(self) -> list[float]:
        """Return the strengths as ONRs, rounded so that both axes name a strength alike."""
        as_onr = self.onr_of if self.settings.axis == "snr" else _rounded
        return list(dict.fromkeys(map(as_onr, self.settings.strengths)))

    def onr_of(self, snr: float) -> float:
        """Return the ONR at which the attack has this SNR."""
        cells = (self.instances.nominal or self.instances).cells.mean()
        return _rounded(snr * (cells / (self.settings.frames * self.graph.nodes)))

    @property
    def offers_to_detectors(self) -> Offers:
        """Return the values that a user's detector may ask for by name, as it assumes them."""
        return self._offers(self.settings.assumed_constraint, self.settings.phi_error)

    @property
    def own_measurement(self) -> OwnFunction | None:
        """Return the user's function that supplies the readings, if there is one."""
        return next(iter(self.settings.measuring.own_functions), None)

    def own_detector(self, function: OwnFunction) -> tuple[Detector, str]:
        """Try a user's detector or solver, and return it as a detector, with its fingerprint."""
        offers, frames = self.offers_to_detectors, self.settings.frames
        with jax.default_matmul_precision("highest"):  # as in the trials; a GPU would round more
            if function.is_solver:
                return own_solver(function, offers, self.graph.nodes)
            return own_detector(function, offers, self.graph.nodes, frames, self.meters)

    def named_width(self, detector: Detector) -> int:
        """Return the most nodes that a detector names in a frame."""
        if self.instances.on_meters is not None:  # no node is attacked, so none can be found
            return 0
        if detector.knows_attack:
            return detector.width(self.width)
        return detector.width(self.settings.assumed_constraint.max_nodes)

    def context(
        self,
        detector: Detector,
        options: dict[str, Any],
        onr: float = 0.0,
        model: AttackModel | None = None,
    ) -> Context:
        """Collect all that is needed to prepare a detector, such as the feasible sets and model.

        `model` is one from `chosen_model`.
        """
        model = model or self.settings.assumed_model or self.instances.model
        constraint = self.settings.assumed_constraint
        if detector.knows_attack:
            model, constraint = self.instances.model, self.constraint
        family = self.plant.family(constraint)
        if constraint != self.constraint:
            family.require_a_set()
        each_frame = self.plant.families(constraint, model.sets(self.settings.frames))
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
            onr,
            not self.settings.breaks_the_model,
            self.settings.unknowns,
            self.meters,
            trials=self.settings.trials,
        )

    def attacked(self, onr: float) -> Source:
        """Return the source of the residuals under attack at this strength."""
        if self.meters is not None:
            return self._metered_null.at_strength(self.instances, onr, self.graph.nodes)
        sigmas = self.instances.sigmas(onr, self.graph.nodes)
        if not self.settings.needs_trajectories:
            return self._white_null.attacked_by(self.instances, sigmas)
        reactive = self.settings.reactive
        return self._full_null(onr).attacked_by(self.instances, sigmas, self.plant, reactive)

    def null(self, onr: float | None = None) -> Source:
        """Return the source with no attack. Under a wrong Φ it depends on σ, which `onr` sets."""
        if self.meters is not None:
            return self._metered_null
        return self._full_null(onr) if self.settings.needs_trajectories else self._white_null

    def assumed_null(self, detector: Detector) -> Source:
        """Return the source of the null as the detector's own model has it."""
        if self.meters is not None:
            return self.meters.gaussian_null(self.instances, detector.knows_colour)
        if not detector.knows_colour and not detector.knows_signal:
            return self._white_null
        noise = self.colour.sampler() if detector.knows_colour else White().sampler(self.colour)
        full = Full.null(self.plant, noise, self.width, len(self.instances))
        return replace(full, signal=self._signal if detector.knows_signal else None)

    def _require_meaningful_detectors(self, meters: Meters) -> None:
        """Refuse, before any trial runs, a detector that has no meaning under the measurement."""
        for name, detector in self.settings.chosen_detectors:
            if isinstance(detector, str):
                require_a_meaning(detector, meters, self.graph.nodes, self.instances)
            elif detector.is_solver:
                require_a_number_for_each_node(name, meters, self.graph.nodes)

    def _offers(self, constraint: Constraint, phi_error: float = 0.0) -> Offers:
        """Return the values, such as `graph`, that a user's function may ask for as parameters.

        They come by name, each as a function that works it out.
        """

        def phi() -> Any:
            """Return Φ as detectors believe it: one matrix, or one for each frame if links fail."""
            phis = self.plant.mistaken_phis(phi_error)
            return phis if self.settings.link_failure else phis[0]

        limits = {name: partial(constraint.limits.get, name) for name in CONSTRAINTS.owners}
        return limits | {
            "graph": self.graph.to_networkx,
            "adjacency": lambda: self.graph.weights.copy(),
            "frames": lambda: self.settings.frames,
            "phi": phi,
            "H": lambda: self.measurement_matrix.copy(),
        }

    @property
    def measurement_matrix(self) -> sparse.csr_array:
        """Return H, as meters × nodes. It is the identity where each node is its own meter."""
        if self.meters is None:
            return sparse.eye_array(self.graph.nodes, format="csr")
        return self.meters.matrix

    @cached_property
    def _metered_null(self) -> MeteredSource:
        """Return the null of a measurement other than `direct`."""
        assert self.meters is not None
        return self.meters.null(self.instances, literally=self.settings.route == "full")

    @property
    def width(self) -> int:
        """Return how many places the arrays of attacked nodes have, which no seed changes."""
        return max(self.constraint.max_nodes, self.instances.members.shape[2])

    @cached_property
    def _white_null(self) -> Direct:
        """Return the null that draws white Gaussian residuals directly, without trajectories."""
        shape = self.graph.nodes, self.settings.frames, self.width
        model, count = self.instances.model, len(self.instances)
        return Direct.null(model, *shape, self.constraint.limited_by_inner_edges, count)

    @cached_property
    def _trajectories(self) -> Full:
        """Return the null that simulates whole trajectories, for a detector that knows Φ."""
        deviation = self.settings.observation_noise
        return replace(
            Full.null(self.plant, self.noise.sampler(self.colour), self.width, len(self.instances)),
            observation_noise=floats(deviation) if deviation else None,
            signal=self._signal,
        )

    def _full_null(self, onr: float | None) -> Full:
        """Return the null of whole trajectories, with what a wrong Φ leaves at this strength."""
        if onr is None or not self.settings.phi_error:
            return self._trajectories
        sigmas = self.instances.sigmas(onr, self.graph.nodes)
        return self._trajectories.mistaken(self.plant, self.settings.phi_error, sigmas)

    @cached_property
    def _basis(self) -> np.ndarray | None:
        """Return the basis of the unknown smooth signal, or None if there is no signal."""
        rank = self.settings.signal_rank
        return smooth_basis(self.graph, rank) if rank else None

    @property
    def _signal(self) -> np.ndarray | None:
        """Return the smooth signal's basis times its deviation, or None if there is no signal."""
        if self._basis is None:
            return None
        nodes, rank = self._basis.shape
        return floats(self._basis * np.sqrt(self.settings.signal_power * nodes / rank))


def _rounded(onr: float) -> float:
    """Round a strength to 12 digits, so that rounding errors do not rename it."""
    return float(f"{onr:.12g}")


def _dynamics(given: Any, graph: Graph) -> str | sparse.csr_array:
    """Return the name of a built-in rule for Φ, or the user's Φ in the graph's order."""
    if isinstance(given, str) and given in DYNAMICS:
        return given
    from mcbench.files.node_matrices import matrix_over_nodes

    return matrix_over_nodes("Φ", given, graph)


def _dynamics_identity(dynamics: str | sparse.csr_array) -> dict[str, str]:
    """Return Φ's part of a point's name. A user's Φ is known by its content."""
    if isinstance(dynamics, str):
        return {"dynamics": dynamics}
    parts = (
        np.asarray(part, float).tobytes()
        for part in (dynamics.indptr, dynamics.indices, dynamics.data)
    )
    return {"dynamics": f"own {hashlib.sha256(b''.join(parts)).hexdigest()[:12]}"}


def _graph(settings: Settings) -> tuple[str, Graph]:
    """Generate or read the graph, and return it with its label in the results."""
    given = settings.true_constraint.default_graph if settings.graph is None else settings.graph
    is_file = isinstance(given, PathLike) or (isinstance(given, str) and given not in GENERATORS)
    for key in "columns", "neighbours":
        if getattr(settings, key) is not None and not is_file:
            raise InputError(f"graph.{key} needs a file; give graph.path, or leave it out.")
    is_name = isinstance(given, str) and not Path(given).suffix
    if is_name and not Path(given).is_file() and (given in GENERATORS or not Path(given).is_dir()):
        require_choice("graph", given, GENERATORS)
        return str(given), generate(str(given), settings.nodes, generator(settings.seed, "graph"))

    from mcbench.files.graphs import from_networkx, read_graph_file

    if isinstance(given, str | PathLike):
        return Path(given).name, read_graph_file(given, settings.columns, settings.neighbours)
    if not hasattr(given, "adj"):
        raise InputError(
            f"graph is {given!r}; give a generator's name, a path or a networkx graph."
        )
    return given.name or "networkx", from_networkx(given)
