"""Every registered detector keeps the promises of `Detector`."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import mcbench
from mcbench.detectors.registry import DETECTORS
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings

SMALL = {"nodes": 12, "max_nodes": 2, "frames": 2, "instances": 3}
TWO_METERS_EACH = {"measurement": np.vstack([np.eye(12)] * 2)}
NEEDS = {"smooth": {"signal_rank": 2}, "glrt": TWO_METERS_EACH, "residual": TWO_METERS_EACH}


def prepared(name, **changes):
    """The arrays of a detector's stages, in a context with these changes."""
    settings, detector = Settings(**SMALL | NEEDS.get(name, {})), DETECTORS[name]
    context = Scenario(settings).context(detector, settings.options_of(detector, name), onr=0.5)
    stages = detector.stages(replace(context, **changes))
    parts = [(stage.decide, stage.host and stage.host.observe) for stage in stages]
    return list(map(np.asarray, jax.tree.leaves(parts)))


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_looks_only_at_what_it_says_that_it_knows(name):
    detector = DETECTORS[name]
    knowledge = {
        "instances": detector.knows_attack or name == "min_energy",  # it reads the attack's size
        "onr": detector.knows_strength,
        "colour": detector.knows_colour,
        "basis": detector.knows_signal,
    }
    hidden = {field: object() for field, is_known in knowledge.items() if not is_known}
    np.testing.assert_equal(prepared(name, **hidden), prepared(name))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "topk" else pytest.mark.slow) for name in DETECTORS],
)
def test_a_detector_finds_a_strong_attack_and_keeps_to_its_width(name):
    settings = SMALL | NEEDS.get(name, {}) | {"detectors": name, "snr": 100, "pfa": 0.25}
    row = mcbench.run(**settings, trials=40, workers=1).iloc[0]
    assert row.trials == 40 and row.failed == 0
    # One is meant for an attack that saves energy, and the other for bad data on meters.
    assert row.auc > 0.95 or name in ("min_energy", "residual")
    assert not row.named > DETECTORS[name].width(2)
