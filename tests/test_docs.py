import re
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from mcbench.cli.run import keywords
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("results/**/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_examples_of_run_work():
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/run.md").read_text("utf-8"), re.S):
        exec(code, scope)
    assert scope["best"].proved.all() and list(scope["table"].detector) == ["exact", "loudest"]


def test_command_and_function_have_the_same_defaults():
    with initialize_config_module("mcbench.conf", version_base="1.3"):
        command = Settings(**keywords(OmegaConf.to_container(compose("run"))))
    function = Settings()
    assert Scenario(command).config == Scenario(function).config
    for name in ("trials", "strengths", "pfas", "named_detectors", "lambdas", "ridge", "precision"):
        assert getattr(command, name) == getattr(function, name)
    for detector in ("reference", "relaxed"):
        assert command.options_of(detector) == function.options_of(detector)
