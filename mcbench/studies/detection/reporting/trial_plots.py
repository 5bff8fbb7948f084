"""Plots of one scenario's trials, each on one axis. `part` is some of a sweep's pooled rows."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from mcbench.errors import InputError
from mcbench.reports import plots
from mcbench.results import metrics
from mcbench.studies.detection import table
from mcbench.studies.detection.reporting.kept import KeptSets
from mcbench.studies.detection.reporting.view import View
from mcbench.studies.detection.series import Series

MAX_SHADES = 6  # of one colour map, that the eye tells apart
LEAST_CAUGHT = 5  # nodes that are labelled


def statistic(axis: Axes, view: View, part: pd.DataFrame, strengths: np.ndarray) -> None:
    """Draw one detector's statistic under the null and at each strength, for the first seed.

    `strengths` are those of the whole figure, in rising order; they decide the colours.
    """
    part, pfa = of_first_seed(part), view.sweep.pfa
    null = view.sweep.null(part.pairs.iloc[0][0][1])
    axis.stairs(*_density(null.plain), fill=True, color="#cccccc", label="null")
    for row in part.itertuples():
        attack = table.distribution(row.pairs[0][0])
        axis.stairs(*_density(attack), linewidth=1.1, **_strength_look(view, row, strengths))
    if np.isfinite(level := float(null.threshold(pfa).value)):
        label = f"threshold for P_fa = {plots.rate_text(pfa)}"
        axis.axvline(level, color="black", linestyle=":", linewidth=1, label=label)
    axis.set(xlabel="statistic", ylabel="density")


def set_sizes(axis: Axes, view: View, part: pd.DataFrame, strengths: np.ndarray) -> None:
    """Draw how many nodes one detector names, with no attack and at each strength.

    `strengths` are those of the whole figure, in rising order; they decide the colours.
    """
    nulls = {null.name: null for pairs in part.pairs for _, null in pairs}
    groups: list[Any] = [(list(nulls.values()), {"color": "#cccccc", "label": "null"})]
    for row in part.itertuples():
        groups.append(([attack for attack, _ in row.pairs], _strength_look(view, row, strengths)))
    width = 0.85 / len(groups)
    for index, (series, look) in enumerate(groups):
        sizes, shares = _sizes(series)
        axis.bar(sizes + width * (index + 0.5) - 0.425, shares, width, **look)
    attacked = part.attacked.mean()
    axis.plot(attacked, 1.05, "v", color="black", label="nodes attacked")
    axis.set_xlim(min(axis.get_xlim()[0], max(attacked - 4.5, 0.5)), None)
    axis.locator_params("x", integer=True)
    axis.set(xlabel="nodes named in a frame", ylabel="share of trials", ylim=(0, 1.1))


def named_nodes(axis: Axes, view: View, part: pd.DataFrame, label: str = "") -> PathCollection:
    """One row's first seed: how often each node is named when it is attacked.

    With one attack instance most nodes never are, so those show how often they are named anyway.
    """
    attack, store = part.pairs.iloc[0][0][0], view.sweep.store
    assert store is not None
    graph = store.read_graph(attack.config["graph_hash"])
    if graph is None:
        raise InputError(
            f"The graph of {attack.config['nodes']:,} nodes is not stored; choose a smaller one."
        )
    sets = KeptSets(store, attack)
    if (found := sets.caught(attack)) is None or (named := sets.named(attack)) is None:
        raise InputError(f"{store.folder / 'attacks'} lacks this point's attacks; copy them too.")
    attacked, caught = found

    def count(nodes: np.ndarray) -> np.ndarray:
        return np.bincount(nodes[nodes >= 0], minlength=graph.nodes)

    times = count(attacked)
    if attack.info.instances == 1:
        shares = count(named) / named[..., 0].size
        marked = np.flatnonzero(times)
        return plots.draw_graph(axis, graph, shares, label, limits=(0, 1), marked=marked)
    shares = count(attacked[caught]) / np.where(times, times, np.nan)
    least = np.argsort(shares, kind="stable")[: min(LEAST_CAUGHT, np.count_nonzero(shares < 1))]
    return plots.draw_graph(axis, graph, shares, label, limits=(0, 1), named=least)


def share_label(part: pd.DataFrame) -> str:
    """For the colour bar of `named_nodes`."""
    is_single = part.pairs.iloc[0][0][0].info.instances == 1
    return "how often named" if is_single else "caught when attacked"


def first_seed(part: pd.DataFrame) -> int:
    return min(attack.config["seed"] for pairs in part.pairs for attack, _ in pairs)


def of_first_seed(part: pd.DataFrame) -> pd.DataFrame:
    seed = first_seed(part)
    own = [[pair for pair in pairs if pair[0].config["seed"] == seed] for pairs in part.pairs]
    return part.assign(pairs=own)[list(map(bool, own))]


def _strength_look(view: View, row: Any, strengths: np.ndarray) -> dict[str, Any]:
    """Colour the row's strength, from dark for the weakest to light for the strongest.

    Where there are too many to tell the shades apart, neighbours also differ in their dashes.
    """
    strength = getattr(row, view.sweep.axis)
    rank = int(np.searchsorted(strengths, strength))
    return {
        "color": colormaps[plots.COLOUR_MAP](0.85 * rank / max(len(strengths) - 1, 1)),
        "linestyle": plots.dash_pattern(rank % ceil(len(strengths) / MAX_SHADES)),
        "label": view.strength(strength),
    }


def _density(found: metrics.Distribution) -> tuple[np.ndarray, np.ndarray]:
    """In equal bins over all but the outermost thousandths."""
    finite = np.isfinite(found.low) & np.isfinite(found.high)
    centres, counts = (found.low + found.high)[finite] / 2, found.counts[finite]
    if not finite.any():
        return np.zeros(1), np.arange(2.0)
    ends = np.quantile(centres, [0.001, 0.999], weights=counts, method="inverted_cdf")
    bins = int(np.clip(2 * found.trials ** (1 / 3), 5, 60))
    heights, edges = np.histogram(centres, bins, tuple(ends), weights=counts)
    return heights / found.trials / np.diff(edges), edges


def _sizes(series: list[Series]) -> tuple[np.ndarray, np.ndarray]:
    """The sizes that occur, and the mean over seeds of the share of trials with each."""
    sizes, shares = [], []
    for one in series:
        if (counted := table.naming(one)) is not None:
            sizes.append(np.floor(counted[0] / one.config["frames"] + 0.5).astype(int))
            shares.append(counted[2] / one.tally.trials / len(series))
    share = np.bincount(np.concatenate(sizes), np.concatenate(shares))
    return np.flatnonzero(share), share[share > 0]
