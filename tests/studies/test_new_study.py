"""A study needs only its settings, passes, measures and figures, as docs/architecture.md shows."""

import matplotlib.figure
import pytest

import mcbench
from mcbench.studies.registry import STUDIES
from tests.helpers import peak_study


def test_a_new_study_is_stored_resumed_loaded_picked_and_drawn(tmp_path, monkeypatch):
    monkeypatch.setitem(STUDIES, "peak", peak_study.PEAK)
    peak_study.peak(counts=[1, 2], trials=500, out=tmp_path)
    table = peak_study.peak(counts=[1, 2], trials=4000, out=tmp_path)
    assert table.equals(mcbench.load(tmp_path)) and table.trials.tolist() == [4000, 4000]
    assert table.share.tolist() == pytest.approx([1 - 0.8413, 1 - 0.8413**2], abs=0.02)
    (line,) = mcbench.plot.curve(tmp_path, matplotlib.figure.Figure().subplots()).lines
    assert list(line.get_ydata()) == table.share.tolist()
    assert mcbench.report(tmp_path, count=[1, 2]).with_name("share-by-count.pdf").exists()
