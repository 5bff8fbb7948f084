"""Score a window against white Gaussian noise, as a known model implies."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import special

from mcbench.monitoring.graph_monitor.behaviour import Behaviour, FrameResiduals
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.scoring import Scorer, Windows, WindowVerdicts, is_alarm
from mcbench.monitoring.graph_monitor.series import present_sums, windows
from mcbench.monitoring.graph_monitor.sets import SuspectSets

NULL_ALARMS = 1000  # expected in the simulated null, which puts its rate within about 3% of P_fa
MOST_NULL_TRIALS = 10**8
SWING_HANDICAP = 2  # in −log p, which leaves swings about a tenth of the false alarms


@dataclass(frozen=True)
class SimulatedNull(Scorer):
    """This scorer rates a window by its best set under the penalised size rule.

    A constant offset is judged by a window's sum, so the swings about the window's mean get a test
    of their own. The two are independent, which gives the larger score an exact p-value.
    """

    edges: Float[np.ndarray, " bins"]  # the upper end of each bin of the null's scores
    tail: Float[np.ndarray, " bins+1"]  # the trials in that bin or beyond
    trials: int
    sensors: int
    swing_degrees: int  # of freedom; 0 where swings need no test of their own

    @classmethod
    def simulate(cls, sets: SuspectSets) -> "SimulatedNull":
        """Simulate enough clean windows to set a threshold at the settings' false-alarm rate."""
        settings = sets.settings
        trials = min(math.ceil(NULL_ALARMS / settings.pfa), MOST_NULL_TRIALS)
        null = sets.penalised_solver.null(trials)
        degrees = settings.window - 1 if settings.sums_windows else 0
        return cls(null.high, null.tail, int(null.trials), len(sets.network.positions), degrees)

    def alarm_score(self, pfa: float) -> float:
        edges = self.edges[np.isfinite(self.edges)].astype(float)
        scores = np.append(edges, edges[-1] + np.arange(1, 50))  # swings may need a higher one
        return float(scores[is_alarm(self.p_values(scores), pfa).argmax()])

    def scores(self, residuals: FrameResiduals, sets: SuspectSets, step: int = 1) -> Windows:
        return self.verdicts(residuals, sets, step).score

    def p_values(self, scores: Windows) -> Windows:
        reaching = self.tail[np.searchsorted(self.edges, scores, side="right")]
        p_value = (reaching + 1) / (self.trials + 1)
        if self.swing_degrees:
            one_swings = np.exp(-np.maximum(scores + SWING_HANDICAP + np.log(self.sensors), 0))
            p_value = p_value + (1 - p_value) * (1 - (1 - one_swings) ** self.sensors)
        return np.where(np.isnan(scores), np.nan, p_value)

    def verdicts(
        self, residuals: FrameResiduals, sets: SuspectSets, step: int = 1
    ) -> WindowVerdicts:
        window, z = sets.settings.window, residuals.z
        offset = present_sums(z, window)[::step] / np.float32(window**0.5)
        given = offset[:, None]
        if not sets.settings.sums_windows:
            given = windows(z, window)[::step]
        score, members = sets.penalised_solver(given)
        score, members = score.astype(float), sets.standing_out(np.nan_to_num(given), members)

        energy = present_sums(np.square(z, dtype=float), window)[::step]
        swings = np.nan_to_num(energy - np.square(offset, dtype=float)).clip(0)
        if self.swing_degrees:
            swing_score = self._swing_scores(swings.max(axis=1))
            if (swinging := swing_score > score).any():
                members[swinging] = -1
                members[swinging, : sets.width] = self._swinging_sets(swings[swinging], sets)
            score = np.maximum(score, swing_score)
        named_swings, named_energy = (
            np.nansum(np.take_along_axis(part, members, axis=1) * (members >= 0), axis=1)
            for part in (swings, energy)
        )
        kind = np.where(named_swings > named_energy / 2, Kind.NOISE, Kind.OFFSET).astype(np.int8)
        score[np.isnan(offset).all(axis=1)] = np.nan
        return WindowVerdicts(score, self.p_values(score), kind, members)

    def rough_offsets(
        self, behaviour: Behaviour, clean: FrameResiduals, sets: SuspectSets
    ) -> np.ndarray:
        # An error in a reading shows in its own residual, and in those that it helps predict.
        phi = behaviour.predictor.phi
        diagonal = phi.diagonal()
        passed_on = phi.power(2).sum(axis=0) - diagonal**2
        return behaviour.predictor.deviation / np.sqrt((1 - diagonal) ** 2 + passed_on / 2 + 1e-18)

    def _swinging_sets(self, swings: np.ndarray, sets: SuspectSets) -> np.ndarray:
        """Return each window's best feasible set of the sensors that vary most about its mean.

        `swings` is [windows, sensors]: the sums of squared residuals about that mean. A sensor adds
        to a set only if its sum is the window's largest, or is rare under noise.
        """
        size = np.sqrt(swings).astype(np.float32)
        bar = special.chdtri(self.swing_degrees, 0.03 / self.sensors) ** 0.5
        size *= size >= np.minimum(np.float32(bar), size.max(axis=1, keepdims=True))
        return sets.best(size)[1]

    def _swing_scores(self, swings: Windows) -> Windows:
        """Score each window's largest swing, by −log(p-value × sensors) less a handicap.

        A swing is one sensor's sum of squared residuals about the window's mean. The penalised rule
        scores a set in the same way.
        """
        p_value = special.chdtrc(self.swing_degrees, swings)
        surprise = np.where(p_value > 1e-300, -np.log(np.maximum(p_value, 1e-300)), swings / 2)
        return surprise - np.log(self.sensors) - SWING_HANDICAP
