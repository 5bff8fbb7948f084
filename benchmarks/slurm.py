"""Sweeps through a real Slurm: one node, with no GPU and no accounting, on 127.0.0.1.

Run it as root on Debian, after `apt-get install slurmctld slurmd slurm-client munge iproute2`. The
daemons live in a temporary folder and in a network of their own, and end with the script.

requeue   a user's own detector, in jobs that run out of time, against a plain run
delay     a sweep of `mcbench delay`, against a plain run
refused   a sweep that asks for a GPU
large     more points than an array may have jobs, cancelled while they wait
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

import common
from sweeps import verdict

CONFIG = """\
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=32768
PartitionName=main Nodes=localhost Default=YES State=UP
PartitionName=closed Nodes=localhost State=DOWN
"""
# In a job it dawdles, so that the job runs out of time without keeping a core busy.
DETECTOR = """\
import os
import time

import numpy as np


def loudest(z, power=2):
    z = np.asarray(z)
    if "SLURM_JOB_ID" in os.environ:
        time.sleep(len(z) / 2000)
    return (np.abs(z) ** power).sum(axis=1).max(axis=1)
"""
MCBENCH = [sys.executable, "-m", "mcbench", "run", "-m"]
SLURM = ["hydra/launcher=slurm"]
INSIDE = "MCBENCH_OWN_NETWORK"


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {seconds} s.")
        time.sleep(1)


@contextmanager
def daemon(*command):
    with Path(f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def cluster(folder):
    folder.chmod(0o755)  # munged insists
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")  # or else Slurm's commands ask DNS
    for command in (
        "hostname localhost",
        "ip link set lo up",
        "ip address add 127.0.0.2/8 dev lo",  # with 127.0.0.1 alone, glibc resolves no name
        f"mungekey --keyfile={folder}/munge.key",
    ):
        subprocess.run(command.split(), check=True)
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    options = [f"--{option}={folder}/munge.{ending}" for option, ending in files.items()]
    with ExitStack() as running:
        running.enter_context(daemon("munged", "--foreground", *options))
        wait_for((folder / "munge.socket").exists, 30)
        running.enter_context(daemon("slurmctld", "-D"))
        running.enter_context(daemon("slurmd", "-D"))
        wait_for(lambda: output("sinfo", "-h", "-p", "main", "-o", "%T") == "idle", 60)
        try:
            yield
        finally:
            output("scancel", "--name=mcbench")
            wait_for(lambda: not output("squeue", "-h"))


def requeue():
    Path("mine.py").write_text(DETECTOR)
    sweep = [*MCBENCH, "detectors=[exact,mine.py:loudest]", "params.power=2,4", "onr=0.2"]
    sweep += ["trials=120000", "device=cpu"]
    subprocess.run([*sweep, "out=plain"], check=True, capture_output=True)
    limits = ["hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=30"]
    done = subprocess.run([*sweep, *SLURM, *limits, "out=slurm"], capture_output=True, text=True)
    logs = "".join(path.read_text() for path in Path("slurm").rglob("*_log.out"))
    print(done.stderr)
    common.print_header("exit status", "times requeued", "counts")
    common.print_row(done.returncode, logs.count("Requeued job"), verdict("plain", "slurm"))


def delay():
    sweep = [sys.executable, "-m", "mcbench", "delay", "-m", "graph.nodes=10,20", "arl=100"]
    sweep += ["detectors=max", "device=cpu"]
    for way in ["out=plain-delay"], [*SLURM, "out=slurm-delay"]:
        subprocess.run([*sweep, *way], check=True, capture_output=True)
    print("Counts of delay:", verdict("plain-delay", "slurm-delay"))


def refused():
    print("Exit status", subprocess.run([*MCBENCH, "seed=0,1", *SLURM]).returncode)


def large():
    sweep = [*MCBENCH, "seed=range(2500)", "device=cpu", *SLURM, "hydra.launcher.partition=closed"]
    with subprocess.Popen(sweep) as process:
        wait_for(lambda: output("squeue", "-h") or process.poll() is not None, 900)
        jobs = len(output("squeue", "-h", "--array").splitlines())
        output("scancel", "--name=mcbench")
    common.print_header("points", "jobs taken", "exit status once cancelled")
    common.print_row(2500, jobs, process.returncode)


def main():
    parts = {part.__name__: part for part in (requeue, delay, refused, large)}
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    if INSIDE not in os.environ:
        again = ["unshare", "--net", "--uts", sys.executable, *sys.argv]
        os.execvpe("unshare", again, os.environ | {INSIDE: "1"})
    with tempfile.TemporaryDirectory() as folder, chdir(folder), cluster(Path(folder)):
        print(output("sinfo", "--version"))
        for name in options.only:
            parts[name]()


if __name__ == "__main__":
    main()
