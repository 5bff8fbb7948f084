"""The text of formats that are no tables."""

from __future__ import annotations

from pathlib import Path

from mcbench.errors import InputError
from mcbench.files.graph_formats.limits import require_parsable_size
from mcbench.files.tables.access import NOT_UTF8
from mcbench.files.tables.delimited import marked_bytes, open_text


def read_text(path: Path) -> str:
    """Mark bytes that are not UTF-8: they matter only if they end up in a node's name."""
    require_parsable_size(path)
    with open_text(path) as stream:
        text = marked_bytes(stream.read())
    if "\0" in text:
        raise InputError(f"it {NOT_UTF8}")
    return text
