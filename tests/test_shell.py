import re
from types import SimpleNamespace

from mcbench import shell
from tests.helpers.paths import ROOT


def test_commands_are_quoted_for_the_platform(monkeypatch):
    monkeypatch.setattr(shell, "os", SimpleNamespace(name="posix"))
    assert shell.command_line("run", "out=my runs") == "run 'out=my runs'"
    monkeypatch.setattr(shell, "os", SimpleNamespace(name="nt"))
    assert shell.command_line("run", "out=my runs") == 'run "out=my runs"'


def test_no_page_or_help_advises_single_quotes():
    texts = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("mcbench/cli/*.py")]
    quoted_key = re.compile(r"[ `]'[\w.]+=[^']*'")
    assert [path.name for path in texts if quoted_key.search(path.read_text("utf-8"))] == []
