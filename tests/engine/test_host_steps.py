"""Host steps that run on every core."""

import threading

import jax
import numpy as np
import pytest

from mcbench.engine.devices import Hardware
from mcbench.engine.passes import HostStep, Outcome, Pass
from mcbench.engine.runner import Runner
from mcbench.engine.threads import check_stop, in_threads

KEY = np.zeros(2, np.uint32)


def ids_of(trials):
    return trials.ids.astype(int)


def thirds_stay_open(trials, *solved):
    value = solved[0][1] if solved else ids_of(trials)
    return Outcome({}, {}, {"value": value}, (trials.ids % 3 > 0) | bool(solved))


def passes_with(**host):
    first = Pass(jax.tree_util.Partial(thirds_stay_open), {}, footprint=1)
    step = HostStep(jax.tree_util.Partial(ids_of), block=1024, parallel=True, **host)
    return [first, Pass(first.function, {}, 1, step)]


def test_each_trial_gets_its_own_answer_across_tiles_and_threads():
    lengths = []

    def solve(ids):
        lengths.append(len(ids))
        return np.stack([ids, -ids])

    tally = Runner(Hardware.choose("cpu")).run(passes_with(solve=solve), KEY, range(9000), 9000)
    ids = np.arange(9000)
    np.testing.assert_equal(tally.rows["value"], np.where(ids % 3, ids, -ids))
    assert sum(lengths) == 3000 and min(lengths) < max(lengths)


def test_a_step_that_no_trial_reaches_is_not_prepared():
    prepared, runner = [], Runner(Hardware.choose("cpu"))
    passes = passes_with(solve=lambda ids: np.stack([ids, ids]), prepare=lambda: prepared.append(1))
    runner.run(passes, KEY, range(1, 3))
    assert not prepared
    runner.run(passes, KEY, range(3))
    assert prepared


def test_an_error_in_one_thread_stops_a_long_task_in_another():
    both_began = threading.Barrier(2)

    def work(tasks):
        task = next(tasks)
        both_began.wait()
        while task == 0:
            check_stop()
        raise ValueError("the cause")

    with pytest.raises(ValueError, match="the cause"):
        in_threads(work, range(2), 2)
