"""Check that a user's detector still gives the answers that are stored under its name.

Its fingerprint cannot see a file or a variable of the environment that it reads while it runs. So
the kept trials are run again before their counts are used.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from jaxtyping import Float

from mcbench.engine.passes import Pass
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.own.agreement import reproduces
from mcbench.studies.detection.series import Series

# A slow detector replays only as many trials as take so long, or this share of its stored time.
_SECONDS, _SHARE = 5.0, 0.1
_FEWEST_TRIALS = 32  # of each series


def still_holds(
    stored: Sequence[Series], runner: Runner, passes_of: Callable[[Series], list[Pass]]
) -> bool:
    """Return whether the detector reproduces the statistics and named nodes of these series."""
    seconds = max(_SECONDS, _SHARE * sum(series.tally.seconds for series in stored)) / len(stored)
    return all(_replays(series, runner, passes_of(series), seconds) for series in stored)


def _replays(series: Series, runner: Runner, passes: list[Pass], seconds: float) -> bool:
    tally, key = series.tally, noise_key(series.config["seed"], series.key.hypothesis)
    affordable = max(seconds * tally.trials / tally.seconds, _FEWEST_TRIALS)
    trials = int(min(len(tally.rows["statistic"]), affordable))

    @cache
    def replay(attempt: int) -> dict[str, np.ndarray]:
        return runner.run(passes, key, range(trials), keep=trials).rows

    def agrees(read: Callable[[dict[str, np.ndarray]], np.ndarray]) -> bool:
        attempts = iter(range(2))
        return reproduces(read(tally.rows)[:trials], lambda: read(replay(next(attempts))))

    return agrees(lambda rows: rows["statistic"]) and agrees(_named_as_a_number)


def _named_as_a_number(rows: dict[str, np.ndarray]) -> Float[np.ndarray, " trials"]:
    """Return a number for each trial that changes with the nodes that it names."""
    if (members := rows.get("members")) is None:
        return np.zeros(len(rows["statistic"]))
    frame = 1 + np.arange(members.shape[1])[:, None]
    return np.sin((members + 1) * np.sqrt(frame)).sum(axis=(1, 2))
