"""mcbench beside its peers, on the same problems and cores.

python benchmarks/peers.py --grids FOLDER                  everything
python benchmarks/peers.py --only cases --out results/gpu  one part, into another table

FOLDER holds case118.m, case2869pegase.m, case13659pegase.m and as20graph.txt. The parts that run
replace their own rows in the table, and the others stay. An answer that differs stops the run.
"""

import logging
from pathlib import Path

import common
import peer_commands as commands
import peer_runs as runs
import peer_solvers as solvers
import peer_table

PARTS = [runs.cases, runs.scaling, runs.growth]
PARTS += [runs.limits, runs.tight, runs.connected, runs.grids, runs.untuned]
PARTS += [solvers.pool, solvers.best_sets, solvers.moreau, solvers.byzantine, solvers.novelty]
PARTS += [commands.runs, commands.sweeps, commands.commands, commands.memory]


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = common.parser(__doc__)
    parser.add_argument("--grids", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "results/speed")
    parser.add_argument("--seconds", type=float, default=2, help="for each timing")
    parser.add_argument("--no-peers", action="store_true", help="time mcbench alone")
    sizes = [50, 1000, 10_000, 100_000, 1_000_000]
    parser.add_argument(
        "--nodes", type=int, nargs="+", default=sizes, help="for `scaling` and `growth`"
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    captions = {name: " ".join(part.__doc__.split()) for name, part in parts.items()}
    for name in options.only:
        print(f"\n{name}: {captions[name]}")
        rows = []
        for row in parts[name](options):
            print(" | ".join(map(peer_table.cell, row[:-1])), flush=True)
            rows.append(row)
        if rows:
            peer_table.merge(options.out, name, rows, captions)
    print(f"\n{peer_table.machine()}\nThe table is in {options.out}.")


if __name__ == "__main__":
    main()
