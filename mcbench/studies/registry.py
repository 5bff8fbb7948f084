"""The studies whose results `load` and `report` read."""

from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.study import Study

STUDIES: tuple[Study, ...] = (DETECTION, BYZANTINE)
