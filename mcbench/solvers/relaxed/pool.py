"""Run cvxpy in a pool of spawned processes, which outlives a dead or stuck worker."""

import logging
from collections.abc import Callable
from concurrent.futures import BrokenExecutor

import numpy as np

from mcbench.engine.waiting import first_done

log = logging.getLogger(__name__)

STUCK_SECONDS = 900.0  # with no task finished
# Workers keep off the GPU, and to one core each.
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"} | dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1"
)

Solve = Callable[[np.ndarray], np.ndarray]


def solve_each(solve: Solve, problems: np.ndarray, workers: int) -> list[np.ndarray | None]:
    """Solve each row in the pool. A row gets None if its solve fails, or twice loses its worker."""
    answers: dict[int, np.ndarray | None] = {}
    chunks = np.array_split(np.arange(len(problems)), min(len(problems), 4 * workers))
    _attempt(solve, problems, chunks, workers, answers)
    if lost := [index for index in range(len(problems)) if index not in answers]:
        log.warning(
            "A solver process died or hung; its pool's %d problems are tried again.", len(lost)
        )
        for index in lost:  # singly, so that a fatal problem takes no other with it
            _attempt(solve, problems, [np.array([index])], workers, answers)
    return [answers.get(index) for index in range(len(problems))]


def _attempt(solve: Solve, problems: np.ndarray, chunks: list, workers: int, answers: dict) -> None:
    """Solve chunks of the problems into `answers`, until all are done or a worker dies or hangs."""
    # Unlike multiprocessing, loky does not run the caller's script again in each worker.
    from loky import get_reusable_executor

    pool = get_reusable_executor(workers, timeout=60, env=_ENVIRONMENT)
    running = {}
    try:
        for chunk in chunks:
            running[pool.submit(_solve_chunk, solve, problems[chunk])] = chunk.tolist()
        while done := first_done(running, STUCK_SECONDS):
            for future in done:
                for index, answer in zip(running.pop(future), future.result(), strict=True):
                    if isinstance(answer, str):
                        log.warning("A solve failed: %s", answer)
                    answers[index] = None if isinstance(answer, str) else answer
    except BrokenExecutor:
        pass
    finally:
        if running:
            pool.shutdown(kill_workers=True)


def _solve_chunk(solve: Solve, problems: np.ndarray) -> list[np.ndarray | str]:
    """Solve problems in a worker. A failed one gives the text of its error."""

    def answer(problem: np.ndarray) -> np.ndarray | str:
        """Return one problem's solution, or the text of the error that solving it raised."""
        try:
            return solve(problem.astype(float))
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    return [answer(problem) for problem in problems]
