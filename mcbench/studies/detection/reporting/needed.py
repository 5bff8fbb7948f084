"""The strength that each detector needs to reach a P_d."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, require_between
from mcbench.results.crossing import Crossing, crossing
from mcbench.results.metrics import Estimate
from mcbench.results.seeds import estimate_in, mean_of_seeds
from mcbench.studies.detection.reporting.pooling import PooledResults
from mcbench.studies.detection.reporting.sources import Results, pick
from mcbench.studies.detection.reporting.user_tables import labels_of
from mcbench.studies.detection.study import STRENGTHS

DEFAULT_PD = 0.9


def needed(out: Results, pd: float = DEFAULT_PD, **choice: Any) -> "pd.DataFrame":
    """The strength at which P_d reaches `pd`, with a row for each point, detector and P_fa.

    `snr` and `onr` have 95% intervals in `_low` and `_high`. Where the stored strengths cannot
    settle it they are NaN, and `_low` and `_high` bracket it; `mcbench.run(needed=…)` settles it.

    out: the folder of a run, or its table.
    choice: only the results with these values, as in `nodes=500, detector="exact", pfa=0.001`.
    """
    sweep = pick(out, choice)
    found = _of_each_seed(sweep, checked_target(pd, sweep))
    last = [name for name in ("pd", *_STRENGTH_COLUMNS, "found", "point") if name in found]
    return labels_of(sweep, found, ["pfa", *last])


def checked_target(target: float, sweep: PooledResults) -> float:
    target, pfa = require_between("pd", target, 0, 1), sweep.rows.pfa.min()
    if target <= pfa:
        raise InputError(f"pd is {target:g}, which takes no attack; give one above P_fa, {pfa:g}.")
    return target


def pooled_needed(sweep: PooledResults, target: float) -> pd.DataFrame:
    """A row for each scenario, detector and P_fa.

    Seeds that were searched one by one have other strengths each, and give the mean of their
    answers. Otherwise it is where their mean curve reaches the target.
    """
    keys = ["scenario", "detector", "pfa"]
    pooled = sweep.pooled
    is_common = pooled.seeds == pooled.groupby(keys).seeds.transform("max")
    found = _crossings(sweep, pooled[is_common], keys, target).set_index(keys)
    if not is_common.all():
        seeds = _of_each_seed(sweep, target)
        uneven = pd.MultiIndex.from_frame(pooled[~is_common][keys])
        for key, own in seeds.groupby(keys):
            if key in uneven and own[sweep.axis].notna().all():
                for name in STRENGTHS:
                    if name in own:
                        mean = mean_of_seeds(estimate_in(own, name), np.zeros(len(own), int))
                        found.loc[key, list(mean.columns(name))] = np.ravel(mean).clip(0)
                found.loc[key, ["found", "seeds"]] = "mean of the seeds' own", len(own)
    return sweep.in_order(found.reset_index())


_STRENGTH_COLUMNS = [name + end for name in STRENGTHS[::-1] for end in ("", "_low", "_high")]


def _of_each_seed(sweep: PooledResults, target: float) -> pd.DataFrame:
    keys = ["scenario", "seed", "detector", "pfa"]
    return sweep.in_order(_crossings(sweep, sweep.rows, keys, target))


def _crossings(
    sweep: PooledResults, rows: pd.DataFrame, keys: list[str], target: float
) -> pd.DataFrame:
    rows = rows.sort_values(sweep.axis, kind="stable").reset_index(drop=True)
    curves = list(rows.groupby(keys).indices.values())
    strengths, pfas = rows[sweep.axis].to_numpy(float), rows.pfa.to_numpy(float)
    rates = np.array(estimate_in(rows, "pd"))
    rates = np.where(np.isnan(rates), rates[0], rates)  # a table may lack the intervals
    crossings = [
        crossing(strengths[own], Estimate(*rates[:, own]), pfas[own[0]], target) for own in curves
    ]
    kept = [*keys, *sweep.settings, *sweep.options, "name", "seeds", "point", *STRENGTHS]
    firsts = rows.iloc[[own[0] for own in curves]].filter(dict.fromkeys(kept))
    return firsts.assign(
        **dict(_in_each_unit(firsts, sweep.axis, np.array(crossings))),
        pd=target,
        found=list(map(_in_words, crossings)),
    )


def _in_each_unit(
    firsts: pd.DataFrame, axis: str, crossings: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    for name in firsts.columns.intersection(STRENGTHS):
        factor = (firsts[name] / firsts[axis]).to_numpy(float)
        yield from Estimate(*crossings[:, :3].T * factor).columns(name).items()


def _in_words(found: Crossing) -> str:
    if np.isinf(found.above):
        return f"above {found.below:.4g}" if found.below else "too few trials"
    if not found.below:
        return f"below {found.above:.4g}"
    return f"between {found.below:.4g} and {found.above:.4g}"
