"""Numbers the nodes that the two ends of an edge list name."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from mcbench.errors import InputError
from mcbench.files.names import plain_number
from mcbench.files.tables.columns import matches

_FLOAT = r"^-?\d+([.,]\d+$|[.,\d]*[eE][-+])"
_WHOLE = re.compile(r"-?\d+")
# Six digits and an exponent: what spreadsheets and %g leave of a longer number.
_ROUNDED = r"^-?\d[.,]\d{5}[eE]\+(0[6-9]|[1-9]\d)$"


def number_nodes(ends: list[pa.Array]) -> tuple[pa.Array, Int[np.ndarray, "rows 2"]]:
    """Return the names in order of first mention, and the positions of each row's ends in them."""
    rows = len(ends[0])
    if all(map(_are_plain_integers, ends)):  # numbers hash several times faster than text
        numbers = np.empty((rows, 2), np.int64)
        numbers[:, 0], numbers[:, 1] = (end.cast(pa.int64()) for end in ends)
        positions, distinct = pd.factorize(numbers.ravel())
        return pa.array(distinct).cast(pa.string()), positions.reshape(rows, 2)
    encoded = pa.concat_arrays(ends).dictionary_encode()
    names, by_row = encoded.dictionary, encoded.indices.to_numpy().reshape(2, rows).T.ravel()
    if matches(names, rf"[^[:ascii:]]|{_FLOAT}").any():
        merged = _one_spelling(names).dictionary_encode()
        names, by_row = merged.dictionary, merged.indices.to_numpy()[by_row]
    positions, order = pd.factorize(by_row)
    return names.take(order), positions.reshape(rows, 2)


def _are_plain_integers(column: pa.Array) -> bool:
    """Tell whether every cell is the one spelling of its number: digits, with no 0 in front."""
    if not pc.all(pc.ascii_is_decimal(column)).as_py():
        return False
    lengths = pc.binary_length(column)
    padded = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
    return pc.max(lengths).as_py() <= 18 and not pc.any(padded).as_py()


def _one_spelling(names: pa.Array) -> pa.Array:
    """Respell names so that those which stand for one node are equal.

    Accents are composed, no-break spaces become spaces, and 7.0 becomes 7 if all names are whole.
    Refuse a number that has lost digits, and two spellings that may be one node or two.
    """
    if (rounded := matches(names, _ROUNDED)).any():
        raise InputError(
            f"the node {names[int(rounded.argmax())].as_py()!r} is a number that has lost digits. "
            "Export the ids again, as whole numbers or as text."
        )
    spaced = pc.replace_substring_regex(names, r"[\x{a0}\x{2007}\x{202f}]", " ")
    # Not utf8_normalize, which splits accents off in PyArrow 17.
    spelled = [unicodedata.normalize("NFC", name) for name in spaced.tolist()]
    if not matches(names, _FLOAT).any():
        return pa.array(spelled)
    plain = [plain_number(re.sub(r"(?<=\d),0$", ".0", name)) for name in spelled]
    if all(map(_WHOLE.fullmatch, plain)):
        return pa.array(plain)
    spellings = dict(zip(spelled, plain, strict=True))
    for number, count in Counter(spellings.values()).most_common(1):
        if count > 1:
            first, second, *_ = (name for name in spellings if spellings[name] == number)
            raise InputError(
                f"{first!r} and {second!r} may be one node or two. Write one node in one way, "
                "or put a letter before the name of each."
            )
    return pa.array(spelled)
