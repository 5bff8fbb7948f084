"""One detector's share of a point: its series, and the jobs that extend them."""

import logging
import math
import time
from datetime import timedelta
from functools import cached_property, partial

import numpy as np

from mcbench.detectors.detector import Stage
from mcbench.detectors.own import own_detector
from mcbench.detectors.own_solver import own_solver
from mcbench.detectors.registry import DETECTORS, Detector
from mcbench.engine.binning import Binning
from mcbench.engine.jobs import Job
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.engine.passes import Pass
from mcbench.engine.pilot import PILOT_TRIALS, run_pilot
from mcbench.engine.tally import Tally
from mcbench.errors import InputError
from mcbench.results import metrics
from mcbench.simulation.latent import for_chains
from mcbench.simulation.models import MODELS
from mcbench.simulation.narrowed import narrowed
from mcbench.simulation.residuals import Source
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import rates, strength_search
from mcbench.studies.detection.chosen_detectors import Chosen
from mcbench.studies.detection.low_pfa import Extension
from mcbench.studies.detection.naming import columns_of
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.replay import still_holds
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
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

_INSTANCES_SHARE = 0.75**0.5  # of `precision`, beside the half that the trials may take in squares
FIRST_CHECK = 1000  # trials before P_d's precision is first checked; then each time they double


class DetectorRun:
    """Nothing is prepared unless trials remain."""

    def __init__(self, scenario: Scenario, point: RunningPoint, chosen: Chosen) -> None:
        self.scenario, self.point, self.name = scenario, point, chosen.name
        self.settings = settings = scenario.settings
        self.trials = settings.trials_of(chosen.name)
        self.detector, self._key = self._resolved(chosen)
        self._began, self._stages = time.time(), dict[tuple[float, str], list[Stage]]()
        self._skip_outdated_versions()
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
        """Each strength's attack and null."""
        onrs = sorted(self._pairs) if self._searches else self._pairs
        return [self._pairs[onr] for onr in onrs]

    @property
    def series(self) -> list[Series]:
        return self._with_nulls(self.pairs) + self._tails

    def first_pass(self) -> Pass | None:
        """Of its first pilot, unless that is stored or starts on the host."""
        if not self.pairs or (null := self.pairs[0][1]).info.binning:
            return None
        self._choose_noise(null)
        step = self._passes(null, self._bins(np.empty(0)))[0]
        return None if step.host else step

    def jobs(self) -> list[Work]:
        """What to run next."""
        final = self._search() if self._searches else []
        plain = self._with_nulls(self.pairs)
        extensions = [self._extension(one) for one in plain if one.key.hypothesis in TAIL_OF]
        series, trials = self._next_check() if self.settings.precision else (plain, self.trials)
        targets = {one.name: trials for one in series}
        for extension in extensions:
            name = extension.null.name
            targets[name] = max(targets.get(name, 0), extension.null_trials)
        jobs = [
            (one, self._job(one, targets[one.name]))
            for one in plain
            if one.tally.trials < targets.get(one.name, 0)
        ]
        for extension in extensions:
            if job := extension.tail_job():
                self._describe(extension.tail, extension.null)
                jobs.append((extension.tail, job))
        if not jobs:
            trials = self.trials * strength_search.FINAL_TRIALS
            jobs = [(one, self._job(one, trials)) for one in final if one.tally.trials < trials]
        return [Work.continuing(one, job) for one, job in jobs]

    def warn_of_flags(self) -> None:
        plain = self._with_nulls(self.pairs)
        trials = sum(series.tally.trials for series in plain)
        for flag, meaning in FLAGS.items():
            if count := int(sum(series.tally.sums.get(flag, 0) for series in plain)):
                log.warning(f"{self.name}: {count:,} of {trials:,} trials {meaning}.")

    def warn_of_ties(self) -> None:
        null = null_of(self.pairs[0][1], self._tails)
        for pfa in self.settings.pfas:
            if (reached := float(null.reached(pfa))) < 0.8 * pfa:
                log.warning(
                    f"{self.name}: many null trials have one and the same statistic, so no "
                    f"threshold gives P_fa {pfa:g}. P_d is at the next lower rate, {reached:.3g} "
                    "(pfa_reached). A score on a finer scale, or in float64, would avoid that."
                )

    def warn_of_too_few_instances(self) -> None:
        """Say so where `precision` was not reached because of the choice of instances."""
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
        for extension in self._extensions.values():
            extension.warn_of_a_poor_tail()

    def _resolved(self, chosen: Chosen) -> tuple[Detector, partial[Key]]:
        """The detector, and all of a key but the hypothesis and the strength."""
        settings, given, nodes = self.settings, chosen.detector, self.scenario.graph.nodes
        if isinstance(given, str):
            detector = DETECTORS[given]
            options = settings.options_of(detector, given)
            if detector.revision:
                revision = detector.revision_in(self.scenario.context(detector, options))
                options |= {"detector_revision": revision} if revision > 1 else {}
            built_in = given if given != chosen.name else ""
            return detector, partial(Key, chosen.name, options, built_in=built_in)
        offers = self.scenario.offers_to_detectors
        if given.is_solver:
            detector, identity = own_solver(given, offers, nodes)
        else:
            detector, identity = own_detector(given, offers, nodes, settings.frames)
        options, params = settings.options_of(detector, chosen.name), columns_of(given.params)
        return detector, partial(Key, chosen.name, options, params=params, **identity._asdict())

    def _skip_outdated_versions(self) -> None:
        """Move a user's detector on to a key under which no other answers are stored."""
        first = self._key(Hypothesis.NULL)
        version = 1
        while first.code and (stored := self._stored_trials()):
            if still_holds(stored, self.point.runner, lambda s: self._passes(s, binning(s))):
                return
            version += 1
            self._key = partial(self._key, answers=f"{first.answers} {version}")
        if version > 1:
            log.info(
                "%s answers otherwise than in its stored trials, and starts afresh.", self.name
            )

    def _stored_trials(self) -> list[Series]:
        version = self._key(Hypothesis.NULL).version
        ours = [series for series in self.point.started if series.key.version == version]
        return [series for series in ours if not series.key.is_tail]

    @property
    def _has_assumed_null(self) -> bool:
        return self.settings.breaks_the_model and not self.detector.knows_strength

    def _pair(self, onr: float) -> tuple[Series, Series]:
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
        key = self._key(hypothesis, onr, model=model)
        series = self.point.series(key, Info(graph=self.scenario.label))
        series.info.pfa = sorted({*series.info.pfa, *self.settings.pfas})
        series.info.axis, series.info.theory = self.settings.axis, self.settings.theory or None
        series.info.needed = self.settings.needed or series.info.needed
        if series.info.own_noise and self.settings.shared_noise:
            raise InputError(
                f"shared_noise=true, but the stored trials of {self.name} in {self.settings.out} "
                "have noise of their own. Choose another `out`."
            )
        if series.key.code or self.settings.own_attack:
            series.info.last_run = self._began
        return series

    def _with_nulls(self, pairs: list[tuple[Series, Series]]) -> list[Series]:
        """Nulls first: an attack takes over its null's bins."""
        nulls = {null.name: null for _, null in pairs}
        models = {null.key.model for _, null in pairs if self._has_assumed_null}
        assumed = [self._series(Hypothesis.ASSUMED_NULL, 0.0, model) for model in sorted(models)]
        return [*nulls.values(), *assumed, *(attack for attack, _ in pairs)]

    @property
    def _tails(self) -> list[Series]:
        nulls = [one.key for one in self._with_nulls(self.pairs) if one.key.hypothesis in TAIL_OF]
        return [self._series(TAIL_OF[key.hypothesis], key.onr, key.model) for key in nulls]

    def _extension(self, null: Series) -> Extension:
        def passes_of(series: Series) -> list[Pass]:
            self._describe(null)
            return self._passes(series, binning(null))

        if null.name not in self._extensions:
            tail = self._series(TAIL_OF[null.key.hypothesis], null.key.onr, null.key.model)
            extension = Extension(null, tail, self.settings, self.point.runner, passes_of)
            extension.plan()
            self._extensions[null.name] = extension
        return self._extensions[null.name]

    def _detection_rate(self, attack: Series, null: Series, pfa: float) -> metrics.Estimate:
        if not attack.tally.trials or not null.tally.trials:
            return metrics.Estimate(*np.full(3, np.nan))
        rate = rates.detection_rate(attack, null, null_of(null, self._tails), [pfa])
        return metrics.Estimate(*np.ravel(rate))

    def _search(self) -> list[Series]:
        """Add the strengths that the search needs next; return the series around its answers."""

        def pair_at(snr: float) -> tuple[Series, Series]:
            is_new = (onr := self.scenario.onr_of(snr)) not in self._pairs
            attack, null = self._pair(onr)
            if is_new and not attack.tally.trials:
                attack.info.probe = True
            return attack, null

        def pd_at(pfa: float, snr: float) -> float:
            return float(self._detection_rate(*pair_at(snr), pfa).value)

        target = self.settings.needed or 0
        found = [strength_search.search(partial(pd_at, pfa), target) for pfa in self.settings.pfas]
        pairs = [pair_at(snr) for bracket in found for snr in bracket or ()]
        return list({one.name: one for pair in pairs for one in pair}.values())

    def _next_check(self) -> tuple[list[Series], int]:
        """The series that are not yet precise, and the trials at which to look at them again."""
        notes = self.series[0].info  # an interrupted step is finished first, so it leaves no trace
        check, names = notes.check or (0, [])
        series = [one for one in self.series if one.name in names]
        if all(one.tally.trials >= min(check, self.trials) for one in series):
            series = self._with_nulls([pair for pair in self.pairs if not self._precise(*pair)])
            check = FIRST_CHECK
            while series and check <= min(one.tally.trials for one in series):
                check *= 2
            notes.check = check, [one.name for one in series]
        return series, min(check, self.trials)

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
        key = series.key
        self._describe(series, next((null for one, null in self.pairs if one is series), None))
        what = f"ONR {key.onr:g}" if key.hypothesis is Hypothesis.ATTACK else key.hypothesis
        trial, seed = self._passes(series, binning(series)), self.settings.seed
        return Job(f"{self.name}, {what}", trial, seed, key.hypothesis, trials, rate=self.rate)

    def _describe(self, series: Series, null: Series | None = None) -> None:
        """Fill in its info. It takes over the bins of its null; a null gets them from a pilot."""
        key, info, instances = series.key, series.info, self.scenario.instances
        self._choose_noise(series)
        if not info.binning:
            info.binning = self._pilot(series) if null is None else null.info.binning
        info.attacked, info.instances = instances.members[0].tolist(), len(instances)
        info.attacked_cells, info.hit_bins = float(instances.cells.mean()), self._scoring.hit_bins
        if len(instances) > 1:
            info.groups, info.naming_groups = self._scoring.groups, self._scoring.naming_groups
        if np.ptp(instances.cells):
            sizes = (instances.members >= 0).sum(axis=2).max(axis=1)
            info.attacked_range = [int(sizes.min()), int(sizes.max())]
        info.spent = instances.energies[0] / (instances.nominal or instances).energies[0]
        if key.hypothesis is Hypothesis.ATTACK:
            context = self.scenario.context(self.detector, key.options, key.onr)
            info.standing = self.detector.standing_in(context)

    def _bins(self, sample: np.ndarray) -> Binning | OrderedBinning:
        saturation = self.detector.saturation
        return Binning.fit(sample) if saturation is None else OrderedBinning.fit(sample, saturation)

    def _pilot(self, null: Series) -> list[float]:
        trial = self._passes(null, self._bins(np.empty(0)))
        pilot = run_pilot(self.point.runner, trial, self.settings.seed, self._announce)
        if pilot.sums.get("failed") == PILOT_TRIALS:
            raise InputError(
                f"{self.name}: each of the first {PILOT_TRIALS} trials gave NaN or a failed solve."
            )
        null.tally = Tally(compile_seconds=pilot.compile_seconds + self.compiled_ahead)
        self.rate, self.compiled_ahead = pilot.trials / pilot.seconds, 0.0
        return self._bins(pilot.rows["statistic"]).stored()

    def _announce(self, rate: float) -> None:
        trials = self.trials * len(self._with_nulls(self.pairs))
        duration = timedelta(seconds=round(trials / rate))
        log.info(f"{self.name} is slow here: {trials:,} trials may take about {duration}.")

    def _passes(self, series: Series, bins: Binning | OrderedBinning) -> list[Pass]:
        source, stages = self._source(series.key), self._stages_for(series.key)
        if series.key.is_tail:
            return passes(stages, for_chains(source, stages[0].reads), bins)
        if series.info.own_noise:
            source = self._narrowed(series.key) or source
        return passes(stages, source, bins, self._scoring)

    def _source(self, key: Key) -> Source:
        if key.hypothesis is Hypothesis.ATTACK:
            return self.scenario.attacked(key.onr)
        if key.hypothesis in (Hypothesis.NULL, Hypothesis.TAIL):
            return self.scenario.null(key.onr or None)
        return self.scenario.assumed_null(self.detector)

    def _stages_for(self, key: Key) -> list[Stage]:
        known = key.onr if self.detector.knows_strength else 0.0
        if (known, key.model) not in self._stages:
            context = self.scenario.context(
                self.detector, key.options, known, MODELS.get(key.model)
            )
            self._stages[known, key.model] = self.detector.stages(context)
        return self._stages[known, key.model]

    def _choose_noise(self, series: Series) -> None:
        if not series.tally.trials:
            series.info.own_noise = self._draws_own_noise(series.key) or None

    def _draws_own_noise(self, key: Key) -> bool:
        if self.settings.shared_noise or key.is_tail or not self.detector.may_draw_own_noise:
            return False
        return self._narrowed(key) is not None

    def _narrowed(self, key: Key) -> Source | None:
        """For the first stage, unless a later one reads deep into the ranks."""
        reads = [stage.reads for stage in self._stages_for(key)]
        deep = [one for one in reads if not one.in_order]
        return narrowed(self._source(key), (deep or reads)[0])

    @cached_property
    def _scoring(self) -> Scoring:
        scenario = self.scenario
        knows_set = self.detector.knows_attack
        largest = scenario.width if knows_set else self.settings.assumed_constraint.max_nodes
        return Scoring.of(
            scenario.instances, scenario.constraint.max_nodes, self.detector.width(largest)
        )
