import base64
import shutil
import subprocess
from functools import partial
from html.parser import HTMLParser
from itertools import combinations

import loky
import matplotlib as mpl
import matplotlib.figure
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.reports import plots, rendering, tables
from mcbench.reports.exports import write_csv
from mcbench.reports.page import MAX_ROWS, Figure, Section, Table, write_page

AWKWARD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=y>',
    "$\\nosuchcommand{$",
    "=SUM(A1)",
    "[50%] a_b & #1 ^~",
    "* --x",
    "Zürich σ ≤ 2",
]


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    def draw(figure):
        network, curves = figure.subplots(1, 2)
        ring = Graph.from_networkx(nx.cycle_graph(AWKWARD))
        plots.draw_graph(network, ring, np.ones(ring.nodes), AWKWARD[2])
        curves.loglog([1, 1e6], [1, 1e6], label=AWKWARD[2])
        curves.legend()

    items = [
        Figure("../ring", AWKWARD[1], draw),
        Table("../Ring", AWKWARD[0], pd.DataFrame({AWKWARD[3]: AWKWARD, "value": -1.5})),
    ]
    return write_page(tmp_path_factory.mktemp("page"), AWKWARD[0], [Section(*AWKWARD[:2], items)])


def test_the_page_needs_no_other_file_and_links_to_each(page):
    tags = Parsed(page).tags
    (source,) = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert (
        base64.b64decode(source.partition("base64,")[2]) == (page.parent / "ring.png").read_bytes()
    )
    links = {attributes["href"] for _, attributes in tags if "download" in attributes}
    assert links == {"ring.pdf", "ring.png", "ring-2.csv", "ring-2.tex"}
    assert {path.name for path in page.parent.iterdir()} == {*links, "index.html"}
    assert b"/Type3" not in (page.parent / "ring.pdf").read_bytes()


def test_text_stays_text_on_the_page(page):
    parsed = Parsed(page)
    assert set(AWKWARD) <= set(parsed.texts)
    assert not [
        tag for tag, attributes in parsed.tags if tag == "script" or "onerror" in attributes
    ]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_text_stays_text_in_figures(page):
    text = subprocess.check_output(["pdftotext", page.parent / "ring.pdf", "-"], text=True)
    assert AWKWARD[2] in text and AWKWARD[3] in text and "mathdefault" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(page, tmp_path):
    table = (page.parent / "ring-2.tex").read_text("utf-8")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}",
        "utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_latex_escapes_and_rounds():
    frame = pd.DataFrame({"a_b": ["[5%] $x$", "\\input{y}"], "n": [1234567.8, np.nan]})
    lines = tables.latex(frame).splitlines()
    assert lines[0] == r"\begin{tabular}{lr}" and lines[2] == r"a\_b & n \\"
    assert lines[4:6] == [r"{[}5\%{]} \$x\$ & 1234568 \\", r"\textbackslash{}input\{y\} & – \\"]


def test_csv_disarms_formulas_and_keeps_the_rest(tmp_path):
    formulas, harmless = ["=1+1", "+A1", "-2+3", "@x", " =1", "\t1"], ["-5", "a=b", "Zürich, 1"]
    frame = pd.DataFrame({"=name": formulas + harmless, "value": -np.pi})
    write_csv(frame, tmp_path / "t.csv")
    read = pd.read_csv(tmp_path / "t.csv")
    assert list(read["'=name"]) == [f"'{text}" for text in formulas] + harmless
    assert list(read.value) == pytest.approx([-np.pi] * len(read), rel=1e-15)


def test_a_long_table_is_cut_on_the_page_only(tmp_path):
    table = Table("long", "", pd.DataFrame({"n": range(1000)}))
    page = write_page(tmp_path, "", [Section("", "", [table])])
    assert sum(tag == "td" for tag, _ in Parsed(page).tags) == MAX_ROWS
    assert "of 1,000 rows" in page.read_text("utf-8")
    assert len(pd.read_csv(tmp_path / "long.csv")) == 1000


@pytest.mark.slow
def test_workers_write_the_same_files_as_one_process(tmp_path, monkeypatch):
    def draw(figure, top):
        figure.subplots().semilogy([1, top], label=AWKWARD[2])
        figure.legend()

    figures = [Figure(f"to {top}", "", partial(draw, top=top)) for top in (10, 1e6)]
    monkeypatch.setattr(rendering, "FIGURES_PER_WORKER", 1)
    files = []
    for cores in 1, 2:
        monkeypatch.setattr(loky, "cpu_count", lambda cores=cores: cores)
        page = write_page(tmp_path / str(cores), "", [Section("", "", figures)])
        files.append({path.name: path.read_bytes() for path in page.parent.iterdir()})
    assert len(files[0]) == 5 and files[0] == files[1]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=r"Cannot write to .*taken"):
        write_page(tmp_path / "taken", "", [])


def test_the_style_leaves_no_trace():
    before = dict(mpl.rcParams.copy())
    with plots.style():
        assert not mpl.rcParams["text.parse_math"]
    assert dict(mpl.rcParams.copy()) == before


def test_colours_stay_apart_without_red_or_green_cones():
    # Viénot, Brettel and Mollon's protanopia and deuteranopia, on linear RGB.
    views = (
        [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]],
        [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]],
    )
    linear = mpl.colors.to_rgba_array(plots.COLOURS)[:, :3] ** 2.2
    for view in views:
        seen = np.clip(linear @ np.transpose(view), 0, 1) ** (1 / 2.2)
        assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 0.15
    assert len({plots.look(index)["marker"] for index in range(8)}) == 8


@pytest.mark.parametrize(
    "network", [nx.empty_graph(1), nx.path_graph(2), nx.empty_graph(5), nx.grid_2d_graph(40, 40)]
)
def test_any_graph_is_drawn_with_its_highest_node(network):
    graph = Graph.from_networkx(network)
    values = np.zeros(graph.nodes)
    values[-1] = 1
    axis = matplotlib.figure.Figure().subplots()
    plots.draw_graph(axis, graph, values, "value")
    dots = axis.collections[1]
    assert len(np.unique(dots.get_offsets(), axis=0)) == min(graph.nodes, plots.MAX_DRAWN_NODES)
    assert dots.get_array().max() == 1
    assert [text.get_text() for text in axis.texts] == [str(graph.labels[-1])]
    assert ("1,600 nodes" in axis.get_xlabel()) == (graph.nodes == 1600)
