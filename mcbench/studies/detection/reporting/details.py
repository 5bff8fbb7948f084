"""Makes the section of a page that shows one scenario in detail."""

from collections.abc import Iterator

from mcbench.engine.tally import KEPT_TRIALS
from mcbench.reports.page import Figure, Section
from mcbench.reports.panels import MAX_PANELS
from mcbench.reports.sweep_view import Rows
from mcbench.results.rows import by_value, values_of
from mcbench.studies.detection.reporting import curves, trial_plots
from mcbench.studies.detection.reporting.view import View, instances_of, some_detectors


def section(view: View, rows: Rows) -> Section:
    """Return the ROCs, the statistics, the set sizes and the named nodes of one scenario."""
    title, store = view.sweep.describe(rows[0]), view.sweep.store
    (rows,), text = some_detectors([rows], view.sweep.axis, "auc")
    items = list(_distributions(view, rows, title))
    if store and (naming := [row for row in rows if row.has("error")]):
        first = trial_plots.of_first_seed(naming)
        attack = trial_plots.first_attack(first)
        if store.read_graph(attack.config["graph_hash"]) is None:
            nodes = attack.config["nodes"]
            text += f" The graph is not drawn: with its {nodes:,} nodes it is not stored."
        elif attack.info.instances > 1 and store.read_attacked(attack.point) is None:
            text += " The graph is not drawn: the folder `attacks` lacks this point."
        else:
            items.append(_named_nodes(view, first, title))
    heading = f"In detail: {title}" if title else "In detail"
    return Section(f"{heading}, {instances_of(rows)}", text.strip(), [*items])


def _distributions(view: View, rows: Rows, title: str) -> Iterator[Figure]:
    """Yield the figures of the ROCs, of the statistics and of the sizes of the named sets."""
    shown, note = view.some_strengths(rows, MAX_PANELS)
    caption = f"The ROC, as far as the null was simulated.{note}"
    if view.theory and curves.with_theory(rows):
        caption += " Dashed: the thesis's theory, at its nominal P_fa."
    yield view.figure(f"roc {title}", caption, [view.by_strength(shown)], curves.roc)

    shown, note = view.some_strengths(rows, trial_plots.MAX_SHADES)
    strengths = sorted(values_of(shown, view.sweep.axis))
    first = trial_plots.of_first_seed(shown)
    caption = f"The statistic under each hypothesis{_for_seed(view, first)}.{note}"
    parts = [view.by_detector(first)]
    yield view.figure(
        f"statistic {title}", caption, parts, trial_plots.statistic, strengths=strengths
    )

    caption = (
        "The size of the named set, whether or not the alarm is raised. Where each frame has a "
        f"set of its own, it is their mean size, rounded.{note}"
    )
    if naming := view.by_detector([row for row in shown if row.has("error")]):
        yield view.figure(
            f"set-sizes {title}", caption, [naming], trial_plots.set_sizes, strengths=strengths
        )


def _named_nodes(view: View, rows: Rows, title: str) -> Figure:
    """Return the figure of the graph, at the middle one of the strengths that most rows have."""
    at_strength = by_value(rows, view.sweep.axis)
    most = max(map(len, at_strength.values()))
    strengths = [strength for strength, group in at_strength.items() if len(group) == most]
    strength = strengths[(len(strengths) - 1) // 2]
    where = (
        f"at {view.strength(strength)}{_for_seed(view, rows)}, in the first {KEPT_TRIALS:,} trials "
        "at most"
    )
    if trial_plots.first_attack(rows).info.instances == 1:
        caption = f"How often each node is named, {where}. Rings mark the attacked nodes."
    else:
        caption = (
            f"How often each node is named when it is attacked, {where}. The least caught have "
            "their names. White nodes were never attacked."
        )
    parts = [view.by_detector(at_strength[strength])]
    name, bar = f"named-nodes {title}", trial_plots.share_label(rows)
    return view.figure(name, caption, parts, trial_plots.named_nodes, aspect=1, colour_bar=bar)


def _for_seed(view: View, rows: Rows) -> str:
    """Return the words that name the rows' first seed, or "" if the sweep has only one."""
    if len(values_of(view.sweep.unpooled, "seed")) == 1:
        return ""
    return f", for seed {trial_plots.first_seed(rows)}"
