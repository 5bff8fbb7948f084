"""Read stored results back as tables."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from mcbench.errors import public
from mcbench.results.loading import stored_records
from mcbench.settings import false_alarm_rates
from mcbench.studies.registry import STUDIES
from mcbench.studies.study import own_series


@public
def load(out: str | PathLike[str], pfa: float | Sequence[float] | None = None) -> pd.DataFrame:
    """The results in a folder: for `run`, one row for each point, detector, ONR and P_fa.

    `pfa` evaluates them at other false-alarm rates than were asked for; no trial is run.
    """
    pfas = None if pfa is None else false_alarm_rates(pfa)
    records = stored_records(out, rows=False)
    tables = [study.table(own, pfas) for study in STUDIES if (own := own_series(study, records))]
    return pd.concat(tables, ignore_index=True)
