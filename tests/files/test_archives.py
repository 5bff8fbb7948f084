"""The one `.npz` codec."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mcbench import InputError
from mcbench.files.archives import ArchiveFormat, read_contents


@dataclass
class Pump:
    flow: object


@dataclass
class TwinPump:
    flows: list


class First(ArchiveFormat):
    kind, version, remedy = "plant", 1, "Build one."
    classes: ClassVar = {"Pump": Pump}

    def migrate(self, version, entries):
        raise ValueError(version)


class Second(First):
    version = 2
    classes: ClassVar = {"Pump": TwinPump}

    def migrate(self, version, entries):
        return read_contents(entries, {"Pump": lambda flow: TwinPump([flow, flow])})


@pytest.fixture
def file(tmp_path):
    First().save(tmp_path / "plant.npz", {"pump": Pump(2), "levels": np.arange(50.0)})
    return tmp_path / "plant.npz"


def test_every_kind_of_value_comes_back(file):
    plain = [None, True, 2**70, np.inf, "tänk", (1, ("a", [2])), {"is": "array", "of": Pump(1)}]
    arrays = {"a.b": np.float32([1, 2]), "a": {"b": np.eye(2, dtype=bool)}}
    matrix = sparse.csc_array(np.triu(np.ones((3, 3))))
    days = pd.date_range("2024-10-26", periods=3)
    times = [days, days.tz_localize("Europe/Prague"), pd.Index([0.5, 1])]
    First().save(file, {"plain": plain, "arrays": arrays, "matrix": matrix, "times": times})
    loaded = First().load(file)
    assert loaded["plain"] == plain
    np.testing.assert_equal(loaded["arrays"], arrays)
    assert loaded["arrays"]["a.b"].dtype == np.float32
    assert np.array_equal(loaded["matrix"].toarray(), matrix.toarray())
    assert [index.tolist() for index in loaded["times"]] == [index.tolist() for index in times]


def test_an_older_file_is_migrated_and_a_newer_one_refused(file):
    contents = Second().load(file)
    assert contents["pump"] == TwinPump([2, 2])
    Second().save(file, contents)
    with pytest.raises(InputError, match=r"version 2, .* up to 1\. Upgrade"):
        First().load(file)


def test_no_pickle_is_read_and_no_unlisted_class_is_built(file):
    with np.load(file) as archive:
        entries = dict(archive)
    unlisted = np.frombuffer(b'{"pump": {"is": "TwinPump", "of": {"flows": []}}}', np.uint8)
    for change in ({"array 0": np.array([{}])}, {"contents": unlisted}):
        np.savez(file, **entries | change)
        with pytest.raises(InputError, match=r"is damaged\. Build one"):
            First().load(file)


def test_a_damaged_file_gives_a_message_or_the_right_contents(file):
    whole, random = file.read_bytes(), np.random.default_rng(0)
    for place in random.integers(len(whole), size=200):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            contents = First().load(file)
        except InputError:
            continue
        assert contents["pump"] == Pump(2) and contents["levels"].tolist() == list(range(50))


def test_only_a_file_of_the_same_kind_is_replaced(file, tmp_path):
    class Other(First):
        kind = "other"

    (tmp_path / "notes.npz").write_text("mine")
    np.savez(tmp_path / "arrays.npz", x=1)
    for path in (file, tmp_path / "notes.npz", tmp_path / "arrays.npz"):
        before = path.read_bytes()
        with pytest.raises(InputError, match="is there already, and is no other"):
            Other().save(path, {})
        assert path.read_bytes() == before
