import re
from pathlib import Path

import pytest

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
