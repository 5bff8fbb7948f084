"""Parameters as an axis, plots from a table, and figures and tables for a paper."""

import io
import shutil
import subprocess
from dataclasses import replace

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcbench
from mcbench import plot
from mcbench.errors import InputError
from mcbench.reports import page, tables
from mcbench.results.store import Store
from mcbench.studies.detection.reporting.report import sections
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import stored_series

SIZES, SNRS = [12, 24], [0.5, 1, 2, 4, 8]


def first_frames(z, count=1):
    return np.square(np.asarray(z)[:, :count]).sum(axis=(1, 2))


def chi_square_pd(snr, nodes, frames, pfa=0.01):
    return stats.ncx2.sf(stats.chi2.isf(pfa, frames * nodes), frames * nodes, 2 * frames * snr)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("print")
    settings = {"detectors": ["energy", first_frames], "max_nodes": 2, "snr": SNRS, "trials": 4000}
    for nodes in SIZES:
        for count in 2, 3:
            mcbench.run(nodes=nodes, params={"count": count}, out=folder, **settings)
    return folder


def axis():
    return matplotlib.figure.Figure().subplots()


def lines(drawn):
    return {line.get_label(): np.array(line.get_data(), float) for line in drawn.lines}


def items(out, series=None, **settings):
    found = sections(
        series or stored_series(DETECTION, out), Store(out), ReportSettings(**settings)
    )
    return {item.name.strip(): item for section in found for item in section.items}


def as_csv(out):
    return pd.read_csv(io.StringIO(mcbench.load(out).to_csv(index=False)))


def few_columns(out):
    return mcbench.load(out)[["detector", "count", "nodes", "snr", "pfa", "pd"]].assign(note="mine")


@pytest.mark.parametrize("source", [str, mcbench.load, as_csv, few_columns])
def test_a_parameter_is_an_axis_or_part_of_a_name(out, source):
    results = source(out)
    found = lines(plot.curve(results, axis(), x="count", nodes=12, snr=2))
    assert list(found["first_frames"][0]) == list(found["energy"][0]) == [2, 3]
    assert found["first_frames"][1] == pytest.approx(chi_square_pd(2, 12, np.r_[2, 3]), abs=0.05)
    assert found["energy"][1] == pytest.approx([chi_square_pd(2, 12, 4)] * 2, abs=0.05)
    found = lines(plot.curve(results, axis(), x="nodes", snr=2))
    assert sorted(found) == ["energy", "first_frames count=2", "first_frames count=3"]
    assert all(list(x) == SIZES for x, _ in found.values())
    assert sorted(lines(plot.curve(results, axis(), nodes=12, count=3))) == [
        "energy",
        "first_frames",
    ]


def test_a_table_gives_the_other_plots_or_names_the_remedy(out):
    table = mcbench.load(out, pfa=[0.01, 0.1])
    pfa, rate = lines(plot.roc(table, axis(), nodes=12, snr=2, detector="energy"))["energy"]
    assert rate == pytest.approx(chi_square_pd(2, 12, 4, pfa), abs=0.05)
    cells = plot.heat_map(table, axis(), x="count", nodes=12).images[0].get_array()
    assert cells.data == pytest.approx(chi_square_pd(np.c_[SNRS], 12, np.r_[2, 3]), abs=0.05)
    with pytest.raises(InputError, match="give the `out` folder"):
        plot.statistic(table, axis())
    with pytest.raises(InputError, match="differ in nothing"):
        plot.curve(pd.concat([table, table]), axis())
    with pytest.raises(InputError, match="needs the columns"):
        plot.curve(table[["pd"]], axis())


def test_each_value_of_a_parameter_is_compared(out):
    rows = mcbench.compare(out, "first_frames", "energy", nodes=12, snr=4)
    assert list(rows["count"]) == [2, 3] and (rows.difference_high < 0).all()
    (row,) = mcbench.compare(
        out, "first_frames", "first_frames count=2", nodes=12, snr=4
    ).itertuples()
    truth = chi_square_pd(4, 12, 3) - chi_square_pd(4, 12, 2)
    assert row.difference_low < truth < row.difference_high


def test_strengths_are_drawn_in_decibels(out):
    drawn = plot.curve(out, axis(), nodes=12, detector="energy", db=True)
    assert lines(drawn)["energy"][0] == pytest.approx(10 * np.log10(SNRS))
    assert drawn.get_xlabel() == "SNR (dB)" and r"$P_\mathrm{d}$" in drawn.get_ylabel()
    nodes, snr = lines(plot.needed(out, axis(), pd=0.5, detector="energy", db=True))["energy"]
    assert chi_square_pd(10 ** (snr / 10), nodes, 4) == pytest.approx([0.5, 0.5], abs=0.05)


def test_seeds_with_strengths_of_their_own_are_pooled(out):
    series = [one for one in stored_series(DETECTION, out) if one.key.detector == "energy"]
    series = [one for one in series if one.config["nodes"] == 12]
    onrs = sorted({one.key.onr for one in series})
    seeds = [
        replace(one, config=one.config | {"seed": seed})
        for seed in range(3)
        for one in series
        if seed == 0 or one.key.onr != onrs[3]
    ]
    found = items(out, seeds)
    (line,) = page._draw(found["pd-by-snr"]).axes[0].lines
    assert list(line.get_xdata()) == [0.5, 1, 4, 8]
    (row,) = found["needed"].frame.itertuples()
    assert row.seeds == 3 and chi_square_pd(row.snr, 12, 4) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("width", "inches"), [("column", 3.5), ("double", 7.16)])
def test_figures_have_the_width_and_keep_the_legend_off_the_data(out, width, inches):
    figure = page._draw(items(out, figure_width=width)["pd-by-snr"])
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert figure.get_figwidth() == inches and 0 <= legend.x0 < legend.x1 <= figure.bbox.x1
    assert not any(legend.overlaps(one.get_tightbbox()) for one in figure.axes)
    with plot.paper(width):
        drawn = plot.roc(out, axis(), nodes=12, snr=2)
        drawn.figure.draw_without_rendering()
    legend = drawn.get_legend().get_window_extent()
    paths = (line.get_transform().transform_path(line.get_path()) for line in drawn.lines)
    assert drawn.figure.get_figwidth() == inches
    assert not any(path.intersects_bbox(legend, filled=False) for path in paths)


def test_the_table_of_detectors_marks_the_best(out):
    table = items(out)["pd-table"]
    rates = mcbench.load(out).query("nodes == 12 and detector == 'energy'").pd
    text = tables.latex(table.frame, table.layout)
    assert r"\multicolumn{5}{c}{$P_\mathrm{d}$ at SNR}" in text
    assert " & ".join(rf"\textbf{{{rate:.3f}}}" for rate in rates[-3:]) + r" \\" in text
    values = table.frame.set_index(["nodes", "detector", "pfa"]).map("{:.3f}".format)
    assert text.count("textbf") == (values == values.groupby("nodes").transform("max")).sum().sum()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_tables_compile_and_fit_a_column(out, tmp_path):
    found = items(out, db=True)
    body = "\n".join(
        r"\noindent" + tables.latex(found[name].frame.head(9), found[name].layout)
        for name in ("pd-table", "needed")
    )
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\textwidth=3.5in\tabcolsep=3pt"
        rf"\begin{{document}}\footnotesize{body}\end{{document}}",
        "utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_the_results_of_byzantine_are_drawn(tmp_path):
    def shrunk(z, H, factor=1.0):
        return factor * np.asarray(z) @ np.linalg.pinv(H).T

    settings = {"sensors": 12, "parameters": 3, "trials": 200, "pfa": 0.2, "out": tmp_path}
    for factor in 0.5, 0.9:
        mcbench.byzantine(estimators=["full_rank", shrunk], params={"factor": factor}, **settings)
    table = mcbench.load(tmp_path).query("sigma2 == 5")
    for source in tmp_path, table:
        found = lines(plot.curve(source, axis(), sigma2=5))
        assert sorted(found) == ["full_rank", "shrunk factor=0.5", "shrunk factor=0.9"]
        expected = table.query("factor == 0.5")[["alpha", "mse"]].to_numpy().T
        assert found["shrunk factor=0.5"] == pytest.approx(expected)
    found = lines(plot.curve(tmp_path, axis(), x="factor", sigma2=5, alpha=0.1))
    assert np.ptp(found["full_rank"][1]) == 0 and list(found["shrunk"][0]) == [0.5, 0.9]
    (rates,) = lines(plot.curve(tmp_path, axis(), y="residual_pd", sigma2=5)).values()
    assert list(rates[1]) == pytest.approx(list(table.drop_duplicates("alpha").residual_pd))
    twice = plot.curve(tmp_path, axis(), y="residual_pd", sigma2=5)
    assert twice.get_ylabel().endswith("= 0.2")
    plot.curve(tmp_path, twice, y="residual_pd", sigma2=2)
    assert len({(line.get_label(), line.get_color()) for line in twice.lines}) == 2
    with pytest.raises(InputError, match=r"sigma2 \(2, 5\)"):
        plot.curve(tmp_path, axis())
