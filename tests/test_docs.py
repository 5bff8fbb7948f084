import re
import tomllib

import pytest

import mcbench
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.registry import DETECTORS, Detector
from mcbench.simulation.attacks.registry import ATTACKS
from tests.helpers.paths import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("results/**/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


@pytest.mark.slow
def test_examples_of_run_work():
    scope = {}
    for language, code in blocks("run.md"):
        if language == "python":
            exec(code, scope)
    assert scope["best"].proved.all() and len(scope["table"]) == 8


@pytest.mark.slow
def test_the_page_on_your_own_code_leads_from_an_empty_file_to_a_figure(command, tmp_path):
    scope = {}
    for language, code in blocks("your-own.md"):
        if code.startswith("# mine.py"):
            (tmp_path / "mine.py").write_text(code)
        elif language == "sh":
            assert not command(code.replace("\\\n", "").removeprefix("mcbench"))
        else:
            exec(code, scope)
    by_size, by_radius = (
        {line.get_label(): list(line.get_xdata()) for line in scope[side].lines}
        for side in ("left", "right")
    )
    assert set(by_size) == {"exact", *(f"scan radius={radius}" for radius in range(3))}
    assert all(sizes == [20, 40, 80] for sizes in by_size.values())
    assert by_radius["scan"] == [0, 1, 2] and "exact" in by_radius
    assert (tmp_path / "study.pdf").exists()
    assert scope["solvers"].infeasible[1] > 0 and scope["sample"].attacked.any()


def test_the_examples_of_a_new_detector_attack_and_constraint_work(monkeypatch):
    scope = {}
    for _, code in blocks("architecture.md"):
        exec(code, scope)
    monkeypatch.setitem(DETECTORS, "peak", Detector(scope["peak"], width=lambda _: 0))
    monkeypatch.setitem(ATTACKS.classes, "pulse", scope["Pulse"])
    monkeypatch.setitem(CONSTRAINTS.classes, "link", scope["Link"])
    settings = {"nodes": 12, "max_nodes": 2, "snr": 50, "trials": 1000}
    table = mcbench.run(attack="pulse", constraint="link", detectors=["exact", "peak"], **settings)
    assert (table.pd == 1).all() and (table.attacked[0], table.recovered[0]) == (2, 1)


def test_every_folder_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = (path.parent.relative_to(ROOT) for path in ROOT.glob("mcbench/**/__init__.py"))
    assert {".".join(folder.parts) for folder in folders} == set(listed) - {"mcbench.conf"}
