"""On a large graph a detector draws only what it reads, with the law of the whole residuals."""

import jax
import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.detectors import graph_aware
from mcbench.detectors.registry import DETECTORS
from mcbench.simulation import narrowed
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers.draws import trials


@pytest.mark.parametrize("degrees", [1000, 4 * 10**5, 5 * 10**7])
def test_the_chi_square_is_right_far_into_the_tails(degrees):
    normal = np.linspace(-8 if degrees < 10**6 else -4, 8, 200)  # as far as SciPy's is right
    value = np.polynomial.polynomial.polyval(normal, narrowed._chi_square_of_normal(degrees))
    tail = np.where(normal < 0, stats.chi2.cdf(value, degrees), stats.chi2.sf(value, degrees))
    np.testing.assert_allclose(tail, stats.norm.sf(np.abs(normal)), rtol=2e-3)


def test_the_chi_square_of_the_smallest_graph_that_draws_it_is_right():
    normal, degrees = np.linspace(-4, 7.1, 100), narrowed.SHARED_NODES
    value = np.polynomial.polynomial.polyval(normal, narrowed._chi_square_of_normal(degrees))
    np.testing.assert_allclose(stats.chi2.sf(value, degrees), stats.norm.sf(normal), rtol=0.01)


@pytest.mark.parametrize(
    ("name", "attack"), [("energy", "moving"), ("lasso", "constant"), ("oracle", "constant")]
)
def test_it_has_the_law_of_the_shared_noise(name, attack, monkeypatch):
    monkeypatch.setattr(narrowed, "SHARED_NODES", 0)
    scenario = Scenario(Settings(nodes=260, attack=attack, max_nodes=2, frames=4, instances=5))
    (stage,) = DETECTORS[name].stages(scenario.context(DETECTORS[name], {}))
    statistic = jax.jit(lambda source: stage.decide(source(trials(3000))).statistic)
    for source in (scenario.null(), scenario.attacked(0.05)):
        own = narrowed.narrowed(source, stage.reads)
        assert own.footprint(stage.reads) < 260 <= source.footprint(stage.reads)
        assert stats.ks_2samp(statistic(own), statistic(source)).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attack", "limits", "depth"),
    [("constant", {"max_nodes": 5, "max_degree": 30}, 14), ("moving", {"max_nodes": 24}, 26)],
)
def test_a_search_among_the_heaviest_answers_as_one_on_all_nodes(
    attack, limits, depth, monkeypatch
):
    monkeypatch.setattr(graph_aware, "search_depth", lambda family: depth)
    scenario = Scenario(Settings(nodes=1100, attack=attack, frames=2, instances=5, **limits))
    exact = DETECTORS["exact"]
    among, on_all = exact.stages(scenario.context(exact, {"size_rule": "power"}))

    def verdict(stage, source):
        seen = jax.jit(lambda source: stage.host.observe(source(trials(300))))(source)
        solved = stage.host.solve(jax.tree.map(np.asarray, seen))
        return jax.jit(lambda source: stage.decide(source(trials(300)), solved))(source)

    for shared in (scenario.null(), scenario.attacked(0.02)):
        own = narrowed.narrowed(shared, among.reads)
        assert own.footprint(among.reads) == 0
        quick, whole = verdict(among, own), verdict(on_all, own)
        settled = np.asarray(quick.settled)
        assert 0.05 < settled.mean() < 0.995
        np.testing.assert_allclose(quick.statistic[settled], whole.statistic[settled], rtol=1e-5)
        np.testing.assert_array_equal(quick.members[..., settled], whole.members[..., settled])
        assert stats.ks_2samp(whole.statistic, verdict(among, shared).statistic).pvalue > 1e-3


def test_a_stored_series_keeps_its_kind_of_noise(tmp_path):
    case = {"graph": "grid", "nodes": 1200, "frames": 1, "detectors": "energy", "snr": 9}
    case |= {"instances": 1, "pfa": 0.1}
    own = mcbench.run(**case, trials=200, out=tmp_path / "own")
    with pytest.raises(mcbench.InputError, match="another `out`"):
        mcbench.run(**case, trials=200, out=tmp_path / "own", shared_noise=True)
    mcbench.run(**case, trials=100, out=tmp_path / "shared", shared_noise=True)
    continued = mcbench.run(**case, trials=200, out=tmp_path / "shared")
    assert continued.auc[0] == mcbench.run(**case, trials=200, shared_noise=True).auc[0]
    assert continued.auc[0] != own.auc[0]
