"""Says where a graph stands in a table. A layout is found first, and the table is read by it."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

import pyarrow as pa

from mcbench.errors import listed
from mcbench.files.tables.cells import Cells

MAX_UNNAMED_COLUMNS = 4  # of an edge list: two ends, a weight and a time
INDEX_HEADING = r"|Unnamed: \d+|#"


class Ends(Enum):
    """Says how the two ends of an edge list are known. The less sure, the more is checked."""

    GIVEN = auto()  # by the user
    NAMED = auto()  # by a header, or by the format
    ASSUMED = auto()  # to be the first two columns


@dataclass(frozen=True)
class GraphLayout:
    """Holds the cells of a table that make up a graph, and the header above them, if it has one."""

    body: Cells
    header: list[str] = field(default_factory=list)

    def _place(self) -> list[str]:
        """Return the phrases that give the separator and the first line of the body."""
        phrases = [f"separator {self.body.separator!r}"] if self.body.separator else []
        return phrases if self.body.header else [*phrases, f"from line {self.body.lines[0]}"]

    def _title(self, column: int) -> str:
        """Return a column's heading in quotes, or its position from 1 if it has none."""
        heading = self.header[column] if self.header else ""
        return repr(heading) if heading else f"column {column + 1}"


@dataclass(frozen=True)
class MatrixLayout(GraphLayout):
    """Describes a square block of entries, which may have names above it and before its rows."""

    row_names: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        """Describe the matrix for the user: where it stands, and where its names are."""
        sides = [side for side, has in (("above", self.header), ("before", self.row_names)) if has]
        names = f"names {' and '.join(sides)} it" if sides else "no names"
        return f"an adjacency matrix ({'; '.join([*self._place(), names])})"


@dataclass(frozen=True)
class EdgeLayout(GraphLayout):
    """Describes an edge list: each row of the body is an edge between two of its columns."""

    ends: tuple[int, int] = (0, 1)
    known: Ends = Ends.ASSUMED
    doubts: tuple[str, ...] = ()  # choices that the file could not settle

    @property
    def end_columns(self) -> list[pa.Array]:
        """Return the two columns that hold the edges' end nodes."""
        return [self.body.columns[column] for column in self.ends]

    @property
    def end_headings(self) -> list[str]:
        """Return what the header calls the two ends."""
        return [self.header[column] for column in self.ends]

    @property
    def others(self) -> list[int]:
        """Return the positions of the columns besides the two ends, unless blank or an index."""
        has_index = self.header and re.fullmatch(INDEX_HEADING, self.header[0])
        return [
            position
            for position, column in enumerate(self.body.columns)
            if position not in self.ends
            and column.null_count < len(column)
            and (position > 0 or not has_index)
        ]

    def __str__(self) -> str:
        """Describe the edge list for the user: where it stands, its ends, and what is left out."""
        phrases = self._place() if self.header else [*self._place(), "no header"]
        phrases.append(f"ends {' and '.join(map(self._title, self.ends))}")
        if self.others:
            phrases.append(f"left out {listed(map(self._title, self.others), 6)}")
        return f"an edge list ({'; '.join(phrases)})"


@dataclass(frozen=True)
class PositionLayout(GraphLayout):
    """Describes a table with a row for each sensor, which gives its position and maybe its name."""

    axes: tuple[int, ...] = (0, 1)  # the columns of the coordinates
    names: int | None = None  # the column of the names
    on_globe: bool = False  # the axes are latitude and longitude

    def __str__(self) -> str:
        """Describe the table for the user: where it stands, and its names and axes."""
        names = "no names" if self.names is None else f"names {self._title(self.names)}"
        axes = f"{'degrees' if self.on_globe else 'axes'} {listed(map(self._title, self.axes))}"
        return f"a table of positions ({'; '.join([*self._place(), names, axes])})"


def is_numbering(header: list[str]) -> bool:
    """Tell whether a header names no column: it is empty, or 0, 1, … as pandas writes."""
    headings = header[1:] if header[:1] == [""] else header  # after an index
    return headings == [str(number) for number in range(len(headings))]
