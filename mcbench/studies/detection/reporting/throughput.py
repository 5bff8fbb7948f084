"""How fast the trials ran."""

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes

from mcbench.reports import legends, plots
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.widths import WIDTHS
from mcbench.studies.detection.reporting.pooling import PooledResults
from mcbench.studies.detection.reporting.view import View, some_detectors

MAX_SCENARIOS = 24  # that are drawn
_SUMMED = ["trials", "seconds", "compile_seconds"]


def section(view: View) -> Section:
    every = speeds(view.sweep)
    scenarios = every.scenario.unique()
    drawn = every.scenario.isin(plots.spread(scenarios, MAX_SCENARIOS))
    names = view.sweep.rows.groupby("detector").name.first()
    (part,), note = some_detectors([every[drawn].join(names, on="detector")], "scenario", "rate")
    caption = "Trials a second, without compilation. Short runs and busy machines give low rates."
    if len(scenarios) > MAX_SCENARIOS:
        caption += f" Only {MAX_SCENARIOS} of {len(scenarios)} scenarios are drawn."
    caption += note

    def draw(canvas: matplotlib.figure.Figure) -> None:
        lines = len(part.drop_duplicates(["scenario", "device"]))
        canvas.set_size_inches(view.settings.inches or WIDTHS["double"], 0.7 + 0.18 * lines)
        throughput(axis := canvas.add_subplot(), view, part)
        legends.below(canvas, [axis])

    timing = Table("timing", "Summed over seeds and strengths.", every.drop(columns="scenario"))
    return Section("Throughput", "", [Figure("throughput", caption, draw), timing])


def speeds(sweep: PooledResults) -> pd.DataFrame:
    """Trials and seconds of each scenario, detector and device, with each series counted once."""
    rows = {
        one.name: (scenario, detector, one.info.device, *(getattr(one.tally, n) for n in _SUMMED))
        for scenario, detector, pair in sweep.rows[["scenario", "detector", "pair"]].to_numpy()
        for one in pair
    }
    keys = ["scenario", "detector", "device"]
    frame = pd.DataFrame(rows.values(), columns=[*keys, *_SUMMED])
    frame = sweep.in_order(frame.groupby(keys, sort=False).sum().reset_index())
    settings = sweep.pooled.drop_duplicates("scenario")[["scenario", *sweep.varying]]
    return settings.merge(frame).assign(rate=lambda frame: frame.trials / frame.seconds)


def throughput(axis: Axes, view: View, part: pd.DataFrame) -> None:
    """A line of markers for each scenario and device in some rows of `speeds`."""
    lines = part.groupby(["scenario", "device"], sort=False)
    for detector, rows in part.assign(line=lines.ngroup()).groupby("detector", sort=False):
        look = view.look(axis, detector)
        look["linestyle"] = ""
        axis.plot(rows.rate, rows.line, **look)
    with_device = part.device.nunique() > 1 or not view.sweep.varying
    names = [
        [view.sweep.describe(row), row.device if with_device else ""]
        for _, row in lines.head(1).iterrows()
    ]
    letters = int(0.85 * plots.letters_across(axis))
    labels = [plots.short(", ".join(filter(None, name)), letters) for name in names]
    axis.set_yticks(range(len(labels)), labels, parse_math=False)
    axis.set(xscale="log", xlabel="trials a second", ylim=(len(labels) - 0.5, -0.5))
    plots.plain_log_ticks(axis.xaxis)
