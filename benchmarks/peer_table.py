"""The speed table: rows of several runs merged into one CSV, a page and a scaling plot."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import common
import pandas as pd
from llvmlite import binding
from matplotlib.figure import Figure

from mcbench.engine.devices import Hardware
from mcbench.reports.plots import look

OURS = "mcbench"
PACKAGES = ("mcbench", "jax", "numpy", "scipy", "cvxpy", "moreau", "numba", "scikit-learn")
TITLES = {
    "problem": "Problem",
    "who": "Who",
    "value": "Steady",
    "unit": "Unit",
    "lead": "mcbench's lead",
    "cold": "Cold start, s",
    "check": "Check",
}


class Row(NamedTuple):
    problem: str
    who: str
    value: float
    unit: str = "trials/s"
    cold: float | None = None  # seconds
    check: str | None = None
    nodes: int | None = None  # where the row is a point of the scaling plot


def machine():
    processor, found = platform.machine(), [f"Python {platform.python_version()}"]
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].split("\n")[0]
    # The width of its vectors matters more than a processor's name tells.
    features = binding.get_host_cpu_features()
    processor += (
        ", AVX-512" if features.get("avx512f") else ", AVX2" if features.get("avx2") else ""
    )
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            found.append(f"{package} {version(package)}")
    return f"{Hardware.choose()} ({processor}); {', '.join(found)}"


def merge(folder, part, rows, captions):
    """Replace one part's rows in the folder's table, and write the page and the plot anew."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "speed.csv"
    table = pd.DataFrame(rows).assign(part=part, machine=machine())
    if path.exists():
        table = pd.concat([pd.read_csv(path).query("part != @part"), table], ignore_index=True)
    table = table.astype({"cold": float, "nodes": "Int64"})[["part", *Row._fields, "machine"]]
    table = table.sort_values("part", key=lambda p: p.map(list(captions).index), kind="stable")
    table.to_csv(path, index=False, float_format="%.4g")

    machines = list(table.machine.unique())
    lines = ["# Speed", "", "Written by `python benchmarks/peers.py --grids FOLDER`."]
    for name, found in table.groupby("part", sort=False):
        where = f" Machine {machines.index(found.machine.iloc[0]) + 1}." * (len(machines) > 1)
        lines += ["", f"## {name}", "", captions[name] + where, "", *_markdown(found)]
        if found.nodes.notna().any():
            _plot(found, folder / "scaling.png")
            lines += ["", "![Trials a second against the number of nodes](scaling.png)"]
    lines += ["", "## Hardware and versions", ""]
    lines += [f"{number}. {text}" for number, text in enumerate(machines, 1)]
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _markdown(rows):
    ours = rows.problem.map(rows[rows.who == OURS].set_index("problem").value)
    lead = (ours / rows.value).where(rows.unit.str.endswith("/s"), rows.value / ours)
    rows = rows.assign(lead=lead.where(rows.who != OURS))[list(TITLES)].dropna(axis=1, how="all")
    yield "| " + " | ".join(TITLES[name] for name in rows) + " |"
    yield "|" + "".join("--:|" if kind == "float64" else "---|" for kind in rows.dtypes)
    for row in rows.itertuples(index=False):
        yield "| " + " | ".join(map(cell, row)) + " |"


def cell(value):
    return "" if pd.isna(value) else common.figure(value) if isinstance(value, float) else value


def _plot(rows, path):
    canvas = Figure(figsize=(7, 4.2), layout="constrained")
    axis = canvas.add_subplot(xscale="log", yscale="log", xlabel="Nodes", ylabel="Trials a second")
    for index, (who, line) in enumerate(rows.groupby("who", sort=False)):
        axis.plot(line.nodes, line.value, label=who, **look(index))
    axis.set_title(rows.machine.iloc[0].split(";")[0])
    axis.grid(alpha=0.3)
    axis.legend()
    canvas.savefig(path, dpi=110)
