"""False alarms, detection and speed of `mcbench detect` on public and simulated readings.

python benchmarks/detect.py DATA [--only PART ...] [--out DIR]

DATA holds readings/los_speed.csv, los_adj.csv, molene_temperature.csv and molene_edges.csv, and
ics/BATADAL_dataset03.csv, BATADAL_dataset04.csv and BATADAL_dataset04_attacks.csv.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mcbench
from mcbench.constraints.family import Family
from mcbench.constraints.spread import Spread
from mcbench.engine.devices import Hardware
from mcbench.files.tables.readings import read_table
from mcbench.monitoring.graph_monitor.monitor import from_history
from mcbench.monitoring.graph_monitor.recordings import read_recordings
from mcbench.monitoring.graph_monitor.settings import Settings

SETS = {
    "Los Angeles": ("readings/los_speed.csv", "readings/los_adj.csv"),
    "Molene": ("readings/molene_temperature.csv", "readings/molene_edges.csv"),
    "BATADAL": ("ics/BATADAL_dataset03.csv", None),
}
WINDOW = 4
ATTACKS = 600


def split(data, name):
    """The last 30% as readings, the graph, and the first 70% as history."""
    path, graph = SETS[name]
    table = read_table(data / path)
    frame = pd.DataFrame(table.values, table.times, table.names)
    cut = int(0.7 * len(frame))
    return frame[cut:], graph and data / graph, frame[:cut]


def with_bursts(frame, rng):
    """5% of the cells blanked, 1 to 23 frames at a time."""
    blank = np.zeros(frame.shape, bool)
    while blank.mean() < 0.05:
        start = rng.integers(len(frame))
        blank[start : start + rng.integers(1, 24), rng.integers(frame.shape[1])] = True
    return frame.mask(blank)


def false_alarms(data):
    rng = np.random.default_rng(0)
    for name in SETS:
        readings, graph, history = split(data, name)

        def rate(readings, history, pfa, graph=graph, **options):
            windows = mcbench.detect(readings, graph, history, pfa, **options).windows
            return windows.alarm.sum() / windows.p_value.count()

        def with_gaps(blank_history, readings=readings, history=history):
            histories = [with_bursts(history, rng) if blank_history else history for _ in range(3)]
            return np.mean([rate(with_bursts(readings, rng), one, 0.05) for one in histories])

        yield {
            "set": name,
            "at 1%": rate(readings, history, 0.01),
            "at 5%": rate(readings, history, 0.05),
            "at 5%, spread": rate(readings, history, 0.05, constraint="spread"),
            "at 5%, gaps in readings": with_gaps(False),
            "at 5%, gaps in both": with_gaps(True),
        }


def planted(data):
    """Each attack gets a copy of a clean stretch of its own, set apart by a jump in time."""
    for name in SETS:
        readings, graph, history = split(data, name)
        settings = Settings(readings, graph, history)
        monitor = from_history(settings, *read_recordings(settings))
        model, names = monitor.predictor, np.array(monitor.network.names)
        rng = np.random.default_rng(0)
        starts = rng.integers(len(readings) - WINDOW, size=(ATTACKS, 1))
        clean = readings[names].to_numpy()[starts + np.arange(WINDOW + 1)]
        times = (np.arange(ATTACKS)[:, None] * 100 + np.arange(WINDOW + 1)).ravel()
        moving = np.flatnonzero(~np.isnan(model.deviation))
        spread = Family(monitor.network.among_sensors, Spread()).draw(ATTACKS // 2, rng)
        spread = np.resize(spread[np.isin(spread, moving).all(axis=1)], (ATTACKS, 5))
        single = rng.choice(moving, (ATTACKS, 1))
        cases = [
            ("3σ on 5 nodes, through Φ", spread, 3, "spread"),
            ("3σ on 5 nodes, through Φ", spread, 3, "size"),
            ("3σ on 2 nodes, through Φ", spread[:, :2], 3, "size"),
            ("50σ on 1 node, through Φ", single, 50, "size"),
            ("1 sensor reads 50σ off, onset", single, 50, "size"),
            ("1 sensor reads 50σ off, later", single, 50, "size"),
        ]
        for case, sets, size, constraint in cases:
            offset = np.zeros((ATTACKS, len(names)))
            signs = rng.choice([-1, 1], (ATTACKS, 1))
            np.put_along_axis(offset, sets, size * signs * model.deviation[sets], axis=1)
            values, effect = clean.copy(), 0 * offset
            values[:, 0] += offset * case.endswith("later")
            for frame in range(1, WINDOW + 1):
                effect = offset + (effect @ model.phi.T if "Φ" in case else 0)
                values[:, frame] += effect
            attacked = pd.DataFrame(values.reshape(-1, len(names)), columns=names).assign(t=times)
            result = mcbench.detect(attacked, graph, history, 0.05, constraint=constraint)
            windows = result.windows[:: WINDOW + 1]
            named = windows.suspects.map(len).to_numpy()
            right = np.array(
                [np.isin(s, names[t]).sum() for s, t in zip(windows.suspects, sets, strict=True)]
            )
            found = windows.alarm.to_numpy()
            yield {
                "set": name,
                "attack": case,
                "constraint": constraint,
                "found": found.mean(),
                "named rightly": right[found].mean(),
                "named wrongly": (named - right)[found].mean(),
                "named exactly": ((right == named) & (right == sets.shape[1]))[found].mean(),
                "named rightly, all windows": right.mean(),
            }


def batadal(data):
    ics = data / "ics"
    result = mcbench.detect(ics / "BATADAL_dataset04.csv", history=ics / "BATADAL_dataset03.csv")
    attacks = pd.read_csv(ics / "BATADAL_dataset04_attacks.csv", parse_dates=["start", "end"])
    windows, attacked = result.windows, False

    def row(label, chosen):
        alarms = windows[chosen & windows.alarm]
        named = alarms.suspects.explode().value_counts()
        return {
            "attack": label,
            "windows": chosen.sum(),
            "alarms": len(alarms),
            "share": len(alarms) / chosen.sum(),
            "most named": " ".join(named.index[:3]),
        }

    for attack in attacks.itertuples():
        during = (windows.end >= attack.start) & (windows.start <= attack.end)
        attacked |= during
        yield row(str(attack.id), during)
    yield row("all", attacked)
    yield row("none", ~attacked)


def timed(*arguments):
    """The whole command in a new process, with an empty cache of compiled kernels."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mcbench", "detect", *arguments, "--out", f"{folder}/out"]
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=os.environ | {"XDG_CACHE_HOME": folder}, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        return {"seconds": time.perf_counter() - start, "GB": usage.ru_maxrss * 1024 / 1e9}


def speed(data):
    readings, graph, history = split(data, "Los Angeles")
    with tempfile.TemporaryDirectory() as folder:
        readings.to_csv(f"{folder}/readings.csv", index=False)
        history.to_csv(f"{folder}/history.csv", index=False)
        files = f"{folder}/readings.csv", "--history", f"{folder}/history.csv", "--graph", graph
        yield {"case": "Los Angeles", **timed(*files)}


def scale(data):
    for nodes, frames in ((100, 100_000), (1000, 10_000), (1000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            sizes = f"graph.nodes={nodes}", f"frames={frames}", f"history={frames}"
            command = [sys.executable, "-m", "mcbench", "simulate", f"out={folder}", *sizes]
            subprocess.run(command, check=True, capture_output=True)
            files = f"{folder}/readings.csv", "--history", f"{folder}/history.csv"
            case = f"{nodes:,} nodes, {frames:,} frames each of history and readings"
            yield {"case": case, **timed(*files, "--graph", f"{folder}/graph.csv")}


PARTS = {part.__name__: part for part in (false_alarms, planted, batadal, speed, scale)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--out", type=Path, help="a folder for a CSV of each part")
    options = parser.parse_args()
    logging.getLogger("mcbench").setLevel(logging.ERROR)
    for name in options.only:
        table = pd.DataFrame(PARTS[name](options.data)).round(3)
        print(f"\n{name}\n{table.to_string(index=False)}", flush=True)
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            table.to_csv(options.out / f"{name}.csv", index=False)
    print(f"\n{Hardware.choose()}")


if __name__ == "__main__":
    main()
