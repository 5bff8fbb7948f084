"""Makes the jobs that extend one detector's series at a point."""

from functools import partial

import numpy as np

from mcbench.engine.jobs import Job
from mcbench.engine.passes import Pass
from mcbench.engine.tally import Tally
from mcbench.results import metrics
from mcbench.studies.detection import cautions, precision, rates, strength_search
from mcbench.studies.detection.chosen_detectors import Chosen
from mcbench.studies.detection.detector_series import DetectorSeries
from mcbench.studies.detection.low_pfa import Extension
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import TAIL_OF, Hypothesis, Series, binning
from mcbench.studies.running import RunningPoint, Work


class DetectorRun:
    """Says which trials one detector's series still need, and makes the jobs that run them."""

    def __init__(self, scenario: Scenario, point: RunningPoint, chosen: Chosen) -> None:
        """Find the detector's series. It is not prepared unless trials remain."""
        self.scenario, self.point, self.name = scenario, point, chosen.name
        self.settings, self.trials = scenario.settings, scenario.settings.trials_of(chosen.name)
        self.series = DetectorSeries(scenario, point, chosen)
        self._passes = self.series.passes
        self._extensions: dict[str, Extension] = {}  # by the null's name
        self.rate = Job.rate
        self.compiled_ahead = 0.0  # seconds, which the first pilot takes onto its account

    def first_pass(self) -> Pass | None:
        """Return the first pass of the detector's few timing trials (its pilot), to compile early.

        Return None if the pilot is stored or starts on the host.
        """
        if not self.series.pairs or (null := self.series.pairs[0][1]).info.binning:
            return None
        self._passes.choose_noise(null)
        step = self._passes.of(null, self._passes.fitted_bins(np.empty(0)))[0]
        return None if step.host else step

    def jobs(self) -> list[Work]:
        """Return the work to do next, which is empty once all series are complete."""
        final = self._search() if self.settings.needed is not None else []
        plain = self.series.plain
        extensions = [self._extension(null) for null in plain if null.key.hypothesis in TAIL_OF]
        wanted, trials = plain, self.trials
        if self.settings.precision:
            wanted, trials = precision.next_check(self.series, self.trials)
        targets = {series.name: trials for series in wanted}
        for extension in extensions:
            name = extension.null.name
            targets[name] = max(targets.get(name, 0), extension.null_trials)
        jobs = [
            (series, self._job(series, targets[series.name]))
            for series in plain
            if series.tally.trials < targets.get(series.name, 0)
        ]
        for extension in extensions:
            if job := extension.tail_job():
                self._describe(extension.tail, extension.null)
                jobs.append((extension.tail, job))
        if not jobs:
            trials = self.trials * strength_search.FINAL_TRIALS
            behind = [series for series in final if series.tally.trials < trials]
            jobs = [(series, self._job(series, trials)) for series in behind]
        return [Work.continuing(series, job) for series, job in jobs]

    def warn(self) -> None:
        """Warn of all that makes the finished results weaker than was asked."""
        cautions.warn_of_flags(self.series)
        cautions.warn_of_ties(self.series)
        cautions.warn_of_a_stopped_search(self.series)
        precision.warn_of_too_few_instances(self.series)
        for extension in self._extensions.values():
            extension.warn_of_a_poor_tail()

    def _extension(self, null: Series) -> Extension:
        """Return the plan of extra work that gives a null its threshold at the lowest P_fa."""

        def passes_of(series: Series) -> list[Pass]:
            """Return the passes of one trial of a series, in the null's bins."""
            self._describe(null)
            return self._passes.of(series, binning(null))

        if null.name not in self._extensions:
            tail = self.series.tail_of(null)
            extension = Extension(null, tail, self.settings, self.point.runner, passes_of)
            extension.plan()
            self._extensions[null.name] = extension
        return self._extensions[null.name]

    def _detection_rate(self, attack: Series, null: Series, pfa: float) -> metrics.Estimate:
        """Return P_d at one P_fa, or NaN if either series has no trials yet."""
        if not attack.tally.trials or not null.tally.trials:
            return metrics.Estimate(*np.full(3, np.nan))
        rate = rates.detection_rate(attack, null, self.series.under_null(null), [pfa])
        return metrics.Estimate(*np.ravel(rate))

    def _search(self) -> list[Series]:
        """Advance the search for the strength at which P_d reaches the target `needed`.

        Add the strengths that it asks for next, and return the series on both sides of its answers.
        """

        def pd_at(pfa: float, snr: float) -> float:
            """Return P_d at this P_fa and SNR, or NaN if it has no trials yet."""
            return float(self._detection_rate(*self.series.probe(snr), pfa).value)

        target = self.settings.needed or 0
        pfas = self.settings.pfas
        brackets = [strength_search.search(partial(pd_at, pfa), target) for pfa in pfas]
        pairs = [self.series.probe(snr) for bracket in brackets for snr in bracket or ()]
        return list({series.name: series for pair in pairs for series in pair}.values())

    def _job(self, series: Series, trials: int) -> Job:
        """Return the job that takes a series to so many trials."""
        key = series.key
        nulls = (null for attack, null in self.series.pairs if attack is series)
        self._describe(series, next(nulls, None))
        what = f"ONR {key.onr:g}" if key.hypothesis is Hypothesis.ATTACK else key.hypothesis
        trial, seed = self._passes.of(series, binning(series)), self.settings.seed
        return Job(f"{self.name}, {what}", trial, seed, key.hypothesis, trials, rate=self.rate)

    def _describe(self, series: Series, null: Series | None = None) -> None:
        """Note in a series' `info` its bins, the attacked nodes, and what else its results need.

        It takes the bins of `null`, or else gets them from a pilot.
        """
        key, info, instances = series.key, series.info, self.scenario.instances
        detector, scoring = self.series.detector, self._passes.scoring
        self._passes.choose_noise(series)
        if not info.binning:
            info.binning = self._pilot(series) if null is None else null.info.binning
        info.attacked, info.instances = instances.members[0].tolist(), len(instances)
        info.attacked_cells, info.hit_bins = float(instances.cells.mean()), scoring.hit_bins
        if len(instances) > 1:
            info.groups, info.naming_groups = scoring.groups, scoring.naming_groups
        if np.ptp(instances.cells):
            sizes = instances.sizes
            info.attacked_range = [int(sizes.min()), int(sizes.max())]
        info.spent = instances.energies[0] / (instances.nominal or instances).energies[0]
        if key.hypothesis is Hypothesis.ATTACK:
            context = self.scenario.context(detector, key.options, key.onr)
            info.standing = detector.standing_in(context)
            info.normal_score = detector.gives_normal_score(context) or None
            info.attack_scale = instances.common_scale(key.onr, self.scenario.graph.nodes)

    def _pilot(self, null: Series) -> list[float]:
        """Run a few null trials to time the detector and fit its bins; return those as stored."""
        trial = self._passes.of(null, self._passes.fitted_bins(np.empty(0)))
        pilot = self.point.pilot(self.name, trial, self.trials * len(self.series.plain))
        null.tally = Tally(compile_seconds=pilot.compile_seconds + self.compiled_ahead)
        self.rate, self.compiled_ahead = pilot.trials / pilot.seconds, 0.0
        return self._passes.fitted_bins(pilot.rows["statistic"]).stored()
