"""Makes the passes of one detector's trials at a point, from its stages and a source of noise."""

from functools import cached_property

import numpy as np

from mcbench.detectors.detector import Stage
from mcbench.detectors.registry import Detector
from mcbench.engine.binning import Binning
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.engine.passes import Pass
from mcbench.ops.arrays import compiling_for
from mcbench.simulation.latent import for_chains, share_within_degree
from mcbench.simulation.models import MODELS
from mcbench.simulation.narrowed import narrowed
from mcbench.simulation.residuals import Source
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import Hypothesis, Key, Series
from mcbench.studies.detection.trial import Scoring, passes


class DetectorPasses:
    """Makes the passes for any of a detector's series, and prepares it on first use."""

    def __init__(self, scenario: Scenario, detector: Detector, platform: str) -> None:
        """Keep the scenario, the detector and the kind of device that the passes are for."""
        self.scenario, self.settings = scenario, scenario.settings
        self.detector, self.platform = detector, platform
        self._stages: dict[tuple[float, str], list[Stage]] = {}  # by known ONR and model

    def of(self, series: Series, bins: Binning | OrderedBinning) -> list[Pass]:
        """Return the passes that make up one trial of a series."""
        source, stages = self._source(series.key), self._stages_for(series.key)
        if series.key.is_tail:
            limits, degrees = self.settings.assumed_constraint, self.scenario.graph.degrees
            share = share_within_degree(degrees, limits.max_nodes, limits.max_degree)
            return passes(stages, for_chains(source, stages[0].reads, share), bins)
        if series.info.own_noise:
            source = self._narrowed(series.key) or source
        return passes(stages, source, bins, self.scoring)

    def fitted_bins(self, sample: np.ndarray) -> Binning | OrderedBinning:
        """Fit the detector's kind of bins to a sample of its null statistic."""
        saturation = self.detector.saturation
        return Binning.fit(sample) if saturation is None else OrderedBinning.fit(sample, saturation)

    def choose_noise(self, series: Series) -> None:
        """Note in a new series' `info` whether it draws only the noise that its detector reads.

        Otherwise it shares the other detectors' noise. A series that has trials keeps its choice.
        """
        if not series.tally.trials:
            series.info.own_noise = self._draws_own_noise(series.key) or None

    @cached_property
    def scoring(self) -> Scoring:
        """Return the scoring, which compares the named nodes with the attacked ones."""
        scenario = self.scenario
        return Scoring.of(
            scenario.instances, scenario.constraint.max_nodes, scenario.named_width(self.detector)
        )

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
            with compiling_for(self.platform):
                self._stages[known, key.model] = self.detector.stages(context)
        return self._stages[known, key.model]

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
