"""`mcbench detect` on labelled faults, beside a z-score, PCA and a lagged Mahalanobis distance.

A window's verdict goes to its last row, and the 4 rows after a fault count as neither faulty nor
clean. Rates are pooled over rows, AUPR is the mean over files, and nothing is point-adjusted.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import mcbench
from mcbench.files.tables.readings import read_table

WINDOW = 4
FIT_SHARE = 0.57
SETS = {
    "Los Angeles": ("readings/los_speed.csv", "readings/los_adj.csv"),
    "Molene": ("readings/molene_temperature.csv", "readings/molene_edges.csv"),
    "BATADAL": ("ics/BATADAL_dataset03.csv", None),
}
MACHINES = ["machine-1-7", "machine-2-1", "machine-2-2"]
APPLICATIONS = [f"omi-{number}" for number in range(1, 7)]


def pfa_for(history):
    """Return 1%, or 1.2% for the 400 rows of a SKAB run, which support no less."""
    return 0.01 if len(history) > 400 else 0.012


def frame_of(path):
    table = read_table(path)
    return pd.DataFrame(table.values, table.times, table.names)


def split(data, name):
    """The last 30% as readings, the graph, and the first 70% as history."""
    path, graph = SETS[name]
    frame = frame_of(data / path)
    cut = int(0.7 * len(frame))
    return frame[cut:], graph and data / graph, frame[:cut]


def simulated(frames, seed, sensors=20, spread=1):
    """x_t = Φ x_t-1 + spread · n_t on a ring, a frame every 10 minutes."""
    x = spread * np.random.default_rng(seed).standard_normal((frames, sensors))
    for frame in range(1, frames):
        x[frame] += 0.5 * x[frame - 1] + 0.15 * (
            np.roll(x[frame - 1], 1) + np.roll(x[frame - 1], -1)
        )
    times = pd.date_range(f"{2000 + seed}-01-01", periods=frames, freq="10min")
    return pd.DataFrame(x, times).add_prefix("s")


def parquet_pair(data, name):
    """The history, and a list of runs, each its readings and whether each row is faulty."""
    history = pd.read_parquet(data / f"faults/{name}_history.parquet")
    readings = pd.read_parquet(data / f"faults/{name}_readings.parquet")
    runs = [run for _, run in readings.groupby("fault")] if "fault" in readings else [readings]
    return history, [(run[history.columns], run.label.to_numpy(bool)) for run in runs]


def labelled_sets(data):
    yield "Tennessee Eastman", [parquet_pair(data, "tep")]
    readings = frame_of(data / "ics/BATADAL_dataset04.csv")
    attacks = pd.read_csv(data / "ics/BATADAL_dataset04_attacks.csv", parse_dates=["start", "end"])
    times = readings.index
    attacked = np.any([(times >= a.start) & (times <= a.end) for a in attacks.itertuples()], axis=0)
    yield "BATADAL", [(frame_of(data / "ics/BATADAL_dataset03.csv"), [(readings, attacked)])]
    yield "Server machines", [parquet_pair(data, name) for name in MACHINES]
    yield "Application servers", [parquet_pair(data, name) for name in APPLICATIONS]
    rig = frame_of(data / "faults/skab_anomaly_free.csv")
    half = len(rig) // 2
    yield "machine-2-7", [parquet_pair(data, "machine-2-7")]
    yield "GECCO water", [parquet_pair(data, "gecco")]
    valves = pd.read_parquet(data / "faults/skab_valves.parquet").groupby("run")
    runs = [(run.drop(columns=["run", "label"]), run.label.to_numpy(bool)) for _, run in valves]
    yield "SKAB valves", [(x[:400], [(x[400:], label[400:])]) for x, label in runs]
    yield "SKAB, no faults", [(rig[:half], [(rig[half:], np.zeros(len(rig) - half, bool))])]


def monitor(history, runs):
    """For each run, the score and the alarm of each row from the first full window on."""
    fitted = mcbench.Monitor.fit(history, pfa=pfa_for(history))
    for readings, _ in runs:
        windows = mcbench.Monitor(fitted.model, []).update(readings)
        missing = len(readings) - WINDOW - len(windows)  # below 0 where early rows are lost
        yield windows.score.to_numpy()[-missing:], windows.alarm.to_numpy()[-missing:]


def baseline(fit):
    """Fitted on the same early part of the history, with its threshold from the rest."""

    def method(history, runs):
        history = history.ffill().to_numpy()
        split = round(FIT_SHARE * len(history))
        mean, deviation = history[:split].mean(axis=0), history[:split].std(axis=0)
        deviation = np.where(deviation > 1e-12, deviation, 1)
        statistic = fit((history[:split] - mean) / deviation)
        threshold = np.quantile(
            statistic((history[split:] - mean) / deviation), 1 - pfa_for(history)
        )
        for readings, _ in runs:
            score = statistic((readings.ffill().to_numpy() - mean) / deviation)[
                WINDOW - len(readings) :
            ]
            yield score, score > threshold

    return method


def z_score(fitted):
    return lambda x: np.abs(x).max(axis=1)


def pca(fitted):
    """Hotelling's T² in the components with 90% of the variance, plus the squared rest."""
    variances, axes = np.linalg.eigh(np.cov(fitted.T))
    minor = np.cumsum(variances) < 0.1 * variances.sum()

    def parts(x):
        squares = (x @ axes) ** 2
        t_squared = (squares[:, ~minor] / variances[~minor]).sum(axis=1)
        return np.column_stack([t_squared, squares[:, minor].sum(axis=1)])

    limits = np.quantile(parts(fitted), 0.99, axis=0)
    return lambda x: (parts(x) / limits).sum(axis=1)


def lagged_mahalanobis(fitted):
    def stacked(x):
        return np.hstack([x[2:], x[1:-1], x[:-2]])

    precision = np.linalg.inv(np.cov(stacked(fitted).T) + 1e-6 * np.eye(3 * fitted.shape[1]))
    return lambda x: (stacked(x) @ precision * stacked(x)).sum(axis=1)


METHODS = {
    "mcbench": monitor,
    "z-score": baseline(z_score),
    "PCA": baseline(pca),
    "Mahalanobis, 2 lags": baseline(lagged_mahalanobis),
}


def rates(runs):
    """Pool runs of (label, score, alarm), whose scores start with the first full window."""
    clean, flagged, areas, events = [], [], [], 0
    for label, score, alarm in runs:
        recent = np.convolve(label, np.ones(WINDOW + 1))[: len(label)] > 0
        faulty, counted = label[WINDOW:], (label | ~recent)[WINDOW:] & ~np.isnan(score)
        clean.append(alarm[counted & ~faulty])
        if faulty.any():
            flagged.append(alarm[faulty])
            areas.append(average_precision_score(faulty[counted], score[counted]))
            events += len(set(np.cumsum(np.diff(faulty, prepend=False))[faulty & alarm]))
    return {
        "false alarms": np.concatenate(clean).mean(),
        "faulty rows flagged": np.concatenate(flagged).mean() if flagged else np.nan,
        "AUPR": np.mean(areas) if areas else np.nan,
        "faults hit": events,
    }


def judged_runs(method, pairs):
    """Yield the label, the score and the alarm of each run."""
    for history, runs in pairs:
        for (_, label), (score, alarm) in zip(runs, method(history, runs), strict=True):
            yield label, score, alarm


def faults(data):
    for name, pairs in labelled_sets(data):
        for label, method in METHODS.items():
            yield {"set": name, "method": label, **rates(judged_runs(method, pairs))}


def tennessee(data):
    pairs = [parquet_pair(data, "tep")]
    shares = {
        name: [rates([run])["faulty rows flagged"] for run in judged_runs(method, pairs)]
        for name, method in METHODS.items()
    }
    yield from pd.DataFrame({"fault": range(1, 22), **shares}).to_dict("records")


def faulty_history(data):
    """Tennessee Eastman with some rows of its history spoiled, in six random places each."""
    history, runs = parquet_pair(data, "tep")
    rng, deviation = np.random.default_rng(0), history.std().to_numpy()
    faulty = np.concatenate([readings[label] for readings, label in runs])

    def spikes(rows, size):
        return rows + size * deviation * np.eye(len(deviation))[rng.integers(52, size=len(rows))]

    def one_fault(rows):
        start = rng.integers(len(faulty) // 800) * 800 + rng.integers(800 - len(rows))
        return faulty[start : start + len(rows)]

    spoilers = {
        "rows of random faults, scattered": lambda rows: rng.choice(faulty, len(rows)),
        "one sensor 6 deviations off, scattered": lambda rows: spikes(rows, 6),
        "one sensor 30 deviations off, scattered": lambda rows: spikes(rows, 30),
        "rows of one fault, in a row": one_fault,
    }
    clean = rates(judged_runs(monitor, [(history, runs)]))["faulty rows flagged"]
    for count in (2, 20):
        for kind, spoil in spoilers.items():
            draws = []
            for _ in range(6):
                rows = rng.choice(len(history), count, replace=False)
                if kind.endswith("in a row"):
                    rows = rng.integers(len(history) - count) + np.arange(count)
                spoiled = history.copy()
                spoiled.iloc[rows] = spoil(history.to_numpy()[rows])
                draws.append(rates(judged_runs(monitor, [(spoiled, runs)])))
            draws = pd.DataFrame(draws)
            lost = 100 * (clean - draws["faulty rows flagged"])
            yield {
                "rows": count,
                "spoiled by": kind,
                "points lost, mean": lost.mean(),
                "points lost, worst": lost.max(),
                "false alarms, worst": draws["false alarms"].max(),
            }
