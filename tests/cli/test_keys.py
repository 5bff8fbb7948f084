"""From `key=value` arguments and experiments to the Python keywords of each point."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import pytest
import yaml

from mcbench.cli import byzantine, run, simulate
from mcbench.cli.graph_study import point_settings
from mcbench.cli.keys import Keys
from mcbench.cli.sweep import sweep
from mcbench.errors import InputError
from mcbench.settings import setting
from tests.helpers.paths import ROOT

EXPERIMENTS = [path.stem for path in (ROOT / "conf/experiment").iterdir()]
OWN_EXPERIMENT = """\
# @package _global_
defaults:
  - override /attack: moving
  - override /constraint: clustered

constraint:
  max_cut: 4
frames: ${seed}
trials_for:
  lasso: 10

hydra:
  sweeper:
    params:
      seed: 2,3
"""


@dataclass
class Settings:
    names: str | list[str] = setting((), "text")
    size: float | list[float] = setting(1, "numbers")
    params: dict[str, object] = setting({}, "open")
    file: str = setting("none", "a path", is_path=True)
    out: str | None = setting(None, "a folder", is_path=True)


KEYS = Keys("try", [Settings], can_sweep=True)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keywords(keys, *arguments):
    return [keys.keywords(config) for config in sweep(keys, list(arguments), lambda config: None)]


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("names=[exact,mine.py:scan]", [["exact", "mine.py:scan"]]),
        ("names=a.b:c,~/é (1)/x=y.py:f", ["a.b:c", "~/é (1)/x=y.py:f"]),
        (r"names=[C:\work\mine.py:f]", [[r"C:\work\mine.py:f"]]),
        (
            "names=[12, 12.10,1_2,1e3,true, Bus 4 ]",
            [["12", "12.10", "1_2", "1e3", "true", "Bus 4"]],
        ),
        ("names=['a,b',\"it's\"],[O'Hare]", [["a,b", "it's"], ["O'Hare"]]),
        ("names={wide:mine.py:scan}", [{"wide": "mine.py:scan"}]),
        ("names=choice(a,b)", ["a", "b"]),
        ("names=null", [None]),
        ("size=[1,2.5],1e3", [[1, 2.5], 1000.0]),
        ("size=range(2,4)", [2, 3]),
        ("file=1,a b/${c}.mtx", ["1", "a b/${c}.mtx"]),
    ],
)
def test_values_arrive_as_they_were_meant(argument, values):
    name = argument.partition("=")[0]
    assert keywords(KEYS, "-m", argument) == [{name: value} for value in values]


def test_a_glob_sweeps_over_the_choices():
    points = keywords(run.KEYS, "-m", "attack=glob(*ing)")
    assert [point["attack"] for point in points] == ["varying", "moving"]


def test_a_dict_takes_any_name():
    found = keywords(KEYS, "params.radius=1,2", "+params.kind=wide", "-m")
    assert found == [{"params": {"radius": radius, "kind": "wide"}} for radius in (1, 2)]


@pytest.mark.parametrize("module", [run, byzantine, simulate])
def test_defaults_are_those_of_python_and_each_is_in_the_help(module):
    assert keywords(module.KEYS) == [{"out": "outputs"} if module.KEYS.can_sweep else {}]
    declared = [one.name for settings in module.KEYS.classes for one in fields(settings)]
    assert [one.name for one in module.KEYS.settings.values()] == declared
    assert [key for key in module.KEYS.settings if f"\n  {key}" not in module.HELP] == []


@pytest.mark.parametrize("name", sorted(EXPERIMENTS))
def test_every_point_of_a_ready_experiment_is_accepted(name):
    keys, check = run.KEYS, partial(point_settings, run.KEYS)
    if name == "paper":
        keys, check = byzantine.KEYS, byzantine._settings
    configs = sweep(keys, [f"+experiment={name}"], check)
    assert len({repr(config) for config in configs}) == len(configs) > 1


@pytest.mark.parametrize("way", [["-m", "+experiment=scaling"], ["experiment=scaling"]])
def test_an_experiment_runs_all_its_points(way):
    points = keywords(run.KEYS, *way, "seed=7")
    assert [point.get("nodes", 50) for point in points] == [50, 200, 1000, 5000, 20000]
    assert all(point["seed"] == 7 and len(point["snr"]) > 1 for point in points)


def own_experiment(text):
    Path("é, dir/experiment").mkdir(parents=True)
    Path("é, dir/experiment/mine.yaml").write_text(text)
    return "--config-dir", "é, dir", "+experiment=mine"


def test_an_experiment_of_ones_own(capsys):
    arguments = *own_experiment(OWN_EXPERIMENT), "trials_for.exact=20"
    shared = {"attack": "moving", "constraint": "clustered", "max_cut": 4, "out": "outputs"}
    shared["trials_for"] = {"lasso": 10, "exact": 20}
    assert keywords(run.KEYS, *arguments) == [shared | {"seed": n, "frames": n} for n in (2, 3)]

    capsys.readouterr()
    assert keywords(run.KEYS, *arguments, "--cfg", "job") == []
    shown = yaml.safe_load(capsys.readouterr().out)
    assert (shown["attack"]["name"], shown["frames"], shown["trials"]) == ("moving", 2, 10000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# @package _global_\ntrails: 5", "Did you mean 'trials'"),
        (OWN_EXPERIMENT.replace("moving", "movin"), r"no config attack/movin\. Choose from: const"),
        ("onr: [1,", "not valid YAML"),
        ("trials: 5", "must begin with the line `# @package _global_`"),
    ],
)
def test_a_wrong_experiment_is_named(text, message):
    with pytest.raises(InputError, match=message):
        keywords(run.KEYS, *own_experiment(text))


def test_a_missing_experiment_lists_ones_own():
    with pytest.raises(InputError, match=r"no experiment 'mien'\. It has: mine, colored"):
        keywords(run.KEYS, *own_experiment("")[:2], "+experiment=mien")
