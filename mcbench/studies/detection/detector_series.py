"""Finds one detector's series at a point: an attack's and a null's for each strength."""

from dataclasses import replace
from functools import partial

import numpy as np

from mcbench.detectors.registry import DETECTORS, Detector
from mcbench.errors import InputError
from mcbench.results.null import Null
from mcbench.studies.detection import rates
from mcbench.studies.detection.chosen_detectors import Chosen
from mcbench.studies.detection.detector_passes import DetectorPasses
from mcbench.studies.detection.naming import columns_of
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import TAIL_OF, Hypothesis, Info, Key, Series, binning
from mcbench.studies.replay import current_version
from mcbench.studies.running import RunningPoint


class DetectorSeries:
    """Holds one detector's series at a point, as stored or else new and empty."""

    def __init__(self, scenario: Scenario, point: RunningPoint, chosen: Chosen) -> None:
        """Look up the detector, and find its series for each strength."""
        self.scenario, self.point, self.name = scenario, point, chosen.name
        self.settings = scenario.settings
        self.detector, self._key = self._resolved(chosen)
        self.passes = DetectorPasses(scenario, self.detector, point.runner.hardware.platform)
        self._function = None if isinstance(chosen.detector, str) else chosen.detector
        self._key = partial(self._key, answers=self._current_version())
        self._pairs: dict[float, tuple[Series, Series]] = {}
        for onr in scenario.onrs:
            attack, _ = self._pair(onr)
            attack.info.probe = None

    @property
    def pairs(self) -> list[tuple[Series, Series]]:
        """Return the series of the attack and of its null, for each strength."""
        onrs = self._pairs if self.settings.needed is None else sorted(self._pairs)
        return [self._pairs[onr] for onr in onrs]

    @property
    def plain(self) -> list[Series]:
        """Return the series of plain trials: the nulls, and then the attacks."""
        return self.with_nulls(self.pairs)

    @property
    def tails(self) -> list[Series]:
        """Return each null's series for its far tail, which may stay empty."""
        return [self.tail_of(null) for null in self.plain if null.key.hypothesis in TAIL_OF]

    def tail_of(self, null: Series) -> Series:
        """Return the series for the far tail of one null."""
        return self._series(TAIL_OF[null.key.hypothesis], null.key.onr, null.key.model)

    def under_null(self, null: Series) -> Null:
        """Return a null's distribution, with its far tail if it has one."""
        return null_of(null, self.tails)

    def with_nulls(self, pairs: list[tuple[Series, Series]]) -> list[Series]:
        """List the series of some (attack, null) pairs, with any nulls that the detector assumes.

        The nulls come first, since an attack takes its null's bins.
        """
        nulls = {null.name: null for _, null in pairs}
        models = {null.key.model for _, null in pairs if self._has_assumed_null}
        assumed = [self._series(Hypothesis.ASSUMED_NULL, 0.0, model) for model in sorted(models)]
        return [*nulls.values(), *assumed, *(attack for attack, _ in pairs)]

    def probe(self, snr: float) -> tuple[Series, Series]:
        """Return the attack's and the null's series at an SNR, and mark a new one as a probe.

        A probe is a strength that the search for `needed` added, and that the user did not ask for.
        """
        is_new = (onr := self.scenario.onr_of(snr)) not in self._pairs
        attack, null = self._pair(onr)
        if is_new and not attack.tally.trials:
            attack.info.probe = True
        return attack, null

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
            trial = self.passes.of(series, binning(series))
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
        if hypothesis is Hypothesis.ATTACK and rates.is_miscounted(series):
            info = Info(graph=self.scenario.label, replaces=series.name)
            series = self.point.series(replace(key, recounted=True), info, self._function)
        series.info.pfa = sorted({*series.info.pfa, *self.settings.pfas})
        series.info.axis, series.info.theory = self.settings.axis, self.settings.theory or None
        series.info.needed = self.settings.needed or series.info.needed
        if series.info.own_noise and self.settings.shared_noise:
            raise InputError(
                f"shared_noise=true, but the stored trials of {self.name} in {self.settings.out} "
                "have noise of their own. Choose another `out`."
            )
        return series
