"""Stored results are served only while a user's function answers as it did."""

import os
import sys

import numpy as np
import pytest
from scipy import sparse

import mcbench
from mcbench.own.agreement import always_differ, reproduces
from mcbench.own.fingerprint import snapshot
from mcbench.own.function import OwnFunction

SMALL = {"nodes": 12, "max_nodes": 2, "snr": 2, "trials": 2000}
SOURCE = """
import functools, os
import numpy as np

def read():
    return float(os.environ["limit".upper()])  # which no note can see, so only a replay tells

cached = functools.cache(read)

def peak(z):
    return np.abs(z.sum(1) / 2).max(1)

def flag(z):
    return peak(z) > read()

def dithered(z):
    return peak(z) * cached() + np.random.default_rng().normal(size=len(z))

def naming(z):
    return peak(z), np.where(peak(z) > read(), 0, -1)[:, None]
"""


@pytest.mark.parametrize("name", ["flag", "dithered", "naming"])
def test_a_change_outside_the_code_starts_afresh(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)

    def seconds_with(limit):
        monkeypatch.setenv("LIMIT", limit)
        return mcbench.run(detectors=f"mine.py:{name}", out="out", **SMALL).seconds[0]

    first, again, changed, changed_again, back = map(
        seconds_with, ["3.5", "3.5", "3.6", "3.6", "3.5"]
    )
    assert first == again == back != changed == changed_again
    table = mcbench.load("out")
    assert table.seconds[~table.superseded].tolist() == [first] and len(table) == 2


def test_a_constant_beside_a_cache_is_in_the_fingerprint():
    def fingerprint(limit):
        settings = {"limit": limit}
        own = OwnFunction(lambda z: settings.setdefault("size", z), {}, ())
        return own.tried(lambda: own.bound({})(1))[1]

    assert fingerprint(3.8) == fingerprint(3.8) != fingerprint(3.9)


@pytest.mark.parametrize("seed", range(20))
def test_random_answers_count_as_changed_only_where_they_are(seed):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=2000)

    def ask(shift=0.0, noise=1.0):
        return signal + shift + noise * rng.normal(size=2000)

    assert reproduces(ask(), ask) and reproduces(1.0 * (ask() > 2), lambda: 1.0 * (ask() > 2))
    assert not reproduces(ask(shift=0.4), ask) and not reproduces(ask(noise=2), ask)
    assert not always_differ(lambda: ask()[:4], lambda: ask()[:4])
    assert always_differ(lambda: ask()[:4], lambda: ask(shift=10)[:4])


@pytest.mark.parametrize("sign_of_a_library", ["installed", "large"])
def test_a_library_outside_site_packages_is_not_read(sign_of_a_library, tmp_path, monkeypatch):
    name = f"{sign_of_a_library}_library"
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").write_text("STATE = 1\ndef work(z): return STATE")
    if sign_of_a_library == "installed":
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
    for index in range(200 if sign_of_a_library == "large" else 0):
        (tmp_path / name / f"part{index}.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    work = __import__(name).work
    monkeypatch.delitem(sys.modules, name)
    assert not any("STATE" in path for path in snapshot(lambda z: work(z), {}, ()).tokens)


def energy(z):
    return np.square(z).sum(axis=(1, 2))


STATE = {"mean": 48.0}


def less_its_running_mean(z):
    before = STATE["mean"]
    STATE["mean"] = 0.9 * before + 0.1 * energy(z).mean()
    return energy(z) - before


@pytest.mark.parametrize(
    "detector",
    [
        lambda z: (energy(z) - energy(z).mean()) / energy(z).std(),
        lambda z: energy(z).argsort().argsort(),
        lambda z: energy(z) > np.median(energy(z)),
        lambda z: energy(z) > energy(z).mean() + 3 * energy(z).std(),
        lambda z: energy(z / z.std() if len(z) >= 30 else z),
        lambda z: (energy(z), np.tile(np.square(z).sum(axis=(0, 1)).argmax(), (len(z), 1))),
        less_its_running_mean,
        lambda z: energy(z) / len(z),
        lambda z: energy(z - z.mean(axis=0)),
        lambda z: energy(z / z.std()) + np.random.default_rng().normal(size=len(z)),
    ],
)
def test_a_detector_that_looks_at_the_rest_of_its_batch_is_refused(detector):
    with pytest.raises(mcbench.InputError, match="depends on the other trials"):
        mcbench.run(detectors=detector, **SMALL)


class Unreadable:
    def __array__(self, *args, **kwargs):
        raise RuntimeError("call detach() first")


@pytest.mark.parametrize(
    "answer",
    [Unreadable(), None, "text", {"score": 1}, [[1], [1, 2]], sparse.eye_array(4), 2**70, (), 1j],
)
def test_any_fault_in_a_returned_value_is_an_input_error(answer):
    uses = [
        {"detectors": lambda z: answer},
        {"detectors": lambda z: (energy(z), answer, answer)},
        {"detectors": lambda z: (energy(z), [answer] * len(z))},
        {"detectors": lambda z: (energy(z), np.zeros((len(z), 0), int))},
        {"detectors": mcbench.solver(lambda weights: answer)},
        {"attack": lambda rng: answer},
    ]
    for use in uses:
        with pytest.raises(mcbench.InputError):
            mcbench.run(**SMALL | use)


@pytest.mark.parametrize("study, strength", [("run", {"pfa": 0.1}), ("delay", {"arl": 20})])
def test_a_measurement_that_no_longer_replays_is_refused(study, strength, tmp_path, monkeypatch):
    def amplified(rng, outliers):
        z = outliers + rng.normal(size=outliers.shape)
        return z if len(z) == 7 else z * float(os.environ["gain".upper()])  # the probe has seven

    def run(gain):
        monkeypatch.setenv("GAIN", gain)
        settings = (
            SMALL
            | strength
            | {"trials": 100, "detectors": {"run": "energy", "delay": "max"}[study]}
        )
        return getattr(mcbench, study)(measurement=amplified, out=tmp_path, **settings).seconds[0]

    assert run("1") == run("1")
    with pytest.raises(mcbench.InputError, match="other readings than in the stored trials"):
        run("2")
