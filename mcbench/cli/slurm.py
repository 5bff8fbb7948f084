"""Follow jobs on a cluster without accounting.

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
    if _answer("sacct", "--noheader", "--starttime=now") is None:
        SlurmJob.watcher = _QueueWatcher()


class _QueueWatcher(SlurmInfoWatcher):
    """A job has ended once it has left the queue."""

    def __init__(self) -> None:
        super().__init__()
        self.queued: set[str] = set()
        self.asked_at = -math.inf

    def register_job(self, job_id: str) -> None:
        self.queued.add(job_id)

    def get_info(self, job_id: str, mode: str = "standard") -> dict[str, str]:
        if time.monotonic() - self.asked_at > SECONDS_BETWEEN_QUESTIONS:
            self.asked_at, user = time.monotonic(), getpass.getuser()
            ids = _answer(
                "squeue", f"--user={user}", "--all", "--array", "--noheader", "--format=%i"
            )
            if ids is not None:
                self.queued = set(ids.split())
        return {"State": "RUNNING" if job_id in self.queued else "ENDED"}


def _answer(*command: str) -> str | None:
    """None if the command fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=60)
    return None
