"""A CPU that takes every branch that a GPU would, at sizes that a test can afford."""

from mcbench.engine import devices, runner
from mcbench.engine.devices import Hardware


class MockGpu(Hardware):
    """These are CPU devices that call themselves a GPU with 8 GB."""

    platform = "gpu"
    memory = 8 * 10**9


def use_small_mock_gpu(monkeypatch):
    """Let every study choose the mock, with tiles and chains that a few thousand trials fill."""
    gpu = MockGpu(Hardware.choose("cpu").devices)
    monkeypatch.setattr(Hardware, "choose", lambda device="auto": gpu)
    monkeypatch.setattr(MockGpu, "chained_tiles", 4)
    monkeypatch.setitem(devices._TILE_TRIALS, "gpu", (32, 256))
    monkeypatch.setattr(runner, "_CHAINED_BLOCKS", 0)
