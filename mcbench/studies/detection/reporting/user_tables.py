"""Tables for a caller, whose labels are those that `mcbench.load` gives."""

import pandas as pd

from mcbench.results.selection import UNSET
from mcbench.studies.detection.reporting.pooling import PooledResults

_SPELLED = {UNSET: None, "true": True, "false": False}


def labels_of(sweep: PooledResults, rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The rows' settings, seed, detector and options, followed by these columns."""

    def typed(keys: list[str]) -> pd.DataFrame:
        values = {key: [_SPELLED.get(value, value) for value in rows[key]] for key in keys}
        return pd.DataFrame(values, rows.index)

    parts = typed(sweep.settings), rows.seed, rows.name.rename("detector"), typed(sweep.options)
    return pd.concat([*parts, rows[columns]], axis=1).reset_index(drop=True)
