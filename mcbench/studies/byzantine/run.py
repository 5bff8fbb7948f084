"""Runs one point of `mcbench byzantine`: every estimator and both tests, at each alpha and sigma2.

Each of these has a series of its own, so any can be added later. Series that stand at the same
trial run as one job, which draws the noise once for all of them.
"""

import logging
from collections.abc import Collection, Sequence
from itertools import product

import jax
import numpy as np
import pandas as pd

from mcbench.engine.binning import Binning
from mcbench.engine.jobs import Job, Progress
from mcbench.engine.random import generator
from mcbench.engine.tally import Tally
from mcbench.ops.arrays import Operand
from mcbench.own.finding import reading_files_afresh
from mcbench.own.function import OwnFunction
from mcbench.results import metrics
from mcbench.results.rows import grouped
from mcbench.settings import command
from mcbench.studies.byzantine.attackers import Attackers, variance
from mcbench.studies.byzantine.estimators import Mixture
from mcbench.studies.byzantine.own import OwnEstimator
from mcbench.studies.byzantine.problem import Regression
from mcbench.studies.byzantine.series import NULL, TESTS, ByzantineInfo, ByzantineKey, Series
from mcbench.studies.byzantine.settings import ByzantineSettings
from mcbench.studies.byzantine.shares import RunningShare, Share, shares
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.byzantine.trial import CoarseBinning, Grid, NoiseLevels
from mcbench.studies.replay import current_version
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

_NULL_SAMPLES = 256  # that set the tests' bins
_WARNINGS = {
    "unconverged": "did not converge; their last fit counts",
    "failed": "gave NaN or Inf, and are not in its MSE",
}


def run_point(settings: ByzantineSettings, progress: Progress | None = None) -> list[Series]:
    """Run the trials that a point still lacks, and return the series that the settings ask for."""
    problem = Regression(settings)
    point = RunningPoint(BYZANTINE, problem.config, settings, progress)
    estimators = _estimators(problem, point)
    series = {
        key: point.series(key, ByzantineInfo(), own.function if own else None)
        for key, own in estimators.items()
    }
    null = series[NULL].info
    null.pfa = sorted({*null.pfa, *settings.pfas})
    null.labels = null.labels or problem.labels
    null.binnings = null.binnings or _binnings(problem)

    work = []
    done = {key: each.tally.trials for key, each in series.items()}
    for share in shares({key: trials for key, trials in done.items() if trials < settings.trials}):
        members = {key: series[key] for key in share.keys}
        job = _job(problem, point, share, null.binnings, estimators[share.keys[0]])
        work.append(Work(job, list(members.values()), RunningShare(share, members, job).hand_out))
    point.extend(work)
    _warn(list(series.values()), settings.pfas)
    return list(series.values())


def _table_of_point(settings: ByzantineSettings) -> pd.DataFrame:
    """Run one point, and return its results as a table."""
    return BYZANTINE.table(run_point(settings), settings.pfas)


_MOST_USED = ("sensors", "parameters", "alpha", "sigma2", "estimators", "trials")
byzantine = reading_files_afresh(
    command(ByzantineSettings, _table_of_point, name="byzantine", first=_MOST_USED)
)


def _estimators(
    problem: Regression, point: RunningPoint
) -> dict[ByzantineKey, OwnEstimator | None]:
    """Return the key of every series that the settings ask for, with any user's estimator."""
    settings = problem.settings
    cells = list(product(settings.alphas, settings.sigmas))
    estimators: dict[ByzantineKey, OwnEstimator | None] = {NULL: None}
    for name, given in [(TESTS, TESTS), *settings.chosen]:
        if isinstance(given, OwnFunction):
            in_cells = [OwnEstimator(given, problem, *cell) for cell in cells]
            estimators.update(_current_version(name, in_cells, point))
        else:
            built_in = "" if given == name else given
            estimators |= dict.fromkeys(ByzantineKey(name, *cell, built_in) for cell in cells)
    return estimators


def _current_version(
    name: str, in_cells: Sequence[OwnEstimator], point: RunningPoint
) -> dict[ByzantineKey, OwnEstimator]:
    """Return a user's estimator at each (alpha, sigma2), by the key of its series there.

    The keys are new if no stored version of its code still holds.
    """
    function, problem = in_cells[0].function, in_cells[0].problem
    params, code = tuple(sorted(function.params.items())), in_cells[0].fingerprint()
    by_key = {ByzantineKey(name, e.alpha, e.sigma2, "", params, code): e for e in in_cells}

    def replay(series: Series, trials: int) -> dict[str, np.ndarray]:
        """Run the estimator again on a stored series' first trials, and return their rows."""
        estimator = by_key[series.key._replace(answers="")]
        cell = [estimator.alpha], [estimator.sigma2]
        passes = estimator.passes(_grid(problem, problem.settings.attackers, *cell, (), {}))
        return point.first_rows(passes, "attack", trials)

    stored = [series for series in point.started if series.key._replace(answers="") in by_key]
    tag = current_version(point, function, stored, replay)
    return {key._replace(answers=tag): estimator for key, estimator in by_key.items()}


def _job(
    problem: Regression,
    point: RunningPoint,
    share: Share,
    binnings: dict[str, list[float]],
    own: OwnEstimator | None,
) -> Job:
    """Return the job that brings a group of series (a `Share`) up to the wanted number of trials.

    `own` is its user's estimator.
    """
    settings, attackers = problem.settings, problem.settings.attackers
    done, estimators, alphas, sigmas = share
    noise = "attack"
    label = f"{', '.join(key.estimator for key in estimators)} at alpha {alphas[0]}"
    if alphas == (NULL.alpha,):
        attackers, alphas, sigmas = Attackers(1.0, ()), (0.0,), (1.0,)
        noise, label = "null", "no attack"
    names = {key.kind for key in estimators if not key.code}
    grid = _grid(problem, attackers, alphas, sigmas, names, binnings)
    passes = own.passes(grid) if own else grid.passes(point.runner.hardware.platform)
    rate = max(Job.rate, point.runner.stride(passes[0]))  # less than a block would take as long
    return Job(label, passes, settings.seed, noise, settings.trials, Tally(done), rate)


def _grid(
    problem: Regression,
    attackers: Attackers,
    alphas: Sequence[float],
    sigmas: Sequence[float],
    names: Collection[str],
    binnings: dict[str, list[float]],
) -> Grid:
    """Build the function that simulates and scores trials at each pair of alpha and sigma2.

    It runs the built-in estimators and tests in `names`.
    """
    settings = problem.settings
    kinds = np.array([[attackers.mixture(alpha, sigma) for sigma in sigmas] for alpha in alphas])
    mixture, shape = Mixture(kinds[:, :, 0], kinds[:, :, 1]), kinds.shape[:2]
    gain: Operand
    extra: Operand
    if settings.noise == "averaged":
        gain, extra = np.sqrt(variance(mixture, averaged=True)), np.zeros(shape)
        background = Mixture(np.empty(0), np.empty(0))
    else:
        gain, extra = np.ones(shape), mixture.scales[..., 1] - 1
        background = Mixture(*kinds[0, 0, :, 2:])
    cells = NoiseLevels(gain, extra, variance(mixture, settings.variance == "paper"), mixture)
    basis, signal = problem.projected
    return Grid(
        basis=basis,
        signal=signal,
        background=jax.tree.map(np.float32, background),
        alphas=np.array(alphas, np.float32),
        cells=jax.tree.map(np.float32, cells),
        binnings={t: CoarseBinning.of(*b) for t, b in binnings.items() if TESTS in names},
        estimators=tuple(sorted(set(names) - {TESTS})),
        repeats=settings.repeats,
        absolute=settings.absolute and "reduced_rank" in names,
    )


def _binnings(problem: Regression) -> dict[str, list[float]]:
    """Return, for each test for attackers, the centre and the scale of its statistic's bins.

    The residual test is left out if there are no more readings than parameters. Both tests'
    statistics have a known law under the null, so a sample of that law replaces a pilot.
    """
    signal, random = problem.projected[1], generator(problem.settings.seed, "pilot")
    power = (signal + random.standard_normal((_NULL_SAMPLES, len(signal)))) ** 2
    samples = {"negative": (1 - np.minimum(power, 2)).sum(axis=1)}
    if freedom := problem.sensors * problem.settings.repeats - problem.parameters:
        samples["residual"] = random.chisquare(freedom, _NULL_SAMPLES)
    return {test: Binning.fit(sample).stored() for test, sample in samples.items()}


def _warn(series: Sequence[Series], pfas: Sequence[float]) -> None:
    """Warn of a P_fa that the null does not reach, and of trials that did not end well."""
    null = next(each for each in series if each.key == NULL)
    for pfa in pfas:
        if null.tally.trials < (needed := metrics.trials_needed(pfa)):
            log.warning(f"P_d at P_fa {pfa:g} is left empty; it needs trials={needed} or more.")
    for name, in_cells in grouped(series, lambda each: each.key.estimator).items():
        for flag, meaning in _WARNINGS.items():
            if count := int(max(each.tally.sums.get(flag, 0) for each in in_cells)):
                log.warning(f"{name}: up to {count:,} trials {meaning}.")
