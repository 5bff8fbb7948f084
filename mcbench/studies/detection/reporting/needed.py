"""Finds the strength that each detector needs to reach a P_d."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pandas import DataFrame

from mcbench.errors import InputError, require_between
from mcbench.results.crossing import Crossing, crossing
from mcbench.results.measures import Form, Interval, Measures, measure, stacked
from mcbench.results.metrics import Estimate
from mcbench.results.rows import Row, grouped
from mcbench.studies.detection.measures import STRENGTHS
from mcbench.studies.detection.reporting.sources import pick
from mcbench.studies.detection.reporting.sweep import DetectionRow, DetectionSweep
from mcbench.studies.study import Results

DEFAULT_PD = 0.9


@dataclass(kw_only=True)
class Needed(Measures):
    """Holds the strength at which P_d reaches a target. docs/compare.md explains each field."""

    pd: float = measure(Form.NUMBER)
    snr: Interval | None = measure(Form.INTERVAL, (0, math.inf))
    onr: Interval | None = measure(Form.INTERVAL, (0, math.inf))
    found: str = measure(Form.TEXT)
    seeds: int | None = measure(Form.COUNT)  # where they are pooled


def needed(out: Results, pd: float = DEFAULT_PD, **choice: Any) -> DataFrame:
    """Return the strength at which each detector's P_d reaches a target.

    Args:
        out: The `out` folder of `mcbench.run`, or the table that it returned.
        pd: The detection rate to reach.
        **choice: Values that pick the results, as in `nodes=500, detector="exact", pfa=0.001`.

    Returns:
        A table with a row for each point, detector and P_fa. `snr` and `onr` have 95% intervals in
        `_low` and `_high`. Where the stored strengths cannot settle them they are NaN, and `_low`
        and `_high` bracket them; `mcbench.run(needed=…)` settles them.

    Example:
        >>> import mcbench
        >>> table = mcbench.run(nodes=12, detectors="energy", snr=[1, 2, 4], trials=1000)
        >>> mcbench.needed(table, pd=0.7)[["detector", "found"]]
          detector            found
        0   energy  between 2 and 4
    """
    sweep = pick(out, choice)
    return sweep.table(needed_by_each_seed(sweep, checked_target(pd, sweep)), ["pfa"])


def checked_target(target: float, sweep: DetectionSweep) -> float:
    """Return a target for P_d as a float, and refuse one that false alarms alone would reach."""
    target, pfa = require_between("pd", target, 0, 1), min(row["pfa"] for row in sweep.unpooled)
    if target <= pfa:
        raise InputError(f"pd is {target:g}, which takes no attack; give one above P_fa, {pfa:g}.")
    return target


def needed_by_each_seed(sweep: DetectionSweep, target: float) -> list[Row[Needed]]:
    """Return the strength at which P_d reaches `target`, for each seed by itself.

    There is a row for each scenario, detector, seed and P_fa.
    """
    curves = grouped(sweep.unpooled, lambda row: (row["seed"], *_curve_of(row)))
    rows = [_where_reached(curves[key], sweep.axis, target) for key in sorted(curves)]
    return sweep.in_order(rows)


def pooled_needed(sweep: DetectionSweep, target: float) -> list[Row[Needed]]:
    """Return the strength at which P_d reaches `target`, for each scenario, detector and P_fa.

    Seeds that were searched one by one have other strengths each, and give the mean of their
    answers. Otherwise it is where their mean curve reaches the target.
    """
    curves, rows = grouped(sweep.pooled, _curve_of), []
    of_seeds: dict[tuple, list[Row[Needed]]] = {}
    for key, curve in sorted(curves.items()):
        seeds = max(len(row.seeds) for row in curve)
        common = [row for row in curve if len(row.seeds) == seeds]
        row = _where_reached(common, sweep.axis, target)
        answer = replace(row.measures, seeds=seeds)
        if len(common) < len(curve):
            of_seeds = of_seeds or grouped(needed_by_each_seed(sweep, target), _curve_of)
            if all(seed.has(sweep.axis) for seed in of_seeds[key]):
                answer = _mean_answer(of_seeds[key])
        rows.append(row.with_measures(answer))
    return sweep.in_order(rows)


def _curve_of(row: Row) -> tuple[int, str, float]:
    """Return the scenario, detector and P_fa, which the rows of one curve of P_d share."""
    return row.scenario, row.title, row["pfa"]


def _where_reached(curve: Sequence[DetectionRow], axis: str, target: float) -> Row[Needed]:
    """Return where one curve of P_d against the strength reaches the target."""
    curve = sorted(curve, key=lambda row: row[axis])
    first, strengths = curve[0], np.array([row[axis] for row in curve], float)
    rates = np.array(stacked(row.interval("pd") for row in curve))
    rates = np.where(np.isnan(rates), rates[0], rates)  # a table may lack the intervals
    reached = crossing(strengths, Estimate(*rates), first["pfa"], target)

    answer = Needed(pd=target, found=_in_words(reached))
    left_open = [row[axis] for row in curve if row.is_open("pd")]
    if passed_over := [value for value in left_open if reached.below < value < reached.above]:
        reason = f"failed trials leave P_d empty at {passed_over[0]:.4g}"
        answer.found = reason if len(left_open) == len(curve) else f"{answer.found}; {reason}"
    for unit in filter(first.labels.__contains__, STRENGTHS):
        factor = float(np.mean([seed.case[unit] for seed in first.seeds])) / first[axis]
        setattr(answer, unit, Interval(*(factor * strength for strength in reached[:3])))
    return first.with_measures(answer)


def _mean_answer(rows: Sequence[Row[Needed]]) -> Needed:
    """Return the mean of the strengths that several seeds need."""
    pooled = replace(rows[0], seeds=[seed for row in rows for seed in row.seeds])
    answer = replace(pooled.measures, found="mean of the seeds' own", seeds=len(rows))
    for unit in filter(pooled.has, STRENGTHS):
        setattr(answer, unit, pooled.interval(unit))
    return answer


def _in_words(reached: Crossing) -> str:
    """Say between which strengths the measured P_d crosses the target."""
    if np.isinf(reached.above):
        return f"above {reached.below:.4g}" if reached.below else "P_d is empty"
    if not reached.below:
        return f"below {reached.above:.4g}"
    return f"between {reached.below:.4g} and {reached.above:.4g}"
