"""Follows Slurm jobs on a cluster without accounting.

submitit asks `sacct` how its jobs are. Where that fails, it warns each time, and waits for ever for
a job that was cancelled or killed. `squeue` answers on every cluster.
"""

import getpass
import math
import subprocess
import time
from contextlib import suppress

from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

SECONDS_BETWEEN_QUESTIONS = 30


def watch_without_accounting() -> None:
    """Make submitit follow its jobs through `squeue` if `sacct` does not answer."""
    if _output_of("sacct", "--noheader", "--starttime=now") is None:
        SlurmJob.watcher = _QueueWatcher()


class _QueueWatcher(SlurmInfoWatcher):
    """This watcher takes a job as ended once it has left Slurm's queue."""

    def __init__(self) -> None:
        """Start with no job known to be in the queue."""
        super().__init__()
        self.queued: set[str] = set()
        self.asked_at = -math.inf

    def register_job(self, job_id: str) -> None:
        """Count a job that was just submitted as queued."""
        self.queued.add(job_id)

    def get_info(self, job_id: str, mode: str = "standard") -> dict[str, str]:
        """Return a job's state, RUNNING or ENDED. Slurm is asked only now and then."""
        if time.monotonic() - self.asked_at > SECONDS_BETWEEN_QUESTIONS:
            self.asked_at, user = time.monotonic(), getpass.getuser()
            ids = _output_of(
                "squeue", f"--user={user}", "--all", "--array", "--noheader", "--format=%i"
            )
            if ids is not None:
                self.queued = set(ids.split())
        return {"State": "RUNNING" if job_id in self.queued else "ENDED"}


def _output_of(*command: str) -> str | None:
    """Run a command and return its output, or None if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=60)
    return None
