"""Hold all that a monitor knows before its first reading."""

from dataclasses import dataclass
from functools import cached_property

from scipy import sparse

from mcbench.monitoring.graph_monitor.behaviour import Behaviour
from mcbench.monitoring.graph_monitor.grid import TimeGrid
from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.promises import Promises
from mcbench.monitoring.graph_monitor.scoring import Scorer
from mcbench.monitoring.graph_monitor.sensors import SensorHabits
from mcbench.monitoring.graph_monitor.series import PerSensor
from mcbench.monitoring.graph_monitor.sets import SuspectSets
from mcbench.monitoring.graph_monitor.settings import DetectSettings


@dataclass(frozen=True)
class FittedTable:
    """This describes the table that the monitor was fitted on, which later rows are matched to."""

    label: str
    names: list[str] | None  # of all its signals; None where they have only positions
    count: int
    watched: list[int]  # the column of each sensor
    time_columns: list[str]
    day_first: bool | None
    time_kind: str


@dataclass(frozen=True)
class MonitorModel:
    """A model turns readings into scores and suspects. It never changes after the fit."""

    settings: DetectSettings  # without the readings, the history, the graph and Φ
    layout: FittedTable
    grid: TimeGrid | None  # None where the fit saw no times, so that the readings must show it
    network: Network
    sensors: SensorHabits
    behaviour: Behaviour
    scorer: Scorer
    outstanding: float  # a sensor of this strength is suspect whatever the best set is
    promises: Promises

    @cached_property
    def sets(self) -> SuspectSets:
        """Return the search for the most suspect set of sensors."""
        return SuspectSets(self.network, self.settings)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        """Return a square matrix of the sensors that are linked to each, or help predict it."""
        return self.network.among_sensors.adjacency + (self.behaviour.predictor.phi != 0)

    @cached_property
    def level_limits(self) -> PerSensor | float:
        """Return how many deviations from its mean each sensor must be to raise an alarm alone."""
        return self.scorer.level_limits(self.settings.pfa)

    @cached_property
    def alarm_score(self) -> float:
        """Return the lowest score that raises an alarm."""
        return self.scorer.alarm_score(self.settings.pfa)
