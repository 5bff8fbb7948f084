"""Lists the studies whose results `load`, `report` and `plot.curve` read."""

from collections.abc import Collection

import pandas as pd

from mcbench.results.frames import rows_of_study
from mcbench.results.loading import stored_records
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.delay.study import DELAY
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.study import Results, Study

STUDIES: dict[str, Study] = {study.name: study for study in (DETECTION, BYZANTINE, DELAY)}


def study_meant(source: Results, words: Collection[str | None]) -> Study:
    """Return the study whose results a caller means, from the labels and measures that it names.

    Of the studies that the source holds, it is the first of those that know the most of the words.
    """
    if isinstance(source, pd.DataFrame):
        held = [study for study in STUDIES.values() if len(rows_of_study(source, study.schema))]
    else:
        names = {record.study for record in stored_records(source, rows=False)}
        held = [study for study in STUDIES.values() if study.name in names]
    return max(held, key=lambda study: len(study.schema.columns & set(words)), default=DETECTION)
