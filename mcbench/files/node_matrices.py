"""Reads a user's matrix with a row and a column for each node, such as Φ or a covariance."""

from os import PathLike

from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.matrices import MatrixSource, read_labelled_matrix
from mcbench.files.names import require_names
from mcbench.graphs.graph import Graph


def read_square_matrix(
    what: str, source: MatrixSource
) -> tuple[sparse.csr_array, list[str] | None]:
    """Read a square matrix, and return it with the names of its nodes, or with None.

    The rows come in the order of the columns. `what` names the matrix in messages, as "Φ" does.
    """
    labelled = read_labelled_matrix(what, source, square=True)
    matrix = sparse.csr_array(labelled.values)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix, labelled.column_names


def matrix_over_nodes(what: str, source: MatrixSource, graph: Graph) -> sparse.csr_array:
    """Read a square matrix, and return it with its rows and columns in the graph's order.

    Nodes are matched by name where both the matrix and the graph have names, otherwise by position.
    """
    matrix, names = read_square_matrix(what, source)
    if isinstance(source, str | PathLike):
        what = f"{what} in {source}"
    if (size := matrix.shape[0]) != graph.nodes:
        raise InputError(
            f"{what} is {size} × {size}, but the graph has {graph.nodes} nodes; give one row and "
            "one column for each node."
        )
    if names is None or graph.names is None:
        return matrix
    order = require_names(graph.names, names, f"{what} has no row")
    return matrix[order][:, order].sorted_indices()
