"""Score a window in several views, and rank the most unusual one among the clean windows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

from mcbench.monitoring.graph_monitor.behaviour import (
    TONE_FRAMES,
    Behaviour,
    Residuals,
    tone_power,
)
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.scoring import (
    Verdicts,
    Windows,
    is_alarm,
    rank_among,
    smallest_rank,
)
from mcbench.monitoring.graph_monitor.series import (
    block_length,
    column_quantiles,
    evenly,
    window_sums,
)
from mcbench.monitoring.graph_monitor.sets import Members, SuspectSets

# Taken off each view's standard score. The views share one false-alarm rate, and an offset on a
# few sensors needs the largest part of it.
HANDICAPS = {
    "offset": 0.0,  # the best feasible set of summed residuals
    "robust": 0.125,  # the same of their normal scores, which sees modest ones among heavy tails
    "energy": 0.75,  # the largest sum of squared residuals of one sensor
    "tone": 2.0,  # the strongest regular oscillation that is still going on
    "total": 0.5,  # that of all sensors together
    "level": 0.625,  # the sensor that is farthest from its normal range
    "misfit": 0.375,  # the sensor that fits the others worst
    "distance": 0.375,  # the Mahalanobis distance of all sensors
}
OFFSET, ROBUST, ENERGY, TONE, TOTAL, LEVEL, MISFIT, DISTANCE = range(len(HANDICAPS))
_HANDICAPS = np.array(list(HANDICAPS.values()))
TONE_GAIN = 1.8  # ranks bound a tone, so without this it could not pass the heavy tails of others
UNUSUAL = 0.97  # the quantile of a view's clean statistics that has a standard score of 1
TAIL = 0.995  # the quantile that scales a sensor's energy and level, as some have heavy tails
LEAST_LEVEL = 2  # deviations: the normal range is never narrower
MEDIAN_OF_NORMAL = 0.6745

PerSensor = Float[np.ndarray, "windows sensors"]


class _Amplitudes(NamedTuple):
    offset: PerSensor
    energy: PerSensor  # its root
    tone: PerSensor
    level: PerSensor
    misfit: PerSensor

    @classmethod
    def of(cls, residuals: Residuals, window: int, lags: int) -> "_Amplitudes":
        misfit = residuals.misfit  # it is known right after a gap, unlike the residual
        power_now = window_sums(np.square(residuals.robust), window) / window
        return cls(
            window_sums(residuals.z, window) / np.float32(window**0.5),
            np.sqrt(window_sums(np.square(residuals.z), window)),
            np.sqrt(np.minimum(residuals.tone[window - 1 :], power_now)),
            window_sums(residuals.level, window) / window,
            _related_means(np.where(np.isnan(misfit), 0, misfit), window, lags),
        )


def _related_means(frames: np.ndarray, window: int, lags: int) -> np.ndarray:
    """Over those frames of a window whose lags reach back no further than its prediction does."""
    return window_sums(frames[lags - 1 :], window + 1 - lags) / (window + 1 - lags)


@dataclass(frozen=True)
class Views:
    window: int
    lags: int
    energy_scale: Float[np.ndarray, " sensors"]
    level_scale: Float[np.ndarray, " sensors"]
    centre: Float[np.ndarray, " views"]  # the median of the clean log statistics
    width: Float[np.ndarray, " views"]  # from there to the unusual ones
    clean: Float[np.ndarray, " ordered"]  # the scores of the clean windows

    @classmethod
    def fit(cls, fitted: Residuals, window: int, lags: int) -> "Views":
        """On the residuals of the frames that were fitted. It remains to be calibrated."""
        most = max(2**23 // fitted.z.shape[1], 2000)
        energy = np.sqrt(evenly(window_sums(np.square(fitted.z), window), most))
        level = np.abs(evenly(window_sums(fitted.level, window), most)) / window
        gaussian = special.chdtri(window, 1 - TAIL) ** 0.5
        energy_scale = np.fmax(column_quantiles(energy, TAIL)[0], gaussian)
        level_scale = np.fmax(column_quantiles(level, TAIL)[0], LEAST_LEVEL)
        unset = np.empty(0)
        return cls(window, lags, energy_scale, level_scale, unset, unset, unset)

    def calibrated(self, clean: Residuals, sets: SuspectSets) -> tuple["Views", Windows]:
        """Also the clean windows' scores in order of time. The gaps of `clean` get filled."""
        for part in (clean.z, clean.level, clean.misfit, clean.robust):
            _borrow_for_gaps(part)
        block = block_length(clean.z.shape[1])
        for start in range(0, len(clean) - TONE_FRAMES + 1, block):
            robust = clean.robust[start : start + block + TONE_FRAMES - 1]
            clean.tone[start + TONE_FRAMES - 1 :][:block] = tone_power(robust)
        starts = range(0, len(clean) - self.window + 1, block)
        blocks = (clean[start : start + block + self.window - 1] for start in starts)
        statistics = np.concatenate([self._statistics(part, sets, 1)[0] for part in blocks])
        centre, unusual = column_quantiles(statistics, 0.5, UNUSUAL)
        width = np.maximum(unusual - centre, 1e-3)
        width[TONE] /= TONE_GAIN
        views = replace(self, centre=centre, width=width)
        scores = _highest(views._standard(statistics))
        return replace(views, clean=np.sort(scores[~np.isnan(scores)])), scores

    @property
    def smallest_p(self) -> float:
        return smallest_rank(len(self.clean))

    @property
    def highest_clean_score(self) -> float:
        return float(self.clean[-1])

    def scores(self, residuals: Residuals, sets: SuspectSets, step: int = 1) -> Windows:
        return _highest(self._standard(self._statistics(residuals, sets, step)[0]))

    def p_values(self, scores: Windows) -> Windows:
        return rank_among(self.clean, scores)

    def verdicts(self, residuals: Residuals, sets: SuspectSets) -> Verdicts:
        statistics, amplitudes, found = self._statistics(residuals, sets, 1)
        standard = self._standard(statistics)
        score = _highest(standard)
        p_value = self.p_values(score)
        handicapped = standard - _HANDICAPS
        robust = (handicapped[:, ROBUST] > handicapped[:, OFFSET])[:, None]
        z, members = (np.where(robust, *both[::-1]) for both in zip(*found, strict=True))
        members = sets.standing_out(z[:, None], members[:, None])

        kind = np.full(len(score), Kind.OFFSET, np.int8)
        if len(alarms := np.flatnonzero(is_alarm(p_value, sets.settings.pfa))):
            amplitudes = _Amplitudes(*(part[alarms] for part in amplitudes))
            kind[alarms] = self._kinds(standard[alarms] > 1, amplitudes)
            for one, view, amplitude in (
                (Kind.NOISE, ENERGY, amplitudes.energy / self.energy_scale),
                (Kind.DRIFT, LEVEL, amplitudes.level / self.level_scale),
                (Kind.RELATION, MISFIT, amplitudes.misfit),
            ):
                if (these := kind[alarms] == one).any():
                    members[alarms[these]] = self._named(amplitude[these], view, sets)
            # Ranks make a neighbour's echo look as strong, so the energy names it if it can.
            highest = np.nan_to_num(handicapped[alarms], nan=-np.inf).argmax(axis=1)
            if (these := (highest == TONE) & ~(standard[alarms, ENERGY] > 1)).any():
                kind[alarms[these]] = Kind.NOISE
                members[alarms[these]] = self._named(amplitudes.tone[these], TONE, sets)
        return Verdicts(score, p_value, kind, members)

    def rough_offsets(
        self, behaviour: Behaviour, clean: Residuals, sets: SuspectSets
    ) -> np.ndarray:
        assert behaviour.spread is not None
        threshold = np.quantile(self.clean, 1 - sets.settings.pfa)
        bars = np.exp(self.centre + self.width * (threshold + _HANDICAPS))
        predictor, amplitudes = behaviour.predictor, _Amplitudes.of(clean, self.window, self.lags)
        unpredicted = np.abs(1 - predictor.phi.diagonal()) + 1e-9
        each_view = (
            (bars[OFFSET], amplitudes.offset, self.window**0.5 * unpredicted / predictor.deviation),
            (bars[LEVEL] * self.level_scale, amplitudes.level, 1 / behaviour.spread),
            (bars[MISFIT], amplitudes.misfit, 1 / behaviour.misfit_unit),
        )
        # To pass the bar four times in five, it must outweigh the 60% point of the noise's size.
        needed = [(bar + column_quantiles(np.abs(a), 0.6)[0]) / gain for bar, a, gain in each_view]
        return np.fmin.reduce(needed)

    def _statistics(
        self, residuals: Residuals, sets: SuspectSets, step: int
    ) -> tuple[Float[np.ndarray, "windows views"], _Amplitudes, list[tuple[PerSensor, Members]]]:
        """The log statistics, and what the two searches for a set were given and found."""
        window = self.window
        amplitudes = _Amplitudes(*(a[::step] for a in _Amplitudes.of(residuals, window, self.lags)))
        robust = window_sums(residuals.robust, window)[::step]
        robust = robust / np.float32(window**0.5)
        watched = (~np.isnan(amplitudes.offset)).sum(axis=1)
        (plain_value, plain_set), (robust_value, robust_set) = map(
            sets.best, (amplitudes.offset, robust)
        )
        # What moves most sensors at once, such as rush hour, is no attack on a few.
        ordered, each = np.sort(np.abs(robust), axis=1), np.arange(len(watched))
        median = (ordered[each, (watched - 1) // 2] + ordered[each, watched // 2]) / 2
        total = np.nansum(np.square(amplitudes.energy), axis=1) / np.maximum(watched, 1)
        distance = _related_means(np.square(residuals.distance), window, self.lags)[::step, 0]
        statistics = np.column_stack(
            [
                plain_value,
                robust_value / np.fmax(1, median / MEDIAN_OF_NORMAL),
                _largest(amplitudes.energy / self.energy_scale),
                _largest(amplitudes.tone),
                np.sqrt(total),
                _largest(amplitudes.level / self.level_scale),
                _largest(amplitudes.misfit),
                np.sqrt(distance),
            ]
        )
        statistics[watched == 0] = np.nan
        found = [(amplitudes.offset, plain_set), (robust, robust_set)]
        return np.log(statistics + 1e-9), amplitudes, found

    def _standard(self, statistics: np.ndarray) -> np.ndarray:
        return (statistics - self.centre) / self.width

    def _kinds(self, unusual: np.ndarray, amplitudes: _Amplitudes) -> np.ndarray:
        """The simplest account of each window that an unusual view bears out."""
        loudest = np.nan_to_num(amplitudes.energy / self.energy_scale).argmax(axis=1)
        at = np.arange(len(loudest)), loudest
        swings = amplitudes.offset[at] ** 2 < amplitudes.energy[at] ** 2 / 2
        accounts = {
            Kind.NOISE: unusual[:, ENERGY] & swings,
            Kind.OFFSET: unusual[:, OFFSET] | unusual[:, ROBUST] | unusual[:, ENERGY],
            Kind.DRIFT: unusual[:, LEVEL],
            Kind.RELATION: unusual[:, MISFIT],
        }
        otherwise = np.where(unusual[:, TOTAL], Kind.NOISE, Kind.RELATION)
        return np.select(list(accounts.values()), list(accounts), otherwise)

    def _named(self, amplitude: PerSensor, view: int, sets: SuspectSets) -> Members:
        """The best feasible set of the strongest sensor and those that are unusual alone."""
        size = np.nan_to_num(np.abs(amplitude)).astype(np.float32)
        bar = np.minimum(np.exp(self.centre + self.width)[view], size.max(axis=1, keepdims=True))
        return sets.best(size * (size >= bar))[1]


def _largest(amplitude: PerSensor) -> Windows:
    return np.fmax.reduce(np.abs(amplitude), axis=1)


def _highest(standard: Float[np.ndarray, "windows views"]) -> Windows:
    return np.fmax.reduce(standard - _HANDICAPS, axis=1)


def _borrow_for_gaps(clean: np.ndarray) -> None:
    """Fill a sensor's gaps with its residuals from other times.

    A window with fewer sensors has a lower statistic, and would set too low a threshold.
    """
    gaps = np.isnan(clean)
    wanted = gaps & ~gaps.all(axis=1, keepdims=True)
    for sensor in np.flatnonzero(wanted.any(axis=0) & ~gaps.all(axis=0)):
        own = clean[~gaps[:, sensor], sensor]
        clean[wanted[:, sensor], sensor] = np.resize(own[::-1], wanted[:, sensor].sum())
