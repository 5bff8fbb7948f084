"""False alarms, detection and speed of `mcbench detect` on public and simulated readings.

python benchmarks/detect.py DATA [--only PART ...] [--out DIR]

DATA holds
  readings/  los_speed.csv, los_adj.csv, molene_temperature.csv, molene_edges.csv
  ics/       BATADAL_dataset03.csv, BATADAL_dataset04.csv, BATADAL_dataset04_attacks.csv
  faults/    skab_anomaly_free.csv, skab_valves.parquet; NAME_history.parquet and
             NAME_readings.parquet, whose column `label` marks faults, for tep, machine-1-7,
             machine-2-1, machine-2-2, machine-2-7, gecco and omi-1 to omi-6
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import cost_of_command
from detect_faults import SETS, faults, faulty_history, simulated, split, tennessee

import mcbench
from mcbench.constraints.family import Family
from mcbench.constraints.spread import Spread
from mcbench.engine.devices import Hardware

WINDOW = 4
ATTACKS = 600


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
        history = history.reset_index(drop=True)  # the stretches have no dates
        monitor = mcbench.Monitor.fit(history, graph).model
        model, names = monitor.behaviour.predictor, monitor.network.names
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


def oscillation(data):
    """An amplitude of 10σ added to the readings of one sensor, of up to ten in turn."""
    tep = pd.read_parquet(data / "faults/tep_history.parquet")
    cases = {name: split(data, name) for name in SETS}
    cases |= {"Tennessee Eastman": (tep[1000:], None, tep[:1000])}
    cases |= {"simulated": (simulated(600, 1), None, simulated(2016, 0))}
    for name, (readings, graph, history) in cases.items():
        model = mcbench.Monitor.fit(history, graph).model
        sigma = pd.Series(model.behaviour.predictor.deviation, model.network.names).dropna()
        readings, row = readings[:300][model.network.names], {"set": name}
        for period in (2, 3, 4, 12):
            wave = 10 * np.cos(2 * np.pi * np.arange(len(readings)) / period)
            shaken = (
                readings.assign(**{sensor: readings[sensor] + wave * size})
                for sensor, size in sigma.sample(10, random_state=0).items()
            )
            alarms = [mcbench.Monitor(model, []).update(one).alarm.mean() for one in shaken]
            row[f"period {period}"] = np.mean(alarms)
        yield row


def cycle(data):
    """False alarms in 100 clean days, whose level swings by ±10σ and whose spread trebles."""
    shapes = {
        "smooth": lambda hours: np.sin(2 * np.pi * hours / 24),
        "shift work": lambda hours: np.where((hours >= 8) & (hours < 18), 1, -1),
    }
    for shape, wave in shapes.items():
        for days in (7, 14, 60):
            tables = []
            for seed, length in enumerate((days, 100)):
                phase = wave(np.arange(144 * length)[:, None] % 144 / 6)
                tables.append(simulated(144 * length, seed, spread=2 + phase) + 20 * phase)
            windows = mcbench.detect(tables[1], history=tables[0]).windows
            hourly = windows.alarm.groupby(windows.end.dt.hour).mean()
            rates = {"false alarms": windows.alarm.mean(), "in the worst hour": hourly.max()}
            yield {"cycle": shape, "days of history": days, **rates}


def promises(data):
    """The printed rate beside that of later readings, and how often `smallest_offset` is caught."""
    cases = {name: split(data, name) for name in SETS}
    cases |= {"simulated": (simulated(5000, 1), None, simulated(4032, 0))}
    for name, (readings, graph, history) in cases.items():
        monitor = mcbench.Monitor.fit(history, graph)
        result = monitor.detect(readings)
        least = result.nodes.set_index("node").smallest_offset.dropna()
        least = least.sample(min(len(least), 20), random_state=0)
        biased = (
            readings[:600].assign(**{sensor: readings[sensor][:600] + size * (-1) ** turn})
            for turn, (sensor, size) in enumerate(least.items())
        )
        caught = [mcbench.Monitor(monitor.model, []).update(one).alarm.mean() for one in biased]
        yield {
            "set": name,
            "false alarms printed": result.false_alarm_rate,
            "false alarms later": result.windows.alarm.mean(),
            "smallest offset caught": np.mean(caught),
        }


def service(data):
    """One row of 1,000 sensors: the median in Python, and a whole scheduled call."""
    table = simulated(4400, 0, sensors=1000).round(4).rename_axis("time")
    cases = {
        "history": {"history": table[:4000]},
        "history, spread": {"history": table[:4000], "constraint": "spread"},
        "known model": {"phi": 0.5 * np.eye(1000) + 0.15 * ring(1000), "sigma": 1},
    }
    for case, options in cases.items():
        monitor, seconds = mcbench.Monitor.fit(**options), []
        for frame in range(4000, 4300):
            row, start = table[frame : frame + 1], time.perf_counter()
            monitor.update(row)
            seconds.append(time.perf_counter() - start)
        with tempfile.TemporaryDirectory() as folder:
            monitor.save(f"{folder}/plant.npz")
            calls = []
            for frame in range(4300, 4304):  # the first may compile; the others find the cache
                table[frame : frame + 1].to_csv(f"{folder}/row.csv")
                arguments = "detect", "row.csv", "--monitor", "plant.npz", "--json"
                calls.append(cost_of_command(arguments, folder, f"{folder}/kernels").seconds)
        yield {
            "case": case,
            "ms a row": 1000 * np.median(seconds),
            "seconds, first call": calls[0],
            "seconds, later calls": np.median(calls[1:]),
        }


def ring(nodes):
    return np.roll(np.eye(nodes), 1, axis=0) + np.roll(np.eye(nodes), -1, axis=0)


def timed(*arguments):
    """The whole command in a new process, with an empty cache of compiled kernels."""
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of_command(["detect", *arguments, "--out", "out"], folder, f"{folder}/kernels")
    return {"seconds": cost.seconds, "GB": cost.peak_bytes / 1e9}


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
            line = [sys.executable, "-m", "mcbench", "simulate", f"out={folder}", *sizes]
            subprocess.run(line, check=True, capture_output=True)
            files = f"{folder}/readings.csv", "--history", f"{folder}/history.csv"
            case = f"{nodes:,} nodes, {frames:,} frames each of history and readings"
            yield {"case": case, **timed(*files, "--graph", f"{folder}/graph.csv")}


PARTS = {
    part.__name__: part
    for part in (
        *(faults, tennessee, batadal, faulty_history, false_alarms, planted),
        *(oscillation, cycle, promises, service, speed, scale),
    )
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=lambda text: Path(text).resolve())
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
