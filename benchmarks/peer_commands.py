"""Parts of the speed table that start `mcbench` as a user does, in a process of its own."""

import shlex
import tempfile
from pathlib import Path

import novelty
import numpy as np
import pandas as pd
from common import cost_of_command
from peer_table import OURS, Row

THESIS = "run -m +experiment=thesis 'detectors=[exact,lasso]'"
DETECT = "detect demo/readings.csv --graph demo/graph.csv --history demo/history.csv"


def _cold_and_repeated(commands, prepare=lambda folder: None):
    """Each command twice, in a folder for each time, so that nothing is resumed."""
    with tempfile.TemporaryDirectory() as top:
        folders = [Path(top, name) for name in ("cold", "repeated")]
        for folder in folders:
            folder.mkdir()
            prepare(folder)
        for index, arguments in enumerate(commands):
            cache = Path(top, f"cache-{index}")
            words = shlex.split(arguments)
            cold, repeated = (cost_of_command(words, folder, cache).seconds for folder in folders)
            yield Row(f"`mcbench {arguments}`", OURS, repeated, "s", cold)


def runs(options):
    """Whole commands: with no compiled kernels (cold), then with them but no stored results."""
    yield from _cold_and_repeated(["--help", "run", f"{THESIS} out=thesis", "report thesis"])


SIZES = "graph.nodes=60,100,200,300,400,700,1000,2000"
SIXTEEN = ",".join(f"{0.25 * step:g}" for step in range(1, 17))
SWEEPS = [
    'run -m graph.nodes=50,500,5000 attack=constant,varying,moving "snr=[0.5,1,2]" out=A',
    f'run -m {SIZES} attack=varying "snr=[0.5,1,2]" out=B',
    'run graph.nodes=60 attack=varying "snr=[0.5,1,2]" out=one',
    f'run -m graph.nodes=50,100,200,500,1000 attack=varying trials=200000 "snr=[{SIXTEEN}]" out=C',
    "report C",
]
OWN_DETECTOR = """
import jax.numpy as jnp

def peak(z):
    return jnp.abs(z.sum(axis=1)).max(axis=1)
"""


def sweeps(options):
    """Sweeps over size and strength, likewise. mine.py has a detector in `jax.numpy`."""
    own = "run graph.nodes=500 detectors=mine.py:peak trials=200000"
    strengths = ",".join(f"{0.25 * step:g}" for step in range(1, 25))
    arguments = [*SWEEPS, f"{own} snr=1 out=own", f'{own} "snr=[{strengths}]" out=many']
    yield from _cold_and_repeated(
        arguments, lambda folder: (folder / "mine.py").write_text(OWN_DETECTOR)
    )


def commands(options):
    """The other commands, likewise. plant.csv has 1,000 rows of 29 signals."""

    def write_plant(folder):
        normal, other = novelty.sample(800)
        rows = pd.DataFrame(np.vstack([normal, other[:200] + 1])).add_prefix("signal_")
        rows.assign(flag=1 * (rows.index >= 800)).to_csv(folder / "plant.csv", index=False)

    plant = "novelty plant.csv --label flag --normal 0"
    yield from _cold_and_repeated(["simulate out=demo", DETECT, "byzantine", plant], write_plant)


def memory(options):
    """Peak memory of `mcbench run attack=varying 'detectors=[exact,energy]' snr=1`."""
    for nodes, trials in (
        (50, 10**4),
        (50, 10**7),
        (10**5, 10**3),
        (10**5, 10**4),
        (10**5, 10**5),
        (10**6, 10**3),
    ):
        arguments = f"run attack=varying detectors=[exact,energy] snr=1 graph.{nodes=} {trials=}"
        with tempfile.TemporaryDirectory() as folder:
            cost = cost_of_command(arguments.split(), folder, folder)
        problem = f"{nodes:,} nodes, {trials:,} trials"
        yield Row(problem, OURS, cost.peak_bytes / 2**20, "MB", cost.seconds)
