"""The plots of a detection study, each on one axis. `part` is some of a sweep's pooled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.reports import plots
from mcbench.results import metrics
from mcbench.results.selection import shown
from mcbench.results.store import Store
from mcbench.studies.detection import table
from mcbench.studies.detection.pooling import PooledResults
from mcbench.studies.detection.series import Series

NAMES = {
    "pd": "detection rate, P_d",
    "auc": "AUC",
    "error": "error, in nodes",
    "onr": "ONR",
    "snr": "SNR",
}
MAX_NUMBERED = 6  # rows and columns of a heat map that shows its values
MAX_THEORY_SEEDS = 10


def roc(axis: Axes, sweep: PooledResults, part: pd.DataFrame) -> None:
    """One scenario at one strength, down to the P_fa that every seed's trials can measure."""
    for row in part.itertuples():
        pfas = _pfas(row.pairs)
        seeds = [
            metrics.alarm_rate(table.distribution(attack), table.distribution(null), pfas)
            for attack, null in row.pairs
        ]
        value, low, high = np.stack(seeds, axis=1)
        look = _look(sweep, row.detector)
        plots.draw_roc(axis, pfas, value.mean(axis=0), low.min(axis=0), high.max(axis=0), **look)
    for row in with_theory(part).itertuples():
        pfas, look = _pfas(row.pairs), _look(sweep, row.detector)
        theory = _theory(row.pairs, pfas, "pd_theory").mean(axis=0)
        label = f"{look['label']}: the thesis's theory"
        axis.plot(pfas, theory, "--", color=look["color"], label=label)
    axis.set_xlim(min(_pfas(pairs)[0] for pairs in part.pairs), 1)


def false_alarms(axis: Axes, sweep: PooledResults, part: pd.DataFrame) -> None:
    """One scenario: the rate that the thesis's thresholds give, against the rate they promise."""
    for row in with_theory(part).drop_duplicates("detector").itertuples():
        pfas, look = _pfas(row.pairs), _look(sweep, row.detector)
        real = _theory(row.pairs, pfas, "pfa_theory")
        plots.draw_roc(axis, pfas, real.mean(axis=0), real.min(axis=0), real.max(axis=0), **look)
    promise = np.geomspace(min(_pfas(pairs)[0] for pairs in part.pairs), 1)
    axis.plot(promise, promise, ":", color=plots.GREY, label="as promised")
    axis.set(xlabel="nominal P_fa", ylabel="real false-alarm rate", xlim=(None, 1))


def curve(axis: Axes, sweep: PooledResults, part: pd.DataFrame, x: str, y: str) -> None:
    """A measure against the strength or a setting. No line joins two graph files."""
    for (detector, _), rows in part.groupby(["detector", "graph"], sort=False):
        if (rows := rows[rows[y].notna()].sort_values(x)).size:
            columns = rows[[x, y, f"{y}_low", f"{y}_high"]].to_numpy(float).T
            plots.draw_band(axis, *columns, **_look(sweep, detector))
    values = np.unique(part[x].to_numpy(float))
    if logarithmic := values[0] > 0 and values[-1] >= 8 * values[0]:
        axis.set_xscale("log")
        plots.plain_log_ticks(axis.xaxis)
    places, labels = np.log(values) if logarithmic else values, [f"{v:.7g}" for v in values]
    if np.all(np.diff(places) > np.ptp(places) * max(map(len, labels)) / 24):  # they fit
        axis.set_xticks(values, labels)
    axis.set(xlabel=NAMES.get(x, x), ylabel=NAMES.get(y, y))
    top = np.nan_to_num(part.error_high.max()) or 1 if y == "error" else 1
    axis.set_ylim(0.45 if y == "auc" and part.auc_low.min() > 0.45 else -0.02 * top, 1.03 * top)


def heat_map(axis: Axes, sweep: PooledResults, part: pd.DataFrame, x: str, y: str) -> AxesImage:
    """One detector's measure over a setting and the strength. Empty cells are white."""
    columns = part.drop_duplicates("scenario").sort_values(x)
    cells = part.pivot(index=sweep.axis, columns="scenario", values=y)[columns.scenario]
    top = part.error.max() if y == "error" else 1
    image = axis.imshow(
        cells.to_numpy(float),
        vmin=0,
        vmax=top,
        cmap=plots.COLOUR_MAP,
        origin="lower",
        aspect="auto",
    )
    for side, values in (axis.xaxis, columns[x]), (axis.yaxis, cells.index):
        labels = [f"{value:.7g}" for value in values]
        room = 26 // (max(map(len, labels)) + 1) if side is axis.xaxis else 10
        step = -(-len(labels) // room)
        side.set_ticks(range(0, len(labels), step), labels[::step])
    if max(cells.shape) <= MAX_NUMBERED:
        for (row, column), value in np.ndenumerate(cells):
            colour = "white" if value < 0.6 * top else "black"
            text = f"{value:.2f}" if value == value else "–"
            axis.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    axis.set(xlabel=x, ylabel=NAMES[sweep.axis])
    axis.grid(False)
    return image


def statistic(axis: Axes, sweep: PooledResults, part: pd.DataFrame) -> None:
    """One scenario's and detector's first seed: the null, and the attack at each strength."""
    part = of_first_seed(part)
    null = table.distribution(part.pairs.iloc[0][0][1])
    density, edges = _density(null)
    axis.stairs(density, edges, fill=True, color="#cccccc", label="null")
    for row in part.itertuples():
        attack = table.distribution(row.pairs[0][0])
        axis.stairs(*_density(attack), linewidth=1.4, **_strength_look(sweep, row))
    if null.trials >= metrics.trials_needed(sweep.pfa):
        level = float(metrics.threshold(null, sweep.pfa).value)
        label = f"threshold for P_fa {sweep.pfa:g}"
        axis.axvline(level, color="black", linestyle=":", linewidth=1, label=label)
    axis.set(xlabel="statistic", ylabel="density")


def set_sizes(axis: Axes, sweep: PooledResults, part: pd.DataFrame) -> None:
    """One scenario and detector: how many nodes it names, with no attack and at each strength."""
    nulls = {null.name: null for pairs in part.pairs for _, null in pairs}
    groups: list[Any] = [(list(nulls.values()), {"color": "#bbbbbb", "label": "null"})]
    for row in part.itertuples():
        groups.append(([attack for attack, _ in row.pairs], _strength_look(sweep, row)))
    width = 0.85 / len(groups)
    for index, (series, look) in enumerate(groups):
        sizes, shares = _sizes(series)
        axis.bar(sizes + width * (index + 0.5) - 0.425, shares, width, **look)
    attacked = part.attacked.mean()
    axis.plot(attacked, 1.05, "v", color="black", label="nodes attacked")
    axis.set_xlim(min(axis.get_xlim()[0], max(attacked - 4.5, 0.5)), None)
    axis.locator_params("x", integer=True)
    axis.set(xlabel="nodes named in a frame", ylabel="share of trials", ylim=(0, 1.1))


def named_nodes(axis: Axes, store: Store, part: pd.DataFrame) -> None:
    """One row's first seed."""
    attack = part.pairs.iloc[0][0][0]
    graph = store.read_graph(attack.config["graph_hash"])
    if graph is None:
        raise InputError(
            f"The graph of {attack.config['nodes']:,} nodes is not stored; choose a smaller one."
        )
    kept = next(one for one in store.read(attack.point) if one.name == attack.name)
    shares, attacked = _shares(kept.tally.rows["members"], graph), np.array(attack.info.attacked)
    top = max(shares.max(), _shares(attacked[None], graph).max())
    label = "share of frames in which it is named"
    plots.draw_graph(
        axis, graph, shares, label, marked=np.unique(attacked[attacked >= 0]), limits=(0, top)
    )


def _shares(members: np.ndarray, graph: Graph) -> np.ndarray:
    """Of the sets in [trials, frames or 1, width], the share that holds each node."""
    return np.bincount(members[members >= 0], minlength=graph.nodes) / members[..., 0].size


def speeds(sweep: PooledResults) -> pd.DataFrame:
    """Trials and seconds of each scenario, detector and device, with each series counted once."""
    rows = {
        one.name: (
            row.scenario,
            row.detector,
            one.info.device,
            one.tally.trials,
            one.tally.seconds,
            one.tally.compile_seconds,
        )
        for row in sweep.rows.itertuples()
        for one in row.pair
    }
    keys = ["scenario", "detector", "device"]
    frame = pd.DataFrame(rows.values(), columns=[*keys, "trials", "seconds", "compile_seconds"])
    frame = frame.groupby(keys, sort=False).sum().reset_index()
    frame = frame.sort_values("detector", key=lambda names: names.map(sweep.looks), kind="stable")
    settings = sweep.pooled.drop_duplicates("scenario")[["scenario", *sweep.varying]]
    return settings.merge(frame).assign(rate=lambda frame: frame.trials / frame.seconds)


def throughput(axis: Axes, sweep: PooledResults, part: pd.DataFrame) -> None:
    """A line of markers for each scenario and device in some rows of `speeds`."""
    lines = part.groupby(["scenario", "device"], sort=False)
    for detector, rows in part.assign(line=lines.ngroup()).groupby("detector", sort=False):
        axis.plot(rows.rate, rows.line, linestyle="", **_look(sweep, detector))
    names = [
        [sweep.describe(row), row.device * (part.device.nunique() > 1 or not sweep.varying)]
        for _, row in lines.head(1).iterrows()
    ]
    labels = [plots.short(", ".join(filter(None, name)), 90) for name in names]
    axis.set_yticks(range(len(labels)), labels, parse_math=False)
    axis.set(xscale="log", xlabel="trials a second", ylim=(len(labels) - 0.5, -0.5))
    plots.plain_log_ticks(axis.xaxis)


def legend_entries(axes: Sequence[Axes]) -> tuple[list[Artist], list[str]]:
    """Each label once."""
    entries = {
        label.strip(): handle
        for axis in axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    return list(entries.values()), list(entries)


def with_theory(part: pd.DataFrame) -> pd.DataFrame:
    return part[part.pfa_theory.notna()]


def first_seed(part: pd.DataFrame) -> int:
    return min(attack.config["seed"] for pairs in part.pairs for attack, _ in pairs)


def of_first_seed(part: pd.DataFrame) -> pd.DataFrame:
    seed = first_seed(part)
    own = [[pair for pair in pairs if pair[0].config["seed"] == seed] for pairs in part.pairs]
    return part.assign(pairs=own)[list(map(bool, own))]


def _look(sweep: PooledResults, detector: str) -> dict[str, Any]:
    # matplotlib hides a label that starts with an underscore.
    label = " " * detector.startswith("_") + plots.short(detector, 48)
    index = sweep.looks[detector]
    # Open markers, and the first detector on top: curves often coincide.
    drawing = {"fillstyle": "none", "markersize": 5, "zorder": 2 + 1 / (index + 3)}
    return {"label": label, **plots.look(index), **drawing}


def _strength_look(sweep: PooledResults, row: Any) -> dict[str, Any]:
    """From dark for the weakest of the scenario to light for the strongest."""
    strengths = np.unique(sweep.drawn[sweep.axis][sweep.drawn.scenario == row.scenario])
    strength = getattr(row, sweep.axis)
    shade = 0.85 * np.searchsorted(strengths, strength) / max(len(strengths) - 1, 1)
    label = f"{NAMES[sweep.axis]} {shown(strength)}"
    return {"color": colormaps[plots.COLOUR_MAP](shade), "label": label}


def _pfas(pairs: list[tuple[Series, Series]]) -> np.ndarray:
    trials = min(null.tally.trials for _, null in pairs)
    return np.geomspace(min(metrics.MIN_ALARMS / trials, 0.5), 0.999, 40)


def _theory(pairs: list[tuple[Series, Series]], pfas: np.ndarray, name: str) -> np.ndarray:
    """[seeds, P_fa]"""
    return np.array([table.theory(*pair, list(pfas))[name] for pair in pairs[:MAX_THEORY_SEEDS]])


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
