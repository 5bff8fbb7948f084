"""End-to-end trials a second: one detector, one strength and the null, with compile time apart.

python benchmarks/throughput.py                      the standard cases
python benchmarks/throughput.py --graph case118.m    a graph file, under both constraints
"""

import argparse
import resource

import mcbench

ATTACKS = ("constant", "varying", "moving")
CASES = [
    *({"attack": attack} for attack in ATTACKS),
    *({"attack": attack, "constraint": "clustered"} for attack in ATTACKS),
    {"attack": "varying", "nodes": 1000},
    {"attack": "varying", "nodes": 100_000},
]


def measure(seconds, detector="exact", **case):
    """The row of a run that lasts about so long, and the seconds spent compiling."""
    trials, compiling = 1000 if detector != "reference" else 16, 0.0
    case = {"snr": 1, "pfa": 0.5} | case
    while True:
        row = mcbench.run(detectors=detector, trials=trials, **case).iloc[0]
        compiling += row.compile_seconds
        if row.seconds > seconds / 2:
            return row, compiling
        trials = int(trials * min(seconds / row.seconds, 100))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--graph", nargs="+", help="graph files to time in place of the standard cases"
    )
    parser.add_argument("--seconds", type=float, default=3, help="for each case")
    parser.add_argument("--detector", default="exact")
    options = parser.parse_args()
    cases = CASES
    if options.graph:
        constraints = ("spread", "clustered")
        cases = [
            {"attack": "varying", "graph": g, "constraint": c}
            for g in options.graph
            for c in constraints
        ]
    print("| Graph | Nodes | Attack | Constraint | Trials a second | Compile, s | Unproved |")
    print("|---|--:|---|---|--:|--:|--:|")
    for case in cases:
        row, compiling = measure(options.seconds, options.detector, **case)
        print(
            f"| {row.graph} | {row.nodes:,} | {row.attack} | {row.constraint} "
            f"| {float(f'{row.rate:.3g}'):,.0f} | {compiling:.1f} | {row.unproved} |",
            flush=True,
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"\n{row.device}; {row.versions}; peak host memory {peak:.2f} GB")


if __name__ == "__main__":
    main()
