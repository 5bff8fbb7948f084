"""Small files that would take much memory are refused before it is spent."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mcbench.errors import InputError
from mcbench.files.tables import access, binary, columns, delimited
from mcbench.files.tables.cells import read_cells
from mcbench.files.tables.readings import read_table


def write_ods(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


@pytest.mark.parametrize(("cell", "column"), [("Z1048576", "26"), ("XFD1048576", "16,384")])
def test_a_stray_cell_is_refused_but_a_stray_format_is_not(tmp_path, cell, column):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1.5, 2.5]):
        book.active.append(row)
    book.active[cell].number_format = "0.00"
    book.save(tmp_path / "r.xlsx")
    assert read_table(tmp_path / "r.xlsx").values.tolist() == [[1.5, 2.5]]
    book.active[cell] = "x"
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(InputError, match=f"row 1,048,576 and column {column}, .* stray"):
        read_table(tmp_path / "r.xlsx")


def test_a_stray_cell_of_an_open_document(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1.5"/>'
    gap = '<table:table-cell table:number-columns-repeated="25"/>'
    rows = f"<table:table-row>{cell}{cell}</table:table-row>"
    rows += f'<table:table-row table:number-rows-repeated="1048574">{gap}</table:table-row>'
    write_ods(tmp_path / "r.ods", rows)
    assert read_table(tmp_path / "r.ods").values.tolist() == [[1.5, 1.5]]
    write_ods(tmp_path / "r.ods", f"{rows}<table:table-row>{gap}{cell}</table:table-row>")
    with pytest.raises(InputError, match="row 1,048,576 and column 26"):
        read_table(tmp_path / "r.ods")


def test_a_parquet_file_with_too_many_cells_for_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "ANY_PARQUET_CELLS", 1000)
    pq.write_table(pa.table({"a": np.random.default_rng(0).random(10**5)}), tmp_path / "r.parquet")
    assert len(read_table(tmp_path / "r.parquet").values) == 10**5
    pq.write_table(pa.table({"a": np.zeros(10**6)}), tmp_path / "r.parquet")
    with pytest.raises(InputError, match="1,000,000 cells"):
        read_table(tmp_path / "r.parquet")


def test_a_parquet_file_that_repeats_a_long_text(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int32), ["x" * 10**5])
    pq.write_table(pa.table({"a": text}), tmp_path / "r.parquet", store_schema=False)
    with pytest.raises(InputError, match="unpacks to more than 100 MB"):
        read_table(tmp_path / "r.parquet")


def test_packed_files_that_are_huge_or_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "ANY_GROWTH_BYTES", 1000)
    packed = gzip.compress(b"1.5,2\n" * 10**5)
    for content, cause in ((packed, "unpacks to more"), (packed[:30], "not valid gzip")):
        (tmp_path / "r.csv.gz").write_bytes(content)
        with pytest.raises(InputError, match=f"r.csv.gz: it .*{cause}"):
            read_table(tmp_path / "r.csv.gz")


@pytest.mark.parametrize("read", [read_table, read_cells])
def test_one_long_line_among_many_short_ones(tmp_path, read):
    (tmp_path / "r.csv").write_text("1.5,2\n" * 10_000 + "1," * 10_000)
    with pytest.raises(InputError, match="column 10,001, but nearly all are blank"):
        read(tmp_path / "r.csv")


def test_the_limits_on_lines_and_cells(tmp_path, monkeypatch):
    (tmp_path / "r.csv").write_text("1.5,2\n" * 10)
    monkeypatch.setattr(columns, "MAX_CELLS", 19)
    with pytest.raises(InputError, match="more than 19 cells"):
        read_table(tmp_path / "r.csv")
    monkeypatch.setattr(delimited, "MAX_LINE_CHARACTERS", 4)
    with pytest.raises(InputError, match="a line of more than 4 characters"):
        read_table(tmp_path / "r.csv")
