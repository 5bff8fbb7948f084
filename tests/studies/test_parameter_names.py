"""A parameter of a user's function may be called anything, also what the code calls a column."""

import ast
import keyword

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest

import mcbench
from mcbench import plot
from mcbench.cli import report as report_command
from mcbench.cli.run_table import print_results
from mcbench.reports import page, tables
from mcbench.results.store import Store
from mcbench.studies.byzantine import settings as byzantine_settings
from mcbench.studies.detection.chosen_detectors import OFFERED
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.registry import STUDIES
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import stored_series
from tests.helpers.paths import ROOT

RUN = {"nodes": 12, "max_nodes": 2, "snr": [1, 4], "trials": 300, "pfa": 0.1, "instances": 4}
REGRESSION = {"sensors": 12, "parameters": 3, "trials": 200, "pfa": 0.1, "sigma2": 5}
LOW, HIGH = 1001, 1002  # which no measure or setting has


def words_of_the_code():
    """Every word in quotes, and every field, in the code that handles results."""
    words = {column for study in STUDIES.values() for column in study.schema.columns}
    for folder in "studies", "results", "reports":
        for path in (ROOT / "mcbench" / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    words.add(node.value)
                elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                    words.add(node.target.id)
    words |= {f"{name}_{end}" for name in ("difference", "snr", "pd") for end in ("low", "db")}
    words |= {"param_baseline", "param_threshold", "pd_envelope_low", "index", "level_0"}
    words -= {*OFFERED, *byzantine_settings.OFFERED, "data", "np"}
    return sorted(w for w in words if w.isascii() and w.isidentifier() and not keyword.iskeyword(w))


WORDS = words_of_the_code()


def with_parameters(words, start, body):
    scope = {"np": np}
    exec(f"def mine({start}, {', '.join(f'{word}=0' for word in words)}): return {body}", scope)
    return scope["mine"]


def detector(words):
    return with_parameters(words, "data", "np.square(np.asarray(data)).sum(axis=(1, 2))")


def page_tables(study, out):
    """Make the page's sections, and write each table."""
    sections = study.drawing().sections(stored_series(study, out), Store(out), ReportSettings())
    items = [item for section in sections for item in section.items]
    made = {item.name: item for item in items if isinstance(item, page.Table)}
    for table in made.values():
        assert table.frame.columns.is_unique and tables.latex(table.frame, table.layout)
    return {name: table.frame for name, table in made.items()}


def assert_only_adds_every_word(table, plain):
    """Each parameter has a column, and all other columns are as without the parameters."""
    is_param = table.isin([LOW, HIGH]).any()
    assert table.columns.is_unique and is_param.sum() == len(WORDS)
    timed = ["seconds", "compile_seconds", "rate", "point", "fingerprint"]
    rest, plain = (rows.drop(columns=timed, errors="ignore") for rows in (table, plain))
    rest = rest.drop(columns=is_param.index[is_param]).drop_duplicates().reset_index(drop=True)
    pd.testing.assert_frame_equal(rest, plain.reset_index(drop=True))


def test_a_detector_goes_through_run_compare_needed_and_the_report(tmp_path):
    out, plain = tmp_path / "words", tmp_path / "plain"
    mcbench.run(detectors=["energy", detector([])], out=plain, **RUN)
    for value in LOW, HIGH:
        given = {"detectors": ["energy", detector(WORDS)], "params": dict.fromkeys(WORDS, value)}
        table = mcbench.run(out=out, **given, **RUN)
    assert_only_adds_every_word(table, mcbench.load(plain))
    for read in (
        mcbench.load,
        lambda folder: mcbench.compare(folder, "mine", "energy"),
        lambda folder: mcbench.needed(folder, pd=0.7),
        lambda folder: mcbench.needed(mcbench.load(folder), pd=0.7),
        lambda folder: mcbench.load_trials(folder).query("trial < 2").drop(columns="named"),
    ):
        assert_only_adds_every_word(read(out), read(plain))
    print_results(stored_series(DETECTION, out), Settings(**given, **RUN))
    assert set(page_tables(DETECTION, out)["comparison"].baseline) == {"energy"}


def test_an_attack_goes_through_them(tmp_path):
    def run(words, out, value):
        body = "np.eye(1, len(graph)).repeat(frames, 0)"
        attack = with_parameters(words, "data, graph, frames", body)
        params = dict.fromkeys(words, value)
        mcbench.run(attack=attack, params=params, detectors=["oracle", "energy"], out=out, **RUN)

    out, plain = tmp_path / "words", tmp_path / "plain"
    run([], plain, 0)
    for value in LOW, HIGH:
        run(WORDS, out, value)
    for read in (
        mcbench.load,
        lambda folder: mcbench.compare(folder, "oracle", "energy"),
        lambda folder: mcbench.needed(folder, pd=0.7),
    ):
        assert_only_adds_every_word(read(out), read(plain))
    assert len(page_tables(DETECTION, out)["comparison"]) == 4


def test_an_estimator_goes_through_byzantine_and_the_report(tmp_path):
    def run(words, out, value):
        mine = with_parameters(words, "data, H", "np.linalg.lstsq(H, data.T)[0].T")
        given = {"estimators": ["full_rank", mine], "params": dict.fromkeys(words, value)}
        return mcbench.byzantine(out=out, alpha=0.1, **given, **REGRESSION)

    plain = run([], None, 0)
    for value in LOW, HIGH:
        assert_only_adds_every_word(run(WORDS, tmp_path, value), plain)
    assert len(page_tables(STUDIES["byzantine"], tmp_path)["byzantine"]) == 3


@pytest.mark.slow
def test_a_parameter_that_is_named_like_a_keyword_can_be_picked_and_drawn(tmp_path):
    words = ["baseline", "difference", "x"]
    for value in 1, 2:
        given = {"detectors": ["energy", detector(words)], "params": dict.fromkeys(words, value)}
        mcbench.run(out=tmp_path, **given, **RUN)
    rows = mcbench.compare(tmp_path, "mine", "energy", param_baseline=2)
    assert set(rows.param_baseline) == {2} and set(rows.baseline) == {"energy"}
    axis = plot.curve(tmp_path, matplotlib.figure.Figure().subplots(), param_x=1)
    assert [line.get_label() for line in axis.lines] == ["mine", "energy"]
    report_command.main([str(tmp_path), "params.baseline=1,2", "baseline=energy"])
    assert (tmp_path / "report" / "pd-by-baseline.pdf").exists()
