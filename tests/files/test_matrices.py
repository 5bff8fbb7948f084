"""One matrix reads the same from a file, a data frame, an array and a sparse matrix."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from mcbench.errors import InputError
from mcbench.files.matrices import read_labelled_matrix
from mcbench.files.node_matrices import matrix_over_nodes, read_square_matrix
from mcbench.graphs.graph import Graph

RANDOM = np.random.default_rng(0)
PHI = RANDOM.uniform(0.1, 1, (5, 5)) * (np.abs(np.subtract.outer(range(5), range(5))) < 2)
H = RANDOM.normal(size=(7, 5))
ROWS, COLUMNS = [3, 0, 4, 1, 2], [1, 4, 2, 0, 3]
IDS = [range(5), range(1, 6), [30, 7, 101, 9, 12], ["id", "meter", "bus", "tank", "pump"]]


def over_path(source, ids):
    graph = Graph.from_pairs(5, [[0, 1], [1, 2], [2, 3], [3, 4]], list(map(str, ids)))
    return matrix_over_nodes("Φ", source, graph).toarray()


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize(("rows", "columns"), [(ROWS, COLUMNS), (ROWS, ...), (..., COLUMNS)])
def test_a_reordered_frame_reads_as_its_file_does(tmp_path, ids, rows, columns):
    path = tmp_path / "phi.csv"
    frame = pd.DataFrame(PHI, ids, ids)
    frame = frame if rows is ... else frame.iloc[rows]
    frame = frame if columns is ... else frame.iloc[:, columns]
    frame.to_csv(path)
    for source in (path, frame, pd.read_csv(path, index_col=0)):
        np.testing.assert_allclose(over_path(source, ids), PHI)


@pytest.mark.parametrize("ids", IDS)
def test_rows_without_names_follow_the_columns(ids):
    frame = pd.DataFrame(PHI, ids, ids).iloc[COLUMNS, COLUMNS].reset_index(drop=True)
    np.testing.assert_array_equal(over_path(frame, ids), PHI)


def test_a_frame_may_name_only_its_rows_or_name_them_by_tuples():
    frame = pd.DataFrame(PHI[np.ix_(ROWS, ROWS)], np.array(list("abcde"))[ROWS])
    np.testing.assert_array_equal(over_path(frame, "abcde"), PHI)
    cells = pd.MultiIndex.from_tuples([divmod(node, 2) for node in range(5)])
    np.testing.assert_array_equal(over_path(pd.DataFrame(PHI, cells, cells).iloc[ROWS], cells), PHI)


def test_an_index_that_may_name_or_count_the_rows_is_refused():
    frame = pd.DataFrame(PHI + 1).iloc[:, COLUMNS]
    with pytest.raises(InputError, match="may name the rows or only count them"):
        read_square_matrix("Φ", frame)
    np.testing.assert_array_equal(over_path(frame.rename_axis("node"), range(5)), PHI + 1)


@pytest.mark.parametrize(("values", "square"), [(PHI, True), (H, False)])
def test_every_source_without_names_gives_the_same_numbers(tmp_path, values, square):
    np.save(tmp_path / "m.npy", values)
    np.savetxt(tmp_path / "m.txt", values)
    io.mmwrite(tmp_path / "m.mtx", sparse.coo_array(values))
    io.savemat(tmp_path / "m.mat", {"M": values})
    for source in (values.tolist(), sparse.coo_matrix(values), *tmp_path.iterdir()):
        matrix = read_labelled_matrix("M", source, square=square)
        np.testing.assert_allclose(matrix.dense(), values, rtol=1e-14)
        assert not matrix.row_labels and matrix.column_names is None
    assert read_square_matrix("Φ", pd.DataFrame(PHI))[1] is None


@pytest.mark.parametrize("heading", [None, "meter"])
@pytest.mark.parametrize("ids", [IDS[1], IDS[2], list("abcde")])
def test_a_table_of_meters_by_nodes_keeps_both_sets_of_names(tmp_path, ids, heading):
    meters = [f"P{meter}" for meter in range(7)]
    frame = pd.DataFrame(H, meters, ids).rename_axis(heading)
    frame.to_csv(tmp_path / "H.csv")
    for source in (frame, tmp_path / "H.csv"):
        matrix = read_labelled_matrix("H", source)
        np.testing.assert_array_equal(matrix.values, H)
        assert matrix.column_names == list(map(str, ids))
        assert list(matrix.row_labels.values()) == [meters]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (H, "7 × 5, so it is no square matrix"),
        (sparse.coo_array(np.diag([1, np.inf, 1])), "row 2, column 2"),
        (sparse.eye_array(2) * 1j, "complex"),
        ({"a": 1}, "array of real numbers"),
        (pd.DataFrame(PHI, list("abcdx"), list("abcde")), "column 'e' but no row"),
        (pd.DataFrame(PHI, columns=list("abcdd")), "2 nodes are named 'd'"),
    ],
)
def test_a_bad_square_matrix_is_refused(source, cause):
    with pytest.raises(InputError, match=f"Φ: .*{cause}"):
        read_square_matrix("Φ", source)


def test_a_huge_sparse_matrix_is_never_made_dense():
    with pytest.raises(InputError, match="too large"):
        read_labelled_matrix("H", sparse.eye_array(10**5)).dense()
