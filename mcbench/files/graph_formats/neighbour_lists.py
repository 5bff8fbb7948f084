"""Reads the Parquet files in which mcbench keeps graphs: each node's name and its neighbours."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcbench.errors import InputError
from mcbench.files.graph_formats.limits import require_table_size
from mcbench.files.graph_formats.raw_graph import RawGraph, require_distinct
from mcbench.files.tables.access import parsing


def holds_neighbour_lists(path: Path) -> bool:
    """Tell whether a Parquet file has the columns that mcbench writes for a graph."""
    with parsing("Parquet"):
        schema = pq.read_schema(path)
    return schema.names == ["node", "neighbours"] and pa.types.is_list(schema.types[1])


def read_neighbour_lists(path: Path) -> RawGraph:
    """Read a stored graph, and refuse lists that are not the mutual positions of its nodes."""
    require_table_size(path)
    with parsing("Parquet"):
        nodes, lists = (column.combine_chunks() for column in pq.ParquetFile(path).read().columns)
        pairs = np.stack([lists.value_parent_indices(), lists.flatten()], axis=1)
        # Codes of both directions; this fails on a neighbour that is no position of a node.
        codes = [np.ravel_multi_index(ends, [len(nodes)] * 2) for ends in (pairs.T, pairs.T[::-1])]
    names = None if np.array_equal(nodes, np.arange(len(nodes))) else list(map(str, nodes.tolist()))
    if not np.array_equal(*np.sort(codes)) or (names and pa.types.is_integer(nodes.type)):
        raise InputError(
            "its lists of neighbours are not as mcbench writes them. Give one edge in each row."
        )
    require_distinct(names or [])
    once = pairs[pairs[:, 0] <= pairs[:, 1]]
    return RawGraph("mcbench's lists of neighbours", len(nodes), once, names)
