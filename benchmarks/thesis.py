"""The thesis's error tables beside ours, as means over drawn instances.

python benchmarks/thesis.py [--instances 10] [--trials 100]
"""

import logging

import common
import pandas as pd

import mcbench

# Gercekcioglu, "Graph-aware Anomalous Network Agent Detection", Tables 6.2, 6.4 and 6.6, at ONR
# 0.01, 0.1, 0.2 and 0.5; then Table 6.3, for Lasso under a constant attack.
PUBLISHED = {
    ("constant", "spread"): (8.43, 4.18, 2.07, 0.21),
    ("constant", "clustered"): (5.61, 4.37, 3.81, 1.51),
    ("varying", "spread"): (8.83, 6.68, 5.55, 3.02),
    ("varying", "clustered"): (7.25, 2.36, 0.28, 0.0),
    ("moving", "spread"): (8.83, 7.74, 6.88, 5.10),
    ("moving", "clustered"): (7.09, 5.15, 3.30, 1.19),
}
PUBLISHED_LASSO = {"spread": (8.82, 7.62, 6.53, 4.02), "clustered": (8.82, 7.58, 6.48, 4.03)}


def compare(results):
    """Print the errors, with standard errors between instances if there are several."""
    common.print_header(
        "Attack", "Constraint", "Detector", *(f"ONR {o:g}" for o in sorted(set(results.onr)))
    )
    for (attack, constraint), published in PUBLISHED.items():
        case = results[(results.attack == attack) & (results.constraint == constraint)]
        rows = {"thesis": [f"{error:.2f}" for error in published]}
        for detector in ("reference", "relaxed", "exact", "lasso"):
            errors = case[case.detector == detector].groupby("onr")
            spread = errors.error.sem().fillna(errors.error_se.mean())
            rows[detector] = [
                f"{m:.2f} ± {s:.2f}" for m, s in zip(errors.error.mean(), spread, strict=True)
            ]
        if attack == "constant":
            rows["thesis, Lasso"] = [f"{error:.2f}" for error in PUBLISHED_LASSO[constraint]]
        for name, cells in rows.items():
            common.print_row(attack, constraint, name, *cells)


def instances(count, trials, out):
    for case in common.SIX_CASES:
        # The thesis does not state its number of draws; its figures for this case fit about 100.
        draws = 100 if case == {"attack": "constant", "constraint": "clustered"} else 1000
        for seed in range(count):
            yield mcbench.run(
                **case,
                seed=seed,
                instances=1,
                out=out,
                detectors=["reference", "relaxed", "exact", "lasso"],
                trials=10_000,
                trials_for={"reference": trials, "relaxed": 1000},
                draws={"reference": draws},
            )


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--instances", type=int, default=10)
    parser.add_argument("--trials", type=int, default=100, help="of `reference`, for each ONR")
    parser.add_argument("--out", help="a folder that keeps the runs, so that they can be resumed")
    parser.add_argument("--stored", help="a folder of results to tabulate, in place of running")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    runs = (
        [mcbench.load(options.stored)]
        if options.stored
        else instances(options.instances, options.trials, options.out)
    )
    results = pd.concat(runs)
    compare(results)
    print(f"\n{results.device.iloc[0]}; {results.versions.iloc[0]}")
