"""Strengths that draw their noise once, and graph sizes that share their kernels."""

import jax.numpy as jnp
import numpy as np
import pytest

import mcbench
from mcbench.engine import jobs, kernel_store, kernels, random, runner, shared_draws
from mcbench.engine.devices import Hardware
from mcbench.ops.arrays import pytree
from tests.helpers.counts import stored_counts


def in_jax(z):
    score = jnp.abs(z.sum(axis=1))
    return score.max(axis=1), score.argmax(axis=1)[:, None]


def in_numpy(z):
    return np.abs(z).max(axis=(1, 2))


def slow(**case):
    return pytest.param(case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "case",
    [
        {"detectors": [in_jax, in_numpy]},
        slow(attack="varying", detectors=["exact", "bayes", in_jax]),
        slow(attack="moving", detectors=["lasso", "energy"], nodes=100),
        slow(attack="steady", detectors="exact", max_degree=18),
        slow(attack="varying", noise="student", detectors=["topk"]),
    ],
)
def test_strengths_that_share_their_draws_count_as_each_does_alone(case, tmp_path, monkeypatch):
    settings = {"nodes": 30, "max_nodes": 3, "trials": 12_000} | case
    monkeypatch.setattr(jobs, "SHARING_SECONDS", np.inf)
    mcbench.run(snr=[0.5, 1, 2, 4], out=tmp_path / "alone", **settings)

    sizes, together = [], runner.Runner.run_together
    monkeypatch.setattr(jobs, "SHARING_SECONDS", 0)
    monkeypatch.setattr(jobs, "ROUND_SECONDS", 0.01)
    monkeypatch.setattr(
        runner.Runner,
        "run_together",
        lambda self, versions, *more: (
            sizes.append(len(versions)) or together(self, versions, *more)
        ),
    )
    mcbench.run(snr=2, out=tmp_path / "shared", **settings | {"trials": 5000})
    mcbench.run(snr=[0.5, 1, 2, 4], out=tmp_path / "shared", **settings)
    assert max(sizes) == 4
    np.testing.assert_equal(stored_counts(tmp_path / "shared"), stored_counts(tmp_path / "alone"))


@pytree
class Shifted:
    scale: np.ndarray
    shift: np.ndarray

    def __call__(self, trials):
        noise = trials.normal(0, jnp.arange(3))
        return {"shifted": (self.scale * noise + self.shift).max(axis=0), "scale": self.scale}


def test_the_common_part_is_all_that_does_not_depend_on_a_version():
    versions = [Shifted(np.float32(2), np.float32(shift)) for shift in (0, 5)]
    trials = random.Trials(jnp.array([1, 2], jnp.uint32), jnp.arange(8, dtype=jnp.uint32))
    differing = shared_draws.differing_arrays(versions)
    common = shared_draws.CommonPart(versions[0], differing)(trials)
    np.testing.assert_array_equal(common, [2 * trials.normal(0, jnp.arange(3))])
    drawn = shared_draws.DrawnTrials(trials.key, 0 * trials.ids, common)
    own, whole = shared_draws.OwnPart(versions[1], differing)(drawn), versions[1](trials)
    assert (own["shifted"] == whole["shifted"]).all() and own["scale"] == 2


@pytest.mark.slow
def test_another_graph_size_compiles_nothing(monkeypatch):
    settings = {"attack": "varying", "snr": 1, "trials": 1000}
    mcbench.run(nodes=100, **settings)
    monkeypatch.setattr(kernels, "_compile", lambda *_: pytest.fail("A kernel was compiled."))
    assert mcbench.run(nodes=2000, **settings).pd.notna().all()


def test_a_kernel_is_kept_on_disk_unless_it_holds_a_users_code(tmp_path, monkeypatch):
    def pd_in_a_new_process():
        kernels._kernels.clear()
        return mcbench.run(detectors="energy", nodes=70, snr=1, trials=1000).pd[0]

    monkeypatch.setattr(kernels, "_kernels", type(kernels._kernels)())
    monkeypatch.setenv(kernel_store.FOLDER_VARIABLE, str(tmp_path))
    first = pd_in_a_new_process()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert pd_in_a_new_process() == first
    monkeypatch.setattr(kernel_store, "_trace", lambda *_: pytest.fail("A kernel was traced."))
    assert pd_in_a_new_process() == first

    for users in in_jax, lambda z: z, Shifted(np.float32(1), np.float32(1)):
        signature = kernels.signature_of(users) if isinstance(users, Shifted) else users
        assert kernel_store.path_of(Hardware.choose("cpu"), signature) is None
