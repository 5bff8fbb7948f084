"""Refuses a graph or matrix file that is too large, before it is loaded."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from mcbench.errors import InputError
from mcbench.files.tables.access import parsing
from mcbench.files.tables.cells import PARQUET, WORKBOOKS

MAX_EDGES = 20_000_000
MAX_ENTRIES = 2 * MAX_EDGES  # of a sparse matrix, which holds an edge twice
MAX_MATRIX_ROWS = 20_000  # 3.2 GB when dense
MAX_PARSED_BYTES = 300 * 10**6  # of formats whose every item becomes a Python object


def require_at_most(count: int, limit: int, things: str) -> None:
    """Refuse a file that has more of some things than the limit allows."""
    if count > limit:
        raise InputError(f"it has {count:,} {things}. Give a file with at most {limit:,}.")


def require_parsable_size(path: Path) -> None:
    """Refuse a file that is too large to be parsed into Python objects."""
    if (size := path.stat().st_size) > MAX_PARSED_BYTES:
        raise InputError(
            f"it has {size / 1e6:,.0f} MB, and the limit for this format is "
            f"{MAX_PARSED_BYTES / 1e6:,.0f} MB. Save the graph as an edge list."
        )


def require_table_size(path: Path) -> None:
    """Refuse a table with more rows than an edge list may have. Workbooks have their own limit."""
    if path.suffix.lower() in PARQUET:
        _require_few_rows(path)
    elif path.suffix.lower() not in WORKBOOKS:
        _require_few_lines(path)


def _require_few_rows(path: Path) -> None:
    """Refuse a Parquet file whose footer counts too many rows, or too many values in a column."""
    with parsing("Parquet"):
        footer = pq.read_metadata(path)
    require_at_most(footer.num_rows, MAX_EDGES, "rows")
    groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    for column in range(footer.num_columns):
        values = sum(group.column(column).num_values for group in groups)
        require_at_most(values, MAX_ENTRIES, "values in one column")


def _require_few_lines(path: Path) -> None:
    """Refuse a text with more lines than an edge list may have, without holding it."""
    limit = MAX_EDGES + 1000  # with room for titles and comments
    line_ends = np.zeros(2, int)
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            codes = np.frombuffer(block, np.uint8)
            line_ends += [np.count_nonzero(codes == end) for end in b"\n\r"]
            if line_ends.max() > limit:
                raise InputError(
                    f"it has more than {MAX_EDGES:,} lines. Give a graph of at most as many edges."
                )
