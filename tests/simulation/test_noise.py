import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from mcbench.engine import random
from mcbench.simulation.direct import Direct
from mcbench.simulation.instances import Instances
from mcbench.simulation.laws import ChiSquare, Normal
from mcbench.simulation.models import MODELS
from mcbench.simulation.residuals import Reads
from tests.helpers.draws import trials


def source_of(model, nodes, frames, sigma=2.0):
    """One attacked node, in a source with room for two."""
    members = 2 - np.arange(frames)[:, None] % (3 if model == "moving" else 1)
    attack = Instances(MODELS[model], members[None], np.arange(1.0, frames + 1)[None, :, None])
    null = Direct.null(attack.model, nodes, frames, width=2, ranked=True)
    return attack, null if sigma == np.inf else null.attacked_by(attack, np.array([sigma]))


def test_bits_are_threefry():
    from jax.extend.random import threefry_2x32

    key, counts = jnp.uint32([7, 2**32 - 3]), jnp.arange(10, dtype="uint32") * 400_000_001
    ours = jnp.concatenate(random.threefry(key, counts[:5], counts[5:]))
    assert (ours == threefry_2x32(key, counts)).all()
    assert (random.noise_key(5, "null") != random.noise_key(2**32 + 5, "null")).any()


@pytest.mark.parametrize("degrees", [None, 1, 2, 4, 9, 100, 2048])
def test_quantiles_match_scipy_far_into_the_tails(degrees):
    law = ChiSquare.of(degrees) if degrees else Normal.standard()
    truth = stats.chi2(degrees) if degrees else stats.norm
    odds = np.linspace(-23, 49, 5000)
    below, above = np.float32(special.expit(odds)), np.float32(special.expit(-odds))
    value = np.array(jax.jit(lambda: law.quantile(below, above))(), float)
    tail = np.where(odds < 0, truth.cdf(value), truth.sf(value))
    np.testing.assert_allclose(tail, np.minimum(below, above), rtol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("nodes", "frames"), [(3, 1), (3, 7), (26, 2), (26, 3)])
@pytest.mark.parametrize("sigma", [2.0, np.inf])
def test_frames_are_white_and_agree_with_the_weights(model, nodes, frames, sigma):
    attack, source = source_of(model, nodes, frames, sigma)
    assert bool(source.ranks) == (nodes == 26)

    @jax.jit
    def draw(source):
        residuals = source(trials(20_000))
        return residuals.frames(), residuals.sums(), residuals.energies(), residuals.squares()

    z, sums, energies, squares = map(np.array, draw(source))
    np.testing.assert_allclose(sums, z.sum(axis=1) / frames**0.5, atol=1e-4)
    np.testing.assert_allclose(energies, (z**2).sum(axis=1), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(squares, z**2, rtol=1e-4, atol=1e-5)
    z[attack.members[0, :, 0], np.arange(frames)] -= attack.outliers[0] / sigma
    z = z.reshape(nodes * frames, -1)
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(z, "norm", axis=1).pvalue.min() > 1e-3 / len(z)
    np.testing.assert_allclose(np.cov(z), np.eye(len(z)), atol=0.04)
    np.testing.assert_allclose(np.corrcoef(z**2), np.eye(len(z)), atol=0.04)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sigma", [0.5, np.inf])
def test_the_heaviest_alone_are_those_of_the_whole_draw(model, sigma):
    @jax.jit
    def draw(source):
        residuals = source(trials(500))
        return residuals.heaviest(Reads(MODELS[model], 6)), residuals.frames()

    (weights, nodes, rest), z = jax.tree.map(np.array, draw(source_of(model, 300, 4, sigma)[1]))
    sums = z.sum(axis=1, keepdims=True) / 2
    every = {"constant": sums * [[1], [-1]], "varying": (z**2).sum(1)[:, None], "moving": z**2}
    every["steady"] = sums**2
    np.testing.assert_allclose(weights, np.take_along_axis(every[model], nodes, 0), atol=1e-4)
    descending = -np.sort(-every[model], axis=0)
    np.testing.assert_allclose([*weights, rest], descending[:7], atol=1e-4)


@pytest.mark.parametrize("model", ["constant", "varying"])
@pytest.mark.parametrize("nodes", [30, 1_000_000])
def test_the_heaviest_are_order_statistics_at_uniform_nodes(model, nodes):
    clean = source_of(model, nodes, 4)[1](trials(1)).clean
    weights, at = map(np.array, jax.jit(lambda c: c.heaviest(trials(50_000), c.ranks))(clean))
    law = stats.norm if model == "constant" else stats.chi2(4)
    for rank, tails in enumerate(law.sf(weights.astype(float)), 1):
        beta = stats.beta(rank, nodes - 2 - rank + 1)
        assert stats.kstest(tails, beta.cdf, axis=1).pvalue.min() > 1e-4

    at = at.reshape(-1, at.shape[-1])
    assert (np.diff(np.sort(at, axis=0), axis=0) > 0).all() and at.max() < nodes
    assert not np.isin(at, clean.left_out).any()
    among_clean = at - np.searchsorted(clean.left_out[:, 0, 0], at)
    for row in among_clean * 28 // (nodes - 2):
        assert stats.chisquare(np.bincount(row, minlength=28)).pvalue > 1e-4
