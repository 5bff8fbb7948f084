"""Reads a user's matrix with a row and a column for each node, such as Φ or a covariance."""

from os import PathLike

from scipy import sparse

from mcbench.errors import InputError, listed
from mcbench.files.matrices import MatrixSource, read_labelled_matrix
from mcbench.files.names import require_names
from mcbench.files.notes import warn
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
    if names is None and (doubt := doubt_of_order(graph)):
        warn("%s has no names, and %s. Its rows follow the graph's order.", what, doubt)
    if names is None or graph.names is None:
        return matrix
    order = require_names(graph.names, names, f"{what} has no row")
    return matrix[order][:, order].sorted_indices()


def doubt_of_order(graph: Graph) -> str | None:
    """Say why a matrix without names may not follow the graph's nodes, or return None.

    An edge list gives its nodes in the order of their first mention, while a matrix over numbered
    nodes mostly follows their numbers. A MATPOWER case states the order of its buses.
    """
    names = [str(name) for name in graph.names or ()]
    if graph.is_power_grid or not all(name.isdecimal() for name in names):
        return None
    if names == sorted(names, key=int):
        return None
    first = next(at for at in range(1, len(names)) if int(names[at]) < int(names[at - 1]))
    return (
        f"the graph's nodes are not in the order of their numbers: it has {listed(names, 3)}, "
        f"with {names[first - 1]} before {names[first]}"
    )
