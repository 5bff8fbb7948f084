"""These functions read Parquet files and workbooks, after a check of their unpacked size."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mcbench.errors import InputError, listed
from mcbench.files.tables.access import parsing, require_modest_growth
from mcbench.files.tables.columns import require_compact, require_size

ANY_PARQUET_CELLS = 2 * 10**7
MAX_CELLS_A_BYTE = 50  # of a larger Parquet file; a reading takes about a byte or more
# A cell that closes itself has only a format.
_XLSX_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)([ /][^>]*)?>")
_ODS_REPEATS = re.compile(rb'-repeated="(\d+)"')


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, unless it would take far more memory than its size suggests."""
    size = path.stat().st_size
    with parsing("Parquet"), path.open("rb") as stream:
        metadata = pq.read_metadata(stream)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        cells = sum(chunk.num_values for chunk in chunks)
        if cells > (limit := max(ANY_PARQUET_CELLS, MAX_CELLS_A_BYTE * size)):
            raise InputError(
                f"it holds {cells:,} cells, and the limit for a Parquet file of {size / 1e6:,.1f} "
                f"MB is {limit:,}. If it is meant to be so large, give it as plain text."
            )
        require_size(metadata.num_rows, metadata.num_columns)
        texts = [chunk for chunk in chunks if "BYTE_ARRAY" in chunk.physical_type]
        require_modest_growth(size, sum(chunk.total_uncompressed_size for chunk in texts))
        # A long text that every row repeats is stored once.
        names = sorted({chunk.path_in_schema for chunk in texts})
        stored = pq.ParquetFile(stream, read_dictionary=names).read(names)
        require_modest_growth(size, sum(map(_text_bytes, stored.columns)))
        return pd.read_parquet(stream)


def _text_bytes(column: pa.ChunkedArray) -> int:
    """Return the size that a column has once each repeated text is written out."""
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(part).as_py() or 0 for part in lengths)


def read_sheet(path: Path) -> list[list[str]]:
    """Return the rows of a workbook's one table, as text."""
    from python_calamine import CalamineWorkbook

    with parsing("spreadsheet data"), path.open("rb") as stream:
        if zipfile.is_zipfile(path):
            _require_small_sheets(path)
        book = CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    # A sheet of notes is a single column.
    tables = [name for name in sheets if sheets[name].width > 1]
    tables = tables or [name for name in sheets if sheets[name].width]
    if len(tables) > 1:
        raise InputError(
            f"it has tables on several sheets ({listed(tables)}). "
            "Save the one to read as a file of its own."
        )
    if not tables:
        return []
    last_row, last_column = sheets[tables[0]].end or (0, 0)
    require_compact(last_row + 1, last_column + 1, written=path.stat().st_size)
    return [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in sheets[tables[0]].to_python(skip_empty_area=False)
    ]


def _require_small_sheets(path: Path) -> None:
    """Refuse a sheet with a far stray cell, as Calamine would fill the rectangle round it."""
    with zipfile.ZipFile(path) as archive:
        require_modest_growth(path.stat().st_size, sum(p.file_size for p in archive.infolist()))
        for name in archive.namelist():
            if name == "content.xml":
                require_compact(*_ods_extent(_xml_pieces(archive, name)))
            elif re.fullmatch(r"xl/worksheets/[^/]+\.xml", name, re.IGNORECASE):
                require_compact(*_xlsx_extent(_xml_pieces(archive, name)))


def _xml_pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield an XML file in pieces that cut no tag."""
    rest = b""
    with archive.open(name) as stream:
        while more := stream.read(1 << 22):
            piece, mark, rest = (rest + more).rpartition(b">")
            yield piece + mark


def _xlsx_extent(pieces: Iterator[bytes]) -> tuple[int, int, int]:
    """Return the last row, the last column and the number of written cells of an Excel sheet."""
    rows, written, letters = 0, 0, {b"A"}
    for cells in filter(None, map(_XLSX_CELL.findall, pieces)):
        columns, numbers = zip(*cells, strict=True)
        letters.update(columns)
        rows, written = max(rows, *map(int, set(numbers))), written + len(cells)
    last = max(letters, key=lambda name: (len(name), name))
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(last[::-1]))
    return rows, width, written


def _ods_extent(pieces: Iterator[bytes]) -> tuple[int, int, int]:
    """Return the last row, the last column and the number of written cells of an ODS file."""
    rows = width = written = row = column = 0
    for piece in pieces:
        for tag, attributes in _ODS_TAG.findall(piece):
            repeats = int(count[1]) if (count := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                row = 0
            elif tag == b"table-row":
                row, column = row + repeats, 0
            else:
                column += repeats
                if b"value-type" in attributes:
                    rows, width, written = max(rows, row), max(width, column), written + 1
    return rows, width, written
