"""Trials that share a draw are told from independent ones, whatever their law."""

import numpy as np
import pytest

from mcbench.own.agreement import alike_within_calls

SHAPE = 24, 6, 20
LAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    "one number for all meters": lambda rng, shape: rng.normal(size=(*shape[:2], 1)).repeat(20, 2),
    "rare": lambda rng, shape: 1.0 * (rng.random(shape) < 0.02),
    "failing": lambda rng, shape: np.where(rng.random(shape) < 0.3, np.nan, rng.random(shape)),
}


@pytest.mark.parametrize("law", LAWS)
def test_independent_trials_pass_and_shared_draws_do_not(law):
    for rng in map(np.random.default_rng, range(10)):
        own = LAWS[law](rng, SHAPE)
        assert not alike_within_calls(own)
        assert alike_within_calls(own + 2 * LAWS[law](rng, (24, 1, 20)))


def test_constant_answers_are_not_alike():
    assert not alike_within_calls(np.ones(SHAPE))
