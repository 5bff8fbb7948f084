"""Run a detector's stages on recorded residuals, in place of simulated ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from mcbench.detectors.detector import Stage, Verdict, tidy_members
from mcbench.engine.given import run_on_arrays
from mcbench.engine.passes import Outcome, Pass
from mcbench.engine.runner import Runner
from mcbench.ops.arrays import floats, pytree
from mcbench.simulation.residuals import Frames


def verdicts_on(
    runner: Runner,
    stages: list[Stage],
    z: Float[np.ndarray, "windows frames nodes"],
    width: int,
    prepare: Callable[[np.ndarray], np.ndarray] = floats,
) -> tuple[Float[np.ndarray, " windows"], Int[np.ndarray, "windows sets width"]]:
    """Return each window's statistic and named nodes.

    `prepare` turns each chunk of windows into float32 residuals over the graph's nodes.
    """
    rows = rows_on(runner, stages, z, width, prepare)
    return rows["statistic"], rows["members"]


def rows_on(
    runner: Runner,
    stages: list[Stage],
    z: Float[np.ndarray, "windows frames nodes"],
    width: int,
    prepare: Callable[[np.ndarray], np.ndarray] = floats,
) -> dict[str, np.ndarray]:
    """Return each part and each flag of the windows' verdicts, by name, with the windows first."""
    numbers = prepare(z[:1]).size
    passes = [
        Pass(
            _OnFrames(_Kept(stage.decide)),
            bins={},
            footprint=numbers + stage.footprint,
            host=stage.host and replace(stage.host, observe=_OnFrames(stage.host.observe)),
            tidy=partial(tidy_members, width=width),
        )
        for stage in stages
    ]
    return run_on_arrays(runner, passes, z, prepare)


@pytree
class _OnFrames:
    """This hands given windows to a stage's function as residuals."""

    function: Any

    def __call__(self, z: Float[Array, "frames nodes windows"], *solved: Any) -> Any:
        """Call the stage's function with the windows `z` as its residuals."""
        return self.function(Frames(z.swapaxes(0, 1)), *solved)


@pytree
class _Kept:
    """This turns a stage's verdict into rows to keep, and counts nothing."""

    decide: Callable[..., Verdict]

    def __call__(self, residuals: Frames, *solved: Any) -> Outcome:
        """Run the stage, and return an outcome whose rows are the verdict's parts and flags."""
        verdict = self.decide(residuals, *solved)
        parts = {name: getattr(verdict, name) for name in ("statistic", "members", "fitted")}
        rows = {name: part for name, part in parts.items() if part is not None}
        rows |= verdict.flags or {}
        settled = verdict.settled
        return Outcome(
            {}, {}, rows, jnp.ones(residuals.z.shape[2], bool) if settled is None else settled
        )
