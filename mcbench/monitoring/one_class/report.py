"""Writes the files of a novelty study: its tables, its detector and its page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import matplotlib.figure
import pandas as pd

from mcbench.errors import listed
from mcbench.monitoring.one_class import output, predictions
from mcbench.monitoring.one_class.criteria import TITLES
from mcbench.monitoring.one_class.result import Novelty, Training
from mcbench.monitoring.one_class.settings import WEIGHTS
from mcbench.reports import plots
from mcbench.reports.page import Figure, Section, Table, write_page

MAX_FIGURES = 24
_PANELS = {name: TITLES[name] for name in [*WEIGHTS, "false_alarm"]}
_PANELS["distance"] = "distance to the ideal point"


def write_study(result: Novelty, scratch: Path, files: Sequence[str]) -> None:
    """Write the results of a study of the labelled `files` to the scratch folder of its output."""
    result.scores.to_parquet(scratch / output.SCORES)
    result.criteria.to_parquet(scratch / output.CRITERIA, compression="zstd")
    result.detector.save(scratch / output.DETECTOR)
    write_page(scratch, f"Novelty detection in {listed(files)}", _sections(result))


def write_training(result: Training, scratch: Path, files: Sequence[str]) -> None:
    """Write the results of training on the clean `files` to the scratch folder of its output."""
    result.detector.save(scratch / output.DETECTOR)
    if result.predictions is not None:
        predictions.write(result.predictions, scratch)
    blocks = Table(
        "blocks",
        "Each block of the clean rows, scored by models of the other blocks. The threshold lets "
        f"at most {result.detector.pfa:g} of all these rows raise an alarm.",
        _titled(result.blocks),
    )
    scores = Figure(
        "held-out-scores",
        "Each clean row's score while its block is held out; below 0 is an alarm. A deep dip may "
        "be a fault in the clean rows, which makes the detector less sensitive.",
        partial(_draw_held_out, result.held_out),
    )
    text = "\n\n".join([str(result.verdict), *result.remarks])
    title = f"Novelty detector for {listed(files)}"
    write_page(scratch, title, [Section("Results", text, [blocks, scores])])


def _sections(result: Novelty) -> list[Section]:
    """Return the sections of a labelled study's page: its results, and the choice of γ."""
    detector, orders = result.detector, result.orders
    over = f", as means over {len(orders)} orders of the time blocks" if len(orders) > 1 else ""
    weighted = (detector.weights or {}).items()
    weights = ", ".join(f"{TITLES[name]} {weight:g}" for name, weight in weighted)
    groups = list(result.criteria.groupby("group", sort=False))
    undrawn = ""
    if len(groups) > MAX_FIGURES:
        undrawn = f" The first {MAX_FIGURES} groups are drawn; criteria.parquet holds them all."
    share = detector.pfa or detector.nu
    return [
        Section(
            "Results",
            f"{result.verdict}\n\n"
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
                    f"{share:g} of the normal validation rows. Mean AUC is over the groups.",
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
            + undrawn,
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
    """Return the table with the titles of its columns as a reader should see them."""
    return frame.rename(columns=TITLES)


def _draw_held_out(held_out: pd.DataFrame, figure: matplotlib.figure.Figure) -> None:
    """Draw each clean row's held-out score against time, with a colour for each block."""
    figure.set_size_inches(10, 3.2)
    axis = figure.subplots()
    for _, block in held_out.groupby("block"):
        axis.plot(block.row, block.score, linewidth=0.6)
    axis.axhline(0, color="black", linewidth=1)
    axis.set(xlabel="row, oldest first", ylabel="score")


def _draw_criteria(frame: pd.DataFrame, figure: matplotlib.figure.Figure) -> None:
    """Draw one group's criteria against γ, with a panel for each and a line for each order."""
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
