"""What a caller says about a table goes before all that the reader would infer."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    """These options set parts of a table's layout. `read_table` describes them."""

    time: Sequence[str]
    missing: Collection[str]  # in lower case
    text: Collection[str]
    signals: Collection[object]
    header: bool | None
    day_first: bool | None
    day_counts: bool | None
    matrix: bool
