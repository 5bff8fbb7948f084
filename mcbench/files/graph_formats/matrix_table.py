"""Finds and reads a square matrix in a table, with or without names above it and before it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcbench.errors import InputError
from mcbench.files.graph_formats.layout import MatrixLayout
from mcbench.files.graph_formats.limits import require_table_size
from mcbench.files.graph_formats.raw_graph import require_distinct
from mcbench.files.names import counts_up, match_names, plain_number
from mcbench.files.tables.binary import read_parquet
from mcbench.files.tables.cells import HEAD_ROWS, PARQUET, Cells, frame_cells, read_cells
from mcbench.files.tables.columns import as_text, flags
from mcbench.files.tables.numbers import NumberReader, is_number


def read_square_table(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """Read a table that must be a square matrix with a number in every cell, and its names."""
    if not (layout := find_matrix(read_cells_with_row_ids(path))):
        raise InputError("it is no square matrix. Give as many rows of numbers as columns.")
    return read_matrix(layout, blank_is_zero=False)


def read_cells_with_row_ids(path: Path) -> Cells:
    """Read a table's cells, with a Parquet index of numbers if these also head the columns."""
    require_table_size(path)
    if path.suffix.lower() not in PARQUET:
        return read_cells(path)
    frame = read_parquet(path)
    if len(frame) == frame.shape[1] and set(map(str, frame.index)) == set(map(str, frame.columns)):
        frame = frame.rename_axis("")
    cells = frame_cells(frame)
    if not len(cells):
        raise InputError("it holds no rows of data. Export it again, with its rows.")
    return replace(cells, columns=list(map(as_text, cells.columns)))[cells.filled() > 0]


def find_matrix(cells: Cells) -> MatrixLayout | None:
    """Find the layout in which a table, below any titles, is a square matrix. There may be none."""
    if cells.header is not None:
        return _under_header(cells.header, cells)
    if len(cells) > len(cells.columns) + HEAD_ROWS:
        return None
    filled = cells.filled()
    for row in range(min(HEAD_ROWS, len(cells))):
        layout = _from_first_row(cells[row:])
        first, *rest = cells.row(row)
        is_title = filled[row] < filled.max() and not (is_number(first) or all(rest))
        if layout or not is_title:
            return layout
    return None


def _from_first_row(cells: Cells) -> MatrixLayout | None:
    """Find, by its shape, the layout of a matrix whose header or entries begin in the first row."""
    columns = [column for column in cells.columns if column.null_count < len(column)]
    cells = replace(cells, columns=columns)
    top, rows, width = cells.row(0), len(cells), len(columns)
    # R and aligned text leave out the corner cell, so that their header ends with a blank.
    may_be_header = len(set(top)) == width and not (is_number(top[0]) and top[-1])
    if rows == width and _are_entries(top) and not may_be_header:
        return MatrixLayout(cells)
    if rows == width - 1 and not any(map(is_number, columns[0].drop_null().tolist())):
        return _with_row_names(cells, []) if _are_entries(top[1:]) else None
    gaps = np.diff(cells.lines)
    if rows == width + 1 > 2 and gaps[0] > gaps[1] and _are_entries(cells.row(1)):
        return MatrixLayout(cells[1:])  # an empty line sets a title apart, but not a header
    return _under_header(top if top[-1] else ["", *top[:-1]], cells[1:])


def _under_header(header: list[str], body: Cells) -> MatrixLayout | None:
    """Find the layout of a matrix below a header, whose first cell may stand above row names."""
    if not len(body) or not all(header[1:]):
        return None
    first_row = body.row(0)
    if len(body) == len(header) - 1:
        if first_row[0] in header[1:] or _are_entries([cell or "0" for cell in first_row[1:]]):
            return _with_row_names(body, header[1:])
    elif len(body) == len(set(header)) == len(header) and header[0] and _are_entries(first_row):
        # A first row of fractions above more fractions is a row too many, and no header.
        return None if all(map(_are_fractions, (header, first_row))) else MatrixLayout(body, header)
    return None


def _with_row_names(cells: Cells, header: list[str]) -> MatrixLayout:
    """Return the layout in which the first column of the cells names the rows."""
    row_names = cells.columns[0].fill_null("").tolist()
    return MatrixLayout(replace(cells, columns=cells.columns[1:]), header, row_names)


def _are_entries(row: list[str]) -> bool:
    """Tell whether over three quarters of a row's cells are numbers, or true or false.

    So a row with a stray word still counts as one of the matrix, and the word is reported later.
    """
    entries = sum(is_number(cell) or cell.lower() in ("true", "false") for cell in row)
    return entries > 0.75 * len(row)


def _are_fractions(row: list[str]) -> bool:
    """Tell whether a row holds only numbers, of which some are not whole."""
    return all(map(is_number, row)) and any(re.search("[.,]", plain_number(cell)) for cell in row)


def read_matrix(
    layout: MatrixLayout, blank_is_zero: bool = True
) -> tuple[np.ndarray, list[str] | None]:
    """Return the entries, with the rows in the order of the columns, and any names of the nodes."""
    values, names = read_entries(layout, blank_is_zero), layout.header or layout.row_names
    if not layout.header:
        _refuse_ids_in("first row", values)
    if not layout.row_names:
        _refuse_ids_in("first column", values.T)
    require_distinct(names)
    if layout.header and layout.row_names:
        values = rows_in_column_order(values, layout.row_names, layout.header)
    return values, names or None


def read_entries(layout: MatrixLayout, blank_is_zero: bool = True) -> np.ndarray:
    """Return a matrix's numbers in the file's order, and refuse a cell that is no number.

    A blank counts as 0 if `blank_is_zero` and the rows have names.
    """
    reader, columns = NumberReader(layout.body.separator), []
    for cells in layout.body.columns:
        values, _ = reader.convert(cells, layout.body.lines)
        if blank_is_zero and layout.row_names:
            values = np.where(flags(cells.is_null()), 0.0, values)
        if (missing := np.isnan(values)).any():
            cell = cells[missing.argmax()].as_py()
            raise InputError(
                f"line {layout.body.lines[missing.argmax()]} has "
                f"{repr(cell) if cell else 'a blank'} in the matrix. "
                "Write a number in every cell, and 0 for no link."
            )
        columns.append(values)
    reader.check()
    return np.stack(columns, axis=1)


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


def _refuse_ids_in(side: str, values: np.ndarray) -> None:
    """Refuse a matrix of 0 and ±1 below a first row of distinct whole numbers, which may be ids.

    `side` is what the message calls that row.
    """
    ids = values[0, 1:]
    like_ids = len(set(ids)) == len(ids) > 2 and not (ids % 1).any()
    if like_ids and np.isin(values[1:, 1:], (-1, 0, 1)).all():
        raise InputError(
            f"its {side} may hold node numbers or entries. Give an adjacency matrix with "
            "node names above and before it, and an empty cell in the corner."
        )
