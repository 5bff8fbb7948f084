"""Square matrices in tables, with or without names above the columns and before the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import require_distinct
from mcbench.files.tables.cells import HEAD_ROWS, Cells
from mcbench.files.tables.columns import flags
from mcbench.files.tables.numbers import NumberReader, is_number


@dataclass(frozen=True)
class MatrixTable:
    """A square block of cells, and the names beside it."""

    body: Cells
    column_names: list[str] | None = None
    row_names: list[str] | None = None

    @property
    def names(self) -> list[str] | None:
        return self.column_names or self.row_names

    def values(self, blank_is_zero: bool = True) -> np.ndarray:
        """The numbers, with the rows in the order of the columns."""
        reader, columns = NumberReader(self.body.separator), []
        for cells in self.body.columns:
            values, _ = reader.convert(cells, self.body.lines)
            # Without names, blank cells could hide whole rows and columns.
            blank = flags(cells.is_null()) & (blank_is_zero and self.row_names is not None)
            if (bad := np.isnan(values) & ~blank).any():
                cell = cells[bad.argmax()].as_py()
                raise InputError(
                    f"line {self.body.lines[bad.argmax()]} has "
                    f"{repr(cell) if cell else 'a blank'} in the matrix. "
                    "Write a number in every cell, and 0 for no link."
                )
            columns.append(np.where(blank, 0.0, values))
        reader.check()
        require_distinct(self.names or [])
        return np.stack(columns, axis=1)[self._row_order()]

    def _row_order(self) -> list[int] | slice:
        if not (self.column_names and self.row_names):
            return slice(None)
        for spelling in (str, str.casefold):
            position = {spelling(name): at for at, name in enumerate(self.row_names)}
            order = [position.get(spelling(name), -1) for name in self.column_names]
            if sorted(order) == list(range(len(order))):
                return order
        name = self.column_names[order.index(min(order))]
        raise InputError(
            f"the matrix has a column {name!r} but no row of that name. "
            "Give the rows and the columns the same names."
        )


def find_matrix(cells: Cells) -> MatrixTable | None:
    """Find the layout in which a table is a square matrix, if there is one."""
    if cells.header is not None:
        return _under_header(cells.header, cells)
    if len(cells) > len(cells.columns) + HEAD_ROWS:
        return None
    filled = cells.filled()
    for start in range(min(HEAD_ROWS, len(cells))):
        found = _below_titles(cells[start:])
        is_title = filled[start] < filled.max() and not any(map(is_number, cells.row(start)[:1]))
        if found or not is_title:
            return found
    return None


def _below_titles(cells: Cells) -> MatrixTable | None:
    cells = replace(cells, columns=[c for c in cells.columns if c.null_count < len(c)])
    top, rows, width = cells.row(0), len(cells), len(cells.columns)
    side = cells.columns[0].fill_null("").tolist()
    may_be_names = len(set(top)) == width and not (is_number(top[0]) and top[-1])
    if rows == width and _are_entries(top) and not may_be_names:
        _refuse_numeric_corner(cells, top, side)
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
    return 4 * sum(map(is_number, cells)) > 3 * len(cells)


def _refuse_numeric_corner(cells: Cells, top: list[str], side: list[str]) -> None:
    numbered = len(set(top[1:])) == len(top) - 1 > 2 and all(map(str.isdigit, top))
    if numbered and top == side and set(cells.row(1)[1:]) <= {"0", "1"}:
        raise InputError(
            f"line {cells.lines[0]} may hold node numbers or entries. Empty its first cell if they "
            "are node numbers, and otherwise put node names above and before the matrix."
        )


def _with_row_names(cells: Cells, column_names: list[str] | None) -> MatrixTable:
    row_names = [name or "" for name in cells.columns[0].tolist()]
    return MatrixTable(replace(cells, columns=cells.columns[1:]), column_names, row_names)
