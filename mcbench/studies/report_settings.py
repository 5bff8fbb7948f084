"""The settings of `mcbench report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from mcbench.settings import Option, setting


@dataclass
class ReportSettings:
    pfa: float | Sequence[float] | None = setting(
        None,
        "false-alarm rates, in place of those that the runs asked for",
        heading="Keys",
        option=Option("0.01,0.001"),
    )
    to: str | PathLike[str] | None = setting(
        None,
        "where to write, in place of the folder `report` among the results",
        is_path=True,
        option=Option("FOLDER"),
    )
