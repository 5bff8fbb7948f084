"""Declares `mcbench delay` as a study, and works out its measures from the tallied runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import special

from mcbench.engine.tally import Tally
from mcbench.results import series as stored_form
from mcbench.results.groups import Scatter
from mcbench.results.measures import SHARE, Form, Interval, Mean, Measures, measure
from mcbench.results.metrics import Estimate, Z
from mcbench.results.result import Result, Schema, clear_of
from mcbench.results.series import SeriesInfo, SubjectKey
from mcbench.settings import declared
from mcbench.studies.delay.settings import DETECTORS, DelaySettings
from mcbench.studies.point_labels import point_labels
from mcbench.studies.study import Study


@dataclass(frozen=True, kw_only=True)
class DelayKey(SubjectKey):
    """Tells a point's series apart by the detector, the attack and how far their runs go."""

    reach: float  # the ARL for which the highest threshold was chosen
    snr: float = 0.0  # a null has one only for the oracle, which is tuned to it
    onset: int | None = None  # None under the null


@dataclass(kw_only=True)
class DelayInfo(SeriesInfo):
    """Holds what a series of runs knows beside its sums."""

    graph: str  # its label
    thresholds: list[float] = field(default_factory=list)  # rising; an attack has its null's
    jumps: list[float] = field(default_factory=list)  # of a null: thresholds where the ARL jumps
    arl: list[float] = field(default_factory=list)  # of an attack: all that runs have asked for
    instances: int = 1
    attacked: int = 0  # the mean size of the attacked set


Series: TypeAlias = stored_form.Series[DelayKey, DelayInfo]


@dataclass(kw_only=True)
class DelayMeasures(Measures):
    """Holds how soon one detector alarms at one strength and ARL. docs/delay.md explains each."""

    trials: int = measure(Form.COUNT)
    null_trials: int = measure(Form.COUNT)
    threshold: Interval = measure(Form.INTERVAL, pooled=False)
    delay: Interval = measure(Form.INTERVAL, (1, math.inf))
    arl_reached: float = measure(Form.NUMBER)
    arl_low: float = measure(Form.NUMBER, pooled=False)
    arl_high: float = measure(Form.NUMBER, pooled=False)
    early: float = measure(Form.NUMBER, SHARE)
    error: Mean = measure(Form.MEAN, (0, math.inf))
    named: float = measure(Form.NUMBER)
    precision: float = measure(Form.NUMBER, SHARE)
    recall: float = measure(Form.NUMBER, SHARE)
    unproved: int = measure(Form.COUNT)
    seconds: float = measure(Form.NUMBER, pooled=False)
    compile_seconds: float = measure(Form.NUMBER, pooled=False)
    rate: float = measure(Form.NUMBER, pooled=False)
    device: str = measure(Form.TEXT, pooled=False)
    versions: str = measure(Form.TEXT, pooled=False)


def mean_by_threshold(tally: Tally, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the runs' mean frames to an alarm (`length`) or naming `error`, by threshold.

    Also return the 95% margin of each mean. The margin covers the noise and the choice of
    instances. It is NaN with fewer than two runs.
    """
    runs, totals = tally.sums["runs"], tally.sums[name]
    count = runs.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = totals.sum(axis=0) / count
        noise = np.maximum(tally.sums[f"{name}_squares"] / count - mean**2, 0) / (count - 1)
        departures = (totals - mean * runs) / count
        of_instances = [
            Scatter(departures[runs[:, place] > 0, place], noise[place]).margin
            for place in range(len(mean))
        ]
        return mean, np.hypot(special.stdtrit(count - 1, 0.975) * np.sqrt(noise), of_instances)


def arls_of(null: Series) -> Estimate:
    """Return the ARL at each threshold of a null. The interval is symmetric in the logarithm."""
    mean, margin = mean_by_threshold(null.tally, "length")
    return Estimate(mean, mean * np.exp(-margin / mean), mean * np.exp(margin / mean))


class DelayCurve:
    """Holds one detector's delay against its ARL, from its runs under attack and under the null.

    A *place* on it counts the thresholds from 0, and lies between two where it is no whole number.
    """

    def __init__(self, attack: Series, null: Series) -> None:
        """Keep a detector's series under attack and that of its null."""
        self.attack, self.null = attack, null

    @cached_property
    def _arls(self) -> Estimate:
        """Return the ARL at each threshold, with its interval."""
        return arls_of(self.null)

    @cached_property
    def _means(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return the mean delay and naming error under attack at each threshold, with margins."""
        tally = self.attack.tally
        return {n: mean_by_threshold(tally, n) for n in ("length", "error") if n in tally.sums}

    def at(self, arl: float) -> DelayMeasures:
        """Return the delay and the other measures at the threshold that has this ARL."""
        attack, null = self.attack.tally, self.null.tally
        place, lowest, highest = (self._place_of(arl, self._arls[end]) for end in (0, 2, 1))
        thresholds, (delays, margins) = self.null.info.thresholds, self._means["length"]
        delay, margin = _at(delays, place), _at(margins, place)
        # The threshold's noise moves the delay along the curve. Past its end, nothing bounds it.
        later = _at(delays, highest) - delay if highest < math.inf else math.inf
        down, up = np.hypot(margin, delay - _at(delays, lowest)), np.hypot(margin, later)
        reached, arl_low, arl_high = (_at(arls, place) for arls in self._arls)
        return DelayMeasures(
            trials=attack.trials,
            null_trials=null.trials,
            threshold=Interval(*(_at(thresholds, each) for each in (place, lowest, highest))),
            delay=Interval(delay, float(np.maximum(delay - down, 1)), float(delay + up)),
            arl_reached=reached,
            arl_low=arl_low,
            arl_high=arl_high,
            early=1 - _at(attack.sums["runs"].sum(axis=0), place) / attack.trials,
            **self._naming(place),
            unproved=int(attack.sums["unproved"] + null.sums["unproved"]),
            seconds=attack.seconds + null.seconds,
            compile_seconds=attack.compile_seconds + null.compile_seconds,
            rate=float(null.sums["frames"]) / null.seconds,
            device=self.attack.info.device,
            versions=self.attack.info.version_text,
        )

    def _place_of(self, arl: float, arls: np.ndarray) -> float:
        """Return the fractional index of the threshold with this ARL, or infinity if none has it.

        Where the ARL jumps past it, as for a count, that is the threshold of the jump: one just
        below would have the ARL from before the jump.
        """
        if not (arls >= arl).any():
            return math.inf
        above, info = int(np.argmax(arls >= arl)), self.null.info
        if above == 0 or info.thresholds[above] in info.jumps:
            return above
        return above - (arls[above] - arl) / (arls[above] - arls[above - 1])

    def _naming(self, place: float) -> dict:
        """Return the error, precision and recall of the nodes that are named at the alarm.

        `place` is the fractional index of the threshold. They are NaN if no nodes are named.
        """
        if "error" not in self._means:
            return {"error": Mean()} | dict.fromkeys(("named", "precision", "recall"), math.nan)
        sums = self.attack.tally.sums
        error, margin = (_at(values, place) for values in self._means["error"])
        runs, hits = _at(sums["runs"].sum(axis=0), place), _at(sums["hits"], place)
        named, attacked = _at(sums["named"], place), _at(sums["attacked"], place)
        return {
            "error": Mean(error, margin / Z),
            "named": named / (runs or math.nan),
            "precision": hits / (named or math.nan),
            "recall": hits / (attacked or math.nan),
        }


def _at(values: Sequence[float] | np.ndarray, place: float) -> float:
    """Interpolate the values at a fractional index, or return NaN if that is infinite."""
    if place == math.inf:
        return math.nan
    below, share = int(place), place % 1
    if not share:
        return float(values[below])
    return float((1 - share) * values[below] + share * values[below + 1])


def evaluate(series: Sequence[Series], pfas: object = None) -> Iterator[Result[DelayMeasures]]:
    """Yield a result for each detector, strength, onset and ARL that runs have asked for.

    Where runs of several reaches give the same ARL, those with the most trials count.
    """
    settings = point_labels(series)
    started = [each for each in series if each.tally.trials > 1]
    nulls = {_runs_of(each, each.key.snr): each for each in started if each.key.onset is None}
    curves: dict[tuple, DelayCurve] = {}
    for attack in (each for each in started if each.key.onset is not None):
        key = attack.key
        if null := nulls.get(_runs_of(attack, key.snr)) or nulls.get(_runs_of(attack, 0.0)):
            curve = DelayCurve(attack, null)
            for arl in attack.info.arl:
                case = attack.point, key.version, key.snr, key.onset, arl
                curves[case] = max(curves.get(case, curve), curve, key=_merit)
    for (point, _, snr, onset, arl), curve in curves.items():
        key, info = curve.attack.key, curve.attack.info
        yield Result(
            settings=clear_of({"onset"}, settings[point]) | {"onset": onset},
            name=key.name,
            params=key.params,
            case={"snr": snr, "arl": arl},
            evaluate=partial(curve.at, arl),
            series=(curve.attack, curve.null),
            tabled={"graph": info.graph, "instances": info.instances, "attacked": info.attacked},
        )


def _runs_of(series: Series, snr: float) -> tuple:
    """Return the key that matches an attack's series to the null for this strength."""
    return series.point, series.key.version, series.key.reach, snr


def _merit(curve: DelayCurve) -> tuple[int, float]:
    """Return the key by which the best of several curves is chosen.

    That is the one with the most runs, and then the one whose thresholds go to the highest ARL.
    """
    return min(curve.attack.tally.trials, curve.null.tally.trials), curve.attack.key.reach


DELAY = Study(
    schema=Schema(
        study="delay",
        subject="detector",
        cases=("snr", "arl"),
        measures=DelayMeasures,
        built_in=tuple(DETECTORS),
        settings={"revision", *(each.name for each in declared(DelaySettings))} - {"design_snr"},
        options={"design_snr"},
        has_own_settings=True,
        usual={"noise": "white"},
        following=("instances", "frames"),
    ),
    key=DelayKey,
    info=DelayInfo,
    evaluate=evaluate,
    figures="mcbench.studies.delay.report:DelayFigures",
)
