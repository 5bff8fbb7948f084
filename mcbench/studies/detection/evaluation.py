"""Turns a detection study's series into results: one for each point, detector, ONR and P_fa."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mcbench.results import metrics
from mcbench.results.measures import Interval
from mcbench.results.null import Null
from mcbench.results.result import Result
from mcbench.results.rows import grouped
from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import rates, roles
from mcbench.studies.detection.measures import DetectionMeasures
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.series import Hypothesis, Series
from mcbench.studies.detection.theory import theory
from mcbench.studies.point_labels import point_labels


class Pair(NamedTuple):
    """Holds a detector's series under an attack, and that of the null which sets its threshold."""

    attack: Series
    null: Series

    @classmethod
    def of(cls, result: Result) -> "Pair":
        """Return the pair behind a result that comes from stored series."""
        return cls(*result.series[:2])

    @property
    def rate(self) -> float:
        """Return how many trials a second the two series ran, taken together."""
        return sum(each.tally.trials for each in self) / sum(each.tally.seconds for each in self)


def evaluate(
    series: Sequence[Series], pfas: Sequence[float] | None = None
) -> Iterator[Result[DetectionMeasures]]:
    """Yield the results of some series, at `pfas` or else at each P_fa that their runs asked for.

    A result's series are its attack, its null, and any tails and assumed null of its detector.
    """
    settings, every_pair = settings_of(series), list(pairs(series))
    rivals = grouped(every_pair, lambda pair: (pair.attack.point, pair.attack.key.onr))
    plain = Hypothesis.ATTACK, Hypothesis.NULL
    extras = grouped((each for each in series if each.key.hypothesis not in plain), _variant)
    by_name = {each.name: each for each in series}

    @cache
    def with_tail(name: str) -> Null:
        """Return the null of the series with this name, with its far tail if it has one."""
        return null_of(by_name[name], extras.get(_variant(by_name[name]), ()))

    @cache
    def measures_of(index: int) -> list[DetectionMeasures]:
        """Return the measures at each P_fa of the pair of series with this index."""
        attack, null = pair = every_pair[index]
        assumed = _started(extras.get(_variant(attack), ()), Hypothesis.ASSUMED_NULL)
        return _measures(
            pair,
            with_tail(null.name),
            with_tail(assumed[0].name) if assumed else None,
            rivals[attack.point, attack.key.onr],
            pfas or attack.info.pfa,
        )

    def measures_at(index: int, place: int) -> DetectionMeasures:
        """Return the measures of one detector and strength, by index, at the P_fa in `place`."""
        return measures_of(index)[place]

    for index, (attack, null) in enumerate(every_pair):
        for place, pfa in enumerate(pfas or attack.info.pfa):
            yield Result(
                settings=settings[attack.point],
                name=attack.key.detector,
                params=attack.key.options | attack.key.params,
                case=strengths(attack) | {"pfa": pfa},
                evaluate=partial(measures_at, index, place),
                series=(attack, null, *extras.get(_variant(attack), ())),
                tabled=as_drawn(attack),
            )


def pairs(series: Sequence[Series]) -> Iterator[Pair]:
    """Yield each attack's series with its null, where both have trials."""
    nulls = {(_variant(null), null.key.onr): null for null in _started(series, Hypothesis.NULL)}
    for attack in _started(series, Hypothesis.ATTACK):
        variant = _variant(attack)
        if null := nulls.get((variant, attack.key.onr)) or nulls.get((variant, 0.0)):
            yield Pair(attack, null)


def settings_of(series: Sequence[Series]) -> dict[str, dict[str, Any]]:
    """Return the settings of each point, with the instances that were asked for."""
    points = point_labels(series)
    for settings in points.values():
        settings.setdefault("instances", 1)
        settings.pop("attack_model", None)  # store 2 has this measure in the config
    return points


def strengths(series: Series) -> dict[str, float]:
    """Return the ONR and the SNR of a series, which are 0 under the null."""
    onr = series.key.onr if series.key.hypothesis is Hypothesis.ATTACK else 0.0
    attacked = rates.attacked_cells(series) / series.config["frames"]
    return {"onr": onr, "snr": float(f"{onr * series.config['nodes'] / attacked:.10g}")}


def as_drawn(series: Series) -> dict[str, Any]:
    """Return a point's graph label, number of instances and mean number of attacked nodes."""
    attacked = max(round(rates.attacked_cells(series) / series.config["frames"]), 1)
    return {"graph": series.info.graph, "instances": series.info.instances, "attacked": attacked}


def _measures(
    pair: Pair,
    under_null: Null,
    assumed: Null | None,
    rivals: Sequence[Pair],
    pfas: Sequence[float],
) -> list[DetectionMeasures]:
    """Return a detector's measures at one strength, for each P_fa.

    `pair` holds its series under attack and under the null, and `under_null` gives the thresholds.
    `assumed` is the null that it assumes, where the real noise departs from that. `rivals` are all
    detectors' pairs at the same point and strength.
    """
    at_any_pfa = {
        "auc": Interval.of(rates.area_under_roc(*pair)),
        **rates.naming_measures(pair.attack)._asdict(),
        **_of_the_run(pair),
        **_of_the_attack(pair.attack),
        "speedup": _speedup(pair, rivals),
        "optimal": _share_optimal(pair.attack, rivals),
    }
    thresholds, methods = under_null.threshold(pfas), under_null.method(pfas)
    detected, reached = rates.detection_rate(*pair, under_null, pfas), under_null.reached(pfas)
    if_assumed = assumed and assumed.alarm_rate(under_null, pfas)
    in_theory = theory(*pair, pfas)
    return [
        DetectionMeasures(
            threshold=Interval.of(thresholds, place),
            threshold_method=str(methods[place]),
            pd=Interval.of(detected, place),
            pd_theory=float(in_theory.pd[place]),
            pfa_theory=float(in_theory.pfa[place]),
            pfa_assumed=Interval.of(if_assumed, place) if if_assumed else None,
            pfa_reached=float(reached[place]),
            **at_any_pfa,
        )
        for place in range(len(pfas))
    ]


def _of_the_run(pair: Pair) -> dict[str, Any]:
    """Return the counts, flags and times of a detector's attack and null trials, by name."""
    attack, null = pair
    tallies = attack.tally, null.tally
    return {
        "trials": attack.tally.trials,
        "null_trials": null.tally.trials,
        **{flag: int(sum(tally.sums.get(flag, 0) for tally in tallies)) for flag in FLAGS},
        "seconds": sum(tally.seconds for tally in tallies),
        "compile_seconds": sum(tally.compile_seconds for tally in tallies),
        "rate": pair.rate,
        "device": attack.info.device,
        "versions": attack.info.version_text,
    }


def _of_the_attack(attack: Series) -> dict[str, Any]:
    """Return, by name, the measures that describe the attack, such as its model and its sizes."""
    info = attack.info
    known: dict[str, Any] = {
        "attack_model": info.attack_model or attack.config.get("attack_model"),
        "standing": info.standing or None,
        "attack_scale": info.attack_scale,
    }
    if info.attacked_range:
        known["fewest_attacked"], known["most_attacked"] = info.attacked_range
    if info.needed:
        known["probe"] = bool(info.probe)
    if ATTACKS.classes.get(attack.config["attack"], Attack).saves_energy:
        known["onr_spent"] = attack.key.onr * info.spent
    return known


def _speedup(pair: Pair, rivals: Sequence[Pair]) -> float:
    """Return how many times as fast as the thesis's own method a detector's trials ran.

    That method is sought among the `rivals`, and the answer is NaN if it was not run.
    """
    if pair.attack.key.kind == roles.PACE_SETTER:
        return 1.0
    setters = [rival for rival in rivals if rival.attack.key.kind == roles.PACE_SETTER]
    return pair.rate / setters[-1].rate if setters else np.nan


def _share_optimal(attack: Series, rivals: Sequence[Pair]) -> Interval:
    """Return the share of the kept trials in which a detector reached the proved optimum.

    That is known only where the optimum was run with the same size rule, on the same noise.
    """

    def conditions(series: Series) -> tuple:
        """Return the size rule and the kind of noise, which comparable series must share."""
        return series.key.options.get("size_rule"), series.info.own_noise

    for rival, _ in reversed(rivals):
        if rival.key.kind == roles.OPTIMUM and conditions(rival) == conditions(attack):
            ours, best = attack.tally.rows["statistic"], rival.tally.rows["statistic"]
            reached = np.isclose(ours[: len(best)], best[: len(ours)], rtol=1e-5, atol=0)
            return Interval.of(metrics.proportion(reached.sum(), len(reached)))
    return Interval()


def _variant(series: Series) -> tuple[str, str]:
    """Return a key that the series of one and the same statistic at one point share."""
    return series.point, series.key.variant


def _started(series: Sequence[Series], hypothesis: Hypothesis) -> list[Series]:
    """Return those of the series under a hypothesis that have trials."""
    return [each for each in series if each.key.hypothesis is hypothesis and each.tally.trials]
