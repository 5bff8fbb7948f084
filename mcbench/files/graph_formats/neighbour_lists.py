"""The Parquet files in which mcbench keeps graphs: each node's name and its neighbours."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import RawGraph, require_distinct
from mcbench.files.tables.access import parsing
from mcbench.graphs.graph import require_size


def read_neighbour_lists(path: Path) -> RawGraph | None:
    """Give None for any other Parquet file."""
    with parsing("Parquet"):
        schema = pq.read_schema(path)
        if schema.names != ["node", "neighbours"] or not pa.types.is_list(schema.types[1]):
            return None
        require_size(pq.read_metadata(path).num_rows)
        table = pq.ParquetFile(path).read()
        neighbours = table["neighbours"].combine_chunks()
    names = [str(name) for name in table["node"].to_pylist()]
    unnamed = pa.types.is_integer(schema.types[0])
    pairs = np.stack([neighbours.value_parent_indices(), neighbours.flatten()], axis=1)
    if (
        pairs.dtype.kind != "i"
        or ((pairs < 0) | (pairs >= len(names))).any()
        or (unnamed and names != list(map(str, range(len(names)))))
        or not np.array_equal(*np.sort([pairs @ [len(names), 1], pairs @ [1, len(names)]]))
    ):
        raise InputError(
            "its lists of neighbours are not as mcbench writes them. Give one edge in each row."
        )
    require_distinct(names)
    once = pairs[pairs[:, 0] <= pairs[:, 1]]
    return RawGraph("mcbench's lists of neighbours", len(names), once, None if unnamed else names)
