"""`mcbench run`"""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mcbench.studies.detection.settings import Settings

log = logging.getLogger(__name__)

HELP = """\
Usage: mcbench run [-m] [KEY=VALUE ...]

Draws a graph and an attack from the seed, simulates the null and the attack, and prints how
well each detector finds the attack (P_d, AUC) and names its nodes (error, precision, recall).
Results are stored in `out`; the same command run again goes on from there.

Examples
  mcbench run
  mcbench run graph=file graph.path=case118.m constraint=clustered trials=1000000
  mcbench run attack=moving 'detectors=[exact,topk,oracle]' 'pfa=[0.01,0.001]'
  mcbench run -m graph.nodes=50,500,5000 attack=constant,varying 'snr=[0.5,1,2]'

With -m, a,b,c sweeps over the values. A list, [a,b], belongs to one point; quote it.

The network
  graph=sensor          or community, grid, random, scale_free, small_world, file
  graph.nodes=50        up to 1,000,000
  graph.path=FILE       edge list, adjacency matrix, GraphML, GML, .mtx, .mat, .m or .inp

The attack
  attack=constant       one offset on one set; varying: changing values on one set;
                        moving: a new set in each frame; stealthy: the cheapest set to steer,
                        of attack.min_nodes or more
  constraint=spread     at most constraint.max_inner_edges=1 edges inside the set;
                        clustered: at most constraint.max_cut=5 edges leave it
  constraint.max_nodes=5, constraint.max_degree=null
                        limits on the set's size and total degree
  frames=4
  onr=[0.01,0.1,0.2,0.5]
                        outlier-to-noise ratio, averaged over all nodes
  snr=[...]             in place of onr: the ratio at each attacked node, for size sweeps

The detectors
  detectors=[exact,lasso,energy]
                        exact: the proved best feasible set; lasso; energy: names nothing;
                        topk: ignores the graph; oracle: knows the set;
                        reference: the thesis's method, in cvxpy; relaxed: the same, batched
  size_rule=power       or penalised, which names fewer innocent nodes
  cut_form=quadratic    or lovasz: how reference and relaxed relax the cut
  draws.reference=1000, draws.relaxed=100
                        Bernoulli draws in a rounding
  workers=null          processes for reference; one for each core
  pfa=[0.01]            false-alarm rates; P_d needs trials × pfa of 10 or more

Harder scenarios (docs/scenarios.md)
  noise=white           student (noise.dof=5), or colored (noise.graph_correlation,
                        noise.time_correlation, noise.covariance=FILE)
  observation_noise=0   on each observed state, in units of the noise's deviation
  phi_error=0           the relative error in the dynamics that the detector believes
  link_failure=0        the chance that a link is down in a frame
  reactive=false        whether steering reacts to the noisy state
  signal_rank=0, signal_power=10
                        an unknown smooth signal in each frame
  dynamics=thesis       or metropolis
  route=auto            or full, which always simulates and whitens whole trajectories
  assume.attack, assume.constraint, assume.max_nodes, ...
                        what the detectors assume, if not the truth
  detectors             also colored, whitened, min_energy, smooth (lambdas=[1,2,4], ridge=0)

Sweeps (docs/sweeps.md)
  +experiment=thesis    or scaling, colored, heavy_tails, observed, wrong_phi, wrong_model,
                        failing_links, reactive, stealthy, smooth, degree_limited
  hydra/launcher=slurm  one job for each point
  --cfg job             print the config and run nothing

The run
  trials=10000          for the null and for each ONR
  trials_for.NAME=N     fewer trials for a slow detector
  precision=null        stop once P_d's interval is narrower than this
  seed=0                draws the instance and the noise
  device=auto           or cpu, gpu
  batch=null            blocks of trials that a device works on at once
  out=outputs           one folder for all points of a sweep
"""
_TITLE = (
    "{attack} {constraint} attack on {attacked} of {nodes:,} nodes ({graph}), {frames} frames, "
    "seed {seed}"
)


def main(arguments: list[str]) -> None:
    from mcbench.cli.sweep import sweep

    keys = {argument.partition("=")[0].lstrip("+") for argument in arguments}
    if "graph.path" in keys and "graph" not in keys:
        arguments = ["graph=file", *arguments]
    if "onr" in keys and "snr" not in keys:  # else an experiment's snr would replace it
        arguments = ["snr=null", *arguments]
    paths = {"graph.path", "noise.covariance"}
    for config in sweep("run", arguments, run_point, paths, check=_settings):
        if config["out"] is not None:
            log.info("Results are in %s.", config["out"])  # a message is shown once


def run_point(config: dict[str, Any]) -> None:
    from mcbench.cli import terminal
    from mcbench.studies.detection import run

    settings = _settings(config)
    with terminal.progress_bar() as progress:
        result = run.run_point(settings, progress)
    _print(result, settings.axis)


def _settings(config: dict[str, Any]) -> Settings:
    from mcbench.studies.detection.settings import Settings

    return Settings(**keywords(config))


def keywords(config: dict[str, Any]) -> dict[str, Any]:
    """Hydra's groups as the flat arguments of `mcbench.run`."""
    flat = dict(config)
    for group in ("graph", "attack", "constraint", "noise"):
        values = dict(flat[group])
        if "path" in values and not values["path"]:
            raise InputError("graph=file needs the file: add graph.path=FILE.")
        if "path" in values and not Path(values["path"]).expanduser().is_file():
            raise InputError(f"There is no file {values['path']}; check graph.path.")
        flat[group] = Path(values.pop("path")) if "path" in values else values.pop("name")
        flat |= values
    return flat


def _print(result: pd.DataFrame, axis: str) -> None:
    from mcbench.cli.terminal import number, print_table
    from mcbench.solvers.sets import FLAGS

    rows = [dict(zip(result, row, strict=True)) for row in result.to_numpy()]
    for row in rows:
        known = not math.isnan(row["pd"])
        row["interval"] = "{pd:.3f} ({pd_low:.3f}–{pd_high:.3f})".format_map(row) if known else "–"
    columns = {
        "detector": ("detector", "s"),
        axis.upper(): (axis, "g"),
        "P_fa": ("pfa", "g"),
        "P_d (95%)": ("interval", "s"),
        "AUC": ("auc", ".3f"),
        **{name: (name, ".2f") for name in ("error", "precision", "recall")},
        "trials": ("trials", ","),
        "trials/s": ("rate", ",.0f"),
    }
    if any(row["detector"] in ("relaxed", "reference") for row in rows):
        columns |= {"speed-up": ("speedup", ",.0f"), "optimal": ("optimal", ".1%")}
    columns |= {"P_fa if assumed": ("pfa_assumed", ".3g"), "ONR spent": ("onr_spent", ".3g")}
    columns |= {flag: (flag, ",") for flag in FLAGS if any(row[flag] for row in rows)}
    shown = {heading: column for heading, column in columns.items() if column[0] in rows[0]}
    print_table(
        _TITLE.format_map(rows[0]),
        list(shown),
        ([number(row[name], spec) for name, spec in shown.values()] for row in rows),
    )
