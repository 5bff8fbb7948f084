"""One detector's share of a point: its series, and the jobs that extend them."""

import logging
import time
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
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import strength_search, table
from mcbench.studies.detection.chosen_detectors import Chosen
from mcbench.studies.detection.naming import columns_of
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import Hypothesis, Info, Key, Series
from mcbench.studies.detection.trial import Scoring, passes
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

FIRST_CHECK = 1000  # trials before P_d's precision is first checked; then each time they double


class DetectorRun:
    """Nothing is prepared unless trials remain."""

    def __init__(self, scenario: Scenario, point: RunningPoint, chosen: Chosen) -> None:
        self.scenario, self.point, self.name = scenario, point, chosen.name
        self.settings = settings = scenario.settings
        self.trials = settings.trials_of(chosen.name)
        self.detector, self._key = self._resolved(chosen)
        self._began, self._stages = time.time(), dict[float, list[Stage]]()
        self._pairs: dict[float, tuple[Series, Series]] = {}
        for onr in scenario.onrs:
            self._pair(onr)
        self.assumed = [self._series(Hypothesis.ASSUMED_NULL)] if self._has_assumed_null else []
        self.rate = Job.rate
        self._searches = settings.needed is not None

    @property
    def pairs(self) -> list[tuple[Series, Series]]:
        """Each strength's attack and null."""
        onrs = sorted(self._pairs) if self._searches else self._pairs
        return [self._pairs[onr] for onr in onrs]

    @property
    def series(self) -> list[Series]:
        return self._with_nulls(self.pairs)

    def jobs(self) -> list[Work]:
        """What to run next."""
        final = self._search() if self._searches else []
        series, trials = (
            self._next_check() if self.settings.precision else (self.series, self.trials)
        )
        wanted = [(one, trials) for one in series if one.tally.trials < trials]
        if not wanted:
            trials = self.trials * strength_search.FINAL_TRIALS
            wanted = [(one, trials) for one in final if one.tally.trials < trials]
        return [Work.continuing(one, self._job(one, trials)) for one, trials in wanted]

    def warn_of_too_few_trials(self) -> None:
        stored = max((one.tally.trials for one in self.series), default=0)
        for pfa in self.settings.pfas:
            needed = metrics.trials_needed(pfa)
            if max(self.trials, stored) < needed:
                log.warning(
                    f"{self.name}: P_d at P_fa {pfa:g} is left empty; it needs trials={needed} or "
                    f"more, and this run has {self.trials}."
                )

    def warn_of_flags(self) -> None:
        trials = sum(series.tally.trials for series in self.series)
        for flag, meaning in FLAGS.items():
            if count := int(sum(series.tally.sums.get(flag, 0) for series in self.series)):
                log.warning(f"{self.name}: {count:,} of {trials:,} trials {meaning}.")

    def warn_of_ties(self) -> None:
        null = table.distribution(self.pairs[0][1])
        for pfa in self.settings.pfas:
            reached, enough = (
                metrics.rate_reached(null, pfa),
                null.trials >= metrics.trials_needed(pfa),
            )
            if enough and reached < 0.8 * pfa:
                log.warning(
                    f"{self.name}: many null trials have one and the same statistic, so no "
                    f"threshold gives P_fa {pfa:g}. P_d is at the next lower rate, {reached:.3g} "
                    "(pfa_reached). A score on a finer scale, or in float64, would avoid that."
                )

    def _resolved(self, chosen: Chosen) -> tuple[Detector, partial[Key]]:
        """The detector, and all of a key but the hypothesis and the strength."""
        settings, given, nodes = self.settings, chosen.detector, self.scenario.graph.nodes
        if isinstance(given, str):
            options = settings.options_of(DETECTORS[given], given)
            built_in = given if given != chosen.name else ""
            return DETECTORS[given], partial(Key, chosen.name, options, built_in=built_in)
        offers = self.scenario.offers_to_detectors
        if given.is_solver:
            detector, identity = own_solver(given, offers, nodes)
        else:
            detector, identity = own_detector(given, offers, nodes, settings.frames)
        options, params = settings.options_of(detector, chosen.name), columns_of(given.params)
        return detector, partial(Key, chosen.name, options, params=params, **identity._asdict())

    @property
    def _has_assumed_null(self) -> bool:
        return self.settings.breaks_the_model and not self.detector.knows_strength

    def _pair(self, onr: float) -> tuple[Series, Series]:
        if onr not in self._pairs:
            # A wrong Φ leaves part of the trajectory in the residuals, so the null then needs σ.
            own_null = self.settings.phi_error or self.detector.knows_strength
            null = self._series(Hypothesis.NULL, onr if own_null else 0.0)
            self._pairs[onr] = self._series(Hypothesis.ATTACK, onr), null
        return self._pairs[onr]

    def _series(self, hypothesis: Hypothesis, onr: float = 0.0) -> Series:
        series = self.point.series(self._key(hypothesis, onr), Info(graph=self.scenario.label))
        series.info.pfa = sorted({*series.info.pfa, *self.settings.pfas})
        series.info.axis = self.settings.axis
        if series.key.code or self.settings.own_attack:
            series.info.last_run = self._began
        return series

    def _with_nulls(self, pairs: list[tuple[Series, Series]]) -> list[Series]:
        """Nulls first: an attack takes over its null's bins."""
        nulls = {null.name: null for _, null in pairs}
        return [*nulls.values(), *self.assumed, *(attack for attack, _ in pairs)] if pairs else []

    def _detection_rate(self, attack: Series, null: Series, pfa: float) -> metrics.Estimate:
        if not attack.tally.trials or not null.tally.trials:
            return metrics.Estimate(*np.full(3, np.nan))
        return metrics.alarm_rate(table.distribution(attack), table.distribution(null), pfa)

    def _search(self) -> list[Series]:
        """Add the strengths that the search needs next; return the series around its answers."""

        def pair_at(snr: float) -> tuple[Series, Series]:
            return self._pair(self.scenario.onr_of(snr))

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
        rates = (self._detection_rate(attack, null, pfa) for pfa in self.settings.pfas)
        return all(high - low < (self.settings.precision or 0) for _, low, high in rates)

    def _job(self, series: Series, trials: int) -> Job:
        key, info, instances = series.key, series.info, self.scenario.instances
        if not info.binning:
            null = next((null for attack, null in self.pairs if attack is series), None)
            info.binning = self._pilot(series) if null is None else null.info.binning
        info.attacked, info.instances = instances.members[0].tolist(), len(instances)
        info.attacked_cells, info.hit_bins = float(instances.cells.mean()), self._scoring.hit_bins
        info.spent = instances.energies[0] / (instances.nominal or instances).energies[0]
        if key.hypothesis is Hypothesis.ATTACK:
            context = self.scenario.context(self.detector, key.options, key.onr)
            info.standing = self.detector.standing_in(context)
        what = f"ONR {key.onr:g}" if key.hypothesis is Hypothesis.ATTACK else key.hypothesis
        trial, seed = self._passes(key, table.binning(series)), self.settings.seed
        return Job(f"{self.name}, {what}", trial, seed, key.hypothesis, trials, rate=self.rate)

    def _pilot(self, null: Series) -> list[float]:
        saturation = self.detector.saturation

        def fit(sample: np.ndarray) -> Binning | OrderedBinning:
            return (
                Binning.fit(sample)
                if saturation is None
                else OrderedBinning.fit(sample, saturation)
            )

        trial = self._passes(null.key, fit(np.empty(0)))
        pilot = run_pilot(self.point.runner, trial, self.settings.seed)
        if pilot.sums.get("failed") == PILOT_TRIALS:
            raise InputError(
                f"{self.name}: each of the first {PILOT_TRIALS} trials gave NaN or a failed solve."
            )
        null.tally = Tally(compile_seconds=pilot.compile_seconds)
        self.rate = pilot.trials / pilot.seconds
        return fit(pilot.rows["statistic"]).stored()

    def _passes(self, key: Key, binning: Binning | OrderedBinning) -> list[Pass]:
        scenario = self.scenario
        if key.hypothesis is Hypothesis.ATTACK:
            source = scenario.attacked(key.onr)
        elif key.hypothesis is Hypothesis.NULL:
            source = scenario.null(key.onr or None)
        else:
            source = scenario.assumed_null(self.detector)
        known = key.onr if self.detector.knows_strength else 0.0
        if known not in self._stages:
            context = scenario.context(self.detector, key.options, known)
            self._stages[known] = self.detector.stages(context)
        return passes(self._stages[known], source, binning, self._scoring)

    @cached_property
    def _scoring(self) -> Scoring:
        scenario = self.scenario
        knows_set = self.detector.knows_attack
        largest = scenario.width if knows_set else self.settings.assumed_constraint.max_nodes
        return Scoring.of(
            scenario.instances, scenario.constraint.max_nodes, self.detector.width(largest)
        )
