"""One trial: draw the residuals, let a detector decide on them, and score what it names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from mcbench.detectors.detector import Stage, Verdict, tidy_members
from mcbench.engine.binning import BINS, Binning
from mcbench.engine.passes import NO_BIN, Outcome, Pass
from mcbench.engine.random import Trials
from mcbench.ops.arrays import Operand, ints, padded, pytree, static
from mcbench.simulation.instances import Instances
from mcbench.simulation.residuals import Source, of_instance


@pytree
class Scoring:
    """Counts the named nodes and the hits among them, over all frames, as one bin."""

    attacked: Int[Operand, "max_nodes sets instances"]  # padded with −2
    frames: int = static()
    width: int = static()  # the most nodes named in a frame

    @classmethod
    def of(cls, instances: Instances, max_nodes: int, width: int) -> "Scoring":
        sets = ints(np.where(instances.sets >= 0, instances.sets, -2).T)
        return cls(padded(sets, max_nodes, -2), instances.members.shape[1], width)

    @property
    def hit_bins(self) -> int:
        return len(self.attacked) * self.frames + 1

    @property
    def bins(self) -> dict[str, int]:
        return {"naming": (self.width * self.frames + 1) * self.hit_bins} if self.width else {}

    def __call__(self, members: Any, trials: Trials) -> dict[str, Any]:
        if members is None:
            return {}
        hit = sum(members == node for node in of_instance(self.attacked, trials))
        code = jnp.where(members >= 0, self.hit_bins, 0.0) + hit
        # Exact in float32, whose sums vectorise on a CPU where those of integers do not.
        per_frame = code.sum(axis=0).astype(jnp.int32)
        return {"naming": per_frame.sum(axis=0) * (self.frames // len(per_frame))}


def passes(
    stages: list[Stage], source: Source, binning: Binning, scoring: Scoring | None = None
) -> list[Pass]:
    """Without a scoring, only the statistic is tallied."""
    return [
        Pass(
            _Trial(source, stage.decide, scoring, binning),
            bins={"statistic": BINS} | (scoring.bins if scoring else {}),
            footprint=source.footprint(stage.reads) + stage.footprint,
            host=stage.host and replace(stage.host, observe=_Observe(source, stage.host.observe)),
            tidy=partial(tidy_members, width=scoring.width) if scoring else dict,
        )
        for stage in stages
    ]


@pytree
class _Trial:
    source: Source
    decide: Callable[..., Verdict]
    scoring: Scoring | None
    binning: Binning

    def __call__(self, trials: Trials, *solved: Any) -> Outcome:
        statistic, members, settled, flags, fitted = self.decide(self.source(trials), *solved)
        bins = {"statistic": self.binning(statistic)}
        if self.scoring is None:
            members = None
        else:
            bins |= self.scoring(members, trials)
        if flags and "failed" in flags:
            bins = {name: jnp.where(flags["failed"], NO_BIN, bin) for name, bin in bins.items()}
            statistic = jnp.where(flags["failed"], jnp.nan, statistic)
        named = (
            None if members is None else (1.0 * (members >= 0)).sum(axis=(0, 1)) / members.shape[1]
        )
        rows = {"statistic": statistic, "members": members, "named": named, "fitted": fitted}
        return Outcome(
            bins=bins,
            sums=flags or {},
            rows={name: row for name, row in rows.items() if row is not None},
            settled=jnp.ones(len(statistic), bool) if settled is None else settled,
        )


@pytree
class _Observe:
    source: Source
    observe: Callable

    def __call__(self, trials: Trials) -> Any:
        return self.observe(self.source(trials))
