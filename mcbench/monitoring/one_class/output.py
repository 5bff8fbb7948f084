"""Names the files that `novelty` writes, and reserves their folder so that no other is lost."""

import os
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from mcbench.files.writing import reserved
from mcbench.reports.folder import reserved_page

DETECTOR, SCORES, CRITERIA = "detector.npz", "scores.parquet", "criteria.parquet"
PREDICTIONS_CSV, PREDICTIONS_PARQUET = PREDICTIONS = "predictions.csv", "predictions.parquet"
TITLE_START = "Novelty detect"  # of the pages of both kinds of study


def reserved_study(
    out: str | os.PathLike[str] | None, names: Collection[str]
) -> AbstractContextManager[Path | None]:
    """Give a scratch folder for a page and the named files, which then move to `out`.

    Give None if there is no `out`. A user's file that is in the way is refused before the work.
    """
    if out is None:
        return nullcontext()
    unlinked = [DETECTOR, SCORES, CRITERIA, *PREDICTIONS]
    return reserved_page(out, "novelty", TITLE_START, names, unlinked)


def reserved_predictions(out: Path) -> AbstractContextManager[Path]:
    """Give a scratch folder for predictions, which then replace the earlier ones in `out`."""
    return reserved(out, PREDICTIONS, ledger_name=".mcbench-novelty")
