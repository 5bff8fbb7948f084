"""Reads a user's matrix, with the labels of its rows and columns, from a file or from memory."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from mcbench.errors import InputError, listed
from mcbench.files.graph_formats import stored_matrices
from mcbench.files.graph_formats.limits import MAX_MATRIX_ROWS
from mcbench.files.graph_formats.matrix_table import read_square_table, rows_in_column_order
from mcbench.files.graph_formats.raw_graph import printable_names, require_distinct
from mcbench.files.names import folded, match_names, plain_number
from mcbench.files.notes import warn
from mcbench.files.row_labels import Labels
from mcbench.files.tables.access import naming, parsing, reading, suffix_of
from mcbench.files.tables.cells import SUFFIXES
from mcbench.files.tables.readings import Readings, read_table

log = logging.getLogger(__name__)

MatrixSource: TypeAlias = str | PathLike[str] | ArrayLike | sparse.sparray

_ARRAY_FILES = (".npy", ".mtx", ".mat")
_MAX_ENTRY = 1e100  # so that sums of squares stay finite
_NAMED_THINGS = ("sensor", "node", "bus", "meter", "parameter")
_LABEL_HEADINGS = (
    *("id", "index", "name", *_NAMED_THINGS),
    *(thing + end for thing in _NAMED_THINGS for end in ("id", "_id", " id", "_name", " name")),
)
_TOTALS = ("total", "totals", "sum", "grand total")


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    """Holds a matrix, dense or sparse as it was given, and the labels along its two sides."""

    values: Any  # a NumPy array, or a SciPy array in CSR form
    row_labels: Labels = field(default_factory=dict)
    column_labels: Labels = field(default_factory=dict)

    @classmethod
    def with_header(
        cls, values: Any, header: list[str] | None, row_labels: Labels | None = None
    ) -> LabelledMatrix:
        """Make a matrix whose columns have one row of names above them, or none."""
        return cls(values, row_labels or {}, {"the header": header} if header else {})

    @property
    def column_names(self) -> list[str] | None:
        """Return the names above the columns, or None if there are none."""
        return next(iter(self.column_labels.values()), None)

    def transposed(self) -> LabelledMatrix:
        """Return the matrix with rows and columns exchanged, and their labels too."""
        return LabelledMatrix(self.values.T, self.column_labels, self.row_labels)

    def dense(self) -> np.ndarray:
        """Return the numbers as a NumPy array. Refuse a sparse matrix too large for that."""
        if not sparse.issparse(self.values):
            return self.values
        rows, columns = self.values.shape
        if rows * columns > MAX_MATRIX_ROWS**2:
            raise InputError(
                f"A matrix of {rows:,} × {columns:,} is too large to hold with its zeros; give at "
                f"most {MAX_MATRIX_ROWS**2:,} entries."
            )
        return self.values.toarray()


def read_labelled_matrix(
    what: str,
    source: MatrixSource,
    *,
    square: bool = False,
    any_width: bool = False,
    columns: Sequence[object] = (),
) -> LabelledMatrix:
    """Read a matrix of finite numbers from a file, a data frame, an array or a sparse matrix.

    A vector becomes one column. `what` names the matrix in messages, as "H" does.

    square: the rows and the columns stand for the same things, such as nodes. The rows then come
        in the order of the columns, and `column_names` names both.
    any_width: the caller cannot check the number of columns, so a table with a blank first or
        last column and no header is refused.
    columns: the names that the columns should have. They tell a header of numbers from entries.
    """
    is_file = isinstance(source, str | PathLike)
    if isinstance(source, str | PathLike):
        matrix = _read_file(source, square, any_width, columns)
    elif isinstance(source, pd.Series | pd.DataFrame):
        matrix = _from_frame(pd.DataFrame(source), square)
    else:
        matrix = LabelledMatrix(source)
    with naming(source if is_file else what):
        matrix = replace(matrix, values=_real_numbers(what, matrix.values))
        _require_finite(what, matrix)
        if square:
            matrix = _with_one_order(matrix, may_be_numbered=isinstance(source, pd.DataFrame))
    if isinstance(source, str | PathLike) and square:
        names = matrix.column_names
        described = f"of {listed(names, 3)}" if names else "without names"
        file_name = listed([Path(source).name])
        log.info("Read %s as a %d × %d matrix %s.", file_name, *matrix.values.shape, described)
    return matrix


def _real_numbers(what: str, given: Any) -> np.ndarray | sparse.csr_array:
    """Convert anything like an array to rows of floats. A sparse matrix stays sparse."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("it holds complex numbers")
        if sparse.issparse(given):
            values = sparse.csr_array(given, dtype=float, copy=True)
        else:
            values = np.asarray(np.ma.filled(np.ma.asarray(given, float), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. Give {what} as an array of real numbers, or a file.") from None
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise InputError(f"its shape is {values.shape}. Give {what} as rows of numbers.")
    if values.ndim == 1:
        values = values.reshape(-1, 1)
    return sparse.csr_array(values) if sparse.issparse(values) else values


def _require_finite(what: str, matrix: LabelledMatrix) -> None:
    """Refuse a matrix with an entry that is missing or infinite, and say where the first is."""
    values = matrix.values
    entries = values.data if sparse.issparse(values) else values
    unusable = ~((entries > -_MAX_ENTRY) & (entries < _MAX_ENTRY))
    if not unusable.any():
        return
    if sparse.issparse(values):
        row, column = (axis[unusable.argmax()] for axis in values.tocoo().coords)
    else:
        row, column = np.argwhere(unusable)[0]
    label = next((f" (row {labels[row]!r})" for labels in matrix.row_labels.values()), "")
    raise InputError(
        f"row {row + 1}, column {column + 1} of its numbers{label} is blank, NaN or "
        f"infinite. Give a finite number for every entry of {what}."
    )


def _with_one_order(matrix: LabelledMatrix, may_be_numbered: bool) -> LabelledMatrix:
    """Put the rows of a square matrix in the order of its columns, with one list of names.

    `may_be_numbered` says that rows without labels may be meant as the rows 0, 1, …, as in pandas.
    """
    values, column_names = matrix.values, matrix.column_names
    rows, columns = values.shape
    if rows != columns:
        raise InputError(
            f"it is {rows} × {columns}, so it is no square matrix. "
            "Give one row and one column for each node."
        )
    row_names = next(iter(matrix.row_labels.values()), None)
    names = column_names or row_names
    require_distinct(names or [])
    if column_names and row_names:
        values = rows_in_column_order(values, row_names, column_names)
    elif column_names and may_be_numbered:
        values = _settle_numbered_rows(values, column_names)
    return LabelledMatrix.with_header(values, printable_names(names))


def _settle_numbered_rows(values: np.ndarray, column_names: list[str]) -> np.ndarray:
    """Order the rows of a data frame whose index is 0, 1, …, and whose columns may be 2, 0, 1.

    Such an index may name the rows or only count them. The order that links nodes both ways is
    the right one; if both orders do or neither does, the frame is refused.
    """
    order = match_names(column_names, range(len(values)))
    if (order < 0).any() or np.array_equal(values[order], values):
        return values
    fitting = [rows for rows in (values, values[order]) if ((rows != 0) == (rows != 0).T).all()]
    if len(fitting) != 1:
        raise InputError(
            "its index 0, 1, … may name the rows or only count them, and its columns have those "
            "numbers in another order. If it names them, call frame.rename_axis('node'); if the "
            "rows are in the order of the columns, set frame.index = frame.columns."
        )
    return fitting[0]


def _from_frame(frame: pd.DataFrame, square: bool) -> LabelledMatrix:
    """Split a data frame into its numbers, its header, and the labels in its index and columns."""
    has_spare_columns = not square or frame.shape[1] > len(frame)  # a node may be called "meter"
    is_label = np.array([has_spare_columns and _is_label(*item) for item in frame.items()], bool)
    labels = {str(name): list(map(str, cells)) for name, cells in frame.loc[:, is_label].items()}
    numbers = frame.loc[:, ~is_label]
    header = list(map(str, numbers.columns))
    if not _is_default_axis(frame.index):
        # The levels of a square frame's index name a node together, as those of its columns do.
        index = frame.index.to_flat_index() if square else frame.index
        for level, name in enumerate(index.names):
            cells = index.get_level_values(level)
            labels[f"index {level}" if name is None else str(name)] = list(map(str, cells))
    is_numbered = isinstance(frame.columns, pd.RangeIndex) and _is_default_axis(frame.columns)
    if square and is_numbered and not any(set(rows) == set(header) for rows in labels.values()):
        return LabelledMatrix(numbers, labels)
    return LabelledMatrix.with_header(numbers, header, labels)


def _is_label(heading: object, column: pd.Series) -> bool:
    """Tell whether a column of a data frame names the rows, by its heading or by holding text."""
    if folded(str(heading)) in _LABEL_HEADINGS:
        return True
    return column.dtype.kind == "O" and bool(pd.to_numeric(column, errors="coerce").isna().all())


def _is_default_axis(axis: pd.Index) -> bool:
    """Tell whether an axis of a data frame is 0, 1, … without a name, as pandas makes it."""
    return axis.name is None and axis.equals(pd.RangeIndex(len(axis)))


def _read_file(
    path: str | PathLike[str], square: bool, any_width: bool, columns: Sequence[object]
) -> LabelledMatrix:
    """Read the entries and labels of a file, in the format that its extension gives."""
    suffix = suffix_of(path)
    if suffix in SUFFIXES and not square:
        table = read_table(path, text=_LABEL_HEADINGS, header=False, matrix=True)
        with naming(path):
            _require_only_entries(table, any_width)
            return _from_table(table, Path(path).name, columns)
    with reading(path, (*SUFFIXES, *_ARRAY_FILES)) as file:
        if suffix == ".npy":
            with parsing("NumPy data"):
                return LabelledMatrix(np.load(file))
        if suffix == ".mtx":
            return LabelledMatrix(stored_matrices.read_matrix_market(file))
        if suffix == ".mat":
            return LabelledMatrix.with_header(*stored_matrices.read_mat_matrix(file, square))
        # The shape of a square table shows whether its first row and column are ids or entries.
        return LabelledMatrix.with_header(*read_square_table(file))


def _require_only_entries(table: Readings, any_width: bool) -> None:
    """Refuse a table with a column or a row that may or may not belong to the matrix."""
    if table.times is not None:
        raise InputError(
            "it has a column of times. Remove that column, or if it belongs to the matrix, "
            "give it another name and plain numbers."
        )
    if any_width and table.names is None and any(table.blank_margins):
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


def _from_table(table: Readings, file_name: str, columns: Sequence[object]) -> LabelledMatrix:
    """Take a table's numbers and labels, and set apart a header that consists of numbers."""
    values = table.values
    labels = {heading: cells.tolist() for heading, cells in table.text.items()}
    if table.names or len(values) < 2:
        return LabelledMatrix.with_header(values, table.names, labels)
    below = {heading: cells[1:] for heading, cells in labels.items()}
    if np.isnan(values[0, 0]) and _count_up(values[1:, 0]):
        header = _naming(values[0, 1:], columns)
        if header or _count_up(values[0, 1:]):
            return LabelledMatrix.with_header(values[1:, 1:], header, below)
    header = _naming(values[0], columns)
    if any(map(_opens_with_heading, labels.values())) and not (values[0] % 1).any():
        header = _as_names(values[0])
    elif not ((header or _count_up(values[0])) and _first_row_is_header(values)):
        return LabelledMatrix(values, labels)
    elif not header:
        warn("%s: the first row only numbers the columns, and is left out.", file_name)
    return LabelledMatrix.with_header(values[1:], header, below)


def _as_names(numbers: np.ndarray) -> list[str]:
    """Spell whole numbers as the names that they are in a header."""
    return [plain_number(f"{number:.1f}") for number in numbers]


def _naming(numbers: np.ndarray, columns: Sequence[object]) -> list[str] | None:
    """Return a row of numbers as names, if they are those of the columns in any order."""
    if len(numbers) != len(columns) or (numbers % 1).any():
        return None
    names = _as_names(numbers)
    return names if (match_names(columns, names) >= 0).all() else None


def _opens_with_heading(labels: list[str]) -> bool:
    """Tell whether the first of a column's labels is a blank or a word such as `meter` above it."""
    return folded(labels[0]) in ("", *_LABEL_HEADINGS) and labels[0] not in labels[1:]


def _first_row_is_header(values: np.ndarray) -> bool:
    """Tell whether a first row such as 0, 1, 2, 3 is a header. Refuse one that may be entries."""
    width, has_fractions = values.shape[1], (values % 1).any()
    if width > 3 and (has_fractions or np.abs(values[1:]).max() < values[0].max()):
        return True
    if width > 2 or (width == 2 and has_fractions):
        raise InputError(
            "its first row may number the columns or belong to the matrix. Remove that row, or "
            "put a header of names above it."
        )
    return False


def _count_up(numbers: np.ndarray) -> bool:
    """Tell whether numbers are 0, 1, … or 1, 2, …, as pandas and R write beside a matrix."""
    return len(numbers) > 0 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
