"""Shows how fast the trials ran."""

from dataclasses import dataclass

import matplotlib.figure
from matplotlib.axes import Axes

from mcbench.reports import legends, plots
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.sweep_view import Rows, some_curves
from mcbench.reports.widths import WIDTHS
from mcbench.results.frames import labelled_frame
from mcbench.results.measures import Form, Measures, measure
from mcbench.results.rows import Row, by_title, grouped
from mcbench.studies.detection.reporting.sweep import DetectionSweep, pairs_of
from mcbench.studies.detection.reporting.view import View

MAX_SCENARIOS = 24  # that are drawn


@dataclass(kw_only=True)
class Speed(Measures):
    """Holds the trials and the seconds of one scenario and detector on one device."""

    device: str = measure(Form.TEXT)
    trials: int = measure(Form.COUNT)
    seconds: float = measure(Form.COUNT)
    compile_seconds: float = measure(Form.COUNT)
    rate: float = measure(Form.NUMBER)


def section(view: View) -> Section:
    """Return the figure and the table of each detector's trials a second."""
    sweep, every_row = view.sweep, speeds(view.sweep)
    scenarios = list(dict.fromkeys(row.scenario for row in every_row))
    drawn = plots.spread(scenarios, MAX_SCENARIOS)
    in_figure = [row for row in every_row if row.scenario in drawn]
    (rows,), note = some_curves([in_figure], lambda row: row.scenario, "rate")
    caption = "Trials a second, without compilation. Short runs and busy machines give low rates."
    if len(scenarios) > MAX_SCENARIOS:
        caption += f" Only {MAX_SCENARIOS} of {len(scenarios)} scenarios are drawn."

    def draw(canvas: matplotlib.figure.Figure) -> None:
        """Size the figure to its number of lines, and draw the speeds and their legend."""
        lines = len(grouped(rows, _line_of))
        canvas.set_size_inches(view.inches or WIDTHS["double"], 0.7 + 0.18 * lines)
        throughput(axis := canvas.add_subplot(), view, rows)
        legends.below(canvas, [axis])

    labels = [{k: row[k] for k in sweep.varying} | {"detector": row.title} for row in every_row]
    frame = labelled_frame(labels, [row.measures.columns() for row in every_row])
    timing = Table("timing", "Summed over seeds and strengths.", frame)
    return Section("Throughput", "", [Figure("throughput", caption + note, draw), timing])


def speeds(sweep: DetectionSweep) -> list[Row[Speed]]:
    """Return a row for each scenario, detector and device, with each series counted once."""
    rows = []
    for group in grouped(sweep.unpooled, lambda row: (row.scenario, row.title)).values():
        series = {each.name: each for row in group for pair in pairs_of(row) for each in pair}
        for device, on_it in grouped(series.values(), lambda each: each.info.device).items():
            trials = sum(each.tally.trials for each in on_it)
            seconds = sum(each.tally.seconds for each in on_it)
            speed = Speed(device=device, trials=trials, seconds=seconds, rate=trials / seconds)
            speed.compile_seconds = sum(each.tally.compile_seconds for each in on_it)
            rows.append(group[0].with_measures(speed))
    return sweep.in_order(rows)


def throughput(axis: Axes, view: View, rows: Rows) -> None:
    """Draw each detector's trials a second, with a line of markers for each scenario and device."""
    lines = grouped(rows, _line_of)
    height = {line: place for place, line in enumerate(lines)}
    for title, points in by_title(rows).items():
        look = view.look(axis, title)
        look["linestyle"] = ""
        rates = [row.measures.rate for row in points]
        axis.plot(rates, [height[_line_of(row)] for row in points], **look)

    names_device = len({device for _, device in lines}) > 1 or not view.sweep.varying
    letters, labels = int(0.85 * plots.letters_across(axis)), []
    for (_, device), (row, *_) in lines.items():
        words = filter(None, [view.sweep.describe(row), device if names_device else ""])
        labels.append(plots.short(", ".join(words), letters))
    axis.set_yticks(range(len(labels)), labels, parse_math=False)
    axis.set(xscale="log", xlabel="trials a second", ylim=(len(labels) - 0.5, -0.5))
    plots.plain_log_ticks(axis.xaxis)


def _line_of(row: Row[Speed]) -> tuple[int, str]:
    """Return the scenario and the device, whose markers share a line of the figure."""
    return row.scenario, row.measures.device
