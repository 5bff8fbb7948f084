"""Reads a user's own H, θ or z, and checks that they fit together."""

from typing import TypeAlias

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from mcbench.errors import InputError, listed
from mcbench.files.matrices import LabelledMatrix, MatrixSource, read_labelled_matrix
from mcbench.files.row_labels import Labels, matching_rows

Source: TypeAlias = MatrixSource

MAX_SENSORS = 100_000
MAX_PARAMETERS = 5000
MAX_ENTRIES = 10**8


def read_labelled(what: str, source: Source) -> LabelledMatrix:
    """Read a design matrix, which messages call `what`, as a dense array with its labels."""
    design = read_labelled_matrix(what, source, any_width=True)
    return LabelledMatrix(design.dense(), design.row_labels, design.column_labels)


def read_matrix(what: str, source: Source) -> Float[np.ndarray, "sensors parameters"]:
    """Read a design matrix, which messages call `what`, and return only its numbers."""
    return read_labelled(what, source).values


def read_measurements(
    source: Source, design: LabelledMatrix
) -> Float[np.ndarray, "sensors repeats"]:
    """Read z, and return it with its rows in the order of the design's rows."""
    z, sensors = read_labelled_matrix("z", source), len(design.values)
    if z.values.shape == (1, sensors) and sensors > 1:
        z = z.transposed()
    rows, repeats = z.values.shape
    if rows != sensors:
        raise InputError(
            f"z is {rows} × {repeats}, and H has {sensors} rows. Give z one row "
            "for each sensor, with a column for each of its measurements."
        )
    return z.dense()[matching_rows(design.row_labels, z.row_labels, "H", "z")]


def read_theta(
    source: Source, parameters: int, names: Labels | None = None
) -> Float[np.ndarray, " parameters"]:
    """Read θ from a row or a column, and return it in the order of `names`, which head H."""
    theta = read_labelled_matrix("θ", source)
    if (shape := theta.values.shape) not in ((1, parameters), (parameters, 1)):
        raise InputError(
            f"θ is {shape[0]} × {shape[1]}, and there are {parameters} parameters. Give one row or "
            "column with a value for each."
        )
    if parameters == 1:
        return theta.dense().ravel()
    labels = theta.column_labels if shape[0] == 1 else theta.row_labels
    return theta.dense().ravel()[matching_rows(names or {}, labels, "H", "θ")]


def require_shape(sensors: int, parameters: int) -> None:
    """Refuse a design with fewer sensors than parameters, or one that is past the limits."""
    if sensors < parameters:
        raise InputError(
            f"H has {sensors:,} sensors (rows) for {parameters:,} parameters (columns), so the "
            "measurements cannot determine θ. Give at least as many sensors as parameters."
        )
    if sensors > MAX_SENSORS or parameters > MAX_PARAMETERS or sensors * parameters > MAX_ENTRIES:
        raise InputError(
            f"H is {sensors:,} × {parameters:,}; give at most {MAX_SENSORS:,} sensors, "
            f"{MAX_PARAMETERS:,} parameters and {MAX_ENTRIES:,} entries."
        )


def decompose(design: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the thin SVD of H, as basis · diag(values) · directions. Refuse a deficient rank."""
    require_shape(*design.shape)
    # On a small matrix BLAS's threads gain nothing, and on a busy machine they cost seconds.
    with threadpool_limits(1 if design.size < 10**6 else None):
        basis, values, directions = np.linalg.svd(design, full_matrices=False)
        if values[-1] <= 1e-7 * values[0]:
            _require_full_rank(design)
    return basis, values, directions


def _require_full_rank(design: np.ndarray) -> None:
    """Refuse a design whose columns depend on each other, and name those columns.

    The columns are scaled to unit length first, so that the parameters' units do not matter.
    """
    lengths = np.linalg.norm(design, axis=0)
    _, spread, null = np.linalg.svd(design / np.where(lengths, lengths, 1), full_matrices=False)
    if (rank := int((spread > spread[0] * 1e-10).sum())) < len(spread):
        columns = np.flatnonzero(np.abs(null[rank:]).max(axis=0) > 1e-6) + 1
        raise InputError(
            f"H is rank-deficient: its {len(spread)} columns have rank {rank}, so the "
            "measurements cannot determine θ. Remove the columns that are zero or that follow from "
            f"others (look at {listed(columns, 8)}), or add sensors."
        )
