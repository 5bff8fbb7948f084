"""How often `mcbench.compare` calls equal detectors different, and what pairing gains.

    python benchmarks/compare.py [--seeds 200] [--trials 10000] [--pfa 0.01]

Each pair of detectors weighs the frames of a constant attack in opposite orders, so the two have
exactly the same power. The more alike the weights, the more alarms they share.
"""

import argparse
import tempfile
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

import mcbench

PAIRS = {
    "alike": (1.0, 1.0, 1.0, 0.85),
    "less alike": (1.0, 1.0, 1.0, 0.4),
    "independent": (1, 1, 0, 0),
}


def loudest(z, weights):
    return np.abs(np.einsum("tfn,f->tn", np.asarray(z), weights)).max(axis=1)


def measure(seeds, trials, pfas, pairs=PAIRS):
    """A row for each pair and P_fa."""
    detectors = {}
    for name, weights in pairs.items():
        detectors[name] = partial(loudest, weights=weights)
        detectors[f"{name} reversed"] = partial(loudest, weights=weights[::-1])
    settings = {"graph": nx.cycle_graph(8), "max_nodes": 2, "instances": 1, "snr": 2.5}
    with tempfile.TemporaryDirectory() as out:
        for seed in range(seeds):
            mcbench.run(
                detectors=detectors, seed=seed, trials=trials, pfa=pfas, out=out, **settings
            )
        each = mcbench.load(out).set_index(["detector", "seed", "pfa"])
        rows = pd.concat(mcbench.compare(out, name, f"{name} reversed") for name in pairs)
    return summary(each, rows)


def exact_and_topk(seeds, trials, pfas):
    """Not quite equal, but they share most of their alarms."""
    with tempfile.TemporaryDirectory() as out:
        for seed in range(seeds):
            mcbench.run(
                detectors=["exact", "topk"], snr=1, seed=seed, trials=trials, pfa=pfas, out=out
            )
        each = mcbench.load(out).set_index(["detector", "seed", "pfa"])
        return summary(each, mcbench.compare(out, "exact", "topk")).drop(columns="different")


def summary(each, rows):
    widths = each.pd_high - each.pd_low
    own, other = (
        widths[pd.MultiIndex.from_frame(rows[[side, "seed", "pfa"]])].to_numpy()
        for side in ("detector", "baseline")
    )
    rows["different"] = (rows.difference_low > 0) | (rows.difference_high < 0)
    rows["width_over_unpaired"] = (rows.difference_high - rows.difference_low) / np.hypot(
        own, other
    )
    measures = ["pd", "correlation", "different", "width_over_unpaired"]
    return rows.groupby(["detector", "pfa"], sort=False)[measures].mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--pfa", type=float, nargs="+", default=[0.01, 0.001])
    given = parser.parse_args()
    print(measure(given.seeds, given.trials, given.pfa).round(3).to_string())
    print(exact_and_topk(10, given.trials, given.pfa).round(3).to_string())
