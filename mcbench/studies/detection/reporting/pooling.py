"""A sweep as scenarios, which are points that differ in the seed alone, pooled over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcbench.detectors.registry import DETECTORS
from mcbench.graphs.generators import GENERATORS
from mcbench.reports.plots import spread
from mcbench.results.metrics import Z
from mcbench.results.null import Null
from mcbench.results.seeds import pooled_columns
from mcbench.results.selection import UNSET, plain, shown
from mcbench.results.store import Store
from mcbench.results.variants import variant_names
from mcbench.studies.detection.conditions import Conditions
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.series import Series

MEASURES = ("pd", "auc", "error", "precision", "recall", "recovered")
_NOT_POOLED = ("seed", "threshold", "error_se", "seconds", "compile_seconds", "rate")
_USUAL = {key: plain(value) for key, value in vars(Conditions()).items()}
_FOLLOWING = ("instances", "attack_model")  # they come with some attacks


class PooledResults:
    """`rows` has a row for each seed, scenario, detector, strength and P_fa; `pooled` has one for
    all seeds. There `detector` includes the options that vary, and `name` does not.

    `settings` and `options` are those of each row's point and detector. Results that come from a
    table have no `series` and no `store`, and nothing in the column `pair`.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        settings: pd.DataFrame,
        options: pd.DataFrame,
        axis: str,
        series: Sequence[Series] = (),
        store: Store | None = None,
    ) -> None:
        self.axis, self.series, self.store = axis, series, store
        self.settings, self.varying = list(settings), _varying(settings)
        rows = rows.drop(columns=[*settings, *options], errors="ignore")
        options = _without_settings(options, settings)
        self.options = list(options)
        rows = pd.concat([settings, options, rows], axis=1)
        self.rows = _with_intervals(rows).assign(
            scenario=settings.groupby(self.settings, sort=False).ngroup(),
            name=rows.detector,
            detector=variant_names(rows.detector, options),
        )
        self.detectors = _in_order(self.rows, self.options)

    @cached_property
    def pooled(self) -> pd.DataFrame:
        """Each seed counts once."""
        keys = ["scenario", "detector", self.axis, "pfa"]
        rows = self.rows
        # A seed that has only just started would leave P_d a mean of other seeds than the rest.
        rows = rows[rows.pd.notna() | (rows.groupby(keys).pd.transform("count") == 0)]
        seeds = rows.groupby(keys)
        groups = seeds.ngroup().to_numpy()
        labels = [*keys, *self.settings, *self.options, "name"]
        columns: dict[str, Any] = {"seeds": seeds.size(), "pairs": seeds.pair.agg(list)}
        for name, column in rows.select_dtypes("number").items():
            stem = name.removesuffix("_low").removesuffix("_high")
            if name in labels or name in columns or stem in _NOT_POOLED:
                continue
            if {f"{name}_low", f"{name}_high"} <= set(rows.columns):
                top = None if name == "error" else 1
                columns |= {
                    k: v.clip(0, top) for k, v in pooled_columns(rows, name, groups).items()
                }
            elif column.dtype.kind == "i" and name not in ("attacked", "instances_drawn"):
                columns[name] = seeds[name].sum()
            else:
                columns[name] = seeds[name].mean()
        several = columns["seeds"] > 1
        for name in MEASURES:
            columns[f"{name}_sd"] = seeds[name].std()
            columns[f"{name}_envelope_low"] = seeds[f"{name}_low"].min().where(several)
            columns[f"{name}_envelope_high"] = seeds[f"{name}_high"].max().where(several)
        for name in rows.columns.intersection(["standing", "threshold_method"]):
            columns[name] = _joined(rows[name], groups)
        firsts = rows[labels].iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
        values = pd.DataFrame({name: np.asarray(column) for name, column in columns.items()})
        return self.in_order(pd.concat([firsts, values], axis=1))

    @cached_property
    def pfa(self) -> float:
        """That of the figures: the lowest with most results."""
        return float(self.pooled.groupby("pfa").pd.count().idxmax())

    @cached_property
    def drawn(self) -> pd.DataFrame:
        """The pooled rows at that P_fa.

        A search adds other strengths for each seed. Between those that most seeds have, they would
        only make a curve jagged.
        """
        part = self.pooled[self.pooled.pfa == self.pfa]
        curves, strength = [part.scenario, part.detector], part[self.axis]
        usual = 2 * part.seeds > part.seeds.groupby(curves).transform("max")
        ends = strength.where(usual).groupby(curves)
        return part[usual | ~strength.between(ends.transform("min"), ends.transform("max"))]

    def in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        """By scenario and detector, and otherwise as they are."""
        places = rows.detector.map({name: place for place, name in enumerate(self.detectors)})
        return rows.iloc[np.lexsort([places, rows.scenario])].reset_index(drop=True)

    def null(self, series: Series) -> Null:
        """With its far tail, if one is stored."""
        return null_of(series, self._series_by_point[series.point])

    def describe(self, row: pd.Series, without: Iterable[str] = ()) -> str:
        """What sets the row's scenario apart from the others, without the usual conditions."""
        keys = [key for key in self.varying if key not in without]
        keys = [key for key in keys if row[key] not in (UNSET, _USUAL.get(key))] or keys
        return ", ".join(f"{key}={shown(row[key])}" for key in keys)

    def differing_in(self, key: str, part: pd.DataFrame) -> list[pd.DataFrame]:
        """The sets of rows that differ in a numeric setting or option, and in no other setting.

        Graphs from files come in one size each, so along `nodes` they form one set. Along an
        option, detectors are named without it, and those that lack it stay in with NaN.
        """
        numeric = np.array([not isinstance(value, str) for value in part[key]], bool)
        if key in self.options:
            others = part[[other for other in self.options if other != key]]
            names = variant_names(part.name, others)
            part = part[numeric | (part[key] == UNSET)].assign(detector=names)
            part = part.assign(**{key: part[key].where(part[key] != UNSET).astype(float)})
        else:
            part = part[numeric]
        others = part[[other for other in self.settings if other != key]]
        if key == "nodes":
            others = others.assign(graph=others.graph.where(others.graph.isin(GENERATORS), ""))
        if key not in _FOLLOWING:
            others = others.drop(columns=[one for one in _FOLLOWING if one in others])
            others = others.join(part[[one for one in _FOLLOWING if one in self.varying]])
        groups = part.groupby([others[other] for other in others], sort=False)
        return [group for _, group in groups if group[key].nunique() > 1]

    def commonest_strengths(self, part: pd.DataFrame, most: int) -> pd.DataFrame:
        """The rows at so many strengths. Those that a search added for a few curves go first."""
        kept: list[float] = []
        counts = part.groupby(self.axis).size()
        for count in sorted(set(counts), reverse=True):
            kept += spread(list(counts.index[counts == count]), most - len(kept))
        return part[part[self.axis].isin(kept)]

    @cached_property
    def _series_by_point(self) -> dict[str, list[Series]]:
        found = defaultdict(list)
        for one in self.series:
            found[one.point].append(one)
        return found


def _with_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """A table that was cut down to a few columns gets the others, empty."""
    if "error_se" in rows:
        half = Z * rows.error_se.fillna(0)
        rows = rows.assign(error_low=(rows.error - half).clip(0), error_high=rows.error + half)
    wanted = (name + end for name in MEASURES for end in ("", "_low", "_high"))
    return rows.assign(**{name: np.nan for name in wanted if name not in rows})


def _joined(texts: pd.Series, groups: np.ndarray) -> pd.Series:
    distinct = pd.DataFrame({"group": groups, "text": texts.replace("", None)}).drop_duplicates()
    return distinct.groupby("group").text.agg(lambda own: "; ".join(own.dropna()) or None)


def _without_settings(options: pd.DataFrame, settings: pd.DataFrame) -> pd.DataFrame:
    """One of `params` may go to the attack as well, and is then a setting of the point."""
    for key in options.columns.intersection(settings.columns):
        if ((options[key] == settings[key]) | (options[key] == UNSET)).all():
            options = options.drop(columns=key)
        else:
            options = options.rename(columns={key: f"detector_{key}"})
    return options


def _varying(settings: pd.DataFrame) -> list[str]:
    """Without a setting that only comes with another's value, as `max_cut` with "clustered"."""
    scenarios = settings.drop_duplicates()
    keys = [key for key in scenarios if scenarios[key].nunique() > 1]
    for key in sorted(keys, key=lambda key: key in _FOLLOWING)[::-1]:
        rest = [other for other in keys if other != key]
        implied = rest and not scenarios[rest].duplicated().any()
        if implied and (key in _FOLLOWING or len(set(scenarios[key]) - {UNSET}) == 1):
            keys = rest
    return keys


def _in_order(rows: pd.DataFrame, options: list[str]) -> list[str]:
    """`exact`, a user's own detectors, and the other built-in ones; each by its options."""
    places = {name: place for place, name in enumerate(DETECTORS)}

    def order(row: dict[str, Any]) -> tuple:
        values = [(1, row[key]) if isinstance(row[key], str) else (0, row[key]) for key in options]
        return places.get(row["name"], 0.5), row["name"], values

    distinct = rows[["detector", "name", *options]].drop_duplicates("detector")
    return [row["detector"] for row in sorted(distinct.to_dict("records"), key=order)]
