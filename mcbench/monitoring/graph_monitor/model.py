"""All that a monitor knows before its first reading."""

from dataclasses import dataclass
from functools import cached_property

from scipy import sparse

from mcbench.monitoring.graph_monitor.behaviour import Behaviour
from mcbench.monitoring.graph_monitor.clock import Clock
from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.promises import Promises
from mcbench.monitoring.graph_monitor.scoring import Scorer
from mcbench.monitoring.graph_monitor.sensors import Sensors
from mcbench.monitoring.graph_monitor.sets import SuspectSets
from mcbench.monitoring.graph_monitor.settings import Settings


@dataclass(frozen=True)
class Layout:
    """The table that the monitor was fitted on, which later rows are matched to."""

    label: str
    names: list[str] | None  # of all its signals; None where they have only positions
    count: int
    watched: list[int]  # the column of each sensor
    time_columns: list[str]
    day_first: bool | None
    time_kind: str


@dataclass(frozen=True)
class Model:
    settings: Settings  # without the readings, the history, the graph and Φ
    layout: Layout
    clock: Clock
    network: Network
    sensors: Sensors
    behaviour: Behaviour
    scorer: Scorer
    outstanding: float  # a sensor of this strength is suspect whatever the best set is
    promises: Promises

    @cached_property
    def sets(self) -> SuspectSets:
        return SuspectSets(self.network, self.settings)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        """[sensors, sensors]: those that are linked to a sensor, or help predict it."""
        return self.network.among_sensors.adjacency + (self.behaviour.predictor.phi != 0)
