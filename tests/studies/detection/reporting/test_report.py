import shutil
from dataclasses import replace

import matplotlib.figure
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcbench
from mcbench import plot
from mcbench.cli import report as command
from mcbench.errors import InputError
from mcbench.reports import panels
from mcbench.results.loading import stored_records
from mcbench.results.store import Store
from mcbench.studies.detection import evaluation
from mcbench.studies.detection import theory as thesis
from mcbench.studies.detection.reporting.report import sections
from mcbench.studies.detection.series import Hypothesis
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import chosen_series, stored_series

SIZES, SEEDS, SNRS = [12, 24], [0, 1, 2], [0.5, 2, 4]
NAMES = ["<b>bus</b>", "$\\bad{$", "=A1", *map(str, range(9))]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    for nodes in SIZES:
        for seed in SEEDS:
            detectors = ["exact", "energy"] if nodes == 12 else ["energy"]
            mcbench.run(
                nodes=nodes,
                max_nodes=2,
                seed=seed,
                snr=SNRS,
                detectors=detectors,
                trials=4000,
                out=out,
            )
    return out


@pytest.fixture
def axis():
    return matplotlib.figure.Figure().subplots()


def stored(out):
    return stored_series(DETECTION, out)


def selected(out, wanted):
    return chosen_series([DETECTION], stored_records(out), wanted)


def items(series, out, **settings):
    """The page's figures and tables by name, undrawn, and its text."""
    found = sections(series, Store(out), ReportSettings(**settings))
    text = " ".join(section.text for section in found)
    return {item.name.strip(): item for section in found for item in section.items}, text


def energy_pd(snr, nodes, pfa=0.01):
    """Two attacked nodes and four frames."""
    return stats.ncx2.sf(stats.chi2.isf(pfa, 4 * nodes), 4 * nodes, 8 * snr)


@pytest.mark.slow
def test_the_command_writes_every_figure_and_table(sweep, capsys):
    command.main([str(sweep)])
    folder = sweep / "report"
    assert str(folder / "index.html") in capsys.readouterr().out
    figures = ["pd-by-snr", "error-by-snr", "pd-by-nodes", "error-by-nodes", "pd-by-nodes-and-snr"]
    figures += ["throughput", "needed-by-nodes"]
    figures += [f"{name}-nodes-12" for name in ("roc", "statistic", "set-sizes", "named-nodes")]
    for name in figures:
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    tables = ["settings", "needed", "results", "all-measures", "timing", "comparison"]
    for name in *tables, "pd-table", "error-table":
        body = (folder / f"{name}.tex").read_text("utf-8").partition(r"\midrule")[2]
        assert body.count(r"\\") == len(pd.read_csv(folder / f"{name}.csv"))
    assert "thesis's" not in (folder / "index.html").read_text("utf-8").replace("&#x27;", "'")


def test_seeds_are_pooled_with_their_spread(sweep):
    keys = ["nodes", "detector", "snr"]
    pooled = items(stored(sweep), sweep)[0]["all-measures"].frame.set_index(keys)
    assert len(pooled) == 3 * len(SNRS)
    for key, seeds in mcbench.load(sweep).groupby(keys):
        row = pooled.loc[key]
        assert (row.seeds, row.trials) == (3, 12_000)
        expected = seeds.pd.mean(), seeds.pd.std(), seeds.pd_low.min(), seeds.pd_high.max()
        assert [row.pd, row.pd_sd, row.pd_envelope_low, row.pd_envelope_high] == pytest.approx(
            expected
        )
        low, high = stats.t.interval(0.95, 2, seeds.pd.mean(), seeds.pd.sem())
        assert row.pd_low <= max(low, 0) + 1e-12 and row.pd_high >= min(high, 1) - 1e-12


def test_the_roc_and_the_size_curve_follow_the_closed_form(sweep, axis):
    (line,) = plot.roc(sweep, axis, nodes=24, snr=4).lines
    pfa, pd_ = line.get_data()
    assert axis.get_xscale() == "log" and pfa[0] == pytest.approx(10 / 4000)
    assert pd_ == pytest.approx(energy_pd(4, 24, pfa), abs=0.06)
    axis.clear()
    (line,) = plot.curve(sweep, axis, x="nodes", snr=2, detector="energy").lines
    assert list(line.get_xdata()) == SIZES
    assert line.get_ydata() == pytest.approx(energy_pd(2, np.array(SIZES)), abs=0.04)


def test_the_band_of_the_roc_is_the_interval_of_pd(sweep, axis):
    choice = {"nodes": 12, "snr": 2, "seed": 0, "detector": "exact"}
    (line,) = plot.roc(sweep, axis, **choice).lines
    pfa = line.get_xdata()[10]
    row = mcbench.load(sweep, pfa=pfa).set_index(list(choice)).loc[tuple(choice.values())]
    corners = axis.collections[0].get_paths()[0].vertices
    assert sorted(corners[corners[:, 0] == pfa, 1]) == pytest.approx([row.pd_low, row.pd_high])


def test_the_heat_map_has_a_row_for_each_strength(sweep, axis):
    cells = plot.heat_map(sweep, axis, detector="energy").images[0].get_array()
    assert cells.data == pytest.approx(energy_pd(np.c_[SNRS], np.array(SIZES)), abs=0.04)


def test_the_statistic_has_its_density(sweep, axis):
    null = plot.statistic(sweep, axis, nodes=24, seed=1).patches[0].get_data()
    assert null.values == pytest.approx(
        np.diff(stats.chi2.cdf(null.edges, 96)) / np.diff(null.edges), abs=0.005
    )


def test_named_nodes_and_set_sizes_agree_with_the_trials(sweep, axis):
    trials = mcbench.load_trials(sweep).query("detector == 'exact' and seed == 1 and snr == 2")
    choice = {"nodes": 12, "seed": 1, "snr": 2, "detector": "exact"}
    shares = plot.named_nodes(sweep, axis, **choice).collections[1].get_array()
    attacks = Store(sweep).read_attacked(trials.point.iloc[0])[:, 0]
    outcomes = [
        (node, node in named)
        for trial, named in zip(trials.trial, trials.named, strict=True)
        for node in attacks[trial % len(attacks)]
    ]
    assert shares.data == pytest.approx(np.sort(pd.DataFrame(outcomes).groupby(0)[1].mean()))
    bars = plot.set_sizes(sweep, axis.figure.subplots(), **choice).containers[1]
    assert bars.datavalues == pytest.approx(
        trials.named.map(len).value_counts().sort_index() / 4000
    )


def test_the_theory_is_marked_and_its_false_alarms_are_shown(sweep, axis):
    choice = {"nodes": 12, "snr": 2, "seed": 0, "detector": "exact"}
    assert len(plot.roc(sweep, axis.figure.subplots(), **choice).lines) == 1
    assert "false-alarms" in items(stored(sweep), sweep, theory=True)[0]
    measured, theory = plot.roc(sweep, axis, theory=True, **choice).lines
    assert "thesis" in theory.get_label() and theory.get_linestyle() != measured.get_linestyle()
    (pair,) = evaluation.pairs(selected(sweep, choice))
    assert theory.get_ydata() == pytest.approx(thesis.theory(*pair, theory.get_xdata()).pd)
    real, _ = plot.false_alarms(sweep, axis.figure.subplots(), nodes=12).lines
    assert np.interp(0.01, *real.get_data()) > 0.05


def test_throughput_counts_each_trial_once(sweep, axis):
    own = [one.tally for one in stored(sweep) if one.config["nodes"] == 24]
    (line,) = plot.throughput(sweep, axis, nodes=24).lines
    assert line.get_xdata() == pytest.approx([48_000 / sum(tally.seconds for tally in own)])


def test_the_needed_strength_is_never_extrapolated(sweep):
    needed = items(stored(sweep), sweep)[0]["needed"].frame.set_index(["nodes", "detector"])
    assert needed.found[24, "energy"] == "above 4" and np.isnan(needed.snr[24, "energy"])
    row = needed.loc[12, "exact"]
    assert 2 <= row.snr_low < row.snr < row.snr_high <= 4 and row.onr == pytest.approx(row.snr / 6)


def changed(series, config=(), options=(), **info):
    return [
        replace(
            one,
            config=one.config | dict(config),
            key=replace(one.key, options=one.key.options | dict(options)),
            info=replace(one.info, **info),
        )
        for one in series
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"config": {"a_new_setting": [1, 2]}},
        {"config": {"revision": -1}},
        {"config": {"max_degree": 9}},
        {"config": {"graph_hash": "another graph"}},
        {"options": {"a_new_option": 0.5}},
    ],
)
def test_points_that_differ_in_more_than_the_seed_stay_apart(sweep, change):
    series = [one for one in stored(sweep) if one.config["nodes"] == 24]
    pooled = items(series + changed(series, **change), sweep)[0]["all-measures"].frame
    assert len(pooled) >= 2 * len(SNRS) and pooled.seeds.max() <= 3
    labels = pooled.loc[:, :"snr"]
    assert not labels.duplicated().any() and pooled.seeds.sum() == 2 * 3 * len(SNRS)


def test_two_files_of_one_name_are_neither_pooled_nor_joined(sweep):
    series = [one for one in stored(sweep) if one.key.detector == "energy"]
    found, _ = items(changed(series, graph="grid.csv"), sweep)
    assert found["all-measures"].frame.seeds.max() == 1
    found["pd-by-nodes"].draw(figure := matplotlib.figure.Figure(layout="constrained"))
    assert {len(line.get_xdata()) for axis in figure.axes for line in axis.lines} == {1}


def test_a_large_sweep_is_drawn_in_part_and_tabled_in_full(sweep):
    series = [one for one in stored(sweep) if (one.config["nodes"], one.config["seed"]) == (24, 0)]
    found, text = items([s for n in range(40) for s in changed(series, {"new": n})], sweep)
    assert "Not drawn" in text and "37 scenarios" in text
    assert f"{panels.MAX_PANELS} of 40 panels" in found["pd-by-snr"].caption
    assert len(found["results"].frame) == 40 * len(SNRS) and "pd-by-new" in found


def test_a_running_sweep_with_empty_rates(sweep, tmp_path):
    shutil.copytree(sweep / "points", tmp_path / "points")
    mcbench.run(
        nodes=24,
        max_nodes=2,
        seed=9,
        snr=SNRS[:1],
        detectors="energy",
        trials=5,
        tail_seconds=0,
        out=tmp_path,
    )
    (tmp_path / "points" / ".half-written.partial").write_bytes(b"PAR1")
    series = stored(tmp_path)
    results = (items(own, tmp_path)[0]["results"].frame for own in (series, stored(sweep)))
    pd.testing.assert_frame_equal(*results)
    assert (
        "yet"
        in items([one for one in series if one.key.hypothesis is Hypothesis.NULL], tmp_path)[1]
    )

    command.main([str(tmp_path), "seed=9", "graph.nodes=24", f"to={tmp_path / 'early'}"])
    assert "Run again with this pfa" in (tmp_path / "early" / "index.html").read_text("utf-8")
    assert (tmp_path / "early" / "auc-by-snr.pdf").exists()


def test_each_detector_has_its_own_colour(sweep, axis, tmp_path):
    energy = selected(sweep, {"nodes": 24, "seed": 0})
    names = ["energy", "colored", "whitened", "min_energy", "smooth", "bayes", "mine"]
    renamed = [
        replace(one, key=replace(one.key, detector=name)) for name in names for one in energy
    ]
    Store(tmp_path).write([one.record() for one in renamed])
    assert len({line.get_color() for line in plot.curve(tmp_path, axis).lines}) == len(names)


def test_titles_leave_out_the_usual_conditions(sweep):
    series = selected(sweep, {"nodes": 24, "seed": 0})
    both = changed(series, {"phi_error": 0.1}) + changed(series, {"link_failure": 0.2})
    assert {"roc phi_error=0.1", "roc link_failure=0.2"} <= set(items(both, sweep)[0])


def test_a_setting_that_only_some_points_store_can_be_chosen(sweep, tmp_path):
    series = [one for one in stored(sweep) if (one.config["nodes"], one.config["seed"]) == (24, 0)]
    wrong = changed(series, {"assumed_attack": "moving"})
    for own in series, wrong:
        Store(tmp_path).write([one.record() for one in own])
    for value, own in (None, series), ("moving", wrong):
        chosen = selected(tmp_path, {"assumed_attack": value})
        assert {one.name for one in chosen} == {one.name for one in own}
    with pytest.raises(InputError, match="No results have assumed_attack=constant"):
        command.main([str(tmp_path), "assume.attack=constant"])


@pytest.mark.slow
def test_part_of_a_byzantine_study_is_reported(tmp_path):
    every = mcbench.byzantine(sensors=12, parameters=3, trials=50, pfa=0.2, out=tmp_path)
    page = mcbench.report(tmp_path, alpha=0.1, estimator="sure")
    expected = every.query("alpha == 0.1 and estimator == 'sure'")
    found = pd.read_csv(page.with_name("byzantine.csv"))
    assert len(found) == 2
    for name in "mse", "residual_pd":
        assert list(found[name]) == pytest.approx(list(expected[name]))


@pytest.mark.slow
def test_kept_trials_name_each_frames_set(tmp_path, axis):
    graph = nx.relabel_nodes(nx.cycle_graph(12), "bus {}".format)
    settings = {"attack": "moving", "max_nodes": 2, "frames": 3, "snr": 1e6, "pfa": 0.5}
    settings |= {"instances": 1, "trials": 20}
    mcbench.run(graph=graph, detectors=["oracle", "energy"], out=tmp_path, **settings)
    trials = mcbench.load_trials(tmp_path).query("onr > 0").set_index("detector")
    truth = [[f"bus {node}" for node in sorted(s)] for s in stored(tmp_path)[0].info.attacked]
    assert list(trials.named["oracle"]) == [truth] * 20 and trials.named["energy"].isna().all()
    assert list(trials.trial["oracle"]) == list(range(20))
    shares = plot.named_nodes(tmp_path, axis, detector="oracle").collections[1].get_array()
    frames_attacked = np.bincount(np.ravel(stored(tmp_path)[0].info.attacked), minlength=12)
    assert shares.data == pytest.approx(np.sort(frames_attacked) / 3)
    with pytest.raises(InputError, match="has no point 'abc'"):
        mcbench.load_trials(tmp_path, point="abc")


@pytest.mark.slow
def test_names_stay_text(tmp_path, axis):
    out = tmp_path / "<i>$x$"
    for name in "=<u>$\\a{$", "other":
        graph = nx.cycle_graph(NAMES)
        graph.name = name
        graph.add_edge(NAMES[0], NAMES[len(name) - 2])
        mcbench.run(
            graph=graph, max_nodes=2, onr=0.01, detectors="exact", trials=200, pfa=0.1, out=out
        )
    page = mcbench.report(out)
    html = page.read_text("utf-8")
    assert (
        "&lt;i&gt;$x$" in html and "&lt;u&gt;" in html and "<i>" not in html and "<u>" not in html
    )
    assert "'=<u>$\\a{$" in set(pd.read_csv(page.with_name("results.csv")).graph)
    assert r"=$<$u$>$\$\textbackslash{}a\{\$" in page.with_name("results.tex").read_text("utf-8")
    plot.named_nodes(out, axis, graph="other")
    plot.throughput(out, axis.figure.subplots())
    axis.figure.savefig(tmp_path / "own.png")
    assert {text.get_text() for text in axis.texts} & set(NAMES[:3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nodes=13"], "No results have nodes=13; choose from: 12, 24"),
        (["snr=1"], "choose from: 0.5, 2, 4"),
        (["nods=12"], "Did you mean 'nodes'"),
        (["pfa=often"], "pfa is 'often'"),
        (["--pfa"], "KEY=VALUE"),
        (["second"], "one folder"),
    ],
)
def test_bad_arguments_name_the_remedy(sweep, arguments, message):
    with pytest.raises(InputError, match=message):
        command.main([str(sweep), *arguments])


def test_a_plot_never_guesses_among_results(sweep, axis):
    with pytest.raises(InputError, match=r"nodes \(12, 24\) and snr \(0.5, 2, 4\)"):
        plot.roc(sweep, axis)
    with pytest.raises(InputError, match="run more trials"):
        plot.curve(sweep, axis, nodes=12, pfa=1e-6)


def renamed(series, name, **params):
    return [replace(one, key=replace(one.key, detector=name, params=params)) for one in series]


def drawn_lines(item):
    item.draw(figure := matplotlib.figure.Figure(layout="constrained"))
    assert len(figure.legends) == 1 and not any(axis.get_legend() for axis in figure.axes)
    return [line for axis in figure.axes for line in axis.lines]


def test_full_curves_are_drawn_before_single_points(sweep):
    curve = selected(sweep, {"nodes": 24, "seed": 0})
    point = selected(sweep, {"nodes": 24, "seed": 0, "snr": 2})
    series = [one for number in range(8) for one in renamed(point, f"a{number}")]
    series += [one for radius in range(3) for one in renamed(curve, "scan", radius=radius)]
    figure = items(series, sweep)[0]["pd-by-snr"]
    lines = drawn_lines(figure)
    full = [line.get_label() for line in lines if len(line.get_xdata()) == len(SNRS)]
    assert full == [f"scan radius={radius}" for radius in range(3)]
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == 8
    assert figure.caption.endswith("Not drawn: a5, a6, a7.")


def test_against_the_size_a_detector_with_one_strength_gives_way(sweep):
    curve = selected(sweep, {"detector": "energy", "seed": 0})
    point = selected(sweep, {"detector": "energy", "seed": 0, "snr": 2})
    series = [one for number in range(8) for one in renamed(point, f"a{number}")]
    figures, _ = items(series + renamed(curve, "z"), sweep)
    for name in "pd-by-nodes", "pd-by-nodes-and-snr":
        assert figures[name].caption.endswith("Not drawn: a7.")


def test_what_is_told_about_the_attack_is_not_ranked(sweep):
    series = selected(sweep, {"nodes": 12, "seed": 0})
    exact = [one for one in series if one.key.detector == "exact"]
    table = items(series + renamed(exact, "oracle"), sweep)[0]["pd-table"]
    assert "oracle" not in {table.frame.detector[row] for row, _ in table.layout.bold}
    assert table.layout.bold and table.caption.endswith("attack: oracle.")


def test_a_standing_that_holds_in_one_scenario_says_in_which(sweep):
    small, large = (selected(sweep, {"nodes": nodes, "detector": "energy"}) for nodes in SIZES)
    _, text = items(changed(small, standing="the optimum") + changed(large, standing="good"), sweep)
    assert "energy (nodes=12): the optimum." in text and "energy (nodes=24): good." in text
