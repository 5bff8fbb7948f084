"""Seconds and peak memory to read large tables and graphs.

python benchmarks/reading.py [--scale 0.01]

Each file is read in a new process, just after it was written. The imports are not timed.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import common
import numpy as np
import pyarrow as pa
from pyarrow import csv

from mcbench import read_graph
from mcbench.files.graphs import read_graph_file
from mcbench.files.tables.readings import read_table

UNQUOTED = csv.WriteOptions(quoting_style="none")


def write_table(path, rows, sensors=1000):
    values = np.random.default_rng(0).normal(50, 10, (sensors, rows)).round(3)
    times = np.datetime64("2025-01-01T00:00:00") + 60 * np.arange(rows)
    names = ["time", *(f"s{sensor}" for sensor in range(sensors))]
    csv.write_csv(pa.table([times, *values], names), path, UNQUOTED)


def write_edges(path, nodes, prefix):
    names = pa.array([f"{prefix}{node}" for node in range(nodes)])
    ends = np.random.default_rng(0).integers(nodes, size=(2, 5 * nodes))
    csv.write_csv(pa.table([names.take(end) for end in ends], ["source", "target"]), path, UNQUOTED)


def timed(read, path):
    """The seconds that the reading takes, and the process's peak memory in GB."""
    start = time.perf_counter()
    read(path)
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the rows and the nodes")
    scale = parser.parse_args().scale
    rows, nodes = round(100_000 * scale), round(1_000_000 * scale)
    graph = f"{nodes:,} nodes, {5 * nodes:,} edges"
    cases = [
        (f"1,000 sensors, {rows:,} rows", (write_table, rows), [read_table]),
        ("1,000 sensors, 1 row", (write_table, 1), [read_table]),
        (f"{graph}, numbers", (write_edges, nodes, ""), [read_graph_file, read_graph]),
        (f"{graph}, words", (write_edges, nodes, "bus"), [read_graph_file]),
    ]
    common.print_header("CSV file", "MB", "Read by", "Seconds", "GB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file.csv")
        for case, (write, *sizes), readers in cases:
            in_new_process(write, path, *sizes)  # a child inherits the peak memory of this process
            for read in readers:
                measured = in_new_process(timed, read, path)
                common.print_row(case, path.stat().st_size / 1e6, read.__name__, *measured)


if __name__ == "__main__":
    main()
