"""A fault in Numba's cache costs a compile, and nothing else."""

import runpy

import pytest

SOURCE = """
from mcbench.solvers.compiling import compiled

@compiled
def doubled(x):
    return 2 * x
"""


@pytest.fixture
def was_cached(tmp_path, monkeypatch):
    """Loads and calls a compiled function afresh, and tells whether its code came from disk."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "code.py").write_text(SOURCE)

    def call():
        doubled = runpy.run_path(str(tmp_path / "code.py"), run_name=__name__)["doubled"]
        assert doubled(21) == 42
        return bool(doubled.stats.cache_hits)

    return call


DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed inside": lambda data: data[:100] + bytes(len(data) - 200) + data[-100:],
}


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(was_cached, tmp_path, ending, damage):
    assert not was_cached()
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert not was_cached()
    assert was_cached()


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_file_that_can_be_neither_read_nor_written_is_done_without(was_cached, tmp_path, ending):
    was_cached()
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.unlink()
    path.mkdir()
    assert not was_cached()


def test_a_change_to_a_neighbouring_file_is_noticed(was_cached, tmp_path):
    was_cached()
    (tmp_path / "called.py").write_text("CHANGED = True")
    assert not was_cached()
