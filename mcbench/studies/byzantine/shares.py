"""Groups a point's series into shares, each of which runs as one job on one draw of the noise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mcbench.engine.jobs import Job
from mcbench.engine.tally import Histogram, Tally
from mcbench.studies.byzantine import own
from mcbench.studies.byzantine.series import TESTS, ByzantineKey, Series
from mcbench.studies.byzantine.trial import TEST_BINS
from mcbench.studies.byzantine.weighting import WEIGHTING

JOB_SIGMAS, JOB_CELLS = 16, 64  # the most in one job, to bound its memory and a block's time


class Share(NamedTuple):
    """Stands for the series of some estimators, alphas and sigmas, with `done` trials each."""

    done: int
    estimators: tuple[ByzantineKey, ...]  # with None for alpha and sigma2
    alphas: tuple[Any, ...]  # None for the null
    sigmas: tuple[Any, ...]

    @property
    def keys(self) -> list[ByzantineKey]:
        """Return the key of each series in this group: one for each estimator, alpha and sigma2."""
        cells = list(product(self.alphas, self.sigmas))
        return [estimator.at(*cell) for estimator in self.estimators for cell in cells]


def shares(behind: dict[ByzantineKey, int]) -> Iterator[Share]:
    """Group the series that lack trials into a few shares, each of which runs as one job.

    `behind` gives the trials that each series has so far. A slow estimator runs cell by cell.
    """
    slow = {key for key in behind if key.code or key.kind in WEIGHTING}
    cells = _joined(
        (done, key.alpha, key.sigma2, key.at(None, None))
        for key, done in behind.items()
        if key not in slow
    )
    rows = _joined((done, names, alpha, sigma) for done, alpha, sigma, names in cells)
    grids = _joined((done, names, sigmas, alpha) for done, names, alpha, sigmas in rows)
    for done, names, all_sigmas, all_alphas in grids:
        for sigmas in _pieces(all_sigmas, JOB_SIGMAS):
            for alphas in _pieces(all_alphas, JOB_CELLS // len(sigmas)):
                yield Share(done, names, alphas, sigmas)
    for key, done in behind.items():
        if key in slow:
            yield Share(done, (key.at(None, None),), (key.alpha,), (key.sigma2,))


@dataclass
class RunningShare:
    """Holds a share's job, and splits what that tallies among the share's series."""

    share: Share
    series: dict[ByzantineKey, Series]
    job: Job

    def hand_out(self) -> None:
        """Move what the job has tallied since the last time into its series."""
        new, done = self.job.tally, self.share.done
        if new.trials == done:
            return
        for key, tally in self._split(new):
            # Ctrl-C may stop this halfway, and it is then called once more.
            if (series := self.series[key]).tally.trials == done:
                series.tally = series.tally.then(tally)
        self.share, self.job.tally = self.share._replace(done=new.trials), Tally(new.trials)

    def _split(self, new: Tally) -> Iterator[tuple[ByzantineKey, Tally]]:
        """Yield each series' part of a job's tally. Only a user's estimator keeps rows."""
        done, estimators, alphas, sigmas = self.share
        cells = list(product(alphas, sigmas))
        seconds = new.seconds / len(cells), new.compile_seconds / len(cells)
        common = Tally(new.trials - done, *seconds, rows=new.rows)
        for place, cell in enumerate(cells):
            sums: dict[str, dict] = defaultdict(dict)
            for label, values in new.sums.items():
                name, _, score = label.partition(".")
                sums[name][score] = np.asarray(values.flat[place])
            histograms = {test: _of_cell(counts, place) for test, counts in new.histograms.items()}
            for key in estimators:
                yield (
                    key.at(*cell),
                    replace(
                        common,
                        sums=sums[own.KIND if key.code else key.kind],
                        histograms=histograms if key.estimator == TESTS else {},
                    ),
                )


def _joined(rows: Iterable[tuple]) -> list[tuple]:
    """Join the rows that differ only in their last entry, which becomes a tuple."""
    groups = defaultdict(list)
    for *rest, last in rows:
        groups[tuple(rest)].append(last)
    return [(*rest, tuple(lasts)) for rest, lasts in groups.items()]


def _pieces(values: tuple, length: int) -> list[tuple]:
    """Cut values into consecutive pieces of at most this length."""
    return [values[start : start + length] for start in range(0, len(values), length)]


def _of_cell(histogram: Histogram, place: int) -> Histogram:
    """Cut out the part for one (alpha, sigma2) from a histogram that holds several in a row."""
    part = slice(*np.searchsorted(histogram.bins, [place * TEST_BINS, (place + 1) * TEST_BINS]))
    return Histogram(histogram.bins[part] - place * TEST_BINS, histogram.counts[part])
