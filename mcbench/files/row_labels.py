"""Pairs up the rows of two tables, each of which may have several columns of labels."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np
from jaxtyping import Int

from mcbench.errors import InputError, listed
from mcbench.files.names import counts_up, match_names, plain_number, require_names

Labels = Mapping[str, list[str]]  # each column of labels, by its heading


def matching_rows(
    wanted: Labels, given: Labels, wanted_in: str, given_in: str
) -> Int[np.ndarray, " rows"] | slice:
    """Return the order that puts the rows labelled `given` beside those labelled `wanted`.

    Any column of one table may match any of the other, so a column such as a meter's unit does no
    harm. Where the labels say nothing, the rows keep their order. Names that pair up only in part
    are refused. `wanted_in` and `given_in` name the two tables in a message, as "H" and "z" do.
    """
    pairs = [pair for pair in _column_pairs(wanted, given) if not all(map(counts_up, pair))]
    matches = [match_names(*pair) for pair in pairs]
    orders = {tuple(rows) for rows in matches if sorted(rows) == list(range(len(rows)))}
    if len(orders) > 1:
        raise InputError(
            f"The labels of {wanted_in} ({listed(wanted)}) and of {given_in} ({listed(given)}) "
            "match in different orders. Keep one column of names in each."
        )
    if orders:
        return np.array(orders.pop())
    for wanted_names, given_names in pairs:
        if wanted_names != given_names and _should_match(wanted_names, given_names):
            require_names(wanted_names, given_names, f"{given_in} has no row of its own")
            raise InputError(
                f"{wanted_in} repeats a name, so {given_in} cannot be matched. Use each name once."
            )
    return slice(None)


def _column_pairs(first: Labels, second: Labels) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the pairs of label columns, one from each table, by which rows might be matched.

    The last pair joins the columns that both tables have, if there are several.
    """
    yield from product(first.values(), second.values())
    # Two columns, such as a bus and a kind of meter, may name a row only together.
    places = zip(first, match_names(first, second), strict=True)
    shared = [(heading, list(second)[place]) for heading, place in places if place >= 0]
    if len(shared) > 1:
        yield (
            _joined([first[heading] for heading, _ in shared]),
            _joined([second[heading] for _, heading in shared]),
        )


def _joined(columns: list[list[str]]) -> list[str]:
    """Join several columns of labels into one, with a label such as `101 / P` for each row."""
    return [" / ".join(map(plain_number, cells)) for cells in zip(*columns, strict=True)]


def _should_match(first: list[str], second: list[str]) -> bool:
    """Tell whether two columns of labels seem meant to name the same rows.

    They do if they share a name, or if each gives every row a name of its own.
    """
    if (match_names(set(first), set(second)) >= 0).any():
        return True
    return all(len(set(names)) == len(names) and not counts_up(names) for names in (first, second))
