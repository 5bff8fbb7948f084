"""Curves that can be told apart, and the legends and labels that tell them."""

import matplotlib.figure
import pandas as pd
import pytest
from matplotlib.legend import Legend

from mcbench import plot
from mcbench.errors import InputError
from mcbench.reports import plots


def results(detectors, snrs=(1, 2, 4), **columns):
    rows = [{"detector": name, "snr": snr, "pd": snr / 5} for name in detectors for snr in snrs]
    return pd.DataFrame(rows).assign(**{"pfa": 0.01, "nodes": 50} | columns)


def panels(count=1, layout="constrained"):
    return matplotlib.figure.Figure((9, 3), layout=layout).subplots(1, count, squeeze=False)[0]


def looks(axis):
    return {line.get_label(): (line.get_color(), line.get_marker()) for line in axis.lines}


def legends(figure):
    every = [*figure.legends, *filter(None, (axis.get_legend() for axis in figure.axes))]
    return [[text.get_text() for text in legend.get_texts()] for legend in every]


def test_no_two_curves_look_alike_however_many():
    assert len({(look["color"], look["marker"]) for look in map(plots.look, range(500))}) == 500
    assert (
        len({(look["color"], look.get("linestyle")) for look in map(plots.look, range(500))}) == 500
    )
    (axis,) = panels()
    plot.curve(results(["exact", "oracle", *(f"d{n}" for n in range(68))]), axis)
    assert len(set(looks(axis).values())) == len(legends(axis.figure)[0]) == 70


def test_long_names_that_differ_only_in_the_middle_keep_an_entry_each():
    (axis,) = panels()
    plot.curve(results([f"{'scan ' * 8}radius={n} {'scan ' * 8}" for n in (1, 2)]), axis)
    assert len(set(legends(axis.figure)[0])) == 2


def test_curves_from_several_calls_on_one_axis_stay_apart():
    (axis,) = panels()
    for name in "mine", "yours", "mine":
        plot.curve(results([name]), axis)
    assert legends(axis.figure) == [["mine", "yours", "mine (2)"]]
    assert len(set(looks(axis).values())) == 3


@pytest.mark.parametrize("layout", ["constrained", "tight", None])
def test_panels_share_one_legend_in_which_a_name_has_one_look(layout):
    left, middle, right = panels(3, layout)
    for axis, names in (left, ["a", "b"]), (middle, ["b", "c"]), (right, ["exact"]):
        plot.curve(results(names), axis)
    assert legends(left.figure) == [["a", "b", "c", "exact"]]
    assert looks(left)["b"] == looks(middle)["b"]
    assert len(set((looks(left) | looks(middle) | looks(right)).values())) == 4


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("layout", ["constrained", "tight", None])
def test_a_large_legend_is_whole_and_off_the_panels(layout, count):
    axes = panels(count, layout)
    for axis in axes:
        plot.curve(results([f"a long name of detector {n}" for n in range(11)]), axis)
    figure = axes[0].figure
    figure.draw_without_rendering()
    (legend,) = figure.findobj(Legend)
    box = legend.get_window_extent()
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
    paths = (line.get_transform().transform_path(line.get_path()) for a in axes for line in a.lines)
    assert not any(path.intersects_bbox(box, filled=False) for path in paths)


def test_panels_keep_their_own_legends_where_a_label_has_two_looks():
    left, right = panels(2)
    left.plot([1, 2], [0, 1], "r", label="guess")
    right.plot([1, 2], [0, 1], "g", label="guess")
    for axis in left, right:
        plot.curve(results(["a"]), axis)
    assert legends(left.figure) == [["guess", "a"]] * 2


def test_a_figure_of_pd_states_its_pfa():
    table = pd.concat([results(["a"], nodes=nodes, pfa=1e-9) for nodes in (50, 100)])
    curve, needed, heat_map = panels(3)
    plot.curve(table, curve, nodes=50)
    plot.needed(table, needed, pd=0.5)
    colour_bar = plot.heat_map(table, heat_map).images[0].colorbar.ax
    for axis in curve, needed, colour_bar:
        assert axis.get_ylabel().endswith(r"at $P_\mathrm{fa}$ = 10⁻⁹")


def test_curves_at_two_rates_on_one_axis_each_state_their_own():
    (axis,) = panels()
    plot.curve(results(["a"], pfa=0.01), axis)
    plot.curve(results(["b"], pfa=0.1), axis)
    assert axis.get_ylabel() == r"$P_\mathrm{d}$"
    assert legends(axis.figure) == [[r"a, $P_\mathrm{fa}$ = 0.01", r"b, $P_\mathrm{fa}$ = 0.1"]]


def test_probes_in_a_table_are_not_drawn_as_results():
    probes = results(["a"], snrs=[2.18, 2.38], probe=True)
    (line,) = plot.curve(pd.concat([results(["a"]), probes]), *panels()).lines
    assert list(line.get_xdata()) == [1, 2, 4]
    with pytest.raises(InputError, match="only tried by the search"):
        plot.curve(probes, *panels())
