"""Declares `mcbench run` as a study."""

from collections.abc import Sequence
from typing import Any

from mcbench.studies.detection.evaluation import evaluate
from mcbench.studies.detection.measures import SCHEMA
from mcbench.studies.detection.series import Info, Key, Series
from mcbench.studies.study import Study


def _axes(series: Sequence[Series]) -> dict[str, Any]:
    """Note whether the runs gave their strengths as ONR or SNR, for the plots of their table."""
    return {"axes": sorted({each.info.axis for each in series if each.info.axis})}


DETECTION = Study(
    schema=SCHEMA,
    key=Key,
    info=Info,
    evaluate=evaluate,
    figures="mcbench.studies.detection.reporting.report",
    notes=_axes,
)
