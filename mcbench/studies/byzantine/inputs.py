"""A user's own H, θ or z, from a file or an array."""

import logging
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from mcbench.errors import InputError
from mcbench.files.tables.access import naming, parsing, reading
from mcbench.files.tables.cells import SUFFIXES
from mcbench.files.tables.readings import folded, read_table

log = logging.getLogger(__name__)

Source = str | PathLike[str] | ArrayLike

MAX_SENSORS = 100_000
MAX_PARAMETERS = 5000
MAX_ENTRIES = 10**8
_LABEL_COLUMNS = ("id", "index", "name", "sensor", "node", "bus", "meter", "parameter")
_TOTALS = ("total", "totals", "sum", "grand total")


def read_matrix(what: str, source: Source) -> np.ndarray:
    """Finite numbers as [rows, columns]; a vector is one column."""
    is_file = isinstance(source, str | PathLike)
    given = _read_file(Path(source)) if isinstance(source, str | PathLike) else source
    with naming(source if is_file else what):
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
            raise InputError(
                f"row {row + 1}, column {column + 1} of its numbers is blank, NaN or infinite. "
                f"Give a finite number for every entry of {what}."
            )
    return values


def read_theta(source: Source, parameters: int) -> np.ndarray:
    values = read_matrix("θ", source)
    if values.shape not in ((1, parameters), (parameters, 1)):
        raise InputError(
            f"θ is {len(values)} × {values.shape[1]}, and there are {parameters} parameters. Give "
            "one row or column with a value for each."
        )
    return values.ravel()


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
    """Judged with columns of unit length, so that the parameters' units do not matter."""
    lengths = np.linalg.norm(design, axis=0)
    _, spread, null = np.linalg.svd(design / np.where(lengths, lengths, 1), full_matrices=False)
    if (rank := int((spread > spread[0] * 1e-10).sum())) < len(spread):
        columns = np.flatnonzero(np.abs(null[rank:]).max(axis=0) > 1e-6) + 1
        listed = ", ".join(map(str, columns[:8])) + ", …" * (len(columns) > 8)
        raise InputError(
            f"H is rank-deficient: its {len(spread)} columns have rank {rank}, so the "
            "measurements cannot determine θ. Remove the columns that are zero or that follow from "
            f"others (look at {listed}), or add sensors."
        )


def _read_file(path: Path) -> np.ndarray:
    with reading(path, (*SUFFIXES, ".npy")) as file:
        if file.suffix.lower() == ".npy":
            with parsing("NumPy data"):
                return np.load(file)
    table = read_table(path, text=_LABEL_COLUMNS, header=False)
    with naming(path):
        if table.times is not None:
            raise InputError(
                "it has a column of times. Remove that column, or if it belongs to the matrix, "
                "give it another name and plain numbers."
            )
        for labels in table.text.values():
            if folded(labels[-1]).rstrip(":") in _TOTALS:
                raise InputError(
                    f"its last row, {labels[-1]!r}, looks like a spreadsheet's total. Remove that "
                    "row, or if it belongs to the matrix, give it another label."
                )
        return table.values if table.names else _without_numbering(table.values, path)


def _without_numbering(values: np.ndarray, path: Path) -> np.ndarray:
    """pandas and R head the columns with their numbers, and may number the rows too."""

    def counts(row: np.ndarray) -> bool:
        return len(row) > 0 and row[0] in (0, 1) and bool((np.diff(row) == 1).all())

    if len(values) < 2:
        return values
    if np.isnan(values[0, 0]) and counts(values[0, 1:]) and counts(values[1:, 0]):
        return values[1:, 1:]
    if not counts(values[0]):
        return values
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
