"""Edge lists in tables: which row is the header, and which columns are the ends."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import WEIGHT_NAMES, RawGraph
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import flags, matches
from mcbench.files.tables.delimited import MARKED
from mcbench.files.tables.numbers import NUMBER, is_number

MAX_UNNAMED_COLUMNS = 4  # two ends, a weight and a time
_SAMPLE = 10_000
_NOUN = r"(?:node|bus|vertex|station|stop|sensor|junction|site)"
_END_NAMES = [  # lower case, letters and digits only; the surest first
    *(
        [re.compile(rf"{_NOUN}?(?:{end}){_NOUN}?(?:n?id|name|label|number|no)?") for end in ends]
        for ends in [
            ("source|src|from", "target|tgt|dst|dest|destination|sink|to"),
            ("origin|start|upstream|parent|tail", "destination|dest|end|downstream|child|head"),
        ]
    ),
    [re.compile(rf"{_NOUN}(?:id)?[aiu1]|id1|fbus"), re.compile(rf"{_NOUN}(?:id)?[bjv2]|id2|tbus")],
]
_LETTER_HEADERS = (["u", "v"], ["i", "j"])
_ADD_HEADER = "Name the columns of the two ends 'source' and 'target' in a header row."


def with_named_ends(cells: Cells) -> Cells | None:
    """The table below a header that names the two ends, with those columns first."""
    for at, header in enumerate([cells.header] if cells.header else cells.head()):
        if ends := _named_ends(header):
            body = cells if cells.header else cells[at + 1 :].without_repeats_of(header)
            # An edge from a node "source" to a node "sink" is no header.
            if not _recurs([header[end] for end in ends], [body.columns[end] for end in ends]):
                return _ends_first(body, header, ends)
        if sum(map(is_number, header)) > 1:
            break
    return None


def with_given_ends(cells: Cells, columns: Sequence[str | int]) -> Cells:
    """The table with the two columns that the user gave, by name or position, first."""
    wanted = list(map(str, columns))
    if len(set(wanted)) == len(wanted) == 2:
        if all(name.isdecimal() and int(name) < len(cells.columns) for name in wanted):
            ends = replace(cells, columns=[cells.columns[int(name)] for name in wanted])
            return with_named_ends(ends) or with_leading_ends(ends)
        for at, header in enumerate([cells.header] if cells.header else cells.head()):
            if set(wanted) <= set(header):
                body = cells if cells.header else cells[at + 1 :]
                return _ends_first(body, header, (header.index(wanted[0]), header.index(wanted[1])))
    raise InputError(f"it has no two columns {', '.join(wanted)}. Give two names or positions.")


def with_leading_ends(cells: Cells) -> Cells:
    """The table below any titles and header, if its first two columns are surely the ends."""
    if len(cells.columns) < 2:
        raise InputError(
            "it has one column. Give two nodes in each row, "
            "separated by a comma, a semicolon, a tab or a space."
        )
    header = cells.header
    if header is None:
        start = _header_rows(cells)
        header, cells = cells.row(start - 1) if start else None, cells[start:]
        cells = cells.without_repeats_of(header) if header else cells
    columns = [column for column in cells.columns[2:] if column.null_count < len(column)]
    if not columns or (header and all(name.lower() in WEIGHT_NAMES for name in header[2:])):
        return replace(cells, columns=cells.columns[:2] + columns)
    if matches(columns[0], r"^\{").all():  # NetworkX writes attributes as {'weight': 2}
        return replace(cells, columns=cells.columns[: 2 + (not matches(columns[0], "^{}$").all())])
    if header and not all(map(is_number, header)):
        raise InputError(f"its header ({', '.join(header[:8])}) is not known. {_ADD_HEADER}")
    _require_plain_rows(replace(cells, columns=cells.columns[:2] + columns))
    return cells


def edge_links(cells: Cells) -> RawGraph:
    """Link the first two columns. Nodes come in the order in which they are first named."""
    if not len(cells):
        raise InputError("it has a header but no edges. Export it again, with its rows.")
    ends, rows = cells.columns[:2], len(cells)
    _refuse_rows(
        cells,
        flags(ends[0].is_null()) | flags(ends[1].is_null()),
        "does not name two nodes. Complete or delete it; a node without links may be given twice.",
    )
    by_row = pa.concat_arrays(ends).take(np.arange(2 * rows).reshape(2, rows).T.ravel())
    encoded = by_row.dictionary_encode()
    merged = _plain_names(encoded.dictionary).dictionary_encode()
    names = merged.dictionary
    pairs = merged.indices.to_numpy()[encoded.indices.to_numpy()].reshape(rows, 2)
    marked = matches(names, MARKED)[pairs]
    _refuse_rows(
        cells,
        marked[:, 0] & ~marked[:, 1].any(),
        "may be an edge or a comment. Put a space after a comment's mark, or rename the node.",
    )
    _refuse_rows(
        cells,
        matches(names, r"[;\t\n]")[pairs].any(axis=1) & (cells.separator is not None),
        "has a separator inside a name. Use one separator throughout, or rename the node.",
    )
    extra = any(column.null_count < rows for column in cells.columns[2:])
    return RawGraph(len(names), pairs, names.to_pylist(), ("weights and other columns",) * extra)


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    for patterns in _END_NAMES:
        found = [[at for at, name in enumerate(names) if end.fullmatch(name)] for end in patterns]
        if choices := list(product(*found)):
            choices = [
                pair for pair in choices if [names[at] for at in pair] == ["source", "target"]
            ] or choices
            if len(choices) == 1:
                return choices[0][0], choices[0][1]
            raise InputError(f"several of its columns ({', '.join(header)}) fit. {_ADD_HEADER}")
    return None


def _ends_first(body: Cells, header: list[str], ends: tuple[int, int]) -> Cells:
    unnamed = [c for name, c in zip(header, body.columns, strict=False) if not name]
    if header[-1] == "" or len(header) < len(body.columns):
        # R writes row names without a cell for them in the header; a comma in a name does the same.
        _refuse_rows(
            body,
            flags((unnamed or body.columns)[-1].is_valid()),
            "has more cells than the header. Name every column, and quote names with separators.",
        )
    others = [
        c for at, c in enumerate(body.columns[: len(header)]) if at not in ends and header[at]
    ]
    return replace(body, columns=[body.columns[end] for end in ends] + others)


def _recurs(names: list[str], columns: list[pa.Array]) -> bool:
    wanted = pa.array(names)
    return any(pc.any(pc.is_in(column, wanted)).as_py() for column in columns)


def _header_rows(cells: Cells) -> int:
    """Count the rows above the edges, where no header with known names marks them."""
    rows = cells.head()
    worded = next((at for at, row in enumerate(rows) if any(map(is_number, row[:2]))), None)
    start = 1 if worded is None else worded
    if worded and all(matches(c[start:].drop_null(), NUMBER).all() for c in cells.columns[:2]):
        names = [name for row in rows[:start] for name in row[:2]]
        if start == 1 or len(set(names)) == len(names):
            return start  # words above numbered nodes
    top, below = rows[0], cells[1:]
    # Some files open with the counts of their nodes and edges.
    counts = top[1] == str(len(below)) and top[0] == str(
        len(pa.concat_arrays(below.columns[:2]).unique())
    )
    if not counts and (any(map(is_number, top)) or _recurs(top[:2], below.columns[:2])):
        return 0
    weights_named = len(top) > 2 and top[2] and matches(below.columns[2], NUMBER).all()
    if len(below) and (weights_named or [name.lower() for name in top] in _LETTER_HEADERS):
        return 1
    raise InputError(
        f"line {cells.lines[0]} ({', '.join(filter(None, top[:8]))}) may be a header or an edge. "
        + _ADD_HEADER
    )


def _require_plain_rows(cells: Cells) -> None:
    """Refuse wide rows without a header that may as well be something other than edges."""
    first, second, third = (
        set(column[:_SAMPLE].drop_null().tolist()) for column in cells.columns[:3]
    )
    ends = first | second
    like_entries = ends <= {"0", "1"} or any(re.fullmatch(r"0[.,]\d*[1-9]\d*", end) for end in ends)
    if len(cells.columns) > MAX_UNNAMED_COLUMNS or like_entries or not cells.row(0)[0]:
        raise InputError(
            f"its {len(cells):,} rows and {len(cells.columns):,} columns are no square matrix. "
            f"Give a matrix as many rows as columns. For an edge list: {_ADD_HEADER}"
        )
    filled = cells.filled()
    _refuse_rows(
        cells,
        filled != filled[0],
        f"differs in length from line {cells.lines[0]}. Give one edge in each row. {_ADD_HEADER}",
    )
    numbers_edges = len(first) == min(len(cells), _SAMPLE) > 1
    later_ends = 2 * len(second & third) >= len(second) and len(third) > 1
    if numbers_edges and (later_ends or not (first & second or all(map(is_number, third)))):
        raise InputError(f"its first column may name the edges or their ends. {_ADD_HEADER}")


def _plain_names(names: pa.Array) -> pa.Array:
    """Make one name of two spellings of an accent, and of 7 and 7.0 where all names are whole."""
    if not matches(names, r"^\d+(\.0*|\.\d+[eE]\+\d+)?$").all():
        # Not utf8_normalize, which splits accents off in PyArrow 17.
        return pa.array([unicodedata.normalize("NFC", name) for name in names.tolist()])
    if not (pointed := matches(names, r"\.")).any():
        return names
    values = names.cast(pa.float64()).to_numpy()
    whole = pointed & (values % 1 == 0) & (values < 2**53)
    return pc.if_else(whole, pa.array(np.where(whole, values, 0).astype(int)).cast("string"), names)


def _refuse_rows(cells: Cells, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        at = int(wrong.argmax())
        shown = ", ".join(filter(None, cells.row(at)))[:80]
        raise InputError(f"line {cells.lines[at]} ({shown!r}) {problem}")
