"""A user's matrix H is a measurement, with a row for each meter and a column for each node."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcbench.errors import InputError
from mcbench.simulation.measurements.measurement import Measurement

if TYPE_CHECKING:
    from scipy import sparse

    from mcbench.graphs.graph import Graph
    from mcbench.own.function import Offers
    from mcbench.simulation.colour import Colour
    from mcbench.simulation.measurements.meters import Meters
    from mcbench.simulation.noises.noise import Noise
    from mcbench.simulation.plant import Plant


@dataclass(frozen=True, kw_only=True, eq=False)
class GivenMatrix(Measurement):
    """The meters read z = Ho + n, for a matrix that the user gives."""

    detectors = ("glrt", "energy", "clairvoyant")

    source: Any  # a file, an array, a sparse matrix or a data frame

    def meters(self, plant: Plant, noise: Noise, offers: Offers) -> Meters:
        from mcbench.simulation.measurements.linear import LinearMeters

        matrix, names = self._read(plant.graph)
        parts = matrix.shape, matrix.indptr, matrix.indices, matrix.data
        content = b"".join(np.asarray(part, float).tobytes() for part in parts)
        digest = hashlib.sha256(content).hexdigest()
        # An array has no name, and two of them must not share a label in the results.
        label = Path(self.source).name if self._is_file else f"H {digest[:8]}"
        identity = {"measurement": label, "measurement_hash": digest[:16]}
        colour = _colour_of_meters(noise, matrix.shape[0], names, plant.frames)
        return LinearMeters(matrix, noise, colour, identity, plant.device)

    @property
    def _is_file(self) -> bool:
        """Tell whether the matrix was given as a path."""
        return isinstance(self.source, str | PathLike)

    def _read(self, graph: Graph) -> tuple[sparse.csr_array, list[str] | None]:
        """Return H with its columns in the order of the nodes, and the meters' names or None."""
        from scipy import sparse

        from mcbench.files.matrices import read_labelled_matrix
        from mcbench.files.names import require_names
        from mcbench.files.node_matrices import doubt_of_order

        labelled = read_labelled_matrix("H", self.source, columns=graph.names or ())
        what = f"H in {self.source}" if self._is_file else "H"
        matrix, names = sparse.csr_array(labelled.values), labelled.column_names
        if matrix.shape[1] != graph.nodes:
            raise InputError(
                f"{what} is {matrix.shape[0]} × {matrix.shape[1]}, but the graph has {graph.nodes} "
                "nodes; give a row for each meter and a column for each node, and the graph that "
                "those nodes belong to."
            )
        if names is None and (doubt := doubt_of_order(graph)):
            raise InputError(
                f"{what} has no names for its columns, and {doubt}. Give H as a table or a data "
                "frame with the nodes' numbers as its header, or give the graph as an adjacency "
                "matrix in the order of H's columns."
            )
        if names is not None and graph.names is not None:
            matrix = matrix[:, require_names(graph.names, names, f"{what} has no column")]
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix, next(iter(labelled.row_labels.values()), None)


def _colour_of_meters(noise: Noise, meters: int, names: list[str] | None, frames: int) -> Colour:
    """Return the covariance of the noise over meters, which no graph links to each other."""
    from mcbench.graphs.graph import Graph

    try:
        colour = noise.colour(Graph.from_pairs(meters, [], names), frames)
    except InputError as error:
        raise InputError(f"{error} With H, the noise's nodes are the {meters:,} meters.") from None
    if colour.graph_correlation:
        raise InputError(
            "With H the noise is on the meters, which the graph does not link, so "
            "graph_correlation has no meaning. Give noise.covariance over the meters, or "
            "noise.time_correlation."
        )
    return colour
