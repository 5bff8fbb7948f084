"""Gives a study the plainest figures: curves of a measure against its labels, and a table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from mcbench.errors import InputError, require_choice
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.sweep_view import Rows, SweepView, some_curves
from mcbench.results.frames import labelled_frame
from mcbench.results.measures import Form
from mcbench.results.result import Result
from mcbench.results.rows import grouped
from mcbench.results.selection import shown
from mcbench.results.series import Series
from mcbench.results.store import Store
from mcbench.results.sweep import Sweep
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.sources import chosen_results
from mcbench.studies.study import Results, Study

MAX_SWEPT = 3  # settings and parameters that get a figure


class CurveFigures:
    """Draws a study's main measure `y`, by default against the label `x`, with seeds pooled.

    `names` has the words on an axis for some labels and measures. A study that needs more than
    these figures extends the class.
    """

    def __init__(
        self, study: Study, x: str, y: str, names: Mapping[str, str] | None = None
    ) -> None:
        """Keep the study, its default axes, and the words for its labels and measures."""
        self.study, self.x, self.y, self.names = study, x, y, names or {}

    def sections(
        self, series: Sequence[Series], store: Store, settings: ReportSettings
    ) -> list[Section]:
        """Return one section, with a figure against each swept number and a table of results."""
        title = self.study.name.capitalize()
        if not (results := self.study.results(series, settings.pfas)):
            return [Section(title, "There are no results yet.")]
        view = self.view(results, settings.inches)
        sweep, rows = view.sweep, view.sweep.pool(view.sweep.unpooled)
        figures = [figure for x in sweep.along for figure in self.against(view, rows, x)]
        swept = [key for key in (*sweep.params, *sweep.varying) if sweep.differing_in(key, rows)]
        figures += [figure for x in swept[:MAX_SWEPT] for figure in self.against(view, rows, x)]
        return [Section(title, "Bands are 95% intervals.", [*figures, self.table(view, rows)])]

    def curve(
        self, axis: Axes, source: Results, x: str | None, y: str | None, choice: dict[str, Any]
    ) -> None:
        """Draw the chosen results for `plot.curve`."""
        declared = self.study.schema.measures.declared().values()
        y = y or self.y
        require_choice("measure", y, [each.name for each in declared if each.form is not Form.TEXT])
        view = self.view(chosen_results(self.study, source, choice))
        sweep, x = view.sweep, view.sweep.label_meant(x or self.x)
        if not (rows := [row for row in sweep.pool(sweep.unpooled) if row.has(y)]):
            raise InputError(f"The results have no {y}; choose another y.")
        rows = sweep.swept_over(x, rows)
        sweep.require_one(rows, [key for key in sweep.along if key != x])
        view.draw_curves(axis, rows, x, y)

    def view(self, results: Sequence[Result], inches: float | None = None) -> SweepView:
        """Arrange results as a sweep for drawing, along keys such as the strength."""
        along = [key for key in self.study.schema.cases if key in results[0].case]
        return SweepView(Sweep(self.study.schema, results, along), self.names, inches)

    def against(self, view: SweepView, rows: Rows, x: str) -> Iterator[Figure]:
        """Yield the figure against `x`, with a panel for each value of all else, if `x` varies."""
        sweep, fixed = view.sweep, [key for key in view.sweep.along if key != x]
        if x in sweep.along:
            groups = list(grouped(rows, lambda row: row.scenario).values())
        else:
            groups = sweep.differing_in(x, rows)
        panels = [
            panel
            for group in groups
            for panel in grouped(group, lambda row: tuple(row[key] for key in fixed)).values()
            if len({row[x] for row in panel}) > 1 and any(row.has(self.y) for row in panel)
        ]
        if not panels:
            return
        parts, note = some_curves(panels, lambda row: row.number(x), self.y)

        def title(part: Rows) -> str:
            """Return a panel's title, which states the values that its rows share."""
            case = ", ".join(f"{view.name(key)} {shown(part[0][key])}" for key in fixed)
            return f"{sweep.describe(part[0], [x])}\n{case}"

        def draw(axis: Axes, view: SweepView, rows: Rows) -> None:
            """Draw one panel's curves of the main measure against `x`."""
            view.draw_curves(axis, rows, x, self.y)

        caption = f"The {view.name(self.y)} against {view.name(x)}.{note}"
        yield view.figure(f"{self.y}-by-{x}", caption, [[(title(p), p) for p in parts]], draw)

    def table(self, view: SweepView, rows: Rows) -> Table:
        """Return the table of every pooled measure."""
        sweep = view.sweep
        labels = [
            {key: row[key] for key in sweep.varying}
            | {sweep.schema.subject: row.title}
            | {key: row[key] for key in sweep.along}
            for row in rows
        ]
        cells = [row.pooled_columns() | {"seeds": len(row.seeds)} for row in rows]
        caption = "Every measure, with seeds pooled. mcbench.load gives each seed's own."
        return Table(self.study.name, caption, labelled_frame(labels, cells))
