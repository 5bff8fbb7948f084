import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mcbench
from mcbench.engine.tally import Histogram, Tally
from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.results import store
from mcbench.results.series import Record
from mcbench.results.store import Store
from tests.helpers.paths import STORED

VERSION_1 = STORED / "version-1"


def series(trials, seed=0, detector="a"):
    tally = Tally(
        trials,
        histograms={"statistic": Histogram(np.array([3, 7]), np.array([trials - 1, 1]))},
        sums={"unproved": np.array(2.0)},
        rows={"members": np.arange(6).reshape(3, 1, 2), "statistic": np.float32([1.5, np.nan, 3])},
    )
    return Record("study", {"seed": seed}, {"detector": detector}, {"label": "é"}, tally)


def stored(out):
    found = Store(out).read()
    return sorted((one.config["seed"], one.key["detector"], one.tally.trials) for one in found)


def test_a_series_comes_back_as_it_was(tmp_path):
    Store(tmp_path).write([written := series(2**40)])
    (read,) = Store(tmp_path).read()
    assert (read.name, read.info) == (written.name, written.info)
    np.testing.assert_equal(vars(read.tally), vars(written.tally))


def test_folders_merge_by_copying_and_the_longer_copy_wins(tmp_path):
    Store(tmp_path / "a").write([series(10), series(50, detector="b")])
    Store(tmp_path / "b").write([series(30), series(20, detector="b")])
    Store(tmp_path / "b").write([series(5, seed=1)])
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    for path in list(tmp_path.glob("a/points/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} (copy)"))
    merged = [(0, "a", 30), (0, "b", 50), (1, "a", 5)]
    assert stored(tmp_path / "a") == merged

    writer, point = Store(tmp_path / "a"), series(1).point
    for _ in range(2):  # the second write gives the same file
        writer.write(writer.resume(point))
    assert stored(tmp_path / "a") == merged
    assert len(list(tmp_path.glob(f"a/points/{point}*"))) == 1


def test_a_reader_beside_two_writers_never_loses_the_point(tmp_path, caplog):
    Store(tmp_path).write([series(2)])

    def write(detector):
        writer = Store(tmp_path)
        others = [one for one in writer.resume(series(1).point) if one.key["detector"] != detector]
        for trials in range(2, 40):
            writer.write([*others, series(trials, detector=detector)])

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, detector) for detector in "bc"]
        while not all(writer.done() for writer in writers):
            assert (0, "a", 2) in stored(tmp_path)
    assert stored(tmp_path) == [(0, "a", 2), (0, "b", 39), (0, "c", 39)]
    assert not caplog.text


def test_any_damage_is_named_and_the_rest_is_read(tmp_path, caplog):
    Store(tmp_path).write([series(10)])
    (path,) = tmp_path.glob("points/*")
    Store(tmp_path).write([series(20, seed=1)])
    whole = path.read_bytes()
    places = range(0, len(whole), 97)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for content in [b"", whole[:-1], *flipped]:
        path.write_bytes(content)
        caplog.clear()
        assert stored(tmp_path) == [(1, "a", 20)]
        assert f"{path} is damaged" in caplog.text


def test_a_damaged_graph_is_named(tmp_path, caplog):
    graph = Graph.from_pairs(3, np.array([[0, 1]]), ["a", "=b", "é"])
    Store(tmp_path).write_graph(graph)
    assert Store(tmp_path).read_graph(graph.fingerprint).fingerprint == graph.fingerprint
    (path,) = tmp_path.glob("graphs/*")
    path.write_bytes(path.read_bytes()[:-9])
    assert Store(tmp_path).read_graph(graph.fingerprint) is None
    assert f"{path} is damaged" in caplog.text


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer = Store(tmp_path)
    writer.write([series(10)])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        writer.write([series(20)])
    assert stored(tmp_path) == [(0, "a", 10)]
    assert len(list(tmp_path.glob("points/*"))) == 1


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION + 1)
        Store(tmp_path).write([series(10)])
    with pytest.raises(InputError, match="upgrade mcbench"):
        Store(tmp_path).resume(series(1).point)


def test_version_1_still_opens():
    table = mcbench.load(VERSION_1).set_index("study")
    assert table.trials.tolist() == [40, 40]
    assert table.auc["detection"] == pytest.approx(0.982500, abs=1e-6)
    assert table.mse["byzantine"] == pytest.approx(5.100798, abs=1e-6)
    trials = mcbench.load_trials(VERSION_1)
    assert len(trials) == 80
    assert {node for named in trials.named for node in named} <= set(range(9))
