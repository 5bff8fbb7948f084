"""A user's own detectors and solvers: measured rightly, and stored by what made them."""

import importlib
import sys
from functools import partial

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import mcbench
from mcbench.engine import jobs, ordered_binning
from mcbench.own.function import OwnFunction
from mcbench.own.tracing import traced
from tests.helpers.brute_force import all_sets

SMALL = {"nodes": 12, "max_nodes": 2, "snr": 2, "trials": 1000}
OF_ENERGY = {
    "ratio": lambda e: np.exp((e - 200) / 2),
    "posterior": lambda e: special.expit((e - 260) / 2),
    "p-value": lambda e: -stats.chi2.sf(e, 200),
    "tiny": lambda e: -np.exp(-e / 2),
    "near one": lambda e: 1 + e * 1e-9,
    "far away": lambda e: e + 1e9,
    "across zero": lambda e: e - 240,
}


def of_energy(function, z):
    return function((z**2).sum(axis=(1, 2)))


def count(z, limit=2.0):
    return np.maximum(np.abs(z) - limit, 0).sum(axis=(1, 2))


def test_any_increasing_function_of_the_energy_has_its_power():
    own = {name: partial(of_energy, function) for name, function in OF_ENERGY.items()}
    table = mcbench.run(
        detectors={"energy": "energy"} | own, onr=0.25, pfa=[0.01, 0.001], trials=20_000
    )
    truth = stats.ncx2.sf(stats.chi2.isf(table.pfa, 200), 200, 50)
    assert ((table.pd_low < truth) & (truth < table.pd_high)).all()
    for _, rows in table.groupby("pfa"):
        np.testing.assert_allclose(rows.pd, rows.pd.iloc[0], atol=1e-3)
        np.testing.assert_allclose(rows.auc, rows.auc.iloc[0], atol=1e-5)
        np.testing.assert_allclose(rows.pfa_reached, rows.pfa, rtol=0.051)


@pytest.mark.parametrize("seed", range(3))
def test_ordered_bins_hold_their_values(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(2**64, size=3000, dtype=np.uint64).view(float)
    anchor = rng.normal() * 10.0 ** rng.integers(-30, 30)
    near = anchor * (1 + rng.normal(size=3000) * 10.0 ** rng.integers(-17, 1, 3000))
    values = np.concatenate([values[np.isfinite(values)], near, [0.0, -0.0, 1, -1, -np.inf]])
    binning = ordered_binning.OrderedBinning.of(anchor, 1e300, 1, -1)
    bins = np.asarray(jax.jit(lambda b, k: b(k))(binning, ordered_binning.keys_of(values)))
    assert bins.min() >= 0 and bins.max() < binning.count
    assert (binning.edges(bins) <= values).all() and (values < binning.edges(bins + 1)).all()

    single = np.float32(
        [*rng.normal(size=99) * 10.0 ** rng.integers(-30, 30, 99), 0, np.inf, -np.inf]
    )
    keys = jax.jit(ordered_binning.keys_on_device)(single)
    np.testing.assert_array_equal(ordered_binning.values_of(np.asarray(keys)), single)


def test_a_numpy_statistic_is_stored_in_float64(tmp_path):
    mcbench.run(detectors=lambda z: 1 + 1e-12 * z[:, 0, 0], out=tmp_path, **SMALL)
    null = mcbench.load_trials(tmp_path).query("onr == 0").statistic
    assert stats.kstest((null - 1) * 1e12, "norm").pvalue > 1e-3


def test_ties_show_in_the_rate_reached_and_nan_counts_as_failed(caplog):
    def alarm(z):
        return z[:, 0, 0] > 1.645

    def patchy(z):
        return np.where(z[:, 0, 0] > 0, np.nan, z[:, 1, 0])

    table = mcbench.run(detectors=[alarm, patchy], pfa=[0.02, 0.1], **SMALL | {"trials": 4000})
    assert table.pfa_reached[0] == table.pd[0] == 0 and "alarm: many null trials" in caplog.text
    assert table.pfa_reached[1] == pytest.approx(0.05, abs=0.012)
    assert table.failed[0] == 0 and table.failed[2] == pytest.approx(4300, abs=400)
    assert table.pfa_reached[3] == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_position_outside_the_graph_is_refused_even_if_rare(xp):
    def stray(z):
        rare = xp.abs(z[:, 0, 0] - 0.5) < 0.01
        return xp.sum(z, axis=(1, 2)), xp.where(rare, 12, 0)[:, None]

    with pytest.raises(mcbench.InputError, match="position 12, but the graph has 12 nodes"):
        mcbench.run(detectors=stray, **SMALL)


def test_a_function_gets_what_it_names(tmp_path):
    graph, seen, radii = nx.path_graph("cab"), {}, set()

    def curious(z, graph, frames, phi, max_nodes, max_cut, radius=1, threshold=0.5):
        seen.update(nodes=list(graph), phi=phi.toarray(), rest=(frames, max_nodes, max_cut))
        radii.add(radius)
        return z.sum(axis=(1, 2))

    detectors = {"a": curious, "b": partial(curious, radius=7), "ours": "energy"}
    phi = np.arange(9).reshape(3, 3) / 20
    table = mcbench.run(
        graph=graph, dynamics=phi, detectors=detectors, params={"radius": 3}, out=tmp_path, **SMALL
    )
    assert seen["nodes"] == ["c", "a", "b"] and seen["rest"] == (4, 2, None) and radii == {3, 7}
    np.testing.assert_array_equal(seen["phi"], phi)
    assert table.detector.tolist() == ["a", "b", "ours"]
    assert table.radius[:2].tolist() == [3, 7] and table.param_threshold[0] == 0.5


def test_results_belong_to_their_values(tmp_path, monkeypatch):
    def run(detector):
        return mcbench.run(detectors=detector, out=tmp_path, **SMALL).threshold[0]

    def scaled(factor):
        return lambda z: factor * z.max(axis=(1, 2))

    assert run(partial(count, limit=1.0)) > run(partial(count, limit=1.5))
    assert run(scaled(2)) == pytest.approx(2 * run(scaled(1)), rel=0.01)
    table = mcbench.load(tmp_path)
    assert table.groupby("detector").superseded.sum().to_dict() == {"count": 0, "lambda": 1}
    monkeypatch.setattr(jobs.Job, "advance", None)
    run(partial(count, limit=1.5)), run(scaled(2))
    assert mcbench.load(tmp_path).superseded.tolist() != table.superseded.tolist()


SOURCE = """
import functools
import numpy as np
import jax
import helping

LIMIT = 101
WEIGHTS = np.array([102, 0.5])
TABLE = {"a": {103, "x"}}
cache = {}

@functools.cache
def cached():
    return 104

class Model:
    depth = 105
    def __init__(self):
        self.gain = 106
    def __call__(self, z):
        return self.gain + self.depth + 107

model, compiled = Model(), jax.jit(lambda z: z + 108)

def detector(z, extra=np.array([109])):
    "Text."
    import late
    cache[len(z)] = 1  # a comment
    rare = [110 for _ in z if len(z) > 99]
    return LIMIT, WEIGHTS, TABLE, cached, model, compiled, helping.deep, late.VALUE, rare
"""
MODULES = {"mine": SOURCE, "helping": "def deep(): return 111", "late": "VALUE = 112"}


def fingerprint(folder, old="", new="", size=1):
    folder.mkdir()
    for name, text in MODULES.items():
        (folder / f"{name}.py").write_text(text.replace(old, new))
    path = list(sys.path)
    importlib.invalidate_caches()
    try:
        own = OwnFunction(f"{folder / 'mine.py'}:detector", {}, ())
        return own.tried(lambda: own.bound({})([0] * size))[1]
    finally:
        sys.path[:] = path
        for name in MODULES:
            sys.modules.pop(name, None)


def test_every_constant_is_in_the_fingerprint_and_nothing_else(tmp_path):
    first = fingerprint(tmp_path / "first")
    for constant in range(101, 113):
        assert fingerprint(tmp_path / str(constant), str(constant), "1") != first, constant
    assert fingerprint(tmp_path / "cache", size=2) == first
    assert fingerprint(tmp_path / "docstring", "Text.", "Other words.") == first
    assert fingerprint(tmp_path / "lines", "# a comment", "\n\n") == first


def test_an_error_shows_the_users_line_alone():
    def broken(z):
        return jnp.dot(z, jnp.ones(5))

    with pytest.raises(mcbench.InputError) as error:
        mcbench.run(detectors=broken, **SMALL)
    assert "return jnp.dot(z, jnp.ones(5))" in str(error.value)
    assert str(error.value).count('File "') == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detector": "exact"}, "Did you mean 'detectors'"),
        ({"detectors": [3]}, "detectors holds 3"),
        ({"detectors": count, "params": {"limt": 1}}, "Did you mean 'limit'"),
        ({"params": {"limit": 1}}, "no function of your own"),
        ({"params": 3}, "params is 3"),
        ({"detectors": lambda z, radius: z}, "needs a value for radius"),
        ({"detectors": {"exact": count}}, "Two detectors are called 'exact'"),
        ({"detectors": "missing.py:scan"}, "Cannot read .*missing.py"),
        ({"detectors": "math:sine"}, "Unknown function in math 'sine'"),
        ({"detectors": "mine.py"}, "write file.py:name"),
        ({"attack": ["constant"]}, "Unknown attack"),
        ({"graph": 3}, "graph is 3"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.run(**SMALL | arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcbench.load("out", pfas=0.1), "Did you mean 'pfa'"),
        (lambda: mcbench.best_sets([(0, 1)], [1, 2]), "graph is a list"),
        (lambda: mcbench.best_sets(nx.path_graph(2)), "missing a required argument: 'weights'"),
        (lambda: mcbench.read_graph(3), "path of a file"),
        (lambda: mcbench.run(noise=np.zeros(3)), "Unknown noise"),
        (lambda: mcbench.solver("greedy"), "solver got 'greedy'"),
    ],
)
def test_a_wrong_call_is_named(call, message):
    with pytest.raises(mcbench.InputError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["constant", "moving"])
def test_a_solver_is_checked_and_scored_by_the_engine(attack):
    @mcbench.solver
    def best(weights, graph, max_nodes, max_inner_edges):
        limits = {"max_nodes": max_nodes, "max_inner_edges": max_inner_edges}
        pairs = np.array(all_sets(graph, 2, limits))
        single = np.column_stack([weights.argmax(axis=1), np.full(len(weights), -1)])
        return np.stack([single, pairs[weights[:, pairs].sum(axis=2).argmax(axis=1)]], axis=1)

    @mcbench.solver
    def careless(weights, max_nodes):
        order = np.argsort(-weights, axis=1)[:, :max_nodes]
        return np.where(np.tri(max_nodes, dtype=bool), order[:, None], -1)

    settings = SMALL | {"attack": attack, "max_inner_edges": 0, "trials": 300, "pfa": 0.1}
    exact, ours, careless = mcbench.run(
        detectors=["exact", best, careless], **settings
    ).itertuples()
    assert (ours.optimal, ours.infeasible, ours.error) == (1, 0, exact.error)
    assert 0.05 < careless.optimal < 0.95 and 100 < careless.infeasible <= 600


def weighted(z, weights):
    return jnp.tensordot(z, weights, 2)


def weighted_on_host(z, weights):
    result = jax.ShapeDtypeStruct(z.shape[:1], jnp.float32)
    return jax.pure_callback(lambda z: np.tensordot(z, weights, 2), result, z)


def compile_seconds_of_a_right_run(function, last_weight, seed):
    weights = np.ones((4, 300), np.float32)
    weights[-1, -1] = last_weight
    own = {"own": partial(function, weights=weights)}
    row = mcbench.run(nodes=300, snr=1, trials=2000, pfa=0.16, seed=seed, detectors=own).iloc[0]
    assert row.threshold == pytest.approx(stats.norm.isf(0.16) * np.linalg.norm(weights), rel=0.15)
    return row.compile_seconds


def test_a_kernel_is_shared_only_where_the_function_is_the_same():
    assert compile_seconds_of_a_right_run(weighted, last_weight=1, seed=0) > 0
    assert compile_seconds_of_a_right_run(weighted, last_weight=100, seed=0) > 0
    assert compile_seconds_of_a_right_run(weighted, last_weight=100, seed=1) == 0


def test_a_function_that_calls_back_runs_on_the_host():
    z = jax.ShapeDtypeStruct((7, 4, 300), np.float32)
    assert traced(partial(weighted_on_host, weights=np.ones((4, 300), np.float32)), (z,)) is None
    compile_seconds_of_a_right_run(weighted_on_host, last_weight=100, seed=0)
