"""A few null trials of their own, which set a statistic's bins and bring the compiling forward."""

from collections.abc import Sequence

from mcbench.engine.passes import Pass
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.tally import Tally

PILOT_TRIALS = 32


def run_pilot(runner: Runner, passes: Sequence[Pass], seed: int) -> Tally:
    """Every trial's row is kept, for `Binning.fit`."""
    return runner.run(passes, noise_key(seed, "pilot"), range(PILOT_TRIALS), keep=PILOT_TRIALS)
