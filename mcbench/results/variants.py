"""Names for the detectors or estimators of a table, where one was run with several options."""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from mcbench.errors import InputError
from mcbench.results.selection import UNSET, plain, shown


def as_labels(rows: Sequence[dict] | pd.DataFrame) -> pd.DataFrame:
    """With plain values, and `UNSET` where a row has none."""
    frame = pd.DataFrame(rows, dtype=object)
    columns = {key: list(map(plain, column)) for key, column in frame.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(rows)), dtype=object)


def variant_names(names: pd.Series, options: pd.DataFrame) -> pd.Series:
    """Each name with those of its options that vary, as in "scan radius=2"."""
    full = names.astype(object)
    for key, values in options.items():
        differs = (values.groupby(names).transform("nunique") > 1) & (values != UNSET)
        full = full.mask(differs, full + f" {key}=" + values.map(shown))
    return full


def telling_apart(
    rows: pd.DataFrame, known: Sequence[str], others: Iterable[str], within: Collection[str]
) -> list[str]:
    """The known columns, and those of the others that it takes to tell all the rows apart.

    A table that a user passes may have columns of any name: parameters, or notes of their own.
    """

    def repeats(columns: Sequence[str]) -> int:
        return int(rows[list(dict.fromkeys([*within, *columns]))].astype(str).duplicated().sum())

    found, left = list(known), repeats(known)
    for column in others:
        if left and (fewer := repeats([*found, column])) < left:
            found, left = [*found, column], fewer
    if left:
        raise InputError(
            "The table has rows that differ in nothing but their results. Keep one of each, or "
            "give the `out` folder."
        )
    return found
