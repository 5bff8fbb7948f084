"""Declares and checks the settings of `mcbench report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from mcbench.errors import InputError, require_between
from mcbench.reports.widths import WIDTHS, inches
from mcbench.settings import Option, false_alarm_rates, setting


@dataclass(kw_only=True)
class ReportSettings:
    """Holds the settings that say where a report goes and how it shows the results.

    Once checked, it also has `pfas`, the false-alarm rates as a list, and `inches`, the width of
    the figures as a number. Each is None if it was not given.
    """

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
    pd: float | None = setting(
        None,
        "the P_d whose needed strength is reported; by default the runs' `needed`, or 0.9",
        option=Option("0.9"),
    )
    baseline: str | None = setting(
        None,
        "the detector that the others are compared with; by default exact, if it was run",
        option=Option("DETECTOR"),
    )
    figure_width: str | float | None = setting(
        None,
        f"column ({WIDTHS['column']} inches), double ({WIDTHS['double']}) or a "
        "number of inches; by default column for one panel and double for more",
        option=Option("column"),
    )
    db: bool = setting(False, "true gives the strengths in decibels")
    theory: bool | None = setting(
        None,
        "true draws the thesis's theory; by default only for +experiment=thesis",
        option=Option("false"),
    )

    def __post_init__(self) -> None:
        """Check each setting, and work out the false-alarm rates and the figures' width."""
        self.pfas = None if self.pfa is None else false_alarm_rates(self.pfa)
        self.pd = None if self.pd is None else require_between("pd", self.pd, 0, 1)
        self.inches = None if self.figure_width is None else inches(self.figure_width)
        for name in "db", "theory":
            if (value := getattr(self, name)) not in (True, False, None):
                raise InputError(f"{name} is {value!r}; give true or false.")
