"""Arranges a study's results as scenarios, which are points that differ in the seed alone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.graphs.generators import GENERATORS
from mcbench.results.frames import labelled_frame
from mcbench.results.measures import Measures
from mcbench.results.result import M, Result, Schema, free_names
from mcbench.results.rows import Row, grouped, values_of
from mcbench.results.selection import UNSET, label_meant, plain, shown, typed_again

Derived = TypeVar("Derived", bound=Measures)  # a sweep's own measures, or others


class Sweep(Generic[M]):
    """Holds a study's results as rows, both one for each seed and pooled over the seeds.

    Attributes:
        along: The keys of the case that tell a subject's results apart.
        settings: The names of the points' settings, without the seed.
        params: The names of the subjects' options and parameters.
        varying: The settings that tell the scenarios apart.
        titles: Each subject's name with the parameters that vary, in the order of legends.
        unpooled: A row for each result.
    """

    def __init__(self, schema: Schema, results: Sequence[Result[M]], along: Sequence[str]) -> None:
        """Make a row of each result, and find the scenarios and the settings that vary.

        `along` names the keys of a case, such as the strength and the P_fa.
        """
        self.schema, self.along = schema, list(along)
        results = _with_distinct_points(results, schema)
        names = dict.fromkeys(key for result in results for key in result.settings)
        self.settings = [key for key in names if key != "seed"]
        self.params = list(dict.fromkeys(key for result in results for key in result.params))

        scenarios: dict[tuple, int] = {}
        rows = []
        for result in results:
            settings = {key: plain(result.settings.get(key)) for key in self.settings}
            params = {key: plain(result.params.get(key)) for key in self.params}
            labels = {**settings, "seed": result.settings["seed"], **params, **result.case}
            scenario = scenarios.setdefault(tuple(settings.values()), len(scenarios))
            rows.append(Row(scenario, result.name, labels, [result]))
        self.unpooled = titled(rows, self.params)
        self.varying = _varying(
            [dict(zip(self.settings, values, strict=True)) for values in scenarios],
            schema.following,
        )
        self.titles = self._ordered_titles()

    def pool(self, rows: Iterable[Row[Derived]], needs: str = "") -> list[Row[Derived]]:
        """Join the rows that differ only in the seed, and sort them by scenario and title.

        A seed without the measure `needs` is left out where others have it. Otherwise one that has
        only just started would leave that measure a mean of other seeds than the rest. A seed
        whose failed trials leave it open stays in.
        """

        def case(row: Row) -> tuple:
            """Return the row's case, such as its strength and its P_fa."""
            return tuple(row[key] for key in self.along)

        pooled = []
        for group in grouped(rows, lambda row: (row.scenario, row.title, case(row))).values():
            measured = [row for row in group if needs and (row.has(needs) or row.is_open(needs))]
            complete = measured or group
            pooled.append(replace(complete[0], seeds=[s for row in complete for s in row.seeds]))
        return self.in_order(sorted(pooled, key=case))

    def in_order(self, rows: Iterable[Row[Derived]]) -> list[Row[Derived]]:
        """Sort rows by scenario and title, and leave them otherwise as they are."""
        places = {title: place for place, title in enumerate(self.titles)}
        return sorted(rows, key=lambda row: (row.scenario, places[row.title]))

    def describe(self, row: Row, without: Collection[str] = ()) -> str:
        """Write the settings that set a row's scenario apart, as `key=value` pairs.

        Settings at their usual values are left out, unless no others remain.
        """
        keys = [key for key in self.varying if key not in without]
        unusual = [k for k in keys if row[k] not in (UNSET, plain(self.schema.usual.get(k)))]
        return ", ".join(f"{key}={shown(row[key])}" for key in unusual or keys)

    def differing_in(self, key: str, rows: Sequence[Row[Derived]]) -> list[list[Row[Derived]]]:
        """Return the groups of rows that vary in the numeric label `key`, and in no other setting.

        A group needs at least two values of `key`. Graphs from files come in one size each, so
        along `nodes` they form one group. Along a parameter, titles leave it out, and the rows that
        lack it stay in.
        """
        if key in self.params:
            rows = titled(rows, [other for other in self.params if other != key])
        stays = (UNSET,) if key in self.params else ()
        rows = [row for row in rows if not isinstance(row[key], str) or row[key] in stays]
        fixed = [other for other in self.settings if other != key]
        if key not in (following := self.schema.following):
            fixed = [other for other in fixed if other not in following or other in self.varying]

        def others(row: Row) -> tuple:
            """Return the row's settings other than `key`, by which rows are grouped into curves."""
            is_file = key == "nodes" and row.labels.get("graph") not in GENERATORS
            return tuple("" if is_file and name == "graph" else row[name] for name in fixed)

        groups = grouped(rows, others).values()
        return [group for group in groups if len(set(values_of(group, key)) - {UNSET}) > 1]

    def label_meant(self, key: str, cases: bool = True) -> str:
        """Return the name of the setting or parameter that a user's keyword means.

        With `cases`, it may also be a key such as the strength or the P_fa.
        """
        return label_meant(key, [*(self.along if cases else ()), *self.settings, *self.params])

    def swept_over(self, key: str, rows: Sequence[Row[Derived]]) -> list[Row[Derived]]:
        """Return the one set of rows that differ in the numeric label `key` and in no setting.

        Raise an `InputError` if there is no such set, or more than one.
        """
        if key in self.along:
            self.require_one(rows, self.varying)
            return list(rows)
        if not (groups := self.differing_in(key, rows)):
            raise InputError(f"No results differ in the number {key} alone; sweep over it first.")
        self.require_one([group[0] for group in groups], [k for k in self.varying if k != key])
        return groups[0]

    def require_one(self, rows: Sequence[Row], keys: Iterable[str]) -> None:
        """Raise an `InputError` if the rows have more than one value of any of these labels."""
        choices = []
        for key in keys:
            if key == self.schema.subject:
                values = list(dict.fromkeys(row.title for row in rows))
            else:
                values = values_of(rows, key)
            if len(values) > 1:
                choices.append(f"{key} ({listed(map(shown, values))})")
        if choices:
            differing = " and ".join(choices)
            raise InputError(f"The results differ in {differing}; choose with keywords.")

    def table(self, rows: Sequence[Row], cases: Sequence[str]) -> pd.DataFrame:
        """Return unpooled rows as a data frame, with the labels that `mcbench.load` gives.

        `cases` names the further labels, such as the strength and the P_fa, that get a column.
        """
        labels = [
            {key: typed_again(row[key]) for key in (*self.settings, "seed")}
            | {self.schema.subject: row.name}
            | {key: typed_again(row[key]) for key in (*self.params, *cases)}
            for row in rows
        ]
        measures = [row.measures.columns() for row in rows]
        for cells, row in zip(measures, rows, strict=True):
            if series := row.seeds[0].series:
                cells["point"] = series[0].point
        return labelled_frame(labels, measures)

    def _ordered_titles(self) -> list[str]:
        """Return the titles of the detectors or estimators, in the order of figures and tables.

        The first built-in one leads, followed by the user's own, and then the other built-in ones.
        """
        places = {name: place for place, name in enumerate(self.schema.built_in)}

        def order(row: Row) -> tuple:
            """Return the key that sorts a row by its detector or estimator, then by parameters."""
            values = [(isinstance(row[key], str), row[key]) for key in self.params]
            return places.get(row.name, 0.5), row.name, values

        distinct = {row.title: row for row in self.unpooled}
        return [row.title for row in sorted(distinct.values(), key=order)]


def titled(rows: Sequence[Row[Derived]], params: Sequence[str]) -> list[Row[Derived]]:
    """Title each row with its name, and with those of `params` that vary under that name."""
    varying = {
        name: [key for key in params if len(values_of(group, key)) > 1]
        for name, group in grouped(rows, lambda row: row.name).items()
    }

    def title(row: Row) -> str:
        """Return the row's name, followed by `key=value` for each parameter that varies."""
        named = (f"{key}={shown(row[key])}" for key in varying[row.name] if row[key] != UNSET)
        return " ".join([row.name, *named])

    return [replace(row, title=title(row)) for row in rows]


def _with_distinct_points(results: Sequence[Result[M]], schema: Schema) -> Sequence[Result[M]]:
    """Return the results, with a setting `inputs` added where two points would look alike.

    That happens, say, with two files of one name. Its value is the start of the point's hash.
    """
    stored = {result.series[0].point: result for result in results if result.series}
    looks = grouped(stored, lambda point: repr(stored[point].settings))
    alike = {point for points in looks.values() if len(points) > 1 for point in points}
    if not alike:
        return results
    taken = {key for result in results for key in (*result.settings, *result.params)}
    key = free_names(["inputs"], taken | schema.columns)["inputs"]
    return [
        replace(result, settings={**result.settings, key: point[:6]})
        if (point := result.series[0].point) in alike
        else result
        for result in results
    ]


def _varying(scenarios: Sequence[Mapping[str, Any]], following: Collection[str]) -> list[str]:
    """Return the names of the settings that differ between scenarios.

    One that the others imply is left out if it only comes with another's value, as `max_cut` does
    with "clustered", or is among those `following` from others.
    """
    values = {key: {scenario[key] for scenario in scenarios} for key in scenarios[0]}
    keys = [key for key in values if len(values[key]) > 1]
    for key in sorted(keys, key=lambda key: key in following)[::-1]:
        rest = [other for other in keys if other != key]
        told_apart = {tuple(scenario[other] for other in rest) for scenario in scenarios}
        is_implied = rest and len(told_apart) == len(scenarios)
        if is_implied and (key in following or len(values[key] - {UNSET}) == 1):
            keys = rest
    return keys
