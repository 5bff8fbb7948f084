"""One trial: draw the residuals, let a detector decide on them, and score what it names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from mcbench.detectors.detector import Stage, Verdict, tidy_members
from mcbench.engine.binning import Binning
from mcbench.engine.ordered_binning import OrderedBinning, values_of
from mcbench.engine.passes import NO_BIN, Outcome, Pass
from mcbench.engine.random import Trials
from mcbench.errors import InputError
from mcbench.ops.arrays import Operand, barrier, floats, ints, on_cpu, padded, pytree, static
from mcbench.results.groups import COARSE_BITS, MOST_GROUPS
from mcbench.simulation.instances import Instances
from mcbench.simulation.narrowed import for_any_size
from mcbench.simulation.residuals import Source, of_instance

MAX_NAMING_BINS = 2**24  # and so many float32 counts exactly
_GROUPED_BINS, _FEWEST_GROUPS = 2**22, 4  # the first is passed only to reach the second
_WRITTEN_OUT = 128  # rows


@pytree
class Scoring:
    """A scoring counts the named nodes and the hits among them, over all frames, as one bin.

    Where there are several instances, it counts each group of them apart, and the statistic too.
    """

    attacked: Int[Operand, "size sets instances"]  # padded with −2
    cells: Int[Operand, " instances"] | None  # attacked over all frames, where that varies
    frames: int = static()
    width: int = static()  # the most nodes named in a frame
    hit_bins: int = static()
    groups: int = static()  # of instances, for the statistic
    naming_groups: int = static()  # fewer, where the named nodes have very many outcomes

    @classmethod
    def of(cls, instances: Instances, max_nodes: int, width: int) -> "Scoring":
        """Make the scoring for an attack's instances, and a detector that names `width` nodes."""
        _, frames, size = instances.members.shape
        sets = ints(np.where(instances.sets >= 0, instances.sets, -2).T)
        cells = ints(instances.cells) if np.ptp(instances.cells) else None
        hit_bins = max(max_nodes, min(size, width)) * frames + 1
        if (naming_bins := (width * frames + 1) * hit_bins) > MAX_NAMING_BINS:
            raise InputError(
                f"A detector that names up to {width:,} nodes in each of {frames} frames, against "
                f"an attack on {size:,}, has too many outcomes to count. Name fewer nodes."
            )
        groups = min(len(instances), MOST_GROUPS)
        naming_groups = min(groups, max(_GROUPED_BINS // naming_bins, _FEWEST_GROUPS))
        attacked = padded(sets, max(max_nodes, size), -2)
        return cls(attacked, cells, frames, width, hit_bins, groups, naming_groups)

    def bins(self, statistic_bins: int) -> dict[str, int]:
        """Return the length of each of the scoring's histograms, by name."""
        lengths = {}
        if self.groups > 1:
            lengths["groups"] = ((statistic_bins >> COARSE_BITS) + 1) * self.groups
        if self.width:
            lengths["naming"] = (self.width * self.frames + 1) * self.hit_bins * self.naming_groups
        if self.width and self.cells is not None:
            most_errors = (self.width + len(self.attacked)) * self.frames
            lengths["errors"] = (most_errors + 1) * self.naming_groups
        return lengths

    def __call__(self, statistic_bin: Any, members: Any, trials: Trials) -> dict[str, Any]:
        """Return each trial's bin in each of the scoring's histograms."""
        instance = trials.ids % np.uint32(self.attacked.shape[-1])

        def by_group(bin: Any, groups: int) -> Any:
            """Split each bin into `groups` bins, by the group of the trial's instance."""
            return bin * groups + (instance % np.uint32(groups)).astype(jnp.int32)

        bins = {}
        if self.groups > 1:
            bins["groups"] = by_group(statistic_bin >> COARSE_BITS, self.groups)
        if members is not None:
            for name, bin in self._naming_bins(members, trials).items():
                bins[name] = by_group(bin, self.naming_groups)
        return bins

    def _naming_bins(self, members: Any, trials: Trials) -> dict[str, Any]:
        """Return each trial's bin for its counts of named nodes and of hits among them.

        Where the instances differ in size, also return its count of wrongly named and missed nodes.
        """
        attacked = of_instance(self.attacked, trials)
        if len(attacked) <= _WRITTEN_OUT:
            hit = sum(members == node for node in attacked)
        else:
            hit = (members == attacked[:, None]).any(axis=0)
        code = barrier(jnp.where(members >= 0, self.hit_bins, 0.0) + hit)
        sets = code.shape[1]  # one for each frame, if either the truth or the answer has so many
        code = code.reshape(-1, members.shape[2])
        # Exact in float32, whose long sums vectorise on a CPU where those of integers do not.
        written_out = on_cpu() and len(code) <= _WRITTEN_OUT
        total = reduce(jnp.add, code) if written_out else code.sum(axis=0)
        naming = total.astype(jnp.int32) * (self.frames // sets)
        if self.cells is None:
            return {"naming": naming}
        named, hits = jnp.divmod(naming, self.hit_bins)
        return {"naming": naming, "errors": named + of_instance(self.cells, trials) - 2 * hits}


def passes(
    stages: list[Stage],
    source: Source,
    binning: Binning | OrderedBinning,
    scoring: Scoring | None = None,
) -> list[Pass]:
    """Return a pass for each of a detector's stages, which draws from `source` and tallies.

    Without a scoring, only the statistic is tallied.
    """

    def pass_of(stage: Stage) -> Pass:
        """Join one stage to the source, the bins and the scoring."""
        drawn = for_any_size(source, stage.reads)
        return Pass(
            _Trial(drawn, stage.decide, scoring, binning),
            bins={"statistic": binning.count} | (scoring.bins(binning.count) if scoring else {}),
            footprint=source.footprint(stage.reads) + stage.footprint,
            host=stage.host and replace(stage.host, observe=_Observe(drawn, stage.host.observe)),
            tidy=partial(_tidy, width=scoring.width if scoring else 0),
        )

    return [pass_of(stage) for stage in stages]


@pytree
class _Trial:
    source: Source
    decide: Callable[..., Verdict]
    scoring: Scoring | None
    binning: Binning | OrderedBinning

    def __call__(self, trials: Trials, *solved: Any) -> Outcome:
        """Draw the trials' residuals, run the stage on them, and return the bins and the rows."""
        statistic, members, settled, flags, fitted, keys = self.decide(self.source(trials), *solved)
        bins = {"statistic": self.binning(statistic if keys is None else keys)}
        if self.scoring is None:
            members = None
        else:
            members = barrier(members)
            bins |= self.scoring(bins["statistic"], members, trials)
        if flags and "failed" in flags:
            bins = {name: jnp.where(flags["failed"], NO_BIN, bin) for name, bin in bins.items()}
            statistic = jnp.where(flags["failed"], jnp.nan, statistic)
        rows = {"statistic": statistic, "members": members, "fitted": fitted, "keys": keys}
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
        """Draw the trials' residuals, and return what the stage's host step needs of them."""
        return self.observe(self.source(trials))


def _tidy(rows: dict[str, np.ndarray], width: int) -> dict[str, np.ndarray]:
    """Return a pass's kept rows in their stored form.

    The named nodes are packed to `width`, and `named` is their mean count in a frame. Any sort keys
    are decoded into the float64 statistic, which stays NaN for a failed trial.
    """
    rows = dict(tidy_members(rows, width))
    if (members := rows.get("members")) is not None:
        rows["named"] = floats((members >= 0).sum(axis=(1, 2)) / members.shape[1])
    if (keys := rows.pop("keys", None)) is not None:
        rows["statistic"] = np.where(np.isnan(rows["statistic"]), np.nan, values_of(keys.T))
    return rows
