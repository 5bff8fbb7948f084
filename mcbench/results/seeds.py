"""Takes the mean of an estimate over seeds, with its 95% interval."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from scipy import special

from mcbench.results.metrics import Estimate


def mean_of_seeds(seeds: Estimate, groups: Int[np.ndarray, " seeds"]) -> Estimate:
    """Return the mean in each group 0, 1, …, of the seeds in it that have a value.

    The interval is Student's over the seeds. A few seeds may agree by chance, so it is never
    narrower than their own intervals make it. That leaves one seed its own interval.
    """
    known = ~np.isnan(seeds.value)

    def total(values: np.ndarray) -> np.ndarray:
        """Add up the values within each group, over the seeds that have a value."""
        return np.bincount(groups, np.where(known, values, 0))

    with np.errstate(invalid="ignore", divide="ignore"):
        count = total(np.ones(len(groups)))
        mean = total(seeds.value) / count
        variance = total((seeds.value - mean[groups]) ** 2) / (count - 1)
        between = special.stdtrit(count - 1, 0.975) * np.sqrt(variance / count)
        down, up = (np.sqrt(total((end - seeds.value) ** 2)) / count for end in seeds[1:])
    return Estimate(mean, mean - np.fmax(between, down), mean + np.fmax(between, up))


def mean_of_rates(seeds: Sequence[Estimate]) -> Estimate:
    """Return the mean of the seeds' curves, which have one shape and lie between 0 and 1.

    It is empty where any seed's rate is only bounded, since the others would give a biased mean.
    """
    points = np.tile(np.arange(len(seeds[0].value)), len(seeds))
    mean = np.clip(mean_of_seeds(Estimate(*np.hstack(seeds)), points), 0, 1)
    is_open = np.any([np.isnan(seed.value) & ~np.isnan(seed.low) for seed in seeds], axis=0)
    return Estimate(*np.where(is_open, np.nan, mean))
