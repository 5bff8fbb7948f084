"""Reads stored results back as a table."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from mcbench.errors import public
from mcbench.results.loading import stored_records
from mcbench.settings import false_alarm_rates
from mcbench.studies.registry import STUDIES


@public
def load(out: str | PathLike[str], pfa: float | Sequence[float] | None = None) -> pd.DataFrame:
    """Return all results in a folder as one table. No trial is run.

    Args:
        out: The `out` folder of one or more runs, of any study.
        pfa: False-alarm rates at which to evaluate the results, in place of those of the runs.

    Returns:
        The rows that the runs returned: for `run`, one for each point, detector, strength and P_fa.
        The column `study` tells the studies apart, and `superseded` marks the results that a
        later run has replaced, as after an edit to your own code.

    Example:
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="energy", snr=2, trials=1000, out=out)
        ...     table = mcbench.load(out, pfa=[0.05, 0.1])
        >>> table[["detector", "snr", "pfa", "trials"]]
          detector  snr   pfa  trials
        0   energy  2.0  0.05    1000
        1   energy  2.0  0.10    1000
    """
    pfas = None if pfa is None else false_alarm_rates(pfa)
    records = stored_records(out, rows=False)
    own_series = ((study, study.own_series(records)) for study in STUDIES.values())
    tables = [study.table(series, pfas) for study, series in own_series if series]
    return pd.concat(tables, ignore_index=True)
