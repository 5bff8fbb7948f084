"""Stores results in a folder: one Parquet file for each point, with one row for each series.

Files are never changed. A writer adds a file under a fresh name, then removes the files that it
has taken over; a reader takes the longest copy of each series. So processes can share a folder,
and folders merge by copying. A file's name ends in a hash of its bytes, which shows up any damage.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Int

from mcbench.engine.tally import Histogram, Tally
from mcbench.errors import InputError
from mcbench.files.writing import expanded, replacing, writing
from mcbench.graphs.graph import Graph
from mcbench.results.series import Record

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # version 1 lacks only the column of float64 rows, and reads as it is
_REMEDY = (
    "What was stored before is intact. Put that right or choose another `out`, and run the "
    "command again."
)


def _arrays(**parts: pa.DataType) -> pa.DataType:
    """Return the Arrow type of a column that holds named arrays, each with these parts."""
    return pa.list_(pa.struct({"name": pa.string()} | {k: pa.list_(v) for k, v in parts.items()}))


SCHEMA = pa.schema(
    {
        "format_version": pa.int32(),
        "study": pa.string(),
        "config": pa.string(),  # JSON, as are the next two
        "key": pa.string(),
        "info": pa.string(),
        "trials": pa.int64(),
        "seconds": pa.float64(),
        "compile_seconds": pa.float64(),
        "histograms": _arrays(bins=pa.int64(), counts=pa.int64()),
        "sums": _arrays(shape=pa.int64(), values=pa.float64()),
        "integer_rows": _arrays(shape=pa.int64(), values=pa.int32()),
        "real_rows": _arrays(shape=pa.int64(), values=pa.float32()),
        "double_rows": _arrays(shape=pa.int64(), values=pa.float64()),
    }
)


class Store:
    """Reads and writes the folder `out`: its points' series, its graphs and its attacked sets."""

    def __init__(self, out: str | os.PathLike[str]) -> None:
        """Check that `out` can name a folder, and keep its path."""
        if not isinstance(out, str | os.PathLike) or out == "":
            raise InputError(f"out is {out!r}; give the name of a folder.")
        self.folder = expanded(out)
        self._taken_over: dict[str, list[Path]] = {}

    def require_writable(self) -> None:
        """Raise an `InputError` now if the folder cannot be written, before any work is lost.

        Nothing is left behind.
        """
        with writing(self.folder, _REMEDY):
            points = self.folder.absolute() / "points"
            nearest = next(path for path in (points, *points.parents) if path.exists())
            with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
                file.write(b"0")

    def read(self, point: str = "*", rows: bool = True) -> list[Record]:
        """Read the series of one point, or of all; of two copies, the one with more trials.

        A damaged file is named and passed over. Without `rows`, the kept rows of integers, which
        are most of a file, are left out.
        """
        return self._read(point, rows)[0]

    def resume(self, point: str) -> list[Record]:
        """Return the stored series of a point, for a run that continues them.

        The next `write` must hold it all, and replaces it.
        """
        series, self._taken_over[point] = self._read(point, rows=True)
        return series

    def write(self, series: list[Record]) -> None:
        """Store the series of one point."""
        point = series[0].point
        content = _parquet(pa.Table.from_pylist([_encode(record) for record in series], SCHEMA))
        path = self.folder / "points" / f"{point}-{_checksum(content)}.parquet"
        _write(content, path)
        for old in set(self._taken_over.get(point, [])) - {path}:
            with suppress(OSError):  # gone, or another user's: a shorter copy does no harm
                old.unlink()
        self._taken_over[point] = [path]

    def write_graph(self, graph: Graph) -> None:
        """Keep a graph with its node names, so that results need no other file."""
        path = self._graph_path(graph.fingerprint)
        if not path.exists():
            matrix = graph.adjacency
            neighbours = pa.ListArray.from_arrays(matrix.indptr, matrix.indices.astype(np.int32))
            names = np.arange(graph.nodes) if graph.names is None else list(map(str, graph.names))
            _write(_parquet(pa.table({"node": names, "neighbours": neighbours})), path)

    def read_graph(self, fingerprint: str) -> Graph | None:
        """Return the stored graph with this fingerprint, or None if there is none."""
        path = self._graph_path(fingerprint)
        with _reading(path):
            table = _table(path.read_bytes())
            neighbours = table["neighbours"].combine_chunks()
            pairs = np.stack([neighbours.value_parent_indices(), neighbours.flatten()], axis=1)
            names = table["node"].to_pylist() if pa.types.is_string(table["node"].type) else None
            return Graph.from_pairs(len(table), pairs, names)
        return None

    def write_attacked(self, point: str, sets: Int[np.ndarray, "instances sets size"]) -> None:
        """Keep the attacked positions of each instance, padded with −1."""
        path = self.folder / "attacks" / f"{point}.parquet"
        if not path.exists():
            _write(_parquet(pa.table({"attacked": sets.tolist()})), path)

    def read_attacked(self, point: str) -> Int[np.ndarray, "instances sets size"] | None:
        """Return the attacked positions of a point's instances, or None if none are stored."""
        with _reading(path := self.folder / "attacks" / f"{point}.parquet"):
            return np.array(_table(path.read_bytes())["attacked"].to_pylist(), np.int32)
        return None

    def _graph_path(self, fingerprint: str) -> Path:
        """Return the file of the graph with this fingerprint."""
        return self.folder / "graphs" / f"{fingerprint}.parquet"

    def _read(self, point: str, rows: bool) -> tuple[list[Record], list[Path]]:
        """Read the series of the points that match `point`; return them with their files.

        Of several copies of a series, the one with the most trials counts.
        """
        columns = [name for name in SCHEMA.names if rows or name != "integer_rows"]
        read: dict[Path, list[Record] | None] = {}
        # A writer may replace a file between our listing and reading: list until nothing is new.
        while new := sorted(set(self.folder.glob(f"points/{point}-*.parquet")) - set(read)):
            vanished = False
            for path in new:
                read[path] = None if path.name.startswith(".") else _read_point(path, columns)
                vanished |= not path.exists()
            if not vanished:
                break
        readable = {path: series for path, series in read.items() if series is not None}
        return longest(copy for series in readable.values() for copy in series), list(readable)


def longest(copies: Iterable[Record]) -> list[Record]:
    """Keep, of each series, the copy with the most trials."""
    best: dict[str, Record] = {}
    for series in copies:
        if series.name not in best or series.tally.trials > best[series.name].tally.trials:
            best[series.name] = series
    return list(best.values())


def _checksum(content: bytes) -> str:
    """Return the hash of a file's bytes, with which its name ends."""
    return hashlib.sha256(content).hexdigest()[:12]


def _parquet(table: pa.Table) -> bytes:
    """Return the bytes of a table's Parquet file."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def _table(content: bytes, columns: list[str] | None = None) -> pa.Table:
    """Read some columns, or all, from the bytes of a Parquet file."""
    with pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True) as file:
        return file.read(columns, use_threads=False)


def _write(content: bytes, path: Path) -> None:
    """Write a file whole or not at all, and turn a failure into an `InputError`."""
    with writing(path.parent, _REMEDY), replacing(path) as file:
        file.write(content)


def _read_point(path: Path, columns: list[str]) -> list[Record] | None:
    """Return the series in one point's file, or None if it is gone or cannot be read."""
    with _reading(path):
        content = path.read_bytes()
        # Parquet's own checksums leave out its headers and footer.
        if _checksum(content) not in path.name:
            raise ValueError("its bytes do not match the hash in its name")
        table = _table(content, columns)
        if (version := max(table["format_version"].to_pylist())) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade mcbench to read it.")
        return [_decode(table, row) for row in range(len(table))]
    return None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Give a context in which a file that cannot be read is reported and skipped."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        pass
    except PermissionError:
        log.warning("%s was left out: you have no permission to read it.", path)
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        cause = str(error).strip().partition("\n")[0]
        log.warning(
            "%s is damaged and was left out (%s). Delete it, and run its point again.", path, cause
        )


def _encode(series: Record) -> dict:
    """Return a series as one row of `SCHEMA`."""

    def entries(arrays: dict[str, np.ndarray], codes: str) -> list[dict]:
        """Return the name, shape and values of each array whose NumPy type is among `codes`."""
        return [
            {"name": name, "shape": array.shape, "values": array.ravel()}
            for name, array in arrays.items()
            if array.dtype.char in codes
        ]

    tally = series.tally
    return {
        "format_version": FORMAT_VERSION,
        "study": series.study,
        **{name: json.dumps(getattr(series, name)) for name in ("config", "key", "info")},
        **{name: getattr(tally, name) for name in ("trials", "seconds", "compile_seconds")},
        "histograms": [{"name": name, **h._asdict()} for name, h in tally.histograms.items()],
        "sums": entries(tally.sums, "fd"),
        "integer_rows": entries(tally.rows, np.typecodes["AllInteger"]),
        "real_rows": entries(tally.rows, "f"),
        "double_rows": entries(tally.rows, "d"),
    }


def _decode(table: pa.Table, row: int) -> Record:
    """Return the series in one row of a point's table."""

    def entries(column: str, *parts: str) -> dict[str, list[np.ndarray]]:
        """Read these parts of each named entry in one column of the row."""
        cell = table[column][row].values if column in table.column_names else []
        # Copies: Arrow's buffers are up to twice as large as what they hold.
        return {e["name"].as_py(): [np.array(e[part].values) for part in parts] for e in cell}

    def arrays(column: str) -> dict[str, np.ndarray]:
        """Read the named arrays in one column of the row, in their shapes."""
        return {
            n: values.reshape(shape)
            for n, (values, shape) in entries(column, "values", "shape").items()
        }

    def cells(*columns: str) -> list:
        """Read the row's plain values in these columns."""
        return [table[column][row].as_py() for column in columns]

    trials, seconds, compile_seconds = cells("trials", "seconds", "compile_seconds")
    histograms = {n: Histogram(*h) for n, h in entries("histograms", "bins", "counts").items()}
    rows = arrays("integer_rows") | arrays("real_rows") | arrays("double_rows")
    config, key, info = map(json.loads, cells("config", "key", "info"))
    tally = Tally(trials, seconds, compile_seconds, histograms, arrays("sums"), rows)
    return Record(cells("study")[0], config, key, info, tally)
