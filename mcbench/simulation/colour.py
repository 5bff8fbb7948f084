"""A colour is the covariance of Gaussian noise over nodes and frames, at a mean variance of one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from scipy import sparse

from mcbench.engine.random import Trials
from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.graphs.products import Dense, Product, product
from mcbench.ops.arrays import Operand, Scalar, floats, pytree
from mcbench.simulation import streams

MAX_COVARIANCE_NODES = 20_000  # 3.2 GB
_DENSE_NODES = 256
_PROBES = 64


@pytree
class _Mixed:
    """This draws coloured noise, by mixing white noise over the nodes and over the frames."""

    over_nodes: Any  # has `@`
    over_frames: Float[Operand, "frames frames"]

    def __call__(self, trials: Trials, places: Array) -> Array:
        """Draw coloured noise for these places and trials."""
        return mix_frames(
            self.over_frames, self.over_nodes @ trials.normal(streams.PROCESS, places)
        )


def mix_frames(matrix: Float[Operand, "frames frames"], z: Array) -> Array:
    """Multiply [nodes, frames, trials] values by a matrix along the frames."""
    return jnp.einsum("st,ntb->nsb", matrix, z)


@dataclass(frozen=True)
class Colour:
    """A colour is a covariance over the nodes times one over the frames.

    Each covariance C is held by its whitener D, with C⁻¹ = DᵀD.
    """

    graph: Graph
    frames: int
    graph_correlation: float = 0.0
    time_correlation: float = 0.0
    covariance: np.ndarray | None = None  # over the nodes, in place of the graph's correlation

    @property
    def is_white(self) -> bool:
        """Return whether no two readings are correlated."""
        return self.covariance is None and not self.graph_correlation and not self.time_correlation

    @cached_property
    def frame_whitener(self) -> np.ndarray:
        """Return the whitener over the frames, which is that of a stationary AR(1) process."""
        a = self.time_correlation
        whitener = (np.eye(self.frames) - a * np.eye(self.frames, k=-1)) / np.sqrt(1 - a * a)
        whitener[0, 0] = 1
        return whitener

    @cached_property
    def node_whitener(self) -> sparse.csr_array:
        """Return the whitener over the nodes, which is symmetric.

        On the graph, each node's noise is its own plus a share of its neighbours'.
        """
        if self.covariance is not None:
            values, vectors = np.linalg.eigh(self.covariance)
            return sparse.csr_array(vectors * np.sqrt(values.mean() / values) @ vectors.T)
        return (sparse.eye_array(self.graph.nodes) - self._mixing).tocsr() * self._spread

    def sampler(self) -> _Mixed:
        """Return the pytree that draws noise of this colour."""
        over_frames = floats(np.linalg.inv(self.frame_whitener))
        if self.covariance is not None or self.graph.nodes <= _DENSE_NODES:
            return _Mixed(Dense(floats(np.linalg.inv(self.node_whitener.toarray()))), over_frames)
        settle = _Settle(product(self._mixing), floats(self._steps), floats(1 / self._spread))
        return _Mixed(settle, over_frames)

    @cached_property
    def _mixing(self) -> sparse.csr_array:
        """Return the matrix of the shares that each node takes of its neighbours' noise."""
        scale = sparse.diags_array(np.maximum(self.graph.degrees, 1) ** -0.5)
        return self.graph_correlation * (scale @ self.graph.adjacency @ scale).tocsr()

    @cached_property
    def _steps(self) -> np.ndarray:
        """Return the weights of Chebyshev's steps that solve n = white + mixing · n to 10⁻⁵."""
        a, steps = self.graph_correlation, [1.0]
        rate = max(a / (1 + np.sqrt(1 - a * a)), 1e-9)
        for index in range(int(np.ceil(np.log(5e-6) / np.log(rate)))):
            steps.append(1 / (1 - a * a * steps[-1] / (4 if index else 2)))
        return np.array(steps)

    @cached_property
    def _spread(self) -> float:
        """Return the deviation of the mixed noise before it is scaled to one.

        It is exact on a small graph, and otherwise comes from random probes.
        """
        nodes = self.graph.nodes
        if nodes <= 2 * _PROBES:
            probes = np.eye(nodes) * nodes**0.5
        else:
            probes = np.random.default_rng(0).choice(
                [-1.0, 1.0], (nodes, min(_PROBES, 10**7 // nodes))
            )
        now = before = 0 * probes
        for weight in self._steps:
            now, before = _chebyshev(self._mixing, probes, now, before, weight), now
        return float(np.sqrt(np.mean(now**2)))


def _chebyshev(mixing: Any, white: Any, now: Any, before: Any, weight: Any) -> Any:
    """Take one step of Chebyshev's iteration for n = white + mixing · n."""
    return weight * (mixing @ now + white - before) + before


@pytree
class _Settle:
    """This mixes white noise over a large graph by iteration, in place of a dense inverse."""

    mixing: Product
    steps: Float[Operand, " steps"]
    scale: Scalar

    def __matmul__(self, white: Array) -> Array:
        """Turn white noise into noise that is correlated over the graph, with a variance of one."""

        def step(pair: tuple[Array, Array], weight: Operand) -> tuple[tuple[Array, Array], None]:
            """Take one step of Chebyshev's iteration, from the last two iterates."""
            return (_chebyshev(self.mixing, white, *pair, weight), pair[0]), None

        return lax.scan(step, (white, jnp.zeros_like(white)), self.steps[1:])[0][0] * self.scale


def read_covariance(path: Any, graph: Graph) -> np.ndarray:
    """Read a covariance in the order of the graph's nodes, and refuse a matrix that is none."""
    from mcbench.files.node_matrices import matrix_over_nodes

    if graph.nodes > MAX_COVARIANCE_NODES:
        raise InputError(
            f"A covariance is held as a dense matrix, for up to {MAX_COVARIANCE_NODES:,} nodes; "
            f"for {graph.nodes:,}, give graph_correlation in its place."
        )
    matrix = matrix_over_nodes("The covariance", path, graph).toarray()
    if not np.allclose(matrix, matrix.T, rtol=1e-4, atol=1e-6 * np.abs(matrix).max()):
        raise InputError(f"The covariance in {path} is not symmetric; give the whole matrix.")
    matrix = (matrix + matrix.T) / 2
    lowest, highest = np.linalg.eigvalsh(matrix)[[0, -1]]
    if lowest <= 1e-6 * highest:
        raise InputError(
            f"The covariance in {path} is not positive definite: its eigenvalues run from "
            f"{lowest:.3g} to {highest:.3g}. Add to its diagonal until the lowest is over 10⁻⁶ of "
            "the highest."
        )
    return matrix
