"""Options and their help follow from a command's settings."""

from dataclasses import dataclass

import pytest

from mcbench.cli import options
from mcbench.errors import InputError
from mcbench.settings import REQUIRED, Option, setting


@dataclass
class Settings:
    files: list[str] = setting(REQUIRED, "to read", option=Option("FILE", True, several=True))
    pfa: float = setting(0.01, "the share of false alarms", heading="Limits")
    max_cut: int | None = setting(None, "edges " * 20)
    exclude: list[str] = setting((), "columns", option=Option("NAME", several=True))
    day_first: bool | None = setting(None, "dates", option=Option(opposite="month-first"))
    angles: bool | str = setting(False, "to refer", option=Option("PATTERN", alone=True))
    groups: set | None = setting(
        None, "devices", key="group", option=Option(several=True, parse=set)
    )


@dataclass
class Output:
    json: bool = setting(False, "for programs", heading="Output")


def parse(line):
    return options.parse("try", line.split(), Settings, Output)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("--pfa 1e-3 --max-cut 2", {"pfa": 0.001, "max_cut": 2}),
        ("--exclude 1 b --exclude c", {"exclude": ["1", "b", "c"]}),
        ("--day-first", {"day_first": True}),
        ("--month-first b.csv", {"day_first": False, "files": ["a.csv", "b.csv"]}),
        ("--angles", {"angles": True}),
        ("--angles P*", {"angles": "P*"}),
        ("--group a --group b a", {"groups": {"a", "b"}}),
    ],
)
def test_only_what_was_typed_is_given(line, expected):
    assert parse(f"a.csv {line}") == {"files": ["a.csv"]} | expected


def test_options_of_the_command_line_alone_are_taken_out():
    given = parse("a.csv --json")
    assert options.take(given, Output) == Output(json=True)
    assert given == {"files": ["a.csv"]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: FILE"),
        ("a --pfa low", "--pfa is 'low'; give a number"),
        ("a --day-first --month-first", "not allowed with"),
        ("a --pfa 0.1 --pfa 0.2", "--pfa is given twice"),
        ("a --colour", "--colour. See `mcbench try --help`"),
    ],
)
def test_a_wrong_option_is_named(line, message):
    with pytest.raises(InputError, match=message):
        parse(line)


def test_the_help_shows_each_option_under_its_heading():
    lines = options.help_text("Usage: try", Settings, Output).splitlines()
    assert lines[:7] == [
        "Usage: try",
        "",
        "Arguments",
        "  FILE ...              to read",
        "",
        "Limits",
        "  --pfa 0.01            the share of false alarms",
    ]
    assert "  --day-first, --month-first" in lines
    assert "  --angles [PATTERN]    to refer" in lines
    assert lines[-2:] == ["Output", "  --json                for programs"]
    assert max(map(len, lines)) <= 100
