"""Declares `mcbench byzantine` as a study."""

from mcbench.studies.byzantine.evaluation import evaluate
from mcbench.studies.byzantine.measures import SCHEMA
from mcbench.studies.byzantine.series import ByzantineInfo, ByzantineKey
from mcbench.studies.study import Study

BYZANTINE = Study(
    schema=SCHEMA,
    key=ByzantineKey,
    info=ByzantineInfo,
    evaluate=evaluate,
    figures="mcbench.studies.byzantine.report",
)
