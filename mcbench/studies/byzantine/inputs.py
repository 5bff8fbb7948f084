"""A user's own H, θ or z, from a file or an array."""

import logging
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from mcbench.errors import InputError, listed
from mcbench.files.names import folded
from mcbench.files.tables.access import naming, parsing, reading
from mcbench.files.tables.cells import SUFFIXES
from mcbench.files.tables.readings import Readings, read_table
from mcbench.studies.byzantine.labels import Labels, matching_rows

log = logging.getLogger(__name__)

Source = str | PathLike[str] | ArrayLike

MAX_SENSORS = 100_000
MAX_PARAMETERS = 5000
MAX_ENTRIES = 10**8
_NAMED_THINGS = ("sensor", "node", "bus", "meter", "parameter")
_LABEL_COLUMNS = (
    *("id", "index", "name", *_NAMED_THINGS),
    *(thing + end for thing in _NAMED_THINGS for end in ("id", "_id", " id", "_name", " name")),
)
_TOTALS = ("total", "totals", "sum", "grand total")


@dataclass(frozen=True, eq=False)
class Matrix:
    values: Float[np.ndarray, "rows columns"]
    row_labels: Labels = field(default_factory=dict)
    column_labels: Labels = field(default_factory=dict)

    def transposed(self) -> "Matrix":
        return Matrix(self.values.T, self.column_labels, self.row_labels)


def read_matrix(what: str, source: Source) -> Float[np.ndarray, "rows columns"]:
    return read_labelled(what, source).values


def read_labelled(what: str, source: Source) -> Matrix:
    """Finite numbers, and any names of their rows and columns. A vector is one column."""
    if isinstance(source, str | PathLike):
        given, rows, header = _read_file(Path(source), what)
    elif isinstance(source, pd.Series | pd.DataFrame):
        given, rows, header = _split_frame(pd.DataFrame(source))
    else:
        given, rows, header = source, {}, None
    values = _finite(what, given, source if isinstance(source, str | PathLike) else what, rows)
    return Matrix(values, rows, {"the header": header} if header else {})


def _finite(
    what: str, given: ArrayLike, source: object, rows: Labels
) -> Float[np.ndarray, "rows columns"]:
    with naming(source):
        try:
            if np.iscomplexobj(given):
                raise TypeError("it holds complex numbers")
            values: np.ndarray = np.ma.filled(np.ma.asarray(given, float), np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{error}. Give {what} as an array of real numbers.") from None
        if values.ndim not in (1, 2) or not values.size:
            raise InputError(f"its shape is {values.shape}. Give {what} as rows of numbers.")
        values = np.asarray(values).reshape(len(values), -1)
        if not (usable := np.abs(values) < 1e100).all():
            row, column = np.argwhere(~usable)[0]
            label = next((f" (row {labels[row]!r})" for labels in rows.values()), "")
            raise InputError(
                f"row {row + 1}, column {column + 1} of its numbers{label} is blank, NaN or "
                f"infinite. Give a finite number for every entry of {what}."
            )
    return values


def read_measurements(source: Source, design: Matrix) -> Float[np.ndarray, "sensors repeats"]:
    """In the order of H's rows."""
    z, sensors = read_labelled("z", source), len(design.values)
    z = z.transposed() if z.values.shape == (1, sensors) and sensors > 1 else z
    if len(z.values) != sensors:
        raise InputError(
            f"z is {len(z.values)} × {z.values.shape[1]}, and H has {sensors} rows. Give z one row "
            "for each sensor, with a column for each of its measurements."
        )
    return z.values[matching_rows(design.row_labels, z.row_labels, "z")]


def read_theta(
    source: Source, parameters: int, names: Labels | None = None
) -> Float[np.ndarray, " parameters"]:
    """In the order of `names`, which are those of H's columns."""
    theta = read_labelled("θ", source)
    if (shape := theta.values.shape) not in ((1, parameters), (parameters, 1)):
        raise InputError(
            f"θ is {shape[0]} × {shape[1]}, and there are {parameters} parameters. Give one row or "
            "column with a value for each."
        )
    if parameters == 1:
        return theta.values.ravel()
    theta = theta.transposed() if shape[0] == 1 else theta
    return theta.values.ravel()[matching_rows(names or {}, theta.row_labels, "θ")]


def require_shape(sensors: int, parameters: int) -> None:
    if sensors < parameters:
        raise InputError(
            f"H has {sensors:,} sensors (rows) for {parameters:,} parameters (columns), so the "
            "measurements cannot determine θ. Give at least as many sensors as parameters."
        )
    if sensors > MAX_SENSORS or parameters > MAX_PARAMETERS or sensors * parameters > MAX_ENTRIES:
        raise InputError(
            f"H is {sensors:,} × {parameters:,}; give at most {MAX_SENSORS:,} sensors, "
            f"{MAX_PARAMETERS:,} parameters and {MAX_ENTRIES:,} entries."
        )


def decompose(design: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """H = basis · diag(values) · directions"""
    require_shape(*design.shape)
    # On a small matrix BLAS's threads gain nothing, and on a busy machine they cost seconds.
    with threadpool_limits(1 if design.size < 10**6 else None):
        basis, values, directions = np.linalg.svd(design, full_matrices=False)
        if values[-1] <= 1e-7 * values[0]:
            _require_full_rank(design)
    return basis, values, directions


def _require_full_rank(design: np.ndarray) -> None:
    """Tested with columns of unit length, so that the parameters' units do not matter."""
    lengths = np.linalg.norm(design, axis=0)
    _, spread, null = np.linalg.svd(design / np.where(lengths, lengths, 1), full_matrices=False)
    if (rank := int((spread > spread[0] * 1e-10).sum())) < len(spread):
        columns = np.flatnonzero(np.abs(null[rank:]).max(axis=0) > 1e-6) + 1
        raise InputError(
            f"H is rank-deficient: its {len(spread)} columns have rank {rank}, so the "
            "measurements cannot determine θ. Remove the columns that are zero or that follow from "
            f"others (look at {listed(columns, 8)}), or add sensors."
        )


def _split_frame(frame: pd.DataFrame) -> tuple[ArrayLike, Labels, list[str] | None]:
    """Its numbers, the labels in its index and in its columns of text, and its header."""
    is_label = np.array(
        [
            folded(str(name)) in _LABEL_COLUMNS
            or (column.dtype.kind == "O" and pd.to_numeric(column, errors="coerce").isna().all())
            for name, column in frame.items()
        ],
        bool,
    )
    labels = {str(name): list(map(str, cells)) for name, cells in frame.loc[:, is_label].items()}
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            cells = frame.index.get_level_values(level)
            labels[f"index {level}" if name is None else str(name)] = list(map(str, cells))
    numbers = frame.loc[:, ~is_label]
    return numbers, labels, list(map(str, numbers.columns))


def _read_file(path: Path, what: str) -> tuple[ArrayLike, Labels, list[str] | None]:
    with reading(path, (*SUFFIXES, ".npy")) as file:
        if file.suffix.lower() == ".npy":
            with parsing("NumPy data"):
                return np.load(file), {}, None
    table = read_table(path, text=_LABEL_COLUMNS, header=False, matrix=True)
    with naming(path):
        if table.times is not None:
            raise InputError(
                "it has a column of times. Remove that column, or if it belongs to the matrix, "
                "give it another name and plain numbers."
            )
        # z and θ have a size to check against, but nothing else says how many columns H has.
        if what == "H" and table.names is None and any(table.blank_margins):
            side = "last" if table.blank_margins[1] else "first"
            raise InputError(
                f"its {side} column is wholly blank, and may be a parameter without values. Fill "
                "it in, remove it with its separators, or put a header of names above the numbers."
            )
        for labels in table.text.values():
            if folded(labels[-1]).rstrip(":") in _TOTALS:
                raise InputError(
                    f"its last row, {labels[-1]!r}, looks like a spreadsheet's total. Remove that "
                    "row, or if it belongs to the matrix, give it another label."
                )
        values = table.values if table.names else _without_numbering(table, path)
    rows = {name: cells[-len(values) :].tolist() for name, cells in table.text.items()}
    return values, rows, table.names


def _without_numbering(table: Readings, path: Path) -> np.ndarray:
    """pandas and R head the columns with their numbers, and may number the rows too."""

    def counts(row: np.ndarray) -> bool:
        return len(row) > 0 and row[0] in (0, 1) and bool((np.diff(row) == 1).all())

    values = table.values
    if len(values) < 2:
        return values
    if np.isnan(values[0, 0]) and counts(values[0, 1:]) and counts(values[1:, 0]):
        return values[1:, 1:]
    if not counts(values[0]):
        return values
    for labels in table.text.values():
        if folded(labels[0]) in ("", *_LABEL_COLUMNS) and labels[0] not in labels[1:]:
            return values[1:]  # a heading stands above the names of the rows
    width, fractions = values.shape[1], (values % 1).any()
    if width > 3 and (fractions or np.abs(values[1:]).max() < values[0, -1]):
        log.warning("%s: the first row only numbers the columns, and is left out.", path.name)
        return values[1:]
    if width > 2 or (width == 2 and fractions):
        raise InputError(
            "its first row may number the columns or belong to the matrix. Remove that row, or "
            "put a header of names above it."
        )
    return values
