"""Holds one detector's series at a point, and makes the jobs that extend them."""

import logging
import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mcbench.detectors.detector import Stage
from mcbench.detectors.registry import DETECTORS, Detector
from mcbench.engine.binning import Binning
from mcbench.engine.jobs import Job
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.engine.passes import Pass
from mcbench.engine.tally import Tally
from mcbench.errors import InputError
from mcbench.ops.arrays import compiling_for
from mcbench.results import metrics
from mcbench.simulation.latent import for_chains, share_within_degree
from mcbench.simulation.models import MODELS
from mcbench.simulation.narrowed import narrowed
from mcbench.simulation.residuals import Source
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import rates, strength_search
from mcbench.studies.detection.chosen_detectors import Chosen
from mcbench.studies.detection.low_pfa import Extension
from mcbench.studies.detection.naming import columns_of
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import (
    TAIL_OF,
    Hypothesis,
    Info,
    Key,
    Series,
    binning,
    distribution,
)
from mcbench.studies.detection.trial import Scoring, passes
from mcbench.studies.replay import current_version
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

_INSTANCES_SHARE = 0.75**0.5  # of `precision`, beside the half that the trials may take in squares
FIRST_CHECK = 1000  # trials before P_d's precision is first checked; then each time they double


class DetectorRun:
    """Holds one detector's series at a point, and says which trials they still need.

    The detector is not prepared unless trials remain.
    """

    def __init__(self, scenario: Scenario, point: RunningPoint, chosen: Chosen) -> None:
        """Prepare a detector for a point, and find its series for each strength."""
        self.scenario, self.point, self.name = scenario, point, chosen.name
        self.settings = settings = scenario.settings
        self.trials = settings.trials_of(chosen.name)
        self.detector, self._key = self._resolved(chosen)
        self._stages: dict[tuple[float, str], list[Stage]] = {}  # by known ONR and model
        self._function = None if isinstance(chosen.detector, str) else chosen.detector
        self._key = partial(self._key, answers=self._current_version())
        self._pairs: dict[float, tuple[Series, Series]] = {}
        for onr in scenario.onrs:
            attack, _ = self._pair(onr)
            attack.info.probe = None
        self._extensions: dict[str, Extension] = {}  # by the null's name
        self.rate = Job.rate
        self.compiled_ahead = 0.0  # seconds, which the first pilot takes onto its account
        self._searches = settings.needed is not None

    @property
    def pairs(self) -> list[tuple[Series, Series]]:
        """Return the series of the attack and of its null, for each strength."""
        onrs = sorted(self._pairs) if self._searches else self._pairs
        return [self._pairs[onr] for onr in onrs]

    @property
    def series(self) -> list[Series]:
        """Return all its series: the nulls, the attacks and the nulls' far tails."""
        return self._with_nulls(self.pairs) + self._tails

    def first_pass(self) -> Pass | None:
        """Return the first pass of the detector's few timing trials (its pilot), to compile early.

        Return None if the pilot is stored or starts on the host.
        """
        if not self.pairs or (null := self.pairs[0][1]).info.binning:
            return None
        self._choose_noise(null)
        step = self._passes(null, self._bins(np.empty(0)))[0]
        return None if step.host else step

    def jobs(self) -> list[Work]:
        """Return the work to do next, which is empty once all series are complete."""
        final = self._search() if self._searches else []
        plain = self._with_nulls(self.pairs)
        extensions = [self._extension(null) for null in plain if null.key.hypothesis in TAIL_OF]
        wanted, trials = self._next_check() if self.settings.precision else (plain, self.trials)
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

    def warn_of_flags(self) -> None:
        """Warn of trials that failed, or whose sets were unproved or infeasible."""
        plain = self._with_nulls(self.pairs)
        trials = sum(series.tally.trials for series in plain)
        for flag, meaning in FLAGS.items():
            if count := int(sum(series.tally.sums.get(flag, 0) for series in plain)):
                log.warning(f"{self.name}: {count:,} of {trials:,} trials {meaning}.")

    def warn_of_ties(self) -> None:
        """Warn where tied null statistics keep the false-alarm rate well under the one asked."""
        null = null_of(self.pairs[0][1], self._tails)
        for pfa in self.settings.pfas:
            if (reached := float(null.reached(pfa))) < 0.8 * pfa:
                log.warning(
                    f"{self.name}: many null trials have one and the same statistic, so no "
                    f"threshold gives P_fa {pfa:g}. P_d is at the next lower rate, {reached:.3g} "
                    "(pfa_reached). A score on a finer scale, or in float64, would avoid that."
                )

    def warn_of_too_few_instances(self) -> None:
        """Warn where `precision` was not reached because of the choice of instances."""
        precision, instances = self.settings.precision, self.scenario.instances
        if not precision or len(instances) == 1:
            return
        widest = 0.0
        for attack, null in self.pairs:
            for threshold in null_of(null, self._tails).threshold(self.settings.pfas).value:
                widest = max(widest, 2 * rates.alarm_scatter(attack, threshold).margin)
        if widest > _INSTANCES_SHARE * precision:
            wanted = len(instances) * (widest / (_INSTANCES_SHARE * precision)) ** 2
            log.warning(
                f"{self.name}: the choice of {len(instances):,} instances leaves P_d's interval "
                f"{widest:.2g} wide, which more trials cannot narrow. precision={precision:g} "
                f"needs about instances={2 ** math.ceil(math.log2(1.5 * wanted))}."
            )

    def warn_of_poor_tails(self) -> None:
        """Warn of each far tail that subset simulation could not estimate well."""
        for extension in self._extensions.values():
            extension.warn_of_a_poor_tail()

    def _resolved(self, chosen: Chosen) -> tuple[Detector, partial[Key]]:
        """Look up the chosen detector; return it with a function that makes its series' keys."""
        settings, given = self.settings, chosen.detector
        if isinstance(given, str):
            detector = DETECTORS[given]
            options = settings.options_of(detector, given)
            if detector.revision:
                revision = detector.revision_in(self.scenario.context(detector, options))
                options |= {"detector_revision": revision} if revision > 1 else {}
            built_in = given if given != chosen.name else ""
            return detector, partial(Key, chosen.name, options, built_in=built_in)
        detector, code = self.scenario.own_detector(given)
        options, params = settings.options_of(detector, chosen.name), columns_of(given.params)
        return detector, partial(Key, chosen.name, options, params=params, code=code)

    def _current_version(self) -> str:
        """Return the tag of the detector's stored version that still holds, or a new one."""

        def replay(series: Series, trials: int) -> dict[str, np.ndarray]:
            """Run a series' first trials again, and return their rows."""
            trial = self._passes(series, binning(series))
            return self.point.first_rows(trial, series.key.hypothesis, trials)

        ours = self._key(Hypothesis.NULL).version
        plain = [series for series in self.point.started if not series.key.is_tail]
        stored = [series for series in plain if replace(series.key, answers="").version == ours]
        return current_version(self.point, self._function, stored, replay)

    @property
    def _has_assumed_null(self) -> bool:
        """Tell whether the detector needs a second null, as the noise departs from its model."""
        return self.settings.breaks_the_model and not self.detector.knows_strength

    def _pair(self, onr: float) -> tuple[Series, Series]:
        """Return the series of the attack at this ONR and of its null, and add them to `pairs`."""
        if onr not in self._pairs:
            # A wrong Φ leaves part of the trajectory in the residuals, so the null then needs σ.
            own_null = self.settings.phi_error or self.detector.knows_strength
            chosen = self.scenario.chosen_model(onr)
            is_assumed = self.detector.assumes_model and not self.detector.knows_attack
            model = chosen.name if chosen and is_assumed else ""
            attack = self._series(Hypothesis.ATTACK, onr, model)
            if chosen:
                used = self.scenario.instances.model if self.detector.knows_attack else chosen
                attack.info.attack_model = used.name
            self._pairs[onr] = (
                attack,
                self._series(Hypothesis.NULL, onr if own_null else 0.0, model),
            )
        return self._pairs[onr]

    def _series(self, hypothesis: Hypothesis, onr: float, model: str) -> Series:
        """Return the point's series with this key, and note in it what this run asks for."""
        key = self._key(hypothesis, onr, model=model)
        series = self.point.series(key, Info(graph=self.scenario.label), self._function)
        series.info.pfa = sorted({*series.info.pfa, *self.settings.pfas})
        series.info.axis, series.info.theory = self.settings.axis, self.settings.theory or None
        series.info.needed = self.settings.needed or series.info.needed
        if series.info.own_noise and self.settings.shared_noise:
            raise InputError(
                f"shared_noise=true, but the stored trials of {self.name} in {self.settings.out} "
                "have noise of their own. Choose another `out`."
            )
        return series

    def _with_nulls(self, pairs: list[tuple[Series, Series]]) -> list[Series]:
        """List the series of some (attack, null) pairs, with any nulls that the detector assumes.

        The nulls come first, since an attack takes its null's bins.
        """
        nulls = {null.name: null for _, null in pairs}
        models = {null.key.model for _, null in pairs if self._has_assumed_null}
        assumed = [self._series(Hypothesis.ASSUMED_NULL, 0.0, model) for model in sorted(models)]
        return [*nulls.values(), *assumed, *(attack for attack, _ in pairs)]

    @property
    def _tails(self) -> list[Series]:
        """Return each null's series for its far tail, which may stay empty."""
        keys = [series.key for series in self._with_nulls(self.pairs)]
        nulls = [key for key in keys if key.hypothesis in TAIL_OF]
        return [self._series(TAIL_OF[key.hypothesis], key.onr, key.model) for key in nulls]

    def _extension(self, null: Series) -> Extension:
        """Return the plan of extra work that gives a null its threshold at the lowest P_fa."""

        def passes_of(series: Series) -> list[Pass]:
            """Return the passes of one trial of a series, in the null's bins."""
            self._describe(null)
            return self._passes(series, binning(null))

        if null.name not in self._extensions:
            tail = self._series(TAIL_OF[null.key.hypothesis], null.key.onr, null.key.model)
            extension = Extension(null, tail, self.settings, self.point.runner, passes_of)
            extension.plan()
            self._extensions[null.name] = extension
        return self._extensions[null.name]

    def _detection_rate(self, attack: Series, null: Series, pfa: float) -> metrics.Estimate:
        """Return P_d at one P_fa, or NaN if either series has no trials yet."""
        if not attack.tally.trials or not null.tally.trials:
            return metrics.Estimate(*np.full(3, np.nan))
        rate = rates.detection_rate(attack, null, null_of(null, self._tails), [pfa])
        return metrics.Estimate(*np.ravel(rate))

    def _search(self) -> list[Series]:
        """Advance the search for the strength at which P_d reaches the target `needed`.

        Add the strengths that it asks for next, and return the series on both sides of its answers.
        """

        def pair_at(snr: float) -> tuple[Series, Series]:
            """Return the attack's and the null's series at an SNR; mark a new one as a probe.

            A probe is a strength that the search added, and that the user did not ask for.
            """
            is_new = (onr := self.scenario.onr_of(snr)) not in self._pairs
            attack, null = self._pair(onr)
            if is_new and not attack.tally.trials:
                attack.info.probe = True
            return attack, null

        def pd_at(pfa: float, snr: float) -> float:
            """Return P_d at this P_fa and SNR, or NaN if it has no trials yet."""
            return float(self._detection_rate(*pair_at(snr), pfa).value)

        target = self.settings.needed or 0
        pfas = self.settings.pfas
        brackets = [strength_search.search(partial(pd_at, pfa), target) for pfa in pfas]
        pairs = [pair_at(snr) for bracket in brackets for snr in bracket or ()]
        return list({series.name: series for pair in pairs for series in pair}.values())

    def _next_check(self) -> tuple[list[Series], int]:
        """Return the series whose P_d is not yet precise, and the trials to take them to next."""
        notes = self.series[0].info  # an interrupted step is finished first, so it leaves no trace
        check, names = notes.check or (0, [])
        rough = [series for series in self.series if series.name in names]
        if all(series.tally.trials >= min(check, self.trials) for series in rough):
            rough = self._with_nulls([pair for pair in self.pairs if not self._precise(*pair)])
            check = FIRST_CHECK
            while rough and check <= min(series.tally.trials for series in rough):
                check *= 2
            notes.check = check, [series.name for series in rough]
        return rough, min(check, self.trials)

    def _precise(self, attack: Series, null: Series) -> bool:
        """Return whether P_d is as precise as was asked, or as more trials can make it."""
        if not attack.tally.trials or not null.tally.trials:
            return False
        pfas, precision = self.settings.pfas, self.settings.precision or 0
        under_null = null_of(null, self._tails)
        whole = rates.detection_rate(attack, null, under_null, pfas)
        of_trials = under_null.alarm_rate(distribution(attack), pfas)
        is_narrow = whole.high - whole.low < precision
        return bool((is_narrow | (of_trials.high - of_trials.low < precision / 2)).all())

    def _job(self, series: Series, trials: int) -> Job:
        """Return the job that takes a series to so many trials."""
        key = series.key
        nulls = (null for attack, null in self.pairs if attack is series)
        self._describe(series, next(nulls, None))
        what = f"ONR {key.onr:g}" if key.hypothesis is Hypothesis.ATTACK else key.hypothesis
        trial, seed = self._passes(series, binning(series)), self.settings.seed
        return Job(f"{self.name}, {what}", trial, seed, key.hypothesis, trials, rate=self.rate)

    def _describe(self, series: Series, null: Series | None = None) -> None:
        """Note in a series' `info` its bins, the attacked nodes, and what else its results need.

        It takes the bins of `null`, or else gets them from a pilot.
        """
        key, info, instances = series.key, series.info, self.scenario.instances
        self._choose_noise(series)
        if not info.binning:
            info.binning = self._pilot(series) if null is None else null.info.binning
        info.attacked, info.instances = instances.members[0].tolist(), len(instances)
        info.attacked_cells, info.hit_bins = float(instances.cells.mean()), self._scoring.hit_bins
        if len(instances) > 1:
            info.groups, info.naming_groups = self._scoring.groups, self._scoring.naming_groups
        if np.ptp(instances.cells):
            sizes = instances.sizes
            info.attacked_range = [int(sizes.min()), int(sizes.max())]
        info.spent = instances.energies[0] / (instances.nominal or instances).energies[0]
        if key.hypothesis is Hypothesis.ATTACK:
            context = self.scenario.context(self.detector, key.options, key.onr)
            info.standing = self.detector.standing_in(context)
            info.attack_scale = instances.common_scale(key.onr, self.scenario.graph.nodes)

    def _bins(self, sample: np.ndarray) -> Binning | OrderedBinning:
        """Fit the detector's kind of bins to a sample of its null statistic."""
        saturation = self.detector.saturation
        return Binning.fit(sample) if saturation is None else OrderedBinning.fit(sample, saturation)

    def _pilot(self, null: Series) -> list[float]:
        """Run a few null trials to time the detector and fit its bins; return those as stored."""
        trial = self._passes(null, self._bins(np.empty(0)))
        pilot = self.point.pilot(self.name, trial, self.trials * len(self._with_nulls(self.pairs)))
        null.tally = Tally(compile_seconds=pilot.compile_seconds + self.compiled_ahead)
        self.rate, self.compiled_ahead = pilot.trials / pilot.seconds, 0.0
        return self._bins(pilot.rows["statistic"]).stored()

    def _passes(self, series: Series, bins: Binning | OrderedBinning) -> list[Pass]:
        """Return the passes that make up one trial of a series."""
        source, stages = self._source(series.key), self._stages_for(series.key)
        if series.key.is_tail:
            limits, degrees = self.settings.assumed_constraint, self.scenario.graph.degrees
            share = share_within_degree(degrees, limits.max_nodes, limits.max_degree)
            return passes(stages, for_chains(source, stages[0].reads, share), bins)
        if series.info.own_noise:
            source = self._narrowed(series.key) or source
        return passes(stages, source, bins, self._scoring)

    def _source(self, key: Key) -> Source:
        """Return what draws the residuals of a series."""
        if key.hypothesis is Hypothesis.ATTACK:
            return self.scenario.attacked(key.onr)
        if key.hypothesis in (Hypothesis.NULL, Hypothesis.TAIL):
            return self.scenario.null(key.onr or None)
        return self.scenario.assumed_null(self.detector)

    def _stages_for(self, key: Key) -> list[Stage]:
        """Return the detector's stages for a series, which are prepared on first use."""
        known = key.onr if self.detector.knows_strength else 0.0
        if (known, key.model) not in self._stages:
            context = self.scenario.context(
                self.detector, key.options, known, MODELS.get(key.model)
            )
            with compiling_for(self.point.runner.hardware.platform):
                self._stages[known, key.model] = self.detector.stages(context)
        return self._stages[known, key.model]

    def _choose_noise(self, series: Series) -> None:
        """Note in a new series' `info` whether it draws only the noise that its detector reads.

        Otherwise it shares the other detectors' noise. A series that has trials keeps its choice.
        """
        if not series.tally.trials:
            series.info.own_noise = self._draws_own_noise(series.key) or None

    def _draws_own_noise(self, key: Key) -> bool:
        """Return whether a new series would draw only the noise that its detector reads."""
        if self.settings.shared_noise or key.is_tail or not self.detector.may_draw_own_noise:
            return False
        return self._narrowed(key) is not None

    def _narrowed(self, key: Key) -> Source | None:
        """Return a source of only the noise that the detector reads, or None if there is none.

        It serves the first stage, unless a later one reads many of the heaviest nodes, unsorted.
        """
        reads = [stage.reads for stage in self._stages_for(key)]
        deep = [read for read in reads if not read.in_order]
        return narrowed(self._source(key), (deep or reads)[0])

    @cached_property
    def _scoring(self) -> Scoring:
        """Return the scoring, which compares the named nodes with the attacked ones."""
        scenario = self.scenario
        return Scoring.of(
            scenario.instances, scenario.constraint.max_nodes, scenario.named_width(self.detector)
        )
