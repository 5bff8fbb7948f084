"""Every registered attack and law of the noise keeps the promises of its abstract class."""

from dataclasses import fields

import jax
import numpy as np
import pytest
from scipy import stats

from mcbench.engine.random import Trials
from mcbench.settings import declared
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.instances import by_node
from mcbench.simulation.noises.registry import NOISES
from mcbench.simulation.residuals import places
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers.brute_force import feasible
from tests.helpers.draws import trials

SMALL = {"nodes": 12, "max_nodes": 3, "frames": 3, "instances": 9}


def two_neighbours(rng, graph, frames):
    outliers = np.zeros((frames, len(graph)))
    outliers[:, list(rng.choice(list(graph.edges)))] = rng.normal(size=2)
    return outliers


@pytest.mark.parametrize("attack", [*ATTACKS.classes, two_neighbours])
def test_an_attack_keeps_its_promises(attack):
    scenario, again = (Scenario(Settings(attack=attack, **SMALL)) for _ in range(2))
    drawn, graph = scenario.instances, scenario.graph.to_networkx()
    np.testing.assert_array_equal(drawn.members, again.instances.members)
    np.testing.assert_array_equal(drawn.outliers, again.instances.outliers)
    assert scenario.config == again.config and 1 <= len(drawn) <= 9
    assert np.isfinite(drawn.outliers).all() and (drawn.energies > 0).all()
    assert not drawn.outliers[drawn.members < 0].any()
    for members, outliers in zip(drawn.members, drawn.outliers, strict=True):
        assert all(feasible(graph, nodes[nodes >= 0], 3, 1) for nodes in members)
        assert drawn.model.sets(3) == 3 or (members == members[0]).all()
        # The model's weights take in all of the attack's energy only if it fits the model.
        amplitudes = drawn.model.amplitudes(by_node(members, outliers)[1])
        assert np.square(amplitudes).sum() == pytest.approx(np.square(outliers).sum())


@pytest.mark.parametrize("kind", [*ATTACKS.classes.values(), *NOISES.classes.values()])
def test_every_field_is_a_setting_and_so_names_the_point(kind):
    assert {field.name for field in fields(kind)} == {setting.name for setting in declared(kind)}


@pytest.mark.parametrize("name", NOISES.classes)
def test_a_law_of_the_noise_keeps_its_promises(name):
    scenario = Scenario(Settings(noise=name, **SMALL))
    law, colour, block = scenario.noise, scenario.colour, trials(20_000)
    draw = jax.jit(lambda sampler, ids: sampler(Trials(block.key, ids), places(12, 3)))
    noise, reversed_block = (
        np.array(draw(law.sampler(colour), ids)) for ids in (block.ids, block.ids[::-1])
    )
    np.testing.assert_allclose(reversed_block[..., ::-1], noise, atol=1e-5)

    whitener = np.kron(colour.node_whitener.toarray(), colour.frame_whitener)
    white = whitener @ noise.reshape(36, -1)
    assert abs(noise.mean()) < 0.01 and noise.var() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(np.cov(white), np.eye(36), atol=0.1)
    assert (stats.kstest(white[0], "norm").pvalue > 1e-3) == law.gaussian
    assert law.white_gaussian == (law.gaussian and colour.is_white)


@pytest.mark.parametrize("attack", ["steady", two_neighbours])
def test_without_rescaling_one_factor_gives_the_instances_their_mean_strength(attack):
    scaled, kept = (
        Scenario(Settings(attack=attack, rescale=rescale, **SMALL)) for rescale in (True, False)
    )
    drawn = kept.instances
    onrs = drawn.energies / drawn.sigmas(0.5, 12) ** 2 / 36
    assert onrs.mean() == pytest.approx(0.5) and onrs.max() > 2 * onrs.min()
    np.testing.assert_allclose(onrs, drawn.energies * drawn.common_scale(0.5, 12) ** 2 / 36)
    assert scaled.instances.common_scale(0.5, 12) is None
    assert "rescale" not in scaled.config and kept.config["rescale"] is False
