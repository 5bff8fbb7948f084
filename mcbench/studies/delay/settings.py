"""Declares and checks the settings of `mcbench delay`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from mcbench.constraints.registry import CONSTRAINTS
from mcbench.errors import require_between, require_choice, require_whole
from mcbench.own.choosing import choices
from mcbench.own.finding import is_own
from mcbench.own.function import OwnFunction, require_takers
from mcbench.settings import declared, distinct, setting
from mcbench.studies.detection.chosen_detectors import OFFERED
from mcbench.studies.detection.settings import Settings
from mcbench.studies.settings import THE_RUN, StudySettings

if TYPE_CHECKING:
    import networkx as nx

DETECTORS = {
    "max": "the highest of the nodes' CUSUM charts",
    "sum": "the sum of each node's higher chart",
    "exact": "the heaviest feasible set of charts",
    "topk": "the heaviest charts, whatever the graph",
    "oracle": "one CUSUM that knows the attack",
}
LASTING_ATTACKS = ("constant", "steady")
MAX_FRAMES = 10**7  # of an ARL and of the onset; the device counts a run's frames in 31 bits
FEWEST_TRIALS, MOST_TRIALS = 30, 2**31  # fewer give no interval that can be relied on

# These settings describe the scenario, and mean what they do in `run`.
_AS_IN_RUN = [
    *("graph", "nodes", "columns", "neighbours", "attack", "targets", "rescale", "instances"),
    *("constraint", *CONSTRAINTS.owners, "measurement", "load_noise"),
    *("noise", "graph_correlation", "covariance", "dof", "params"),
]
_OF_RUN = {declaration.name: declaration for declaration in declared(Settings)}


def _as_in_run(name: str) -> Any:
    """Declare a setting by copying the one of this name from the command `run`."""
    same = _OF_RUN[name]
    return setting(
        same.default, same.help, heading=same.heading, key=same.key, is_path=same.is_path
    )


_SharedSettings = make_dataclass(
    "_SharedSettings",
    [
        *((name, _OF_RUN[name].annotation, _as_in_run(name)) for name in _AS_IN_RUN),
        ("trials", "int", setting(1000, "runs, for the null and each strength", heading=THE_RUN)),
    ],
    bases=(StudySettings,),
    kw_only=True,
)


class _ScenarioSettings(Settings):
    """Holds the settings of `run` that draw a scenario, with none of its detectors."""

    def _check_detectors(self) -> None:
        self.chosen_detectors = []


@dataclass(kw_only=True)
class DelaySettings(_SharedSettings):  # type: ignore[misc, valid-type]
    """Measure the delay to detection, at thresholds with a given mean time to a false alarm.

    Frames come without end, and the attack starts after `onset` of them. The ARL is the mean number
    of frames to a false alarm. The delay counts the attacked frames up to and including the alarm.

    Returns:
        A table with a row for each detector, `snr` and `arl`. It has the `threshold`, the `delay`
        with its 95% interval, and in `arl_low` and `arl_high` that of the threshold's true ARL.

    Example:
        >>> import mcbench
        >>> table = mcbench.delay(max_nodes=1, detectors="oracle", snr=1, arl=335, trials=4000)
        >>> table[["threshold", "delay"]].round().values.tolist()
        [[4.0, 8.0]]
    """

    graph: str | PathLike[str] | nx.Graph | None = _as_in_run("graph")  # noqa: RUF009

    attack: str | Callable = setting(
        "constant",
        "constant: one offset on all nodes of a set\nsteady: an offset of its own on each"
        "\nor your own, as file.py:name; its last frame lasts",
        heading="The attack",
    )
    frames: int = setting(4, "that your own attack returns")
    snr: float | Sequence[float] = setting((0.5, 1, 2), "the ratios at each attacked node")
    onset: int = setting(0, "the frames before the attack starts")

    detectors: str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable] = setting(
        ("max", "sum", "exact"),
        "\n".join(f"{name}: {text}" for name, text in DETECTORS.items())
        + "\nor your own, as file.py:name or module:name",
        heading="The detectors",
    )
    arl: float | Sequence[float] = setting(
        (100, 1000), f"the mean numbers of frames to a false alarm, up to {MAX_FRAMES:,}"
    )
    design_snr: float = setting(1, "the SNR that the nodes' charts are tuned to")

    def __post_init__(self) -> None:
        """Check each setting, and put it in the form in which the study uses it."""
        super().__post_init__()
        self.trials: int = require_whole("trials", self.trials, FEWEST_TRIALS, MOST_TRIALS)
        self.onset = require_whole("onset", self.onset, 0, MAX_FRAMES)
        self.design_snr = require_between("design_snr", self.design_snr, 0, 1e6)
        self.arls = [
            require_between("arl", v, 1, MAX_FRAMES + 1) for v in distinct("arl", self.arl)
        ]
        self.snrs = [require_between("snr", value, 0, 1e9) for value in distinct("snr", self.snr)]
        if not is_own(self.attack):
            require_choice("attack for delay", self.attack, LASTING_ATTACKS)
        self.of_scenario = _ScenarioSettings(
            **{name: getattr(self, name) for name in (*_AS_IN_RUN, "seed", "device")},
            frames=self.frames if is_own(self.attack) else 1,
            snr=self.snrs,
        )
        self.chosen = choices("detector", self.detectors, DETECTORS, self.params, OFFERED, 2)
        own = [given for _, given in self.chosen if isinstance(given, OwnFunction)]
        require_takers(self.params, [*own, *self.of_scenario.own_functions])
