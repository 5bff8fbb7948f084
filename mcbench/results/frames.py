"""Turns results into the data frames that users get, and reads them back from such frames."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from mcbench.errors import InputError
from mcbench.results.result import Result, Schema, clear_of
from mcbench.results.selection import UNSET, plain, select_rows

Cells = Mapping[str, Any]  # a part of one row, by column


def frame_of(*parts: Sequence[Cells]) -> pd.DataFrame:
    """Build a data frame from groups of columns, each given as a mapping for each row.

    A cell that a row lacks is NaN.
    """
    return pd.concat([pd.DataFrame(list(part)) for part in parts], axis=1)


def labelled_frame(labels: Sequence[Cells], measures: Sequence[Cells]) -> pd.DataFrame:
    """Build a data frame with each row's labels on the left, and its measures on the right.

    A label that is named like a measure gets `param_`.
    """
    left, right = pd.DataFrame(list(labels)), pd.DataFrame(list(measures))
    names = list(clear_of(set(right), dict.fromkeys(left)))
    return pd.concat([left.set_axis(names, axis=1), right], axis=1)


def label_cells(result: Result, schema: Schema) -> tuple[Cells, Cells, Cells]:
    """Return the cells that label a result in a table, in three groups.

    They are its point's settings, its detector or estimator with the parameters, and its case, such
    as the strength and the P_fa.
    """
    params = {k: str(v) if isinstance(v, list) else v for k, v in result.params.items()}
    return {**result.settings, **result.tabled}, {schema.subject: result.name} | params, result.case


def rows_of_study(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Return the rows of a user's table that hold results of this study."""
    if "study" in table:
        return table[table["study"] == schema.study]
    return table[table[schema.subject].notna()] if schema.subject in table else table.iloc[:0]


def chosen_rows(table: pd.DataFrame, schema: Schema, choice: Mapping[str, Any]) -> pd.DataFrame:
    """Return a study's rows with the chosen values, without those of code that was edited since."""
    rows = rows_of_study(table, schema)
    if "superseded" in rows:
        rows = rows[~rows["superseded"].eq(True)]
    if not len(rows):
        raise InputError(f"The table has no results of a {schema.study} study.")
    return select_rows(rows.reset_index(drop=True), choice, schema.subject)


def results_in(rows: pd.DataFrame, schema: Schema, along: Sequence[str]) -> list[Result]:
    """Read results back from rows that a user may have filtered, joined or saved as CSV.

    `along` are the keys of the case that tell one detector's or estimator's rows apart.
    """
    settings, params = _settings_and_params(rows, schema, along)
    cases = [key for key in schema.cases if key in rows]
    return [
        Result(
            settings={key: row[key] for key in settings} | {"seed": row.get("seed", 0)},
            name=row[schema.subject],
            params={key: row[key] for key in params if plain(row[key]) != UNSET},
            case={key: row[key] for key in cases},
            evaluate=partial(schema.measures.of_columns, row),
        )
        for row in rows.to_dict("records")
    ]


def _settings_and_params(
    rows: pd.DataFrame, schema: Schema, along: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Find a table's columns of settings, and those of a detector's or estimator's parameters."""
    noted_params = rows.attrs.get("params", ())
    known = {*schema.settings, *schema.options, *noted_params}
    candidates = [key for key in rows if key not in schema.columns and key != "seed"]
    labels = _telling_apart(
        rows,
        known=[key for key in candidates if key in known],
        others=[key for key in candidates if key not in known],
        within=[key for key in (schema.subject, "seed", *along) if key in rows],
    )

    def is_param(key: str) -> bool:
        """Tell whether a column is a parameter of a detector or estimator, and no setting."""
        if key in noted_params:
            return True
        if key in schema.settings:
            return False
        if key in schema.options or not schema.has_own_settings:
            return True
        values = rows[key].map(plain)
        if "point" in rows:  # a parameter varies within a point
            return bool(values.groupby(rows["point"]).nunique().max() > 1)
        return bool((values == UNSET).nunique() > 1)  # or else some subject lacks it

    params = list(filter(is_param, labels))
    return [key for key in labels if key not in params], params


def _telling_apart(
    rows: pd.DataFrame, known: list[str], others: list[str], within: list[str]
) -> list[str]:
    """Return the known columns, and those of the others that it takes to tell all rows apart.

    A user's table may have columns of any name: parameters, or notes of their own.
    """

    def repeats(columns: list[str]) -> int:
        """Count the rows that these columns do not tell apart from an earlier row."""
        return int(rows[[*within, *columns]].astype(str).duplicated().sum())

    labels, left = known, repeats(known)
    for column in others:
        if left and (fewer := repeats([*labels, column])) < left:
            labels, left = [*labels, column], fewer
    if left:
        raise InputError(
            "The table has rows that differ in nothing but their results. Keep one of each, or "
            "give the `out` folder."
        )
    return labels
