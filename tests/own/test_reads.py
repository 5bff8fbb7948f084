"""Stored results are served only while the files and variables that a function read are the same.

Each function here has a rule so rare that no trial meets it, so a replay cannot show the change.
"""

import logging
import shutil

import numpy as np
import pytest

import mcbench

SOURCE = """
import functools, os, pathlib
import numpy as np

HERE = pathlib.Path(__file__).parent

def read(stem="limit"):
    return float((HERE / f"{stem}.txt").read_text())  # no text in the code names the file

cached = functools.cache(read)

def energy(z):
    return np.square(z).sum(axis=(1, 2))

def detector(z):
    return np.minimum(energy(z), read())

def chart(z, state):
    return np.minimum(z.max(axis=1), read()), None

def estimator(z, H):
    return np.minimum(np.linalg.lstsq(H, z.T)[0].T, read())

def measurement(rng, outliers):
    return np.minimum(outliers + rng.normal(size=outliers.shape), read())

def solver(weights):
    return np.minimum(weights, read()).argmax(axis=1)[:, None]

solver.is_mcbench_solver = True

def by_name(z, stem):
    return np.minimum(energy(z), read(stem))

def only_in_a_large_call(z):
    return np.minimum(energy(z), read() if len(z) > 300 else np.inf)

def through_a_cache(z):
    return np.minimum(energy(z), cached())

def through_the_same_cache(z):
    return np.minimum(energy(z), 2 * cached())

def from_the_environment(z):
    return np.minimum(energy(z), float(os.environ.get("LIMIT", 1e12)))

def through_compiled_code(z):
    import pyarrow
    return np.minimum(energy(z), float(pyarrow.OSFile("limit.txt").read()))

def with_files_of_its_own(z):
    with open("calls.log", "a") as log:
        print(len(z), file=log)
    scratch = pathlib.Path(f"{np.random.default_rng().integers(10**9)}.txt")
    os.link("calls.log", scratch)  # as another program would make it
    scratch.read_text()
    scratch.unlink()
    return energy(z)
"""
RUN = {"nodes": 12, "max_nodes": 2, "snr": 2, "trials": 1000, "pfa": 0.1, "instances": 1}
DELAY = {"nodes": 12, "max_nodes": 2, "snr": 1, "arl": 20, "trials": 100}
BYZANTINE = {"sensors": 12, "parameters": 3, "alpha": 0.2, "sigma2": 5, "pfa": 0.1, "trials": 200}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (project / "mine.py").write_text(SOURCE)
    (project / "limit.txt").write_text("1e9")
    monkeypatch.chdir(project)
    return project


def run(detectors, **settings):
    return mcbench.run(detectors=detectors, out="out", **RUN | settings)


USES = {
    "detector": lambda: run("mine.py:detector"),
    "solver": lambda: run("mine.py:solver"),
    "rare call": lambda: run("mine.py:only_in_a_large_call"),
    "shared cache": lambda: run(["mine.py:through_a_cache", "mine.py:through_the_same_cache"]),
    "environment": lambda: run("mine.py:from_the_environment"),
    "compiled code": lambda: run("mine.py:through_compiled_code"),
    "measurement": lambda: run("energy", measurement="mine.py:measurement"),
    "chart": lambda: mcbench.delay(detectors="mine.py:chart", out="out", **DELAY),
    "measurement in delay": lambda: mcbench.delay(
        detectors="mine.py:chart", measurement="mine.py:measurement", out="out", **DELAY
    ),
    "estimator": lambda: mcbench.byzantine(estimators="mine.py:estimator", out="out", **BYZANTINE),
}


@pytest.mark.parametrize("use", USES)
def test_a_change_that_no_trial_shows_starts_afresh(use, folder, monkeypatch, caplog):
    caplog.set_level(logging.INFO)

    def seconds_with(limit):
        (folder / "limit.txt").write_text(limit)
        monkeypatch.setenv("LIMIT", limit)
        table = USES[use]()
        return table.seconds[table.fingerprint.notna()].iloc[-1]

    first, again, changed, changed_again, back = map(
        seconds_with, ["1e9", "1e9", "2e9", "2e9", "1e9"]
    )
    assert first == again == back != changed == changed_again
    assert ("$LIMIT" if use == "environment" else "limit.txt") in caplog.text
    table = mcbench.load("out")
    assert first in set(table.seconds[~table.superseded])
    assert changed in set(table.seconds[table.superseded])


def test_a_variable_that_is_set_or_unset_starts_afresh(monkeypatch):
    monkeypatch.setenv("LIMIT", "1e9")
    with_it = run("mine.py:from_the_environment").seconds[0]
    monkeypatch.delenv("LIMIT")
    assert run("mine.py:from_the_environment").seconds[0] != with_it
    monkeypatch.setenv("LIMIT", "2e9")
    run("mine.py:from_the_environment")
    assert len(mcbench.load("out")) == 3


def test_results_from_a_stale_cache_are_not_taken_for_those_of_the_new_file(folder):
    scope = {"__file__": str(folder / "mine.py")}
    exec(SOURCE, scope)  # as in a notebook, where the function outlives a run
    run(scope["through_a_cache"])
    (folder / "limit.txt").write_text("2e9")
    stale = run(scope["through_a_cache"]).seconds[0]
    scope["cached"].cache_clear()
    assert run(scope["through_a_cache"]).seconds[0] != stale


def test_logs_and_scratch_files_play_no_part():
    first, again = (run("mine.py:with_files_of_its_own").seconds[0] for _ in range(2))
    assert first == again


def test_another_functions_file_plays_no_part(folder):
    both = {"reading": "mine.py:detector", "plain": "mine.py:energy"}
    first = run(both).seconds
    (folder / "limit.txt").write_text("2e9")
    assert (run(both).seconds == first).tolist() == [False, True]


def test_the_file_of_another_point_plays_no_part(folder):
    scope = {"__file__": str(folder / "mine.py")}
    exec(SOURCE, scope)  # as in a sweep, where the function outlives a point

    def seconds_with(limit):
        (folder / "other.txt").write_text(limit)
        stems = "other", "limit"
        return np.array([run(scope["by_name"], params={"stem": s}).seconds[0] for s in stems])

    assert (seconds_with("1e9") == seconds_with("2e9")).tolist() == [False, True]


def test_a_folder_that_is_copied_with_its_files_goes_on(folder, monkeypatch):
    (folder / "mine.py").write_text(
        SOURCE.replace("pathlib.Path(__file__).parent", "pathlib.Path()")
    )
    first = run("mine.py:detector").seconds[0]
    monkeypatch.chdir(shutil.copytree(folder, folder.with_name("elsewhere")))
    (folder / "limit.txt").unlink()
    assert run("mine.py:detector").seconds[0] == first
