"""Putting the rows of z or θ in H's order, by the names that both have."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np
from jaxtyping import Int

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names, plain_number, require_names

Labels = Mapping[str, list[str]]  # each column of labels, by its heading


def matching_rows(of_design: Labels, given: Labels, what: str) -> Int[np.ndarray, " rows"] | slice:
    """For each of H's names, the row of `what` that has it; all rows in turn where names say
    nothing. A table may have several columns of labels, such as a meter and its unit."""
    pairs = [pair for pair in _pairs(of_design, given) if not all(map(_only_counts, pair))]
    matches = [match_names(*pair) for pair in pairs]
    orders = {tuple(found) for found in matches if sorted(found) == list(range(len(found)))}
    if len(orders) > 1:
        raise InputError(
            f"The labels of H ({listed(of_design)}) and of {what} ({listed(given)}) match in "
            "different orders. Keep one column of names in each."
        )
    if orders:
        return np.array(orders.pop())
    for wanted, names in pairs:
        if wanted != names and _name_the_same_rows(wanted, names):
            require_names(wanted, names, f"{what} has no row of its own")
            raise InputError(f"H repeats a name, so {what} cannot be matched. Use each name once.")
    return slice(None)


def _pairs(first: Labels, second: Labels) -> Iterator[tuple[list[str], list[str]]]:
    yield from product(first.values(), second.values())
    # Two columns, such as a bus and a kind of meter, may name a row only together.
    found = match_names(first, second)
    shared = [(name, list(second)[at]) for name, at in zip(first, found, strict=True) if at >= 0]
    if len(shared) > 1:
        yield (
            _joined([first[name] for name, _ in shared]),
            _joined([second[name] for _, name in shared]),
        )


def _joined(columns: list[list[str]]) -> list[str]:
    return [" / ".join(map(plain_number, cells)) for cells in zip(*columns, strict=True)]


def _only_counts(names: list[str]) -> bool:
    plain = list(map(plain_number, names))
    return any(plain == [str(first + at) for at in range(len(names))] for first in (0, 1))


def _name_the_same_rows(wanted: list[str], names: list[str]) -> bool:
    if (match_names(set(wanted), set(names)) >= 0).any():
        return True
    return all(len(set(one)) == len(one) and not _only_counts(one) for one in (wanted, names))
