"""Fits one-class SVMs with an RBF kernel, for a whole grid of γ at once."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from mcbench.engine.devices import Hardware, cores
from mcbench.engine.threads import in_threads
from mcbench.errors import InputError, public, require_between
from mcbench.monitoring.one_class import smo
from mcbench.monitoring.one_class.settings import MAX_ROWS, MIN_NU, as_numbers, checked_gammas
from mcbench.ops.arrays import padded

log = logging.getLogger(__name__)

# Numbers in one array: to stay in a core's cache, or to fill a GPU.
_LANE_NUMBERS = {"cpu": 2**14, "gpu": 2**21}
_SUM_NUMBERS = {"cpu": 2**17, "gpu": 2**28}
_TEST_NUMBERS = {"cpu": 2**21, "gpu": 2**26}
_MAX_STEPS = 2_000_000


@public
def one_class_sweep(
    train: ArrayLike,
    test: ArrayLike,
    gammas: ArrayLike,
    nu: float = 0.05,
    tol: float = 1e-3,
    device: str = "auto",
) -> np.ndarray:
    """Fit a one-class SVM with an RBF kernel for each γ, and score the test rows with each.

    Args:
        train: The normal rows, as [rows, columns]; at most 30,000. The columns are used as they
            are, so scale them first.
        test: Any number of rows to score, with the same columns.
        gammas: The values of γ in the kernel exp(−γ ‖x − y‖²); at most 10,000.
        nu: About the share of the training rows that lie outside the boundary.
        tol: The gap in optimality at which the solver stops.
        device: "auto", "cpu" or "gpu".

    Returns:
        The decision values as [gammas, test rows], which are negative for a novel row. Row g is
        scikit-learn's `OneClassSVM(gamma=gammas[g], nu=nu, tol=tol).fit(train)
        .decision_function(test)`.

    Example:
        >>> train = np.random.default_rng(0).normal(size=(100, 2))
        >>> values = one_class_sweep(train, [[0, 0], [6, 6], [0, -9]], gammas=[0.05, 0.1])
        >>> (values < 0).tolist()
        [[False, True, True], [False, True, True]]
    """
    train, test = _matrix("train", train), _matrix("test", test)
    if train.shape[1] != test.shape[1]:
        raise InputError(
            f"train has {train.shape[1]} columns and test has {test.shape[1]}; give both the same."
        )
    return fit_sweep(train, gammas, nu, tol, device).decision_function(test, device)


@dataclass(frozen=True, eq=False)
class SvmGrid:
    """This holds fitted one-class SVMs, one for each γ, which share their training rows."""

    train: Float[np.ndarray, "rows columns"]
    gammas: Float[np.ndarray, " gammas"]
    alpha: Float[np.ndarray, "gammas rows"]
    offset: Float[np.ndarray, " gammas"]  # ρ
    accuracy: Float[np.ndarray, " gammas"]  # a decision value nearer 0 lies on the boundary

    def only(self, index: int) -> "SvmGrid":
        """Return the model at this index of the grid, with its support vectors alone."""
        kept, support = [index], self.alpha[index] > 0
        alpha = self.alpha[kept][:, support]
        return SvmGrid(
            self.train[support], self.gammas[kept], alpha, self.offset[kept], self.accuracy[kept]
        )

    def decision_function(
        self, test: Float[np.ndarray, "test_rows columns"], device: str = "auto"
    ) -> Float[np.ndarray, "gammas test_rows"]:
        """Return each model's decision value for each test row: negative for a novel row."""
        plan = _Plan(self.train, len(self.gammas), device)
        height = _padded_length(min(len(test), _TEST_NUMBERS[plan.platform] // plan.length))
        sums = np.empty((len(self.gammas), len(test)))

        def score(distances: jax.Array, rows: slice, lanes: np.ndarray) -> None:
            """Fill in the kernel sums of these rows, for one batch of γ."""
            batch = plan.batch(self.gammas[lanes], self.alpha[lanes])
            padded_sums = np.asarray(plan.kernel(smo.kernel_sums)(distances, *batch))
            sums[lanes, rows] = padded_sums[: len(lanes), : len(test[rows])]

        for first in range(0, len(test), height):
            rows = slice(first, first + height)
            distances = plan.distances(test[rows], height)
            plan.each_batch(partial(score, distances, rows), np.arange(len(self.gammas)))
        sums -= self.offset[:, None]
        return sums


def fit_sweep(
    train: np.ndarray, gammas: ArrayLike, nu: float, tol: float, device: str = "auto"
) -> SvmGrid:
    """Fit an SVM for each γ to the training rows.

    A coarse grid is solved from cold, and then ever finer ones from the solutions on either side.
    """
    nu, tol = require_between("nu", nu, MIN_NU, 1), require_between("tol", tol, 0, np.inf)
    grid, places = np.unique(checked_gammas(gammas), return_inverse=True)
    _require_rows(train)
    rows, plan = len(train), _Plan(train, len(grid), device)
    distances, real = plan.distances(train, plan.length), np.arange(plan.length) < rows
    alpha = np.empty((len(grid), rows), np.float32)
    offset, accuracy = np.empty((2, len(grid)))
    limits = np.float32(tol), np.int32(_MAX_STEPS // smo.ROUND)
    kernel = plan.kernel(smo.solve, unroll=plan.platform == "gpu")

    def solve(solved: np.ndarray, lanes: np.ndarray) -> None:
        """Solve the γ at the indices `lanes`, starting from the solutions at `solved`."""
        if len(solved):
            start = _interpolated(alpha, np.log(grid), solved, lanes)
        else:
            start = np.tile(_outermost(train, nu), (len(lanes), 1))
        outputs = kernel(distances, real, *plan.batch(grid[lanes], start), *limits)
        *solution, rounds = jax.device_get(outputs)
        weights, offset[lanes], accuracy[lanes] = (part[: len(lanes)] for part in solution)
        alpha[lanes] = weights[:, :rows]
        if rounds == limits[1]:
            log.warning("The solver stopped at %.2g, short of tol=%g.", accuracy[lanes].max(), tol)

    order, done = _coarse_to_fine(grid), 0
    while done < len(grid):
        wave = max(done, plan.lanes * (2 if plan.platform == "cpu" else 1))
        plan.each_batch(partial(solve, np.sort(order[:done])), np.sort(order[done : done + wave]))
        done += wave
    return SvmGrid(train, grid[places], alpha[places], offset[places], accuracy[places])


class _Plan:
    """A plan pads a problem to fixed shapes and runs it on the device, a batch of γ at a time.

    The shapes do not depend on the number of cores.
    """

    def __init__(self, train: np.ndarray, gammas: int, device: str) -> None:
        """Centre and pad the training rows, and choose how many γ make a batch on the device."""
        self.hardware = Hardware.choose(device)
        self.platform = self.hardware.platform
        self.length = _padded_length(len(train))
        self.lanes = min(max(_LANE_NUMBERS[self.platform] // self.length, 4), gammas)
        self.centre = np.median(train, axis=0)
        self.train = padded(train - self.centre, self.length, 0)

    def distances(self, rows: np.ndarray, height: int) -> jax.Array:
        """Return the squared distances from `rows`, padded to `height`, to the training rows."""
        with jax.enable_x64(True):
            pair = padded(rows - self.centre, height, 0), self.train
            pair = jax.device_put(pair, self.hardware.devices[0])
            return _jitted(smo.squared_distances, self.hardware)(*pair)

    def kernel(self, function: Callable[..., Any], **fixed: int) -> Callable[..., Any]:
        """Return a function of `smo`, compiled in float32 with a block size for these shapes."""
        rows = max(_SUM_NUMBERS[self.platform] // (self.lanes * self.length), 1)
        jitted = _jitted(function, self.hardware, block=rows, **fixed)
        return jax.enable_x64(False)(jitted)

    def batch(self, gammas: np.ndarray, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pad γ and α to a full batch: the lanes by repeating the last, and the rows with α = 0."""
        lanes = np.minimum(np.arange(self.lanes), len(gammas) - 1)
        filled = np.zeros((self.lanes, self.length), np.float32)
        filled[:, : alpha.shape[1]] = alpha[lanes]
        return gammas[lanes].astype(np.float32), filled

    def each_batch(self, work: Callable[[np.ndarray], None], lanes: np.ndarray) -> None:
        """Call `work` on each batch of the indices `lanes`, in threads if the device is a CPU."""

        def take(firsts: Iterator[int]) -> None:
            """Call `work` on the batches that start at these places of `lanes`."""
            for first in firsts:
                work(lanes[first : first + self.lanes])

        in_threads(take, range(0, len(lanes), self.lanes), cores() if self.platform == "cpu" else 1)


@cache
def _jitted(function: Callable[..., Any], hardware: Hardware, **fixed: int) -> Callable[..., Any]:
    """Return the function compiled for this hardware, with the `fixed` keywords as constants."""
    return jax.jit(partial(function, **fixed), compiler_options=hardware.compiler_options)


def _padded_length(rows: int) -> int:
    """Round a number of rows up by at most an eighth, so that like problems share their kernels."""
    step = max(1 << max(rows.bit_length() - 4, 0), 16)
    return max(-(-rows // step), 1) * step


def _coarse_to_fine(grid: np.ndarray) -> np.ndarray:
    """Return the order in which to solve the γ of an ascending grid: from coarse to fine.

    However many have been solved, they are spread evenly in log γ.
    """
    logs = np.log(grid / grid[0])
    cells = (logs / max(logs[-1], 1e-300) * 2**30).astype(np.int64)
    # The highest bit in which a value differs from the one before is the coarsest cell it opens.
    coarseness = np.frexp(np.append(2**31, cells[1:] ^ cells[:-1]))[1]
    return np.argsort(-coarseness, kind="stable")


def _outermost(train: np.ndarray, nu: float) -> np.ndarray:
    """Return the SVM's first weights α, which all lie on the rows farthest from the centre.

    That is a good start, since it is near the optimum at small γ.
    """
    ranks = np.argsort(np.argsort(-((train - train.mean(0)) ** 2).sum(1), kind="stable"))
    return np.clip(nu * len(train) - ranks, 0, 1)


def _interpolated(
    alpha: np.ndarray, logs: np.ndarray, solved: np.ndarray, lanes: np.ndarray
) -> np.ndarray:
    """Return an α to start each of `lanes` from, between those of the nearest `solved` γ.

    `logs` is the grid's log γ. A mean of feasible solutions is feasible.
    """
    above = np.searchsorted(solved, lanes).clip(1, len(solved) - 1)
    low, high = solved[above - 1], solved[above]
    share = (logs[lanes] - logs[low]) / np.maximum(logs[high] - logs[low], 1e-300)
    return alpha[low] + share.clip(0, 1)[:, None].astype(np.float32) * (alpha[high] - alpha[low])


def _require_rows(train: np.ndarray) -> None:
    """Refuse training rows that are too few, too many or all the same."""
    if not 2 <= len(train) <= MAX_ROWS:
        raise InputError(
            f"There are {len(train):,} training rows; give 2 to {MAX_ROWS:,}. "
            "To thin a long record, take every k-th row."
        )
    if (train == train[0]).all():
        raise InputError(
            f"All {len(train):,} training rows are the same, so there is no boundary to learn. "
            "Give rows that vary."
        )


def _matrix(name: str, values: ArrayLike) -> np.ndarray:
    """Return the argument `name` as a [rows, columns] array of finite floats, or refuse it."""
    matrix = as_numbers(name, values)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"{name} has the shape {matrix.shape}; give an array of [rows, columns].")
    if (wrong := ~(np.abs(matrix) < 1e100)).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{name}[{row}, {column}] is {matrix[row, column]}. Give finite numbers, or use "
            "mcbench.NoveltyDetector, which scales the columns and takes NaN and Inf."
        )
    return matrix
