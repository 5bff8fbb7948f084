"""Columns of numbers that are no readings: labels, quality flags and the numbers of rows."""

from __future__ import annotations

import re

import numpy as np

from mcbench.files.tables.contents import Column

_LABEL = (
    r"labels?|lable|flags?|attack(ed)?|anomal(y|ous)|outlier|change ?point|ground ?truth|marker"
    r"|class"
)
_ALWAYS_LABEL = re.compile(rf"((is|att|attack|anomaly|normal) ?)?({_LABEL})")
# These need whole numbers too: `temp_anomaly` and `air_quality` may be readings.
_LABEL_IF_WHOLE = re.compile(
    rf"(.* )?({_LABEL}|qc|qa|qf|qcflag)( .*)?"
    r"|(is )?(fault|faulty|normal|abnormal|malicious|intrusion)( (number|no|type|id|code|class))?"
    r"|quality( code)?|scenario|simulation run|event|table|result"
    r"|(station|site|logger|device) (id|no)"
)
_LABEL_IF_BINARY = re.compile(r"target|y( true)?|gt")
_ROW_NUMBER = re.compile(
    r"(id|index|idx|row|record|rec ?nbr|scan)( (id|no|nr|num|number))?|level 0"
)
_ROW_NUMBER_IF_COUNTING = re.compile(r"(n|no|nr|i|sample|seq|sequence|line|step)( (no|number))?")


def is_label(column: Column) -> bool:
    words = column.name_words
    if _ALWAYS_LABEL.fullmatch(words):
        return True
    if _LABEL_IF_BINARY.fullmatch(words):
        return bool(np.isin(_known(column), (-1, 0, 1)).all())
    return bool(_LABEL_IF_WHOLE.fullmatch(words)) and not (_known(column) % 1).any()


def is_row_number(column: Column) -> bool:
    """`Id` with fractions is a current, and `N` that does not count is a speed."""
    words = column.name_words
    if _ROW_NUMBER.fullmatch(words):
        return not (_known(column) % 1).any()
    may_count = _ROW_NUMBER_IF_COUNTING.fullmatch(words) and len(column.values) > 4
    return bool(may_count or column.name == "#") and counts_up(column.values)


def counts_up(values: np.ndarray) -> bool:
    """Joined or filtered tables break the count here and there."""
    steps = np.diff(values)
    mostly = 2 * np.sum(np.abs(steps) == 1) >= len(steps)
    return bool(mostly and steps.all() and not (values % 1).any())


def _known(column: Column) -> np.ndarray:
    return column.values[np.isfinite(column.values)]
