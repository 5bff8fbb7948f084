"""The strengths that the search of `needed=` tries are no results."""

import pytest

import mcbench
from mcbench.results.store import Store
from mcbench.studies.detection.reporting.report import sections
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import stored_series


def items(out):
    found = sections(stored_series(DETECTION, out), Store(out), ReportSettings())
    return {item.name.strip(): item for section in found for item in section.items}


def test_only_the_strengths_that_were_asked_for_are_shown_and_ranked(tmp_path):
    settings = {"nodes": 12, "max_nodes": 2, "detectors": ["energy", "oracle"], "trials": 1000}
    mcbench.run(needed=0.9, out=tmp_path, **settings)
    searched = items(tmp_path)
    assert set(searched) == {"settings", "needed", "throughput", "timing"}
    assert searched["needed"].frame.snr.notna().all()

    mcbench.run(snr=[1, 3], out=tmp_path, **settings)  # the search has tried SNR 1 already
    mcbench.run(needed=0.9, out=tmp_path, **settings)
    shown = items(tmp_path)
    assert list(shown["pd-table"].frame.filter(like="snr=")) == ["snr=1", "snr=3"]
    for name in "results", "all-measures", "comparison":
        assert set(shown[name].frame.snr) == {1, 3}
    needed = shown["needed"].frame.snr
    assert list(needed) == pytest.approx(list(searched["needed"].frame.snr), rel=0.02)
