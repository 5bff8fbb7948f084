"""The section of a page that shows one scenario in detail."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mcbench.engine.tally import KEPT_TRIALS
from mcbench.reports.page import Figure, Section
from mcbench.reports.panels import MAX_PANELS
from mcbench.studies.detection.reporting import curves, trial_plots
from mcbench.studies.detection.reporting.view import View, instances_of, some_detectors


def section(view: View, part: pd.DataFrame) -> Section:
    title, store = view.sweep.describe(part.iloc[0]), view.sweep.store
    (part,), text = some_detectors([part], view.sweep.axis, "auc")
    items = list(_distributions(view, part, title))
    if store and len(naming := part[part.error.notna()]):
        first = trial_plots.of_first_seed(naming)
        attack = first.pairs.iloc[0][0][0]
        if store.read_graph(attack.config["graph_hash"]) is None:
            nodes = attack.config["nodes"]
            text += f" The graph is not drawn: with its {nodes:,} nodes it is not stored."
        elif attack.info.instances > 1 and store.read_attacked(attack.point) is None:
            text += " The graph is not drawn: the folder `attacks` lacks this point."
        else:
            items.append(_named_nodes(view, first, title))
    heading = f"In detail: {title}" if title else "In detail"
    return Section(f"{heading}, {instances_of(part)}", text.strip(), [*items])


def some_strengths(view: View, part: pd.DataFrame, most: int) -> tuple[pd.DataFrame, str]:
    """The rows at so many strengths at most, and what a caption must then add."""
    count = part[view.sweep.axis].nunique()
    note = f" Only {most} of {count} strengths are shown." if count > most else ""
    return view.sweep.commonest_strengths(part, most), note


def _distributions(view: View, part: pd.DataFrame, title: str) -> Iterator[Figure]:
    rows, some = some_strengths(view, part, MAX_PANELS)
    caption = f"The ROC, as far as the null was simulated.{some}"
    if view.theory and len(curves.with_theory(part)):
        caption += " Dashed: the thesis's theory, at its nominal P_fa."
    yield view.figure(f"roc {title}", caption, [view.by_strength(rows)], curves.roc)

    part, some = some_strengths(view, part, trial_plots.MAX_SHADES)
    strengths = np.unique(part[view.sweep.axis])
    first = trial_plots.of_first_seed(part)
    caption = f"The statistic under each hypothesis{_seed(view, first)}.{some}"
    row = view.by_detector(first)
    yield view.figure(
        f"statistic {title}", caption, [row], trial_plots.statistic, strengths=strengths
    )

    caption = (
        "The size of the named set, whether or not the alarm is raised. Where each frame has a "
        f"set of its own, it is their mean size, rounded.{some}"
    )
    if row := view.by_detector(part[part.error.notna()]):
        yield view.figure(
            f"set-sizes {title}", caption, [row], trial_plots.set_sizes, strengths=strengths
        )


def _named_nodes(view: View, first: pd.DataFrame, title: str) -> Figure:
    counts = first.groupby(view.sweep.axis).size()
    strengths = counts.index[counts == counts.max()]
    strength = strengths[(len(strengths) - 1) // 2]
    where = (
        f"at {view.strength(strength)}{_seed(view, first)}, in the first {KEPT_TRIALS:,} trials "
        "at most"
    )
    if first.pairs.iloc[0][0][0].info.instances == 1:
        caption = f"How often each node is named, {where}. Rings mark the attacked nodes."
    else:
        caption = (
            f"How often each node is named when it is attacked, {where}. The least caught have "
            "their names. White nodes were never attacked."
        )
    row = view.by_detector(first[first[view.sweep.axis] == strength])
    name, bar = f"named-nodes {title}", trial_plots.share_label(first)
    return view.figure(name, caption, [row], trial_plots.named_nodes, aspect=1, colour_bar=bar)


def _seed(view: View, part: pd.DataFrame) -> str:
    several = view.sweep.rows.seed.nunique() > 1
    return f", for seed {trial_plots.first_seed(part)}" if several else ""
