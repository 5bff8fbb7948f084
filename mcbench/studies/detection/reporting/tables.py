"""The tables of a detection study's page, laid out as a paper prints them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mcbench.detectors.registry import DETECTORS
from mcbench.reports.page import Table
from mcbench.reports.tables import Layout, best_cells, block_starts, decimals_for
from mcbench.results.selection import UNSET, shown
from mcbench.studies.detection.reporting.comparison import DIFFERENCES
from mcbench.studies.detection.reporting.details import some_strengths
from mcbench.studies.detection.reporting.pooling import MEASURES
from mcbench.studies.detection.reporting.view import NAMES, View, instances_of, without_probes
from mcbench.studies.detection.study import STRENGTHS

MAX_STRENGTHS = 8  # side by side
_TOLD_OF_THE_ATTACK = {name for name, detector in DETECTORS.items() if detector.knows_attack}
_ENDS = {"": "value", "_low": "low", "_high": "high"}
_HEADINGS = {"pfa": "P_fa", "pd": "P_d", "auc": "AUC", "error": "Error", "onr": "ONR", "snr": "SNR"}
_DECIMALS = {"pd": 3, "auc": 3, "error": 2}


def settings(view: View) -> Table:
    sweep = view.sweep
    keys = [*sweep.settings, *sweep.options, "seed", sweep.axis, "pfa", "device", "versions"]
    rows = []
    for key in keys:
        found = (without_probes(sweep.rows) if key == sweep.axis else sweep.rows)[
            key
        ].drop_duplicates()
        found = (found[found != UNSET] if key in sweep.options else found).infer_objects()
        values = list(map(shown, found.sort_values() if found.dtype.kind in "if" else found))
        if len(values) > 12:
            values[10:] = ["…", f"{values[-1]} ({len(values):,} values)"]
        if values not in ([], [UNSET]) and (
            key not in ("revision", "detector_revision") or len(values) > 1
        ):
            rows.append((key, ", ".join(values)))
    return Table("settings", "What was run.", pd.DataFrame(rows, columns=["setting", "values"]))


def by_strength(view: View, measure: str) -> Iterator[Table]:
    """A row for each detector and a column for each strength, with the best of each in bold."""
    sweep = view.sweep
    rows = view.results if measure == "pd" else view.results[view.results.pfa == sweep.pfa]
    rows, some = some_strengths(view, rows[rows[measure].notna()], MAX_STRENGTHS)
    if not len(rows):
        return
    blocks = ["scenario", "pfa"] if measure == "pd" else ["scenario"]
    labels = rows.drop_duplicates([*blocks, "detector"]).sort_values(blocks, kind="stable")
    labels = labels.reset_index(drop=True)
    values = rows.pivot(index=[*blocks, "detector"], columns=sweep.axis, values=measure)
    values = values.loc[pd.MultiIndex.from_frame(labels[[*blocks, "detector"]])]
    headings = {f"{sweep.axis}={shown(one)}": view.number(sweep.axis, one) for one in values}
    values = pd.DataFrame(values.to_numpy(float), columns=list(headings))

    is_told = labels.pairs.map(lambda pairs: pairs[0][0].key.kind in _TOLD_OF_THE_ATTACK)
    told = ", ".join(labels.name[is_told].unique())
    scores = -values if measure == "error" else values

    title = _HEADINGS[measure]
    caption = (
        f"{title}{_at_pfa(labels) if measure == 'pd' else ''} of each detector at each "
        f"{NAMES[sweep.axis]}, {instances_of(rows)}. The best is bold"
    )
    if told:
        caption += f", leaving aside what is told about the attack: {told}"
    caption += f".{some}"
    first = [*sweep.varying, *blocks[1:], "detector"]
    layout = Layout(
        headings=_label_headings(labels, first) | headings,
        groups=dict.fromkeys(headings, f"{title} at {view.name(sweep.axis)}"),
        decimals=dict.fromkeys(headings, _DECIMALS[measure]),
        bold=best_cells(scores, _DECIMALS[measure], [labels[key] for key in blocks], ~is_told),
        rules=block_starts(labels, blocks),
    )
    yield Table(f"{measure}-table", caption, pd.concat([labels[first], values], axis=1), layout)


def needed(view: View, rows: pd.DataFrame) -> Table:
    """Rows of `pooled_needed`."""
    sweep, target = view.sweep, rows.pd.iloc[0]
    rows = rows.sort_values(["scenario", "pfa"], kind="stable")
    first = [*sweep.varying, "detector", "pfa"]
    both = [name + end for name in sorted(STRENGTHS, key=sweep.axis.__ne__) for end in _ENDS]
    frame = rows[[*first, "pd", *both, "found", "seeds"]]
    frame, columns = _scaled(view, frame, [sweep.axis + end for end in _ENDS])
    decimals = 2 if view.settings.db else decimals_for(frame[columns])
    layout = Layout(
        headings=_label_headings(rows, first) | dict(zip(columns, _ENDS.values(), strict=True)),
        groups=dict.fromkeys(columns, f"{view.name(sweep.axis)} for P_d = {target:g}"),
        decimals=dict.fromkeys(columns, decimals),
        rules=block_starts(rows, ["scenario", "pfa"]),
    )
    caption = (
        f"The {NAMES[sweep.axis]} that each detector needs for P_d = {target:g}{_at_pfa(rows)}, "
        "with its 95% interval."
    )
    if rows[sweep.axis].isna().any():
        caption += (
            " Where the simulated strengths cannot settle it there is no value, and low and high "
            f"bracket it; run with needed={target:g} to settle it."
        )
    return Table("needed", caption, frame, layout)


def comparison(view: View, rows: pd.DataFrame) -> Table:
    """Rows of `pooled_comparison`."""
    sweep, baseline = view.sweep, rows.baseline.iloc[0]
    first = [*sweep.varying, "detector", "pfa"]
    measures = [name + end for name in DIFFERENCES for end in _ENDS]
    frame = rows[[*first, sweep.axis, "baseline", *measures, "shared_noise", "seeds"]]
    frame, (strength,) = _scaled(view, frame, [sweep.axis])
    headings = _label_headings(rows, first) | {strength: view.name(sweep.axis)}
    groups, decimals = {}, {strength: 1} if view.settings.db else {}
    for name, measure in zip(DIFFERENCES, ("pd", "error"), strict=True):
        for end, heading in _ENDS.items() if rows[name].notna().any() else ():
            headings[name + end], decimals[name + end] = heading, _DECIMALS[measure]
            groups[name + end] = f"{_HEADINGS[measure]} minus {baseline}'s"
    bold = {
        (int(row), name)
        for name in DIFFERENCES
        for row in np.flatnonzero((rows[f"{name}_low"] > 0) | (rows[f"{name}_high"] < 0))
    }
    caption = (
        f"Each detector's P_d{_at_pfa(rows)} and error minus those of {baseline}, with 95% "
        "intervals that include the noise of both thresholds. "
        "A difference is bold where its interval leaves out 0."
    )
    if len(unshared := rows.detector[~rows.shared_noise].unique()):
        caption += (
            f" On large graphs {', '.join(unshared)} saw other noise than {baseline}; run with "
            "shared_noise=true for narrower intervals."
        )
    layout = Layout(headings, groups, decimals, bold, block_starts(rows, ["scenario", "detector"]))
    return Table("comparison", caption, frame, layout)


def results(view: View) -> Iterator[Table]:
    sweep, pooled = view.sweep, view.results
    hidden = {"scenario", "pairs", "name", "probe", *sweep.settings, *sweep.options} - set(
        sweep.varying
    )
    hidden |= set() if view.theory else {"pd_theory", "pfa_theory"}
    varying = [key for key in sweep.options if pooled[key][pooled[key] != UNSET].nunique() > 1]
    first = [*sweep.varying, "detector", *varying, sweep.axis, "pfa"]
    known = [name for name in pooled if pooled[name].notna().any() or name == "pd"]
    known = [name for name in known if name in first or name not in hidden]

    def frame(names: list[str]) -> pd.DataFrame:
        found = pooled[[name for name in dict.fromkeys(names) if name in known]]
        return found.assign(**{key: found[key].replace(UNSET, None) for key in varying})

    main = ["pd", "pd_low", "pd_high", "pd_sd", "auc", "error", "error_sd", "recovered"]
    chosen = frame([*first, *main, "pfa_assumed", "onr_spent", "standing"])
    headings = {name: _heading(name) for name in chosen if name not in varying}
    headings |= {"pd_low": "low", "pd_high": "high", "pd_sd": "s.d.", "error_sd": "s.d."}
    headings |= {"pfa_assumed": "P_fa as assumed", "onr_spent": "ONR spent"}
    decimals = {name: 2 if name.startswith("error") else 3 for name in main}
    layout = Layout({k: v for k, v in headings.items() if k in chosen}, decimals=decimals)
    yield Table("results", "The main measures.", chosen, layout)

    ends = ("", "_low", "_high", "_sd", "_envelope_low", "_envelope_high")
    measures = [name + end for name in MEASURES for end in ends]
    caption = "Every measure, with counts summed over seeds. mcbench.load gives each seed's own."
    yield Table("all-measures", caption, frame([*first, *measures, *known]))


def _at_pfa(rows: pd.DataFrame) -> str:
    return f" at P_fa = {rows.pfa.iloc[0]:g}" if rows.pfa.nunique() == 1 else ""


def _heading(column: str) -> str:
    return _HEADINGS.get(column) or column.replace("_", " ").capitalize()


def _label_headings(rows: pd.DataFrame, columns: list[str]) -> dict[str, str]:
    """One P_fa for the whole table needs no column."""
    return {key: _heading(key) for key in columns if key != "pfa" or rows.pfa.nunique() > 1}


def _scaled(view: View, frame: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """With further columns where strengths are wanted in dB, and the columns to show."""
    if not view.settings.db:
        return frame, columns
    more = {f"{name}_db": view.scaled(view.sweep.axis, frame[name]) for name in columns}
    return frame.assign(**more), list(more)
