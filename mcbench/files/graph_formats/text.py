"""Reads the text of a graph file, whole or only its first lines."""

from pathlib import Path

from mcbench.errors import InputError
from mcbench.files.graph_formats.limits import require_parsable_size
from mcbench.files.tables.access import NOT_UTF8
from mcbench.files.tables.cells import PARQUET, WORKBOOKS
from mcbench.files.tables.delimited import marked_bytes, open_text


def read_text(path: Path) -> str:
    """Return a file's text. Bytes that are not UTF-8 are marked, as they matter only in names."""
    require_parsable_size(path)
    with open_text(path) as stream:
        text = marked_bytes(stream.read())
    if "\0" in text:
        raise InputError(f"it {NOT_UTF8}")
    return text


def opening_lines(path: Path) -> list[str]:
    """Return a table's first lines that are not blank. Parquet files and workbooks have none."""
    if path.suffix.lower() in (*PARQUET, *WORKBOOKS):
        return []
    with open_text(path) as stream:
        return list(filter(None, map(str.strip, stream.read(1 << 16).split("\n"))))
