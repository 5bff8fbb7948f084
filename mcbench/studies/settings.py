"""Declares the settings that every study on the engine takes."""

from dataclasses import dataclass
from os import PathLike

from mcbench.errors import require_choice, require_whole
from mcbench.settings import DEVICES, setting

MAX_TRIALS = 10**15
THE_RUN = "The run"


@dataclass(kw_only=True)
class StudySettings:
    """Holds how many trials run, from which seed, on which device and into which folder."""

    trials: int = setting(10_000, "for the null and for each strength", heading=THE_RUN)
    seed: int = setting(0, "draws the problem and the noise", heading=THE_RUN)
    device: str = setting("auto", "or cpu, gpu", heading=THE_RUN)
    batch: int | None = setting(
        None, "blocks of trials that a device works on at once", heading=THE_RUN
    )
    out: str | PathLike[str] | None = setting(
        None,
        "the folder in which results are stored, and from which they are resumed",
        heading=THE_RUN,
        is_path=True,
    )

    def __post_init__(self) -> None:
        """Refuse a bad number of trials, seed, device or batch."""
        self.trials = require_whole("trials", self.trials, 1, MAX_TRIALS)
        self.seed = require_whole("seed", self.seed, 0, 2**63 - 1)
        require_choice("device", self.device, DEVICES)
        if self.batch is not None:
            self.batch = require_whole("batch", self.batch, 1, 1024)
