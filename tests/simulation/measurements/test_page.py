"""The page on state estimation runs as it is written."""

import re
import shutil

import pytest

import mcbench
from tests.helpers.paths import ROOT


@pytest.mark.slow
def test_the_page_leads_from_a_matpower_file_to_a_figure(command, tmp_path, shared_data):
    shutil.copy(shared_data / "graphs/case14.m", tmp_path)
    page, scope = (ROOT / "docs/state-estimation.md").read_text("utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if code.startswith("# mine.py"):
            (tmp_path / "mine.py").write_text(code)
        elif language == "sh":
            assert not command(code.replace("\\\n", "").removeprefix("mcbench"))
        else:
            exec(code, scope)
    pd = mcbench.load("grid").pivot(index="snr", columns="detector", values="pd")
    assert pd.residual.between(0.005, 0.015).all()
    assert pd.loc[4].sort_values().index.tolist() == [
        "residual",
        "high_pass",
        "glrt",
        "clairvoyant",
    ]
    assert (tmp_path / "grid.pdf").exists() and len(scope["left"].lines) >= 4
    assert scope["bad_data"].set_index("detector").pd["residual"] > 0.5
    assert scope["replay"].recall[0] > 0.5
