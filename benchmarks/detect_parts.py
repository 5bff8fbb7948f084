"""What each part of `mcbench detect` gains, and its figures with each set left out of the tuning.

python benchmarks/detect_parts.py DATA [--only gains left_out] [--out DIR] [--cache DIR]

DATA is as for detect.py. Each view's statistics are computed once for a choice of rules, so that
handicaps can be tried without a new fit. --cache keeps them; empty it when the code changes.
"""

import argparse
import hashlib
import itertools
import logging
import pickle
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from detect_faults import WINDOW, labelled_sets, pfa_for, rates, simulated, split

import mcbench
from mcbench.monitoring.graph_monitor import findings, scoring, views

PACKAGE = "mcbench.monitoring.graph_monitor"
OFF = 1e9


def none_of(values, *_):
    return np.zeros(values.shape[1], bool)


# What to put in place of which names, to switch a rule off.
RULES = {
    "baseline": {"baseline.BAND": OFF},
    "increments for drift": {"history.DRIFT": OFF},
    "limits on drift": {"history.CHANGE_MARGIN": OFF},
    "cycles of level": {"cycles.level_cycles": lambda *_: []},
    "cycles of spread": {"cycles.spread_cycles": lambda *_: []},
    "change of clocks": {"behaviour.FEWEST_WITNESSES": OFF},
    "rounding": {"rounding.NEGLIGIBLE": np.inf},
    "faulty rows": {"faulty_rows.MOST_ROWS": -1},
    "wild values": {"history.blank_wild": none_of},
    "outages as 0": {"history.OUTAGE_SHARE": 0},
    "meters": {"history.find_meters": none_of},
    "stuck and frozen": {"history._repeat_limits": lambda runs, *_: np.full(runs.shape[1], np.inf)},
    "habit of sticking": {"history._habitual_hold": lambda _: 0.0},
    "dead": {"history.DEAD_FRAMES": OFF},
    "constants": {
        "sensors.SensorHabits.changed_constants": lambda _, x, __: np.zeros(x.shape, bool)
    },
    "borrowing for gaps": {"views._borrow_for_gaps": lambda _: None},
}
# The values that the tuning chooses among.
CONSTANTS = {
    "history.DRIFT": (1, 1.4, 2),
    "baseline.BAND": (1, 2),  # with less, a sensor that drifts is followed, and gets no limit
}
HANDICAPS = (0, 0.5, 1, 2)


def planted_runs(readings, history, kind, count=6, size=5, frames=150, onset=30):
    """Return stretches of clean readings with a fault from the onset on; on 5 nodes of `size` σ."""
    model, rng = mcbench.Monitor.fit(history).model, np.random.default_rng(0)
    predictor, runs = model.behaviour.predictor, []
    since = np.arange(frames) - onset
    for turn in range(count):
        start = rng.integers(len(readings) - frames)
        sensors = rng.choice(np.flatnonzero(predictor.deviation > 0), 5, replace=False)
        sigma, spread = predictor.deviation[sensors[0]], predictor.spread[sensors[0]]
        errors, label = np.zeros((frames, len(predictor.centre))), since >= 0
        if kind == "5 nodes":  # through Φ, for one window in every eight
            label &= since % (8 * WINDOW) < WINDOW
            errors[np.ix_(label, sensors)] = size * predictor.deviation[sensors] * (-1) ** turn
            for frame in np.flatnonzero(label):
                errors[frame] += predictor.phi @ errors[frame - 1]
        else:
            errors[:, sensors[0]] = (
                label
                * {
                    "steady error": 4 * spread * (-1) ** turn,
                    "ramp": 8 * spread * since / since[-1] * (-1) ** turn,
                    "noise": 5 * sigma * rng.standard_normal(frames),
                    "oscillation": 10
                    * sigma
                    * np.cos(2 * np.pi * since / (2, 3, 4, 6, 8, 12)[turn]),
                }[kind]
            )
        runs.append((readings[model.network.names][start : start + frames] + errors, label))
    return runs


def planted_sets(data):
    """Yield each kind of planted fault, on road speeds, temperatures and a simulated ring."""
    networks = [(simulated(600, 1), simulated(2016, 0), 2)]
    for readings, _, history in (split(data, "Los Angeles"), split(data, "Molene")):
        complete = readings.notna().all() & history.notna().all()
        networks.append((readings.loc[:, complete], history.loc[:, complete], 5))
    for kind in ("5 nodes", "steady error", "ramp", "noise", "oscillation"):
        yield kind, [(past, planted_runs(x, past, kind, size=size)) for x, past, size in networks]


def flawed_sets():
    """Yield simulated plants with the flaws that the rules are for, and 2σ on 5 nodes."""
    rng, table = np.random.default_rng(0), simulated(6000, 0) + 100
    sun = np.sin(2 * np.pi * np.arange(6000)[:, None] / 144)
    cycling = simulated(6000, 0, spread=2 + sun) + 20 * sun
    glitched = table.assign(meter=rng.random(6000).cumsum())
    glitched.iloc[rng.integers(4000, size=15), :20] += 20 * rng.standard_normal((15, 20))
    glitched.iloc[rng.integers(4000, size=200), 3] = 9999
    glitched.iloc[rng.integers(4000, size=150)] = 0
    cases = {
        "daily cycle": (cycling[:4000], cycling[4000:]),
        "summer time": (cycling[:4000], cycling[4000:].shift(freq="1h")),
        "glitches": (glitched[:4000], glitched[4000:]),
        "gaps": (table[:4000].mask(rng.random((4000, 20)) < 0.3), table[4000:]),
    }
    for name, (history, readings) in cases.items():
        yield name, [(history, planted_runs(readings, history, "5 nodes", 12, size=2))]


def statistics_of(history, runs):
    """Return the views, their clean statistics, and each run's label, statistics and rules."""
    seen, compute, rank = {}, views.Views.statistics, views.Views.ranked_by

    def note_statistics(*arguments):
        seen["block"] = compute(*arguments)
        return seen["block"]

    def note_clean(fitted, statistics):
        seen["clean"] = statistics
        return rank(fitted, statistics)

    def note_windows(_, judged, *__):
        by_rule = judged.failures.any(axis=1) | judged.beyond.any(axis=1)
        seen["run"].append((seen["block"][0][judged.places], by_rule))

    with (
        patch.object(views.Views, "statistics", note_statistics),
        patch.object(views.Views, "ranked_by", note_clean),
        patch.object(findings.Findings, "add", note_windows),
        patch(f"{PACKAGE}.fitting.measure_promises"),
    ):
        model, judged_runs = mcbench.Monitor.fit(history, pfa=pfa_for(history)).model, []
        for readings, label in runs:
            seen["run"] = []
            mcbench.Monitor(model, []).update(readings)
            parts = zip(*seen["run"], strict=True)
            judged_runs.append((label, *(np.concatenate(part)[WINDOW:] for part in parts)))
    return model.scorer, seen["clean"], pfa_for(history), judged_runs


class Study:
    """This measures every set under a choice of rules and handicaps, and remembers the results."""

    def __init__(self, data, folder):
        self.labelled, self.planted = dict(labelled_sets(data)), dict(planted_sets(data))
        self.sets, self.folder = self.labelled | self.planted | dict(flawed_sets()), folder
        self.statistics, self.rates = cache(self.statistics), cache(self.rates)

    def statistics(self, changes, name):
        """`changes` is the name of a rule to switch off, or pairs of a constant and its value."""
        key = hashlib.sha256(repr((changes, name)).encode()).hexdigest()[:16]
        if self.folder and (self.folder / key).exists():
            return pickle.loads((self.folder / key).read_bytes())
        with ExitStack() as stack:
            for target, value in dict(RULES.get(changes, changes)).items():
                stack.enter_context(patch(f"{PACKAGE}.{target}", value))
            fits = [statistics_of(*pair) for pair in self.sets[name]]
        if self.folder:
            (self.folder / key).write_bytes(pickle.dumps(fits))
        return fits

    def rates(self, changes, handicaps, name):
        runs = []
        for fitted, clean, pfa, judged_runs in self.statistics(changes, name):
            scorer, _ = replace(fitted, handicaps=np.array(handicaps)).ranked_by(clean)
            weakest = scorer.alarm_score(pfa)
            for label, statistics, by_rule in judged_runs:
                score = scorer.combined(statistics)
                alarm = scoring.is_alarm(scorer.p_values(score), pfa) | by_rule
                runs.append((label, np.where(by_rule, np.fmax(score, weakest), score), alarm))
        return rates(runs)

    def merit(self, changes, handicaps, name):
        """Return the mean of the rows flagged and the AUPR, less five times the false alarms."""
        measured = self.rates(changes, handicaps, name)
        detection = np.nan_to_num(measured["faulty rows flagged"] + measured["AUPR"]) / 2
        return detection - 5 * measured["false alarms"]

    def tuned(self, names):
        """Choose the constants and the handicaps in turn on these sets, from no handicaps on."""

        def mean_merit(changes, handicaps):
            return np.mean([self.merit(changes, handicaps, name) for name in names])

        choices = [
            tuple(zip(CONSTANTS, values, strict=True))
            for values in itertools.product(*CONSTANTS.values())
        ]
        handicaps = (0,) * len(views.HANDICAPS)
        for _ in range(3):
            changes = max(choices, key=lambda choice: mean_merit(choice, handicaps))
            for view in range(1, len(handicaps)):  # only their differences from the first count
                tries = [(*handicaps[:view], value, *handicaps[view + 1 :]) for value in HANDICAPS]
                handicaps = max(tries, key=lambda tried: mean_merit(changes, tried))
        return changes, handicaps


def gains(study):
    """Yield, for each part, the points of merit that each set loses without it."""
    usual = tuple(views.HANDICAPS.values())
    parts = {rule: (rule, usual) for rule in RULES}
    for place, view in enumerate(views.HANDICAPS):
        parts[f"{view} view"] = (), (*usual[:place], OFF, *usual[place + 1 :])
        if usual[place]:
            parts[f"{view} handicap"] = (), (*usual[:place], 0, *usual[place + 1 :])
    for part, without in parts.items():
        lost = {
            name: study.merit((), usual, name) - study.merit(*without, name) for name in study.sets
        }
        yield {"part": part} | {name: round(100 * merit, 1) for name, merit in lost.items()}


def left_out(study):
    """Yield each labelled set's rates under the choice that the other sets make, then all sets'."""
    for name in (*study.labelled, None):
        changes, handicaps = study.tuned([*(set(study.labelled) - {name}), *study.planted])
        measured = study.rates(changes, handicaps, name) if name else {}
        chosen = {target.partition(".")[2]: value for target, value in changes}
        yield {
            "left out": name or "none",
            **measured,
            **chosen,
            **dict(zip(views.HANDICAPS, handicaps, strict=True)),
        }


def main():
    parts = {"gains": gains, "left_out": left_out}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--out", type=Path, help="a folder for a CSV of each part")
    parser.add_argument("--cache", type=Path, help="a folder for the statistics")
    options = parser.parse_args()
    logging.getLogger("mcbench").setLevel(logging.ERROR)
    for folder in filter(None, (options.out, options.cache)):
        folder.mkdir(parents=True, exist_ok=True)
    study = Study(options.data, options.cache)
    for name in options.only:
        table = pd.DataFrame(parts[name](study)).round(4)
        print(f"\n{name}\n{table.to_string(index=False)}", flush=True)
        if options.out:
            table.to_csv(options.out / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
