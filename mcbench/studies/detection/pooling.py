"""A sweep as scenarios, which are points that differ in the seed alone, pooled over seeds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mcbench.detectors.registry import DETECTORS
from mcbench.graphs.generators import GENERATORS
from mcbench.reports.plots import COLOURS
from mcbench.results.metrics import Z
from mcbench.results.selection import UNSET, plain, shown
from mcbench.studies.detection import table
from mcbench.studies.detection.conditions import Conditions
from mcbench.studies.detection.series import Series
from mcbench.studies.detection.study import STRENGTHS, graph_names

TARGET_PD = 0.9
MEASURES = ("pd", "auc", "error", "precision", "recall")  # those with an interval
_NOT_SETTINGS = ("seed", "attacked", "detector", "onr", "snr")
_NOT_POOLED = ("threshold", "error_se", "seconds", "compile_seconds", "rate")
_USUAL = {key: plain(value) for key, value in vars(Conditions()).items()}


class PooledResults:
    """`rows` has a row for each seed, scenario, detector, strength and P_fa; `pooled` has one for
    all seeds. A detector's name there includes those of its options that vary.
    """

    def __init__(self, series: Sequence[Series], pfas: Sequence[float], axis: str | None = None):
        pairs = list(table.pairs(series))
        self.rows = rows = table.table(series, pfas)
        self.settings = _settings([attack for attack, _ in pairs])
        self.varying = _varying(self.settings)
        names = _detector_names([attack for attack, _ in pairs])
        self.looks = _looks(names, [attack.key.detector for attack, _ in pairs])
        self.axis = axis or _axis([attack for attack, _ in pairs], rows)

        scenario = self.settings.groupby(list(self.settings), sort=False).ngroup()
        own = self.settings.assign(scenario=scenario, name=names, pair=pairs)
        own = own.loc[own.index.repeat(len(pfas))].reset_index(drop=True)
        labels = {key for attack, _ in pairs for key in attack.key.options}
        rows = pd.concat(
            [own, rows.drop(columns=[*self.settings, *labels], errors="ignore")], axis=1
        )
        rows = rows.assign(detector=rows.pop("name"))
        half = Z * rows.error_se.fillna(0)
        self.rows = rows.assign(error_low=(rows.error - half).clip(0), error_high=rows.error + half)
        self.pooled = self._pool()
        filled = self.pooled.groupby("pfa").pd.count()
        self.pfa = float(filled.idxmax())  # that of the figures: the lowest with most results
        self.drawn = self.pooled[self.pooled.pfa == self.pfa]

    def _pool(self) -> pd.DataFrame:
        """Each seed counts once. An interval spans those of all seeds."""
        keys = ["scenario", "detector", self.axis, "pfa"]
        rows = self.rows
        # A seed that has only just started would leave P_d a mean of other seeds than the rest.
        rows = rows[rows.pd.notna() | (rows.groupby(keys).pd.transform("count") == 0)]
        how: dict[str, tuple[str, Any]] = {key: (key, "first") for key in self.settings}
        how["seeds"] = "seed", "size"
        for name, column in rows.select_dtypes("number").items():
            if name in (*keys, *how, "seed", *_NOT_POOLED):
                continue
            count = column.dtype.kind == "i" and name != "attacked"
            end = {"low": "min", "high": "max"}.get(name.rpartition("_")[2])
            how[name] = name, "sum" if count else end or "mean"
        how |= {f"{name}_sd": (name, "std") for name in MEASURES} | {"pairs": ("pair", list)}
        pooled = rows.groupby(keys).agg(**how).reset_index()
        order = np.lexsort([pooled.detector.map(self.looks), pooled.scenario])
        return pooled.iloc[order].reset_index(drop=True)

    def describe(self, row: pd.Series, without: Iterable[str] = ()) -> str:
        """What sets the row's scenario apart from the others, without the usual conditions."""
        keys = [key for key in self.varying if key not in without]
        keys = [key for key in keys if row[key] not in (UNSET, _USUAL.get(key))] or keys
        return ", ".join(f"{key}={shown(row[key])}" for key in keys)

    def differing_in(self, key: str, part: pd.DataFrame) -> list[pd.DataFrame]:
        """The sets of rows whose scenarios differ in a numeric setting, and in nothing else.

        Graphs from files come in one size each, so along `nodes` they form one set.
        """
        part = part[[not isinstance(value, str) for value in part[key]]]
        others = part[[other for other in self.settings if other != key]]
        if key == "nodes":
            others = others.assign(graph=others.graph.where(others.graph.isin(GENERATORS), ""))
        groups = part.groupby([others[other] for other in others], sort=False)
        return [group for _, group in groups if group[key].nunique() > 1]

    def needed(self) -> pd.DataFrame:
        """The strength at which each scenario's and detector's P_d reaches the target."""
        other = "snr" if self.axis == "onr" else "onr"
        rows = []
        for _, part in self.pooled.groupby(["scenario", "detector", "pfa"], sort=False):
            first, known = part.iloc[0], part[part.pd.notna()]
            strength, rate, low, high, trials = (
                known[[self.axis, "pd", "pd_low", "pd_high", "trials"]].to_numpy(float).T
            )
            value, found = crossing(strength, np.clip(rate, 0.5 / trials, 1 - 0.5 / trials))
            rows.append(
                {
                    **first[[*self.varying, "detector", "pfa"]],
                    self.axis: value,
                    f"{self.axis}_low": crossing(strength, high)[0],
                    f"{self.axis}_high": crossing(strength, low)[0],
                    other: value * first[other] / first[self.axis],
                    "found": found,
                    "seeds": (known if len(known) else part).seeds.min(),
                }
            )
        return pd.DataFrame(rows)


def crossing(strength: np.ndarray, rate: np.ndarray) -> tuple[float, str]:
    """Where a rate reaches the target for good, and in words; NaN outside the strengths.

    The normal quantile of P_d is close to linear in the attack's amplitude, √strength.
    """
    below = np.flatnonzero(rate < TARGET_PD)
    if not len(rate):
        return np.nan, "too few trials"
    if not len(below):
        return np.nan, f"below {strength[0]:.4g}"
    if (last := below[-1]) == len(rate) - 1:
        return np.nan, f"above {strength[-1]:.4g}"
    low, high = strength[last : last + 2]
    quantiles = special.ndtri(np.maximum(rate[last : last + 2], 1e-12))
    share = (special.ndtri(TARGET_PD) - quantiles[0]) / (quantiles[1] - quantiles[0])
    return (low**0.5 + share * (high**0.5 - low**0.5)) ** 2, f"between {low:.4g} and {high:.4g}"


def asked_pfas(series: Sequence[Series]) -> list[float]:
    return sorted({pfa for one in series for pfa in one.info.pfa})


def _settings(attacks: list[Series]) -> pd.DataFrame:
    graphs = graph_names(attacks)
    rows = [
        {k: v for k, v in table.labels(one).items() if k not in (*_NOT_SETTINGS, *one.key.options)}
        | {k: v for k, v in one.config.items() if k not in ("seed", "graph_hash")}
        | {"graph": graphs[one.point]}
        for one in attacks
    ]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    return pd.DataFrame([[plain(row.get(key)) for key in keys] for row in rows], None, keys, object)


def _varying(settings: pd.DataFrame) -> list[str]:
    """Without a setting that only comes with another's value, as `max_cut` with "clustered"."""
    scenarios = settings.drop_duplicates()
    keys = [key for key in scenarios if scenarios[key].nunique() > 1]
    for key in keys[::-1]:
        rest = [other for other in keys if other != key]
        implied = rest and not scenarios[rest].duplicated().any()
        if implied and len(set(scenarios[key]) - {UNSET}) == 1:
            keys = rest
    return keys


def _detector_names(attacks: list[Series]) -> list[str]:
    values: dict[tuple[str, str], set[Any]] = {}
    keys = {key for one in attacks for key in one.key.options}
    for one in attacks:
        for key in keys:
            values.setdefault((one.key.detector, key), set()).add(plain(one.key.options.get(key)))

    def name(detector: str, options: dict[str, Any]) -> str:
        differing = [key for key in options if len(values[detector, key]) > 1]
        return " ".join([detector, *(f"{key}={shown(plain(options[key]))}" for key in differing)])

    return [name(one.key.detector, one.key.options) for one in attacks]


def _looks(names: list[str], detectors: list[str]) -> dict[str, int]:
    """The first built-in detectors own a colour each; the others take the looks left over."""
    owned = {detector: index for index, detector in enumerate(list(DETECTORS)[: len(COLOURS)])}
    found = dict(zip(names, detectors, strict=True))
    looks = {name: owned.pop(detector) for name, detector in found.items() if detector in owned}
    free = [index for index in range(len(found)) if index not in looks.values()]
    return looks | dict(zip((name for name in found if name not in looks), free, strict=False))


def _axis(attacks: list[Series], rows: pd.DataFrame) -> str:
    """The axis that the runs used. Where they differ or do not say, the one with fewer values."""
    used = {one.info.axis for one in attacks} - {None}
    axes = [axis for axis in STRENGTHS if axis in used] or STRENGTHS
    return min(axes, key=lambda axis: rows[axis].nunique())
