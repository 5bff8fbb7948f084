"""Run one point: every estimator and both tests, at each alpha and sigma2.

Each of these has a series of its own, so any can be added later. Series that stand at the same
trial run as one job, which draws the noise once for all of them.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from mcbench.engine.binning import Binning
from mcbench.engine.jobs import Job, Progress
from mcbench.engine.random import generator
from mcbench.engine.runner import Runner
from mcbench.engine.tally import Histogram, Tally
from mcbench.ops.arrays import Operand
from mcbench.own.finding import reading_files_afresh
from mcbench.own.function import OwnFunction
from mcbench.results import metrics
from mcbench.settings import command
from mcbench.studies.byzantine import own, table
from mcbench.studies.byzantine.attackers import Attackers, variance
from mcbench.studies.byzantine.estimators import Mixture
from mcbench.studies.byzantine.problem import Problem
from mcbench.studies.byzantine.series import NULL, TESTS, Info, Key, Series
from mcbench.studies.byzantine.settings import Settings
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.byzantine.trial import TEST_BINS, CoarseBinning, Grid, NoiseLevels
from mcbench.studies.byzantine.weighting import WEIGHTING
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

JOB_SIGMAS, JOB_CELLS = 16, 64  # the most in one job, to bound its memory and a block's time
PILOT_TRIALS = 256


def run_point(settings: Settings, progress: Progress | None = None) -> pd.DataFrame:
    problem = Problem(settings)
    point = RunningPoint(BYZANTINE, problem.config, settings, progress)
    keys = _keys(problem)
    series = {key: point.series(key, Info()) for key in keys}
    began = time.time()
    for key, one in series.items():
        if key.code or key.built_in:
            one.info.last_run = began
    null = series[NULL]
    null.info.pfa = sorted({*null.info.pfa, *settings.pfas})
    null.info.labels = null.info.labels or problem.labels
    null.info.binnings = null.info.binnings or _binnings(problem)

    work = []
    behind = {key: s.tally.trials for key, s in series.items() if s.tally.trials < settings.trials}
    for share in _shares(behind):
        members = {key: series[key] for key in share.keys}
        estimator = keys[share.keys[0]]
        job = _job(problem, share, null.info.binnings, point.runner, estimator)
        bundle = _Bundle(share, members, job)
        work.append(Work(bundle.job, list(members.values()), bundle.hand_out))
    point.extend(work)

    result = table.table(list(series.values()), settings.pfas)
    _warn(result, null, settings.pfas)
    return result


byzantine = reading_files_afresh(command(Settings, run_point))


def _keys(problem: Problem) -> dict[Key, own.OwnEstimator | None]:
    """Of all series, each with the user's estimator if it is of one."""
    settings = problem.settings
    cells = list(product(settings.alphas, settings.sigmas))
    keys: dict[Key, own.OwnEstimator | None] = {NULL: None}
    for name, given in [(TESTS, TESTS), *settings.chosen]:
        if isinstance(given, OwnFunction):
            estimators = [own.OwnEstimator(given, problem, *cell) for cell in cells]
            params, code = tuple(sorted(given.params.items())), estimators[0].fingerprint()
            for one in estimators:
                key = Key(name, one.alpha, one.sigma2, params=params, code=code)
                keys[key._replace(answers=one.answers())] = one
        else:
            built_in = "" if given == name else given
            keys |= dict.fromkeys(Key(name, *cell, built_in) for cell in cells)
    return keys


class _Share(NamedTuple):
    """All the series of some estimators, alphas and sigmas, which have `done` trials each."""

    done: int
    estimators: tuple[Key, ...]  # with None for alpha and sigma2
    alphas: tuple[Any, ...]  # None for the null
    sigmas: tuple[Any, ...]

    @property
    def keys(self) -> list[Key]:
        return [
            one.at(*cell) for one in self.estimators for cell in product(self.alphas, self.sigmas)
        ]


def _shares(behind: dict[Key, int]) -> Iterator[_Share]:
    """Cover the series with as few shares as is simple; a slow estimator runs cell by cell."""
    slow = {key for key in behind if key.code or key.kind in WEIGHTING}
    cells = _grouped(
        (done, key.alpha, key.sigma2, key.at(None, None))
        for key, done in behind.items()
        if key not in slow
    )
    rows = _grouped((done, names, alpha, sigma) for done, alpha, sigma, names in cells)
    grids = _grouped((done, names, sigmas, alpha) for done, names, alpha, sigmas in rows)
    for done, names, all_sigmas, all_alphas in grids:
        for sigmas in _pieces(all_sigmas, JOB_SIGMAS):
            for alphas in _pieces(all_alphas, JOB_CELLS // len(sigmas)):
                yield _Share(done, names, alphas, sigmas)
    for key, done in behind.items():
        if key in slow:
            yield _Share(done, (key.at(None, None),), (key.alpha,), (key.sigma2,))


def _grouped(rows: Iterable[tuple]) -> list[tuple]:
    """Join the rows that differ only in their last entry, which becomes a tuple."""
    groups = defaultdict(list)
    for *rest, last in rows:
        groups[tuple(rest)].append(last)
    return [(*rest, tuple(lasts)) for rest, lasts in groups.items()]


def _pieces(values: tuple, length: int) -> list[tuple]:
    return [values[start : start + length] for start in range(0, len(values), length)]


@dataclass
class _Bundle:
    share: _Share
    series: dict[Key, Series]
    job: Job

    def hand_out(self) -> None:
        """Move what the job has tallied since the last time into its series."""
        new, (done, estimators, alphas, sigmas) = self.job.tally, self.share
        if new.trials == done:
            return
        cells = len(alphas) * len(sigmas)
        times = Tally(new.trials - done, new.seconds / cells, new.compile_seconds / cells)
        tallies = {}
        for cell, (alpha, sigma) in enumerate(product(alphas, sigmas)):
            sums: dict[str, dict] = defaultdict(dict)
            for label, values in new.sums.items():
                name, _, score = label.partition(".")
                sums[name][score] = np.asarray(values.flat[cell])
            histograms = {test: _of_cell(h, cell) for test, h in new.histograms.items()}
            for one in estimators:
                tallies[one.at(alpha, sigma)] = replace(
                    times,
                    sums=sums[own.KIND if one.code else one.kind],
                    histograms=histograms if one.estimator == TESTS else {},
                )
        for key, series in self.series.items():
            # Ctrl-C may stop this halfway, and it is then called once more.
            if series.tally.trials == done:
                series.tally = series.tally.then(tallies[key])
        self.share, self.job.tally = self.share._replace(done=new.trials), Tally(new.trials)


def _of_cell(histogram: Histogram, cell: int) -> Histogram:
    part = slice(*np.searchsorted(histogram.bins, [cell * TEST_BINS, (cell + 1) * TEST_BINS]))
    return Histogram(histogram.bins[part] - cell * TEST_BINS, histogram.counts[part])


def _job(
    problem: Problem,
    share: _Share,
    binnings: dict[str, list[float]],
    runner: Runner,
    estimator: own.OwnEstimator | None,
) -> Job:
    settings, attackers = problem.settings, problem.settings.attackers
    done, estimators, alphas, sigmas = share
    names = {one.kind for one in estimators if not one.code}
    noise, label = (
        "attack",
        f"{', '.join(one.estimator for one in estimators)} at alpha {alphas[0]}",
    )
    if alphas == (NULL.alpha,):
        attackers, alphas, sigmas = Attackers(1.0, ()), (0.0,), (1.0,)
        noise, label = "null", "no attack"
    both = np.array([[attackers.mixture(a, s) for s in sigmas] for a in alphas])
    mixture = Mixture(both[:, :, 0], both[:, :, 1])
    gain: Operand
    extra: Operand
    if settings.noise == "averaged":
        gain, extra = np.sqrt(variance(mixture, averaged=True)), np.zeros(both.shape[:2])
        background = Mixture(np.empty(0), np.empty(0))
    else:
        gain, extra = np.ones(both.shape[:2]), mixture.scales[..., 1] - 1
        background = Mixture(*both[0, 0, :, 2:])
    cells = NoiseLevels(gain, extra, variance(mixture, settings.variance == "paper"), mixture)
    basis, signal = problem.projected
    grid = Grid(
        basis=basis,
        signal=signal,
        background=jax.tree.map(np.float32, background),
        alphas=np.array(alphas, np.float32),
        cells=jax.tree.map(np.float32, cells),
        binnings={t: CoarseBinning.of(*b) for t, b in binnings.items() if TESTS in names},
        estimators=tuple(sorted(names - {TESTS})),
        repeats=settings.repeats,
        absolute=settings.absolute and "reduced_rank" in names,
    )
    passes = estimator.passes(grid) if estimator else grid.passes(runner.hardware.platform)
    rate = max(Job.rate, runner.stride(passes[0]))  # less than a block would take as long
    return Job(label, passes, settings.seed, noise, settings.trials, Tally(done), rate)


def _binnings(problem: Problem) -> dict[str, list[float]]:
    """Each test's centre and scale. With no residual left, there is no test of it."""
    signal, random = problem.projected[1], generator(problem.settings.seed, "pilot")
    power = (signal + random.standard_normal((PILOT_TRIALS, len(signal)))) ** 2
    samples = {"negative": (1 - np.minimum(power, 2)).sum(axis=1)}
    if freedom := problem.sensors * problem.settings.repeats - problem.parameters:
        samples["residual"] = random.chisquare(freedom, PILOT_TRIALS)
    return {test: Binning.fit(sample).stored() for test, sample in samples.items()}


def _warn(result: pd.DataFrame, null: Series, pfas: list[float]) -> None:
    for pfa in pfas:
        if null.tally.trials < (needed := metrics.trials_needed(pfa)):
            log.warning(f"P_d at P_fa {pfa:g} is left empty; it needs trials={needed} or more.")
    for name, count in result.groupby("estimator").unconverged.max().items():
        if count:
            log.warning(f"{name}: up to {count:,} trials did not converge; their last fit counts.")
    for name, count in result.groupby("estimator").failed.max().items():
        if count:
            log.warning(f"{name}: up to {count:,} trials gave NaN or Inf, and are not in its MSE.")
