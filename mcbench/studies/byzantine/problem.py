"""Draws or reads the H and θ of a point, and names the point in the store."""

import hashlib
import re
from collections.abc import Callable
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mcbench.engine.random import generator
from mcbench.errors import InputError, require_choice, require_whole
from mcbench.studies.byzantine import inputs
from mcbench.studies.byzantine.settings import ByzantineSettings

REVISION = 1  # raised when the same settings come to mean other trials
SENSORS, PARAMETERS = 500, 200
MAX_SIGNAL = 1e12  # in honest errors: as good as infinite, and its square fits a float32

Draw = Callable[[np.random.Generator, Any], np.ndarray]
DESIGNS: dict[str, Draw] = {
    "gaussian": np.random.Generator.standard_normal,
    "positive": np.random.Generator.random,
}
THETAS: dict[str, Draw] = {
    "gaussian": np.random.Generator.standard_normal,
    "uniform": np.random.Generator.random,
    "ones": lambda _, shape: np.ones(shape),
    "zero": lambda _, shape: np.zeros(shape),
}


class Regression:
    """Holds the design H and the true θ that a point's settings give."""

    def __init__(self, settings: ByzantineSettings) -> None:
        """Read or draw the design H and the true θ, as the settings say."""
        self.settings = settings
        self.labels: dict[str, str] = {}
        self._names: dict[str, str] = {}
        design = self._given("design", settings.design, DESIGNS, partial(inputs.read_matrix, "H"))
        self.sensors, self.parameters = self._shape(design)
        read_theta = partial(inputs.read_theta, parameters=self.parameters)
        theta = self._given("theta", settings.theta, THETAS, read_theta)
        shape = self.sensors, self.parameters
        self.design = self._drawn("design", DESIGNS, shape) if design is None else design
        self.theta = self._drawn("theta", THETAS, shape[1]) if theta is None else theta

    @property
    def config(self) -> dict[str, Any]:
        """Return all the settings that affect the trials, which together name the point."""
        settings = self.settings
        return {
            "revision": REVISION,
            "sensors": self.sensors,
            "parameters": self.parameters,
            **self._names,
            "repeats": settings.repeats,
            "sigma1": settings.attackers.sigma1,
            "groups": [list(group) for group in settings.attackers.groups],
            **{name: getattr(settings, name) for name in ("noise", "variance", "absolute", "seed")},
        }

    @cached_property
    def projected(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the basis U of the design's columns, and the signal UᵀHθ in that basis.

        The signal is in units of an honest sensor's error.
        """
        basis, values, directions = inputs.decompose(self.design)
        unit = self.settings.attackers.sigma1 / np.sqrt(self.settings.repeats)
        signal = np.clip(values * (directions @ self.theta) / unit, -MAX_SIGNAL, MAX_SIGNAL)
        return basis.astype(np.float32), signal.astype(np.float32)

    def _given(
        self, what: str, source: inputs.Source, kinds: dict[str, Draw], read: Callable
    ) -> np.ndarray | None:
        """Read the user's own design or θ, or return None if `source` names a kind to draw.

        Either way, note its label and its part of the point's name, which for own values is their
        hash.
        """
        if re.fullmatch(r"\w*", str(source)):  # a file has an extension
            require_choice(what, source, [*kinds, "a file's path"])
            self.labels[what] = self._names[what] = str(source)
            return None
        values = read(source)
        self.labels[what] = Path(source).name if isinstance(source, str | PathLike) else "array"
        content = hashlib.sha256((values + 0.0).tobytes()).hexdigest()[:16]
        self._names |= {what: "given", f"{what}_hash": content}
        return values

    def _drawn(self, what: str, kinds: dict[str, Draw], shape: Any) -> np.ndarray:
        """Draw the design or θ of the kind that the settings name."""
        return kinds[self._names[what]](generator(self.settings.seed, what), shape)

    def _shape(self, design: np.ndarray | None) -> tuple[int, int]:
        """Return the numbers of sensors and of parameters, from the design or the settings.

        Refuse settings that contradict a given design.
        """
        shape = {"sensors": SENSORS, "parameters": PARAMETERS}
        for axis, name in enumerate(shape):
            if (asked := getattr(self.settings, name)) is not None:
                shape[name] = require_whole(name, asked, 1, inputs.MAX_SENSORS)
            if design is not None:
                shape[name] = design.shape[axis]
            if asked not in (None, shape[name]):
                raise InputError(
                    f"{name}={asked}, but the design ({self.labels['design']}) has {shape[name]}. "
                    f"Leave {name} out: the design's shape sets it."
                )
        inputs.require_shape(**shape)
        return shape["sensors"], shape["parameters"]
