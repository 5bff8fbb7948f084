"""Makes the tables of a detection study's page, laid out as a paper prints them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcbench.reports.page import Table
from mcbench.reports.sweep_view import Rows
from mcbench.reports.tables import Layout, best_cells, block_starts, decimals_for
from mcbench.results.frames import labelled_frame
from mcbench.results.measures import ENDS, stacked
from mcbench.results.rows import Row, grouped, values_of
from mcbench.results.selection import UNSET, shown
from mcbench.studies.detection import roles
from mcbench.studies.detection.measures import PLOTTED, STRENGTHS
from mcbench.studies.detection.reporting.sweep import DetectionRow, pairs_of, without_probes
from mcbench.studies.detection.reporting.view import NAMES, View, instances_of

MAX_STRENGTHS = 8  # side by side
_MAX_VALUES = 12  # of a setting, that are listed
_END_HEADINGS = ("value", "low", "high")
_HEADINGS = {"pfa": "P_fa", "pd": "P_d", "auc": "AUC", "error": "Error", "onr": "ONR", "snr": "SNR"}
_HEADINGS |= {"pd_low": "low", "pd_high": "high", "pd_sd": "s.d.", "error_sd": "s.d."}
_HEADINGS |= {"pfa_assumed": "P_fa as assumed", "onr_spent": "ONR spent"}
_DECIMALS = {"pd": 3, "auc": 3, "error": 2}
_DIFFERENCE_OF = {"difference": "pd", "error_difference": "error"}
_MAIN = ["pd", "pd_low", "pd_high", "pd_sd", "auc", "error", "error_sd", "recovered"]


def settings(view: View) -> Table:
    """Return the table of what was run: each setting, with the values that it took."""
    sweep, rows = view.sweep, view.sweep.unpooled
    values = {key: values_of(rows, key) for key in sweep.settings}
    values |= {key: [v for v in values_of(rows, key) if v != UNSET] for key in sweep.params}
    values["seed"] = values_of(rows, "seed")
    values[sweep.axis] = values_of(without_probes(rows), sweep.axis)
    values["pfa"] = values_of(rows, "pfa")
    values["device"] = list(dict.fromkeys(row.measures.device for row in rows))
    values["versions"] = list(dict.fromkeys(row.measures.versions for row in rows))
    lines = [
        (key, _listed(taken))
        for key, taken in values.items()
        if taken not in ([], [UNSET]) and (len(taken) > 1 or not key.endswith("revision"))
    ]
    return Table("settings", "What was run.", pd.DataFrame(lines, columns=["setting", "values"]))


def by_strength(view: View, measure: str) -> Iterator[Table]:
    """Yield a table of detectors against strengths, with the best in bold, if any has a value."""
    sweep, by_pfa = view.sweep, measure == "pd"
    rows = [row for row in view.results if row.has(measure) and (by_pfa or row["pfa"] == sweep.pfa)]
    rows, note = view.some_strengths(rows, MAX_STRENGTHS)
    if not rows:
        return
    lines = grouped(sorted(rows, key=_block_of), lambda row: (_block_of(row), row.title)).values()
    firsts = [line[0] for line in lines]
    column_of = {value: f"{sweep.axis}={shown(value)}" for value in values_of(rows, sweep.axis)}
    headings = {column_of[value]: view.number(sweep.axis, value) for value in sorted(column_of)}
    cells = [
        dict.fromkeys(headings, np.nan)
        | {column_of[row[sweep.axis]]: row.value(measure) for row in line}
        for line in lines
    ]
    frame, label_headings = _with_labels(view, firsts, cells, ["pfa"] * by_pfa, pfa_first=True)

    competes = [not roles.is_told_the_attack(pairs_of(row)[0].attack.key.kind) for row in firsts]
    told = dict.fromkeys(row.name for row, fair in zip(firsts, competes, strict=True) if not fair)
    title = _HEADINGS[measure]
    caption = (
        f"{title}{_at_pfa(rows) if by_pfa else ''} of each detector at each "
        f"{NAMES[sweep.axis]}, {instances_of(rows)}. The best is bold"
    )
    if told:
        caption += f", leaving aside what is told about the attack: {', '.join(told)}"
    scores = frame[list(headings)] * (-1 if measure == "error" else 1)
    blocks = [_block_of(row) for row in firsts]
    layout = Layout(
        headings=label_headings | headings,
        groups=dict.fromkeys(headings, f"{title} at {view.name(sweep.axis)}"),
        decimals=dict.fromkeys(headings, _DECIMALS[measure]),
        bold=best_cells(scores, _DECIMALS[measure], blocks, competes),
        rules=block_starts(blocks),
    )
    yield Table(f"{measure}-table", f"{caption}.{note}", frame, layout)


def needed(view: View, rows: Rows) -> Table:
    """Return the table of the strength that each detector needs to reach the target P_d."""
    axis, target, rows = view.sweep.axis, rows[0].measures.pd, sorted(rows, key=_block_of)
    cells, columns = [row.measures.columns() for row in rows], [axis + end for end in ENDS]
    if view.settings.db:
        for line in cells:
            line |= {f"{name}_db": float(view.scaled(axis, line[name])) for name in columns}
        columns = [f"{name}_db" for name in columns]
    frame, label_headings = _with_labels(view, rows, cells, ["pfa"])
    layout = Layout(
        headings=label_headings | dict(zip(columns, _END_HEADINGS, strict=True)),
        groups=dict.fromkeys(columns, f"{view.name(axis)} for P_d = {target:g}"),
        decimals=dict.fromkeys(columns, 2 if view.settings.db else decimals_for(frame[columns])),
        rules=block_starts([_block_of(row) for row in rows]),
    )
    caption = (
        f"The {NAMES[axis]} that each detector needs for P_d = {target:g}{_at_pfa(rows)}, "
        "with its 95% interval."
    )
    if not all(row.has(axis) for row in rows):
        caption += (
            " Where the simulated strengths cannot settle it there is no value, and low and high "
            f"bracket it; run with needed={target:g} to settle it."
        )
    return Table("needed", caption, frame, layout)


def comparison(view: View, rows: Rows) -> Table:
    """Return the table of each detector's differences in P_d and error from one baseline."""
    axis, baseline = view.sweep.axis, rows[0].measures.baseline
    rows = view.sweep.in_order(sorted(rows, key=lambda row: row["pfa"]))
    cells = [_comparison_cells(view, row) for row in rows]
    frame, headings = _with_labels(view, rows, cells, ["pfa"])
    strength = f"{axis}_db" if view.settings.db else axis
    headings[strength] = view.name(axis)
    groups, decimals, bold = {}, {strength: 1} if view.settings.db else {}, set()
    for name, measure in _DIFFERENCE_OF.items():
        value, low, high = stacked(row.interval(name) for row in rows)
        if np.isnan(value).all():
            continue
        for end, heading in zip(ENDS, _END_HEADINGS, strict=True):
            headings[name + end], decimals[name + end] = heading, _DECIMALS[measure]
            groups[name + end] = f"{_HEADINGS[measure]} minus {baseline}'s"
        bold |= {(int(place), name) for place in np.flatnonzero((low > 0) | (high < 0))}
    caption = (
        f"Each detector's P_d{_at_pfa(rows)} and error minus those of {baseline}, with 95% "
        "intervals that include the noise of both thresholds. "
        "A difference is bold where its interval leaves out 0."
    )
    if unshared := dict.fromkeys(row.title for row in rows if row.value("shared_noise") < 1):
        caption += (
            f" On large graphs {', '.join(unshared)} saw other noise than {baseline}; run with "
            "shared_noise=true for narrower intervals."
        )
    rules = block_starts([(row.scenario, row.title) for row in rows])
    return Table("comparison", caption, frame, Layout(headings, groups, decimals, bold, rules))


def results(view: View) -> Iterator[Table]:
    """Yield the table of the main measures of every result, and that of all measures."""
    sweep, rows = view.sweep, view.results
    params = [key for key in sweep.params if len(set(values_of(rows, key)) - {UNSET}) > 1]
    keys = [*params, sweep.axis, "pfa"]
    cells = [_all_cells(view, row) for row in rows]
    known = pd.DataFrame(cells).notna().any()
    columns = [name for name in known.index if known[name] or name == "pd"]

    def table(names: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
        """Lay out the measures with these names as a table, with each row's labels in front."""
        chosen = [{name: line.get(name, np.nan) for name in names} for line in cells]
        return _with_labels(view, rows, chosen, keys)

    main = [name for name in (*_MAIN, "pfa_assumed", "onr_spent", "standing") if name in columns]
    frame, _ = table(main)
    headings = {name: _heading(name) for name in frame if name not in params}
    decimals = {name: 2 if name.startswith("error") else 3 for name in _MAIN}
    yield Table("results", "The main measures.", frame, Layout(headings, decimals=decimals))

    caption = "Every measure, with counts summed over seeds. mcbench.load gives each seed's own."
    yield Table("all-measures", caption, table(columns)[0])


def _all_cells(view: View, row: DetectionRow) -> dict[str, Any]:
    """Return every pooled measure of a row, the plotted ones first and with their spread."""
    cells: dict[str, Any] = {}
    for name in PLOTTED:
        cells |= row.interval(name).columns(name) | _spread_of_seeds(row, name)
    cells["seeds"] = len(row.seeds)
    cells["attacked"] = np.mean([seed.tabled["attacked"] for seed in row.seeds])
    for strength in STRENGTHS:
        if strength != view.sweep.axis:
            cells[strength] = np.mean([seed.case[strength] for seed in row.seeds])
    hidden = () if view.theory else ("pd_theory", "pfa_theory")
    return cells | {k: v for k, v in row.pooled_columns().items() if k not in hidden}


def _spread_of_seeds(row: Row, name: str) -> dict[str, float]:
    """Return a measure's standard deviation between seeds, and the envelope of their intervals."""
    known = [each for each in row.intervals_of_seeds(name) if not np.isnan(each.value)]
    spread = [np.nan] * 3
    if len(known) > 1:
        value, low, high = stacked(known)
        spread = [value.std(ddof=1), low.min(), high.max()]
    names = f"{name}_sd", f"{name}_envelope_low", f"{name}_envelope_high"
    return dict(zip(names, spread, strict=True))


def _comparison_cells(view: View, row: Row) -> dict[str, Any]:
    """Return the strength and the pooled differences of one row of a comparison."""
    axis = view.sweep.axis
    cells = {axis: row[axis], "baseline": row.measures.baseline}
    for name in _DIFFERENCE_OF:
        cells |= row.interval(name).columns(name)
    cells |= {"shared_noise": row.value("shared_noise") == 1, "seeds": len(row.seeds)}
    if view.settings.db:
        cells[f"{axis}_db"] = float(view.scaled(axis, row[axis]))
    return cells


def _with_labels(
    view: View,
    rows: Rows,
    cells: Sequence[dict[str, Any]],
    keys: Sequence[str],
    pfa_first: bool = False,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Put each row's scenario, detector and labels `keys` before its cells.

    Return that table, and the headings of its labels. One P_fa for all rows needs no heading.
    """

    def labels(row: Row) -> dict[str, Any]:
        """Return the cells that label one row, in the order of the table's columns."""
        scenario = {key: row[key] for key in view.sweep.varying}
        own = {key: None if row[key] == UNSET else row[key] for key in keys}
        detector = {"detector": row.title}
        return scenario | (own | detector if pfa_first else detector | own)

    frame = labelled_frame(list(map(labels, rows)), cells)
    hidden = {name for line in cells for name in line}
    if len(values_of(rows, "pfa")) == 1:
        hidden.add("pfa")
    return frame, {name: _heading(name) for name in frame if name not in hidden}


def _block_of(row: Row) -> tuple[int, float]:
    """Return the scenario and the P_fa, within which a table's detectors compete."""
    return row.scenario, row["pfa"]


def _listed(values: list[Any]) -> str:
    """Write a setting's values, numbers in rising order. Of many, the middle ones are left out."""
    is_numeric = not any(isinstance(value, str) for value in values)
    texts = list(map(shown, sorted(values) if is_numeric else values))
    if len(texts) > _MAX_VALUES:
        texts[_MAX_VALUES - 2 :] = ["…", f"{texts[-1]} ({len(texts):,} values)"]
    return ", ".join(texts)


def _at_pfa(rows: Rows) -> str:
    """Return the words that state the rows' P_fa, or "" if they have several."""
    pfas = values_of(rows, "pfa")
    return f" at P_fa = {pfas[0]:g}" if len(pfas) == 1 else ""


def _heading(column: str) -> str:
    """Return the words above a column."""
    return _HEADINGS.get(column) or column.replace("_", " ").capitalize()
