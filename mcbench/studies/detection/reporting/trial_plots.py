"""Draws the trials of one scenario: their statistics and their named nodes, each on one axis."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from mcbench.errors import InputError
from mcbench.reports import plots
from mcbench.reports.sweep_view import Rows
from mcbench.results.metrics import Distribution
from mcbench.results.rows import Row
from mcbench.studies.detection import rates
from mcbench.studies.detection.reporting.kept import KeptSets
from mcbench.studies.detection.reporting.sweep import pairs_of, under_null
from mcbench.studies.detection.reporting.view import View
from mcbench.studies.detection.series import Series, distribution

MAX_SHADES = 6  # of one colour map, that the eye tells apart
LEAST_CAUGHT = 5  # nodes that are labelled


def statistic(axis: Axes, view: View, rows: Rows, strengths: Sequence[float]) -> None:
    """Draw one detector's statistic under the null and at each strength, for the first seed.

    `strengths` are those of the whole figure, in rising order; they decide the colours.
    """
    rows, pfa = of_first_seed(rows), view.sweep.pfa
    null = under_null(rows[0].seeds[0])
    axis.stairs(*_density(null.plain), fill=True, color="#cccccc", label="null")
    for row in rows:
        attack = distribution(first_attack([row]))
        axis.stairs(*_density(attack), linewidth=1.1, **_strength_look(view, row, strengths))
    if np.isfinite(level := float(null.threshold(pfa).value)):
        label = f"threshold for P_fa = {plots.rate_text(pfa)}"
        axis.axvline(level, color="black", linestyle=":", linewidth=1, label=label)
    axis.set(xlabel="statistic", ylabel="density")


def set_sizes(axis: Axes, view: View, rows: Rows, strengths: Sequence[float]) -> None:
    """Draw how many nodes one detector names, with no attack and at each strength.

    `strengths` are those of the whole figure, in rising order; they decide the colours.
    """
    nulls = {null.name: null for row in rows for _, null in pairs_of(row)}
    groups: list[Any] = [(list(nulls.values()), {"color": "#cccccc", "label": "null"})]
    for row in rows:
        attacks = [attack for attack, _ in pairs_of(row)]
        groups.append((attacks, _strength_look(view, row, strengths)))
    width = 0.85 / len(groups)
    for index, (series, look) in enumerate(groups):
        sizes, shares = _sizes(series)
        axis.bar(sizes + width * (index + 0.5) - 0.425, shares, width, **look)
    attacked = float(np.mean([seed.tabled["attacked"] for row in rows for seed in row.seeds]))
    axis.plot(attacked, 1.05, "v", color="black", label="nodes attacked")
    axis.set_xlim(min(axis.get_xlim()[0], max(attacked - 4.5, 0.5)), None)
    axis.locator_params("x", integer=True)
    axis.set(xlabel="nodes named in a frame", ylabel="share of trials", ylim=(0, 1.1))


def named_nodes(axis: Axes, view: View, rows: Rows, label: str = "") -> PathCollection:
    """Draw how often each node is named when it is attacked, for one row's first seed.

    With one attack instance most nodes never are, so those show how often they are named anyway.
    """
    attack, store = first_attack(rows), view.sweep.store
    assert store is not None
    graph = store.read_graph(attack.config["graph_hash"])
    if graph is None:
        raise InputError(
            f"The graph of {attack.config['nodes']:,} nodes is not stored; choose a smaller one."
        )
    sets = KeptSets(store, attack)
    if (outcomes := sets.caught(attack)) is None or (named := sets.named(attack)) is None:
        raise InputError(f"{store.folder / 'attacks'} lacks this point's attacks; copy them too.")
    attacked, caught = outcomes

    def count(nodes: np.ndarray) -> np.ndarray:
        """Count how often each node of the graph occurs among these, ignoring −1."""
        return np.bincount(nodes[nodes >= 0], minlength=graph.nodes)

    times = count(attacked)
    if attack.info.instances == 1:
        shares = count(named) / named[..., 0].size
        marked = np.flatnonzero(times)
        return plots.draw_graph(axis, graph, shares, label, limits=(0, 1), marked=marked)
    shares = count(attacked[caught]) / np.where(times, times, np.nan)
    least = np.argsort(shares, kind="stable")[: min(LEAST_CAUGHT, np.count_nonzero(shares < 1))]
    return plots.draw_graph(axis, graph, shares, label, limits=(0, 1), named=least)


def share_label(rows: Rows) -> str:
    """Return the colour bar's label for the figure of how often each node is named."""
    return "how often named" if first_attack(rows).info.instances == 1 else "caught when attacked"


def first_attack(rows: Rows) -> Series:
    """Return the series under attack of the first row's first seed."""
    return pairs_of(rows[0])[0].attack


def first_seed(rows: Rows) -> int:
    """Return the lowest seed of some pooled rows."""
    return min(seed.settings["seed"] for row in rows for seed in row.seeds)


def of_first_seed(rows: Rows) -> list[Row]:
    """Return the rows that have the lowest seed, each with that seed alone."""
    lowest = first_seed(rows)
    return [
        replace(row, seeds=[seed])
        for row in rows
        for seed in row.seeds
        if seed.settings["seed"] == lowest
    ]


def _strength_look(view: View, row: Row, strengths: Sequence[float]) -> dict[str, Any]:
    """Colour the row's strength, from dark for the weakest to light for the strongest.

    Where there are too many to tell the shades apart, neighbours also differ in their dashes.
    """
    strength = row[view.sweep.axis]
    rank = int(np.searchsorted(strengths, strength))
    return {
        "color": colormaps[plots.COLOUR_MAP](0.85 * rank / max(len(strengths) - 1, 1)),
        "linestyle": plots.dash_pattern(rank % ceil(len(strengths) / MAX_SHADES)),
        "label": view.strength(strength),
    }


def _density(statistic: Distribution) -> tuple[np.ndarray, np.ndarray]:
    """Return the heights and edges of equal bins over all but the outermost thousandths."""
    finite = np.isfinite(statistic.low) & np.isfinite(statistic.high)
    if not finite.any():
        return np.zeros(1), np.arange(2.0)
    centres, counts = (statistic.low + statistic.high)[finite] / 2, statistic.counts[finite]
    ends = np.quantile(centres, [0.001, 0.999], weights=counts, method="inverted_cdf")
    bins = int(np.clip(2 * statistic.trials ** (1 / 3), 5, 60))
    heights, edges = np.histogram(centres, bins, tuple(ends), weights=counts)
    return heights / statistic.trials / np.diff(edges), edges


def _sizes(seeds: list[Series]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sizes of the named sets, and the mean over seeds of the share with each size."""
    sizes, shares = [], []
    for series in seeds:
        if (counted := rates.named_and_hits(series)) is not None:
            named, _ = counted
            sizes.append(np.floor(named.values / series.config["frames"] + 0.5).astype(int))
            shares.append(named.counts / series.tally.trials / len(seeds))
    share = np.bincount(np.concatenate(sizes), np.concatenate(shares))
    return np.flatnonzero(share), share[share > 0]
