"""A pilot is a few null trials that set a statistic's bins and bring the compiling forward."""

from collections.abc import Callable, Sequence

from mcbench.engine.passes import Pass
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.engine.tally import Tally

PILOT_TRIALS = 32
SLOW_SECONDS = 0.5  # for the first trials
_FIRST_TRIALS = 8


def run_pilot(
    runner: Runner,
    passes: Sequence[Pass],
    seed: int,
    if_slow: Callable[[float], None] = lambda rate: None,
) -> Tally:
    """Run a few trials that show a statistic's scale and speed, and return their tally.

    Every row is kept, for `Binning.fit`. If the pilot itself will keep the user waiting, `if_slow`
    is told early how many trials run in a second.
    """
    key = noise_key(seed, "pilot")
    first = runner.run(passes, key, range(_FIRST_TRIALS), keep=PILOT_TRIALS)
    if first.seconds > SLOW_SECONDS:
        if_slow(first.trials / first.seconds)
    return first.then(runner.run(passes, key, range(_FIRST_TRIALS, PILOT_TRIALS), PILOT_TRIALS))
