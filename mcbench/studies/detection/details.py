"""The section of a page that shows one scenario in detail."""

from collections.abc import Iterator

import pandas as pd

from mcbench.engine.tally import KEPT_TRIALS
from mcbench.reports.page import Figure, Section
from mcbench.reports.plots import spread
from mcbench.results.selection import shown
from mcbench.results.store import Store
from mcbench.studies.detection import panels, plots
from mcbench.studies.detection.pooling import PooledResults

MAX_STRENGTHS = 6  # in one panel


def section(sweep: PooledResults, store: Store, part: pd.DataFrame) -> Section:
    title = sweep.describe(part.iloc[0])
    items, text = list(_distributions(sweep, part, title)), ""
    if len(naming := part[part.error.notna()]):
        first = plots.of_first_seed(naming)
        config = first.pairs.iloc[0][0][0].config
        if store.read_graph(config["graph_hash"]) is None:
            text = f"The graph is not drawn: with its {config['nodes']:,} nodes it is not stored."
        else:
            items.append(_named_nodes(sweep, store, first, title))
    return Section(f"In detail: {title}" if title else "In detail", text, [*items])


def _distributions(sweep: PooledResults, part: pd.DataFrame, title: str) -> Iterator[Figure]:
    caption = "The ROC, as far as the null's trials reach."
    if len(plots.with_theory(part)):
        caption += " Dashed: the thesis's theory, at its nominal P_fa."
    row = panels.split(part, sweep.axis)
    yield panels.figure(f"roc {title}", caption, [row], plots.roc, sweep)

    strengths, some = sorted(part[sweep.axis].unique()), ""
    if len(strengths) > MAX_STRENGTHS:
        some = f" Only {MAX_STRENGTHS} of {len(strengths)} strengths are drawn."
        part = part[part[sweep.axis].isin(spread(strengths, MAX_STRENGTHS))]
    first = plots.of_first_seed(part)
    caption = f"The statistic under each hypothesis{_seed(sweep, first)}.{some}"
    row = panels.split(first, "detector")
    yield panels.figure(f"statistic {title}", caption, [row], plots.statistic, sweep)

    caption = (
        "The size of the named set, whether or not the alarm is raised. Where each frame has a "
        f"set of its own, it is their mean size, rounded.{some}"
    )
    if row := panels.split(part[part.error.notna()], "detector"):
        yield panels.figure(f"set-sizes {title}", caption, [row], plots.set_sizes, sweep)


def _named_nodes(sweep: PooledResults, store: Store, first: pd.DataFrame, title: str) -> Figure:
    strengths = sorted(first[sweep.axis].unique())
    strength = strengths[(len(strengths) - 1) // 2]
    caption = (
        f"How often each node is named at {plots.NAMES[sweep.axis]} {shown(strength)}"
        f"{_seed(sweep, first)}, in the first {KEPT_TRIALS:,} trials at most. Rings mark the "
        "attacked nodes."
    )
    row = panels.split(first[first[sweep.axis] == strength], "detector")
    name = f"named-nodes {title}"
    return panels.figure(name, caption, [row], plots.named_nodes, store, size=(3.5, 3))


def _seed(sweep: PooledResults, part: pd.DataFrame) -> str:
    return f", for seed {plots.first_seed(part)}" if sweep.rows.seed.nunique() > 1 else ""
