"""What many instances and a user's own functions cost, and how `bayes` and `needed` stand.

python benchmarks/attacks.py --grids FOLDER
"""

from pathlib import Path

import common
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import optimize, stats

import mcbench


def seeds(options):
    """P_d of `exact` on case118 (`varying`, SNR 2, 100,000 trials) over 8 seeds."""
    common.print_header("Instances", "Lowest", "Highest", "Standard deviation")
    case = {"graph": options.grids / "case118.m", "attack": "varying", "snr": 2, "trials": 100_000}
    for instances in (1, 256):
        runs = [
            mcbench.run(**case, detectors="exact", instances=instances, seed=s) for s in range(8)
        ]
        rates = pd.concat(runs).pd
        common.print_row(instances, rates.min(), rates.max(), rates.std())


def in_jax(z):
    return jnp.square(z).sum(axis=(1, 2))


def in_numpy(z):
    return np.square(z).sum(axis=(1, 2))


def rates(options):
    """Trials a second on 50 nodes. Under `constant`, `energy` reads all frames too."""
    common.print_header("Detector", "Attack", "Instances", "Trials a second")
    rows = [("exact", attack, n) for attack in common.ATTACKS for n in (1, 256)]
    rows += [(detector, "constant", 256) for detector in ("energy", in_jax, in_numpy, "bayes")]
    for detector, attack, instances in rows:
        row, _ = common.end_to_end(options.seconds, detector, attack=attack, instances=instances)
        common.print_row(f"`{row.detector}`", attack, instances, row.rate)


def bayes(options):
    """P_d at ONR 0.1 and P_fa 0.01, with the error in brackets; 100,000 trials."""
    detectors = ["bayes", "exact", "topk", "lasso", "energy", "oracle"]
    common.print_header("Attack", "Constraint", "Standing", *(f"`{name}`" for name in detectors))
    cases = [("constant", "size"), ("constant", "spread")]
    cases += [(attack, "clustered") for attack in ("constant", "random", "varying", "moving")]
    for attack, constraint in cases:
        table = mcbench.run(
            attack=attack, constraint=constraint, detectors=detectors, onr=0.1, trials=100_000
        )
        cells = [
            f"{row.pd:.3f} ({row.error:.2f})".replace(" (nan)", "") for row in table.itertuples()
        ]
        common.print_row(attack, constraint, table.standing[0], *cells)


def needed(options):
    """The SNR for P_d 0.9 at P_fa 0.01 that `needed=0.9` finds, beside the closed form."""
    common.print_header("Nodes", "Detector", "Found", "95% interval", "Closed form", "Off by")
    for nodes in (50, 500, 5000, 100_000):
        table = mcbench.run(nodes=nodes, detectors=["oracle", "energy"], needed=0.9)
        for row in mcbench.needed(table, pd=0.9).itertuples():
            truth = closed_form(1 if row.detector == "oracle" else 4 * nodes)
            interval, off = f"{row.snr_low:.4g}–{row.snr_high:.4g}", f"{row.snr / truth - 1:+.1%}"
            common.print_row(
                f"{nodes:,}", row.detector, f"{row.snr:.4g}", interval, f"{truth:.4g}", off
            )


def closed_form(degrees):
    level = stats.chi2.isf(0.01, degrees)
    return optimize.brentq(lambda snr: stats.ncx2.sf(level, degrees, 20 * snr) - 0.9, 0.01, 1000)


def main():
    parts = {part.__name__: part for part in (seeds, rates, bayes, needed)}
    parser = common.parser(__doc__)
    parser.add_argument("--grids", type=Path, required=True, help="a folder with case118.m")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=float, default=2.0)
    options = parser.parse_args()
    for name in options.only:
        print(f"\n## {name.title()}\n\n{parts[name].__doc__}")
        parts[name](options)


if __name__ == "__main__":
    main()
