"""Score a window in several views, and rank the most unusual one among the clean windows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

from mcbench.monitoring.graph_monitor.behaviour import Behaviour, FrameResiduals
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.scoring import (
    Scorer,
    Windows,
    WindowVerdicts,
    is_alarm,
    rank_among,
)
from mcbench.monitoring.graph_monitor.series import (
    PerSensor,
    block_length,
    column_quantiles,
    evenly,
    present_sums,
)
from mcbench.monitoring.graph_monitor.sets import Members, SuspectSets
from mcbench.monitoring.graph_monitor.tones import TONE_FRAMES, tone_power

# The views, and what is taken off each one's standard score. See benchmarks/detect_parts.py.
HANDICAPS = {
    "offset": 0.0,  # the best feasible set of summed residuals
    "robust": 0.125,  # the same of their normal scores, which sees modest ones among heavy tails
    "energy": 0.75,  # the largest sum of squared residuals of one sensor
    "tone": 2.0,  # the strongest regular oscillation that is still going on
    "level": 0.625,  # the sensor that is farthest from its normal range
    "misfit": 0.375,  # the sensor that fits the others worst
    "distance": 0.375,  # the Mahalanobis distance of all sensors
}
OFFSET, ROBUST, ENERGY, TONE, LEVEL, MISFIT, DISTANCE = range(len(HANDICAPS))
TONE_GAIN = 1.8  # ranks bound a tone, so without this it could not pass the heavy tails of others
UNUSUAL = 0.97  # the quantile of a view's clean statistics that has a standard score of 1
TAIL = 0.995  # the quantile that scales a sensor's energy and level, as some have heavy tails
LEAST_LEVEL = 2  # deviations: the normal range is never narrower
MEDIAN_OF_NORMAL = 0.6745

Amplitude = Float[np.ndarray, "windows sensors"]
Statistics = Float[np.ndarray, "windows views"]


class _Amplitudes(NamedTuple):
    """These are the sizes of each sensor's residuals in each window. A gap adds nothing."""

    offset: Amplitude
    robust: Amplitude
    energy: Amplitude  # its root
    tone: Amplitude
    level: Amplitude
    misfit: Amplitude

    @classmethod
    def of(cls, residuals: FrameResiduals, window: int, lags: int) -> "_Amplitudes":
        """Measure the size of each sensor's residuals in every window, in several ways."""
        power_now = present_sums(np.square(residuals.robust), window) / window
        return cls(
            present_sums(residuals.z, window) / np.float32(window**0.5),
            present_sums(residuals.robust, window) / np.float32(window**0.5),
            np.sqrt(present_sums(np.square(residuals.z), window)),
            np.sqrt(np.minimum(residuals.tone[window - 1 :], power_now)),
            present_sums(residuals.level, window) / window,
            _related_means(residuals.misfit, window, lags),
        )

    def only(self, chosen: np.ndarray | slice) -> "_Amplitudes":
        """Return the amplitudes of the chosen windows."""
        return _Amplitudes(*(part[chosen] for part in self))


@dataclass(frozen=True)
class Views(Scorer):
    """This scorer measures a window against the held-out windows of a history."""

    window: int
    lags: int
    energy_scale: PerSensor
    level_scale: PerSensor
    handicaps: Float[np.ndarray, " views"]
    centre: Float[np.ndarray, " views"]  # the median of the clean log statistics
    width: Float[np.ndarray, " views"]  # from there to the unusual ones
    clean: Float[np.ndarray, " ordered"]  # the scores of the clean windows

    @classmethod
    def fit(cls, fitted: FrameResiduals, window: int, lags: int) -> "Views":
        """Make a scorer, by learning how large each sensor's residuals get in the fitted frames.

        The views remain to be calibrated.
        """
        most = max(2**23 // fitted.z.shape[1], 2000)
        energy = np.sqrt(evenly(present_sums(np.square(fitted.z), window), most))
        level = np.abs(evenly(present_sums(fitted.level, window), most)) / window
        gaussian = special.chdtri(window, 1 - TAIL) ** 0.5
        energy_scale = np.fmax(column_quantiles(energy, TAIL)[0], gaussian)
        level_scale = np.fmax(column_quantiles(level, TAIL)[0], LEAST_LEVEL)
        handicaps, unset = np.array(list(HANDICAPS.values())), np.empty(0)
        return cls(window, lags, energy_scale, level_scale, handicaps, unset, unset, unset)

    def calibrated(self, clean: FrameResiduals, sets: SuspectSets) -> tuple["Views", Windows]:
        """Calibrate the scorer on clean residuals; return it with their windows' scores.

        The gaps of `clean` get filled.
        """
        has_readings = ~np.isnan(clean.level[self.window - 1 :]).all(axis=1)
        for part in (clean.z, clean.level, clean.misfit, clean.distance, clean.robust):
            _borrow_for_gaps(part)
        block = block_length(clean.z.shape[1])
        for start in range(0, len(clean) - TONE_FRAMES + 1, block):
            robust = clean.robust[start : start + block + TONE_FRAMES - 1]
            clean.tone[start + TONE_FRAMES - 1 :][:block] = tone_power(robust)
        starts = range(0, len(clean) - self.window + 1, block)
        parts = (clean[start : start + block + self.window - 1] for start in starts)
        statistics = np.concatenate([self.statistics(part, sets)[0] for part in parts])
        return self.ranked_by(statistics[has_readings])

    def ranked_by(self, statistics: Statistics) -> tuple["Views", Windows]:
        """Return a scorer that is standardised by these clean statistics, and their scores."""
        centre, unusual = column_quantiles(statistics, 0.5, UNUSUAL)
        width = np.maximum(unusual - centre, 1e-3)
        width[TONE] /= TONE_GAIN
        views = replace(self, centre=centre, width=width)
        scores = views.combined(statistics)
        return replace(views, clean=np.sort(scores[~np.isnan(scores)])), scores

    def combined(self, statistics: Statistics) -> Windows:
        """Return each window's score: its highest standardised statistic, less a fixed handicap."""
        return np.fmax.reduce((statistics - self.centre) / self.width - self.handicaps, axis=1)

    def scores(self, residuals: FrameResiduals, sets: SuspectSets, step: int = 1) -> Windows:
        return self.combined(self.statistics(residuals, sets, step)[0])

    def p_values(self, scores: Windows) -> Windows:
        return rank_among(self.clean, scores)

    def alarm_score(self, pfa: float) -> float:
        just_above = np.nextafter(self.clean, np.inf)
        return float(just_above[is_alarm(self.p_values(just_above), pfa).argmax()])

    def level_limits(self, pfa: float) -> PerSensor:
        return self._bars(pfa)[LEVEL] * self.level_scale

    def _bars(self, pfa: float) -> Float[np.ndarray, " views"]:
        """Return the value at which each of a window's statistics alone raises an alarm."""
        return np.exp(self.centre + self.width * (self.alarm_score(pfa) + self.handicaps))

    def verdicts(self, residuals: FrameResiduals, sets: SuspectSets) -> WindowVerdicts:
        statistics, amplitudes, (plain_set, robust_set) = self.statistics(residuals, sets)
        standard, score = (statistics - self.centre) / self.width, self.combined(statistics)
        p_value, handicapped = self.p_values(score), standard - self.handicaps
        robust = (handicapped[:, ROBUST] > handicapped[:, OFFSET])[:, None]
        z = np.where(robust, amplitudes.robust, amplitudes.offset)
        members = sets.standing_out(z[:, None], np.where(robust, robust_set, plain_set)[:, None])

        kind = np.full(len(score), Kind.OFFSET, np.int8)
        if len(alarms := np.flatnonzero(is_alarm(p_value, sets.settings.pfa))):
            amplitudes = amplitudes.only(alarms)
            kind[alarms] = self._kinds(standard[alarms] > 1, amplitudes)
            for named_kind, view, amplitude in (
                (Kind.NOISE, ENERGY, amplitudes.energy / self.energy_scale),
                (Kind.DRIFT, LEVEL, amplitudes.level / self.level_scale),
                (Kind.RELATION, MISFIT, amplitudes.misfit),
            ):
                if (these := kind[alarms] == named_kind).any():
                    members[alarms[these]] = self._named(amplitude[these], view, sets)
            # Ranks make a neighbour's echo look as strong, so the energy names it if it can.
            highest = np.nan_to_num(handicapped[alarms], nan=-np.inf).argmax(axis=1)
            if (these := (highest == TONE) & ~(standard[alarms, ENERGY] > 1)).any():
                kind[alarms[these]] = Kind.NOISE
                members[alarms[these]] = self._named(amplitudes.tone[these], TONE, sets)
        return WindowVerdicts(score, p_value, kind, members)

    def rough_offsets(
        self, behaviour: Behaviour, clean: FrameResiduals, sets: SuspectSets
    ) -> PerSensor:
        predictor, relations, spread = behaviour.predictor, behaviour.relations, behaviour.spread
        assert relations is not None and spread is not None
        bars = self._bars(sets.settings.pfa)
        amplitudes = _Amplitudes.of(clean, self.window, self.lags)
        unpredicted = np.abs(1 - predictor.phi.diagonal()) + 1e-9
        each_view = (
            (bars[OFFSET], amplitudes.offset, self.window**0.5 * unpredicted / predictor.deviation),
            (bars[LEVEL] * self.level_scale, amplitudes.level, 1 / spread),
            (bars[MISFIT], amplitudes.misfit, relations.gains(len(spread)) / spread),
        )
        # To pass the bar four times in five, it must outweigh the 60% point of the noise's size.
        return np.fmin.reduce(
            [
                (bar + column_quantiles(np.abs(noise), 0.6)[0]) / gain
                for bar, noise, gain in each_view
            ]
        )

    def statistics(
        self, residuals: FrameResiduals, sets: SuspectSets, step: int = 1
    ) -> tuple[Statistics, _Amplitudes, tuple[Members, Members]]:
        """Work out the several statistics by which each window is judged, as logarithms.

        Also return each sensor's amplitudes, and the best sets by the plain and by the robust
        offsets.
        """
        amplitudes = _Amplitudes.of(residuals, self.window, self.lags).only(np.s_[::step])
        plain_value, plain_set = sets.best(amplitudes.offset)
        robust_value, robust_set = sets.best(amplitudes.robust)
        # What moves most sensors at once, such as rush hour, is no attack on a few.
        ordered, each = np.sort(np.abs(amplitudes.robust), axis=1), np.arange(len(plain_value))
        watched = (~np.isnan(ordered)).sum(axis=1)
        median = (ordered[each, (watched - 1) // 2] + ordered[each, watched // 2]) / 2
        distance = _related_means(np.square(residuals.distance), self.window, self.lags)[::step, 0]
        statistics = np.column_stack(
            [
                plain_value,
                robust_value / np.fmax(1, median / MEDIAN_OF_NORMAL),
                _largest(amplitudes.energy / self.energy_scale),
                _largest(amplitudes.tone),
                _largest(amplitudes.level / self.level_scale),
                _largest(amplitudes.misfit),
                np.sqrt(distance),
            ]
        )
        statistics[watched == 0, :LEVEL] = np.nan
        return np.log(statistics + 1e-9), amplitudes, (plain_set, robust_set)

    def _kinds(self, unusual: np.ndarray, amplitudes: _Amplitudes) -> np.ndarray:
        """Classify each window as noise, offset, drift or relation, by its unusual statistics."""
        loudest = np.nan_to_num(amplitudes.energy / self.energy_scale).argmax(axis=1)
        cells = np.arange(len(loudest)), loudest
        swings = amplitudes.offset[cells] ** 2 < amplitudes.energy[cells] ** 2 / 2
        accounts = {
            Kind.NOISE: unusual[:, ENERGY] & swings,
            Kind.OFFSET: unusual[:, OFFSET] | unusual[:, ROBUST] | unusual[:, ENERGY],
            Kind.DRIFT: unusual[:, LEVEL],
        }
        return np.select(list(accounts.values()), list(accounts), Kind.RELATION)

    def _named(self, amplitude: Amplitude, view: int, sets: SuspectSets) -> Members:
        """Return each window's suspects: a feasible set of its most unusual sensors."""
        size = np.nan_to_num(np.abs(amplitude)).astype(np.float32)
        bar = np.minimum(np.exp(self.centre + self.width)[view], size.max(axis=1, keepdims=True))
        return sets.best(size * (size >= bar))[1]


def _related_means(frames: np.ndarray, window: int, lags: int) -> np.ndarray:
    """Average each window's frames, but for the first ones, whose lags reach too far back.

    Too far is beyond the one frame before the window, from which it is predicted.
    """
    return present_sums(frames[lags - 1 :], window + 1 - lags) / (window + 1 - lags)


def _largest(amplitude: Amplitude) -> Windows:
    """Return the size of each window's largest amplitude."""
    return np.fmax.reduce(np.abs(amplitude), axis=1)


def _borrow_for_gaps(clean: np.ndarray) -> None:
    """Fill each sensor's gaps, in place, with its residuals from other times.

    A window with gaps has a lower statistic, and would set too low a threshold.
    """
    gaps = np.isnan(clean)
    for sensor in np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)):
        present = clean[~gaps[:, sensor], sensor]
        clean[gaps[:, sensor], sensor] = np.resize(present[::-1], gaps[:, sensor].sum())
