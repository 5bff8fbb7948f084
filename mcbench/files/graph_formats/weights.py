"""Reads the weights of links. They are read only when asked for, as most runs never use them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mcbench.errors import InputError, listed
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import matches
from mcbench.files.tables.numbers import NumberReader
from mcbench.graphs.graph import Links

WEIGHT_NAMES = ("weight", "weights", "value", "cost", "distance", "length", "capacity", "w")
_NUMBER_IN_CODE = r"(?:np\.\w+\()?(?P<number>[^,)}]*)"  # as in 2.5 and np.float64(2.5)


def weight_name(names: Iterable[Any]) -> Any:
    """Pick the name of the edges' weights: `weight`, or else the only one such as `length`.

    Return None if there is neither.
    """
    likely = [name for name in names if str(name).lower() in WEIGHT_NAMES]
    likely = [name for name in likely if name.lower() == "weight"] or likely
    if len(likely) > 1:
        raise InputError(f"{listed(likely)} may each be the weights. Call one of them 'weight'.")
    return likely[0] if likely else None


def from_values(pairs: np.ndarray, values: Any) -> Links:
    """Give each pair its value as its weight, and refuse a value that is no finite number."""
    try:
        if not np.iscomplexobj(values):
            weights = np.array(values, float).reshape(len(pairs))
            if np.isfinite(weights).all():
                return Links(pairs, weights)
    except (TypeError, ValueError):
        pass
    raise InputError("a link's weight is no finite real number. Give every link one.")


def from_attributes(pairs: np.ndarray, attributes: dict[Any, list[Any]]) -> Links:
    """Weigh the pairs by the edge attribute called `weight`, or else by one such as `length`.

    Each attribute has a value for every pair.
    """
    return from_values(pairs, attributes[weight_name(attributes)])


def from_attribute_text(pairs: np.ndarray, texts: pa.Array) -> Links | None:
    """Weigh the pairs by texts such as `{'weight': 2}`. As in networkx, the default is 1."""
    patterns = {name: f"(?i)'{name}': {_NUMBER_IN_CODE}" for name in WEIGHT_NAMES}
    if not matches(texts, "[{}]").any():  # write_weighted_edgelist gives a bare number
        patterns = {"weight": r"^[,;|\s]+(?P<number>-?\d[^,;|\s]*)"}
    name = weight_name(name for name in patterns if matches(texts, patterns[name]).any())
    if name is None:
        return None
    (numbers,) = pc.extract_regex(texts, patterns[name]).flatten()
    return from_values(pairs, numbers.fill_null("1").tolist())


def from_matrix(pairs: np.ndarray, entries: np.ndarray | sparse.csr_array) -> Links:
    """Weigh each pair by its entry in a matrix, or by the mean of two where both are filled."""
    forth, back = entries[*pairs.T] * 1.0, entries[*pairs.T[::-1]] * 1.0
    return from_values(pairs, (forth + back) / np.count_nonzero([forth, back], axis=0))


def from_columns(
    pairs: np.ndarray, others: Cells, headings: list[str], any_heading: bool = False
) -> Links | None:
    """Weigh the rows of an edge list by one of its other columns, which may have no headings.

    Without headings the first of them is taken, and with `any_heading` the only one that holds
    numbers. Return None where none does.
    """
    readers = [NumberReader(others.separator) for _ in others.columns]
    numbers = [
        reader.convert(cells, others.lines)[0]
        for reader, cells in zip(readers, others.columns, strict=True)
    ]
    numeric = [column for column, values in enumerate(numbers) if not np.isnan(values).all()]
    if not numeric:
        return None
    name = weight_name(headings)
    if headings and name is None and not (any_heading and len(numeric) == 1):
        shown = listed(repr(headings[column]) for column in numeric)
        raise InputError(
            f"no column is known to hold the weights. Call one ({shown}) 'weight', or delete "
            "those columns."
        )
    column = headings.index(name) if name else numeric[0]
    readers[column].check()
    if (missing := ~np.isfinite(numbers[column])).any():
        raise InputError(f"line {others.lines[missing.argmax()]} has no weight. Give it a number.")
    return Links(pairs, numbers[column])
