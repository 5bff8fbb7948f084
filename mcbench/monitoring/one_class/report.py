"""The files of a novelty study: its tables, its detector and its page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import matplotlib.figure
import pandas as pd

from mcbench.errors import listed
from mcbench.files.writing import writing
from mcbench.monitoring.one_class.criteria import TITLES, WEIGHTS
from mcbench.monitoring.one_class.result import Novelty
from mcbench.reports import plots
from mcbench.reports.page import Figure, Section, Table, write_page

MAX_FIGURES = 24
_PANELS = {name: TITLES[name] for name in [*WEIGHTS, "false_alarm"]}
_PANELS["distance"] = "distance to the ideal point"


def write_results(result: Novelty, folder: Path, files: Sequence[str]) -> Path:
    with writing(folder):
        result.scores.to_parquet(folder / "scores.parquet")
        result.criteria.to_parquet(folder / "criteria.parquet", compression="zstd")
    result.detector.save(folder / "detector.npz")
    return write_page(folder, f"Novelty detection in {listed(files)}", _sections(result))


def _sections(result: Novelty) -> list[Section]:
    detector, orders = result.detector, result.orders
    over = f", as means over {len(orders)} orders of the time blocks" * (len(orders) > 1)
    weights = ", ".join(f"{TITLES[name]} {w:g}" for name, w in (detector.weights or {}).items())
    groups = list(result.criteria.groupby("group", sort=False))
    return [
        Section(
            "Results",
            f"All figures are from test rows{over}. Positive means attack. The false-alarm rate is "
            "the share of normal rows that raise an alarm; 1 − precision is the share of alarms "
            "that are false, which Vávra and Hromada call FPR.\n\n" + "\n\n".join(result.remarks),
            [
                Table(
                    "devices",
                    "Each group's chosen one-class SVM, and their majority vote.",
                    _titled(result.devices),
                ),
                Table(
                    "methods",
                    "The vote beside that of each baseline, whose threshold passes all but "
                    f"{detector.nu:g} of the normal validation rows. Mean AUC is over the groups.",
                    _titled(result.methods),
                ),
                Table(
                    "orders",
                    "The vote in each order. The saved detector is that of the first.",
                    _titled(result.by_order),
                ),
            ],
        ),
        Section(
            "The choice of γ",
            f"On validation rows, with ν = {detector.nu:g}. Each criterion is scaled from 0 to 1 "
            f"over the grid, and the γ nearest the ideal point is chosen. Weights: {weights}."
            + f" The first {MAX_FIGURES} groups are drawn; criteria.parquet holds them all."
            * (len(groups) > MAX_FIGURES),
            [
                Figure(
                    f"criteria-{group}",
                    f"{group}: each criterion against γ. Dots mark the chosen γ.",
                    partial(_draw_criteria, frame),
                )
                for group, frame in groups[:MAX_FIGURES]
            ],
        ),
    ]


def _titled(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns=TITLES)


def _draw_criteria(frame: pd.DataFrame, figure: matplotlib.figure.Figure) -> None:
    figure.set_size_inches(10, 4.8)
    axes = figure.subplots(2, 4, sharex=True).ravel()
    for axis, (name, title) in zip(axes, _PANELS.items(), strict=True):
        for index, (order, curve) in enumerate(frame.groupby("order", sort=False)):
            marks = curve.chosen.to_numpy()
            axis.plot(curve.gamma, curve[name], label=order, markevery=marks, **plots.look(index))
        axis.set(title=title, xscale="log")
    for axis in axes[4:]:
        axis.set_xlabel("γ")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=3)
