"""Reads the records in a folder of results, in a fixed order."""

import math
from os import PathLike

from mcbench.errors import InputError
from mcbench.results.series import Record
from mcbench.results.store import Store


def stored_records(out: str | PathLike[str], point: str = "*", rows: bool = True) -> list[Record]:
    """Return a folder's records in the order of their settings, and raise if it has none.

    `point` picks one point. Without `rows`, the kept rows of integers are left out.
    """
    if not isinstance(point, str):
        raise InputError(f"point is {point!r}; take one from the column of `load`.")
    records = Store(out).read(point, rows)
    if not records:
        if point != "*":
            raise InputError(f"{out} has no point {point!r}; take one from the column of `load`.")
        raise InputError(f"There are no results in {out}; give the `out` folder of a run.")
    return sorted(records, key=_order)


def _order(record: Record) -> list[tuple[float, str]]:
    """Return the key that sorts records by their settings, whatever types those have."""
    config = [value for name, value in record.config.items() if not name.endswith("_hash")]
    values = [record.study, record.info.get("graph"), *config, record.point, *record.key.values()]
    return [(v, "") if isinstance(v, int | float) else (-math.inf, str(v)) for v in values]
