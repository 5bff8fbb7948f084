"""Score a window against white Gaussian noise, as a known model implies."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import special

from mcbench.monitoring.graph_monitor.behaviour import Behaviour, Residuals
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.scoring import Verdicts, Windows
from mcbench.monitoring.graph_monitor.series import window_sums, windows
from mcbench.monitoring.graph_monitor.sets import SuspectSets

NULL_ALARMS = 1000  # expected in the simulated null, which puts its rate within about 3% of P_fa
MOST_NULL_TRIALS = 10**8
SWING_HANDICAP = 2  # in −log p, which leaves swings about a tenth of the false alarms


@dataclass(frozen=True)
class SimulatedNull:
    """The score is that of the best set under the penalised size rule.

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
        settings = sets.settings
        trials = min(math.ceil(NULL_ALARMS / settings.pfa), MOST_NULL_TRIALS)
        null = sets.penalised_solver.null(trials)
        degrees = settings.window - 1 if settings.model.signed else 0
        return cls(null.high, null.tail, int(null.trials), len(sets.network.positions), degrees)

    @property
    def smallest_p(self) -> float:
        return 1 / (self.trials + 1)

    @property
    def highest_clean_score(self) -> float:
        return float(self.edges[np.isfinite(self.edges)][-1])

    def scores(self, residuals: Residuals, sets: SuspectSets, step: int = 1) -> Windows:
        return self.verdicts(residuals, sets, step).score

    def p_values(self, scores: Windows) -> Windows:
        reaching = self.tail[np.searchsorted(self.edges, scores, side="right")]
        p_value = (reaching + 1) * self.smallest_p
        if self.swing_degrees:
            one_swings = np.exp(-np.maximum(scores + SWING_HANDICAP + np.log(self.sensors), 0))
            p_value = p_value + (1 - p_value) * (1 - (1 - one_swings) ** self.sensors)
        return np.where(np.isnan(scores), np.nan, p_value)

    def verdicts(self, residuals: Residuals, sets: SuspectSets, step: int = 1) -> Verdicts:
        window, z = sets.settings.window, residuals.z
        offset = window_sums(z, window)[::step] / np.float32(window**0.5)
        given = offset[:, None]
        if not sets.settings.model.signed:
            given = np.where(np.isnan(given), given, windows(z, window)[::step])
        score, members = sets.penalised_solver(given)
        score, members = score.astype(float), sets.standing_out(given, members)

        energy = window_sums(np.square(z, dtype=float), window)[::step]
        swings = np.nan_to_num(energy - np.square(offset, dtype=float)).clip(0)
        if self.swing_degrees:
            swing_score = self._swing_scores(swings.max(axis=1))
            if (swinging := swing_score > score).any():
                size = np.sqrt(swings[swinging]).astype(np.float32)
                bar = special.chdtri(self.swing_degrees, 0.03 / self.sensors) ** 0.5
                size *= size >= np.minimum(np.float32(bar), size.max(axis=1, keepdims=True))
                members[swinging] = -1
                members[swinging, : sets.width] = sets.best(size)[1]
            score = np.maximum(score, swing_score)
        named_swings, named_energy = (
            np.nansum(np.take_along_axis(part, members, axis=1) * (members >= 0), axis=1)
            for part in (swings, energy)
        )
        kind = np.where(named_swings > named_energy / 2, Kind.NOISE, Kind.OFFSET).astype(np.int8)
        score[np.isnan(offset).all(axis=1)] = np.nan
        return Verdicts(score, self.p_values(score), kind, members)

    def rough_offsets(
        self, behaviour: Behaviour, clean: Residuals, sets: SuspectSets
    ) -> np.ndarray:
        """An error in a reading shows in its own residual, and in those that it helps predict."""
        phi = behaviour.predictor.phi
        own = phi.diagonal()
        passed_on = phi.power(2).sum(axis=0) - own**2
        return behaviour.predictor.deviation / np.sqrt((1 - own) ** 2 + passed_on / 2 + 1e-18)

    def _swing_scores(self, swings: Windows) -> Windows:
        """−log of the p-value times the sensors, as the penalised rule scores a set."""
        p_value = special.chdtrc(self.swing_degrees, swings)
        surprise = np.where(p_value > 1e-300, -np.log(np.maximum(p_value, 1e-300)), swings / 2)
        return surprise - np.log(self.sensors) - SWING_HANDICAP
