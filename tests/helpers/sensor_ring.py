"""A simulated ring of sensors, for the tests of `detect` and `Monitor`."""

import json

import networkx as nx
import numpy as np
import pandas as pd

from mcbench.cli import detect as detect_command

NAMES = [f"s{at}" for at in range(12)]
RING = nx.cycle_graph(NAMES)
PHI = 0.5 * np.eye(12) + 0.2 * nx.to_numpy_array(RING)
UNITS = 10.0 ** (np.arange(12) % 4 - 1)


def states(inputs):
    x = inputs.copy()
    for frame in range(1, len(x)):
        x[frame] += PHI @ x[frame - 1]
    return x


def recording(frames, seed, attack=None):
    """Heavy-tailed, in units and at levels that differ. `attack` maps nodes to offsets."""
    noise = np.random.default_rng(seed).standard_t(5, (frames, 12)) / (5 / 3) ** 0.5
    for node, offset in (attack or {}).items():
        noise[100:130, node] += offset
    times = pd.date_range(f"{2000 + seed}-03-01", periods=frames, freq="h")
    return pd.DataFrame(1000 + UNITS * states(noise), times, NAMES)


def scheduled_call(capsys, *arguments):
    """Run `mcbench detect` as a scheduler does, and return its exit status and its JSON."""
    try:
        detect_command.main([*map(str, arguments), "--json", "--exit-code"])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, json.loads(capsys.readouterr().out)


HISTORY = recording(5000, 0)
