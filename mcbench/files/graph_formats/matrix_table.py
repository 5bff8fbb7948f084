"""Square matrices in tables, with or without names above the columns and before the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from mcbench.errors import InputError
from mcbench.files.graph_formats.limits import require_table_size
from mcbench.files.graph_formats.raw_graph import require_distinct
from mcbench.files.names import counts_up, match_names
from mcbench.files.tables.binary import read_parquet
from mcbench.files.tables.cells import HEAD_ROWS, PARQUET, Cells, frame_cells, read_cells
from mcbench.files.tables.columns import as_text, flags
from mcbench.files.tables.numbers import NumberReader, is_number

_SWITCHES = ("true", "false")


@dataclass(frozen=True)
class MatrixTable:
    """A square block of cells, and the names beside it."""

    body: Cells
    column_names: list[str] | None = None
    row_names: list[str] | None = None

    @property
    def names(self) -> list[str] | None:
        return self.column_names or self.row_names

    @property
    def layout(self) -> str:
        """Where the names stand, as it is told to the user."""
        places = {"above": self.column_names, "before": self.row_names}
        named = [place for place in places if places[place]]
        return f"names {' and '.join(named)} it" if named else "no names"

    @property
    def has_same_names(self) -> bool:
        """Whether most of the names above the columns also stand before the rows."""
        matched = match_names(self.column_names or [], self.row_names or []) >= 0
        return len(matched) > 1 and matched.mean() > 0.5

    @cached_property
    def entries(self) -> np.ndarray:
        """The numbers in the file's order. A blank is 0 only where names mark out every row."""
        reader, columns = NumberReader(self.body.separator), []
        for cells in self.body.columns:
            values, _ = reader.convert(cells, self.body.lines)
            blank = flags(cells.is_null()) & (self.row_names is not None)
            self._refuse_cells(cells, np.isnan(values) & ~blank)
            columns.append(np.where(blank, 0.0, values))
        reader.check()
        return np.stack(columns, axis=1)

    def values(self, blank_is_zero: bool = True) -> np.ndarray:
        """The numbers, with the rows in the order of the columns."""
        for cells in () if blank_is_zero else self.body.columns:
            self._refuse_cells(cells, flags(cells.is_null()))
        _refuse_ids_among_entries(self)
        require_distinct(self.names or [])
        if self.column_names and self.row_names:
            return rows_in_column_order(self.entries, self.row_names, self.column_names)
        return self.entries

    def _refuse_cells(self, cells: pa.Array, bad: np.ndarray) -> None:
        if bad.any():
            cell = cells[bad.argmax()].as_py()
            raise InputError(
                f"line {self.body.lines[bad.argmax()]} has {repr(cell) if cell else 'a blank'} "
                "in the matrix. Write a number in every cell, and 0 for no link."
            )


def rows_in_column_order(
    values: np.ndarray, row_names: list[str], column_names: list[str]
) -> np.ndarray:
    """Return a square matrix with each row moved to the place of the column of its name."""
    order = match_names(column_names, row_names)
    if len(set(order[order >= 0])) == len(order):
        return values[order]
    # pandas and R number rows that have no names; symmetry shows that their order is right.
    if counts_up(row_names) and np.allclose(values, values.T, atol=0):
        return values
    raise InputError(
        f"the matrix has a column {column_names[order.argmin()]!r} but no row of that "
        "name. Give the rows and the columns the same names."
    )


def read_square_table(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """Read a table that must be a square matrix with a number in every cell, and its names."""
    require_table_size(path)
    if not (table := find_matrix(read_cells_with_row_ids(path))):
        raise InputError("it is no square matrix. Give as many rows of numbers as columns.")
    return table.values(blank_is_zero=False), table.names


def read_cells_with_row_ids(path: Path) -> Cells:
    """Keep a Parquet index of whole numbers if they are the ids above the columns too."""
    if path.suffix.lower() not in PARQUET:
        return read_cells(path)
    frame = read_parquet(path)
    square = len(frame) == len(frame.columns)
    if square and set(map(str, frame.index)) == set(map(str, frame.columns)):
        frame = frame.rename_axis("")
    cells = frame_cells(frame)
    if not len(cells):
        raise InputError("it holds no rows of data. Export it again, with its rows.")
    return replace(cells, columns=list(map(as_text, cells.columns)))[cells.filled() > 0]


def find_matrix(cells: Cells) -> MatrixTable | None:
    """Find the layout in which a table is a square matrix, if there is one."""
    if cells.header is not None:
        return _under_header(cells.header, cells)
    if len(cells) > len(cells.columns) + HEAD_ROWS:
        return None
    filled = cells.filled()
    for start in range(min(HEAD_ROWS, len(cells))):
        found = _below_titles(cells[start:])
        first, *rest = cells.row(start)
        is_header = not first and all(rest)
        is_title = filled[start] < filled.max() and not (is_number(first) or is_header)
        if found or not is_title:
            return found
    return None


def _below_titles(cells: Cells) -> MatrixTable | None:
    cells = replace(cells, columns=[c for c in cells.columns if c.null_count < len(c)])
    top, rows, width = cells.row(0), len(cells), len(cells.columns)
    side = cells.columns[0].fill_null("").tolist()
    may_be_names = len(set(top)) == width and not (is_number(top[0]) and top[-1])
    if rows == width and _are_entries(top) and not may_be_names:
        return MatrixTable(cells)
    if rows == width - 1 and not any(map(is_number, side)):
        return _with_row_names(cells, None) if _are_entries(top[1:]) else None
    gaps = np.diff(cells.lines)
    if rows == width + 1 > 2 and gaps[0] > gaps[1] and _are_entries(cells.row(1)):
        return MatrixTable(cells[1:])  # an empty line sets a title apart, but not a header
    if top[0] and not top[-1]:  # R and aligned text leave out the corner cell
        top = ["", *top[:-1]]
    return _under_header(top, cells[1:])


def _under_header(header: list[str], body: Cells) -> MatrixTable | None:
    if not len(body) or not all(header[1:]):
        return None
    first = body.row(0)
    if len(body) == len(header) - 1:
        named_alike = len(body) > 1 and first[0] in header[1:]
        if named_alike or _are_entries([cell or "0" for cell in first[1:]]):
            return _with_row_names(body, header[1:])
    elif len(body) == len(set(header)) == len(header) and all(header) and _are_entries(first):
        return MatrixTable(body, header)
    return None


def _are_entries(cells: list[str]) -> bool:
    """Whether most cells are numbers, so that a stray word is reported as that."""
    return 4 * sum(is_number(cell) or cell.lower() in _SWITCHES for cell in cells) > 3 * len(cells)


def _refuse_ids_among_entries(table: MatrixTable) -> None:
    """Refuse a first row or column of numbers that may be the ids of nodes, or of edges."""
    if len(matrix := table.entries) < 4:
        return
    sides = {"first row": (table.column_names, matrix), "first column": (table.row_names, matrix.T)}
    for side, (names, values) in sides.items():
        ids = values[0, 1:]
        if names or (ids % 1).any() or len(set(ids)) < len(ids):
            continue
        if np.isin(values[1:, 1:], (-1, 0, 1)).all():
            raise InputError(
                f"its {side} may hold node numbers or entries. Give an adjacency matrix with "
                "node names above and before it, and an empty cell in the corner."
            )


def _with_row_names(cells: Cells, column_names: list[str] | None) -> MatrixTable:
    row_names = [name or "" for name in cells.columns[0].tolist()]
    return MatrixTable(replace(cells, columns=cells.columns[1:]), column_names, row_names)
