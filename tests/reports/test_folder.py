import os

import pandas as pd
import pytest

from mcbench.errors import InputError
from mcbench.reports.folder import reserved_page
from mcbench.reports.page import Section, Table, item_files, write_page


def sections(*names, value=1):
    return [Section("", "", [Table(name, "", pd.DataFrame({"n": [value]})) for name in names])]


def publish(folder, content, command="report", announce=True):
    names = item_files(content) if announce else []
    with reserved_page(folder, command, command, names) as scratch:
        write_page(scratch, f"{command} of today", content)


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def edit_later(file):
    file.write_text("mine")
    later = file.stat().st_mtime + 60
    os.utime(file, (later, later))


@pytest.fixture(params=["with checksums", "without checksums"])
def folder(request, tmp_path):
    """A folder with a page of the tables `kept` and `old`."""
    if request.param == "with checksums":
        publish(tmp_path, sections("kept", "old"))
    else:
        write_page(tmp_path, "report of yesterday", sections("kept", "old"))
    return tmp_path


def test_a_new_page_takes_the_place_of_the_last_and_of_nothing_else(folder):
    (folder / "mine.csv").write_text("mine")
    edit_later(folder / "old.tex")
    publish(folder, sections("kept", value=2))
    files = visible(folder)
    assert set(files) == {"index.html", "kept.csv", "kept.tex", "mine.csv", "old.tex"}
    assert files["kept.csv"] == b"n\n2\n" and files["old.tex"] == files["mine.csv"] == b"mine"


@pytest.mark.parametrize("announce", [True, False])
@pytest.mark.parametrize("name", ["kept.tex", "new.tex"])
def test_a_file_that_the_user_wrote_or_edited_stops_the_page(folder, name, announce):
    edit_later(folder / name)
    before = visible(folder)
    with pytest.raises(InputError, match=f"already holds {name}, which"):
        publish(folder, sections("kept", "new", value=2), announce=announce)
    assert visible(folder) == before


def test_another_commands_page_is_not_replaced(folder):
    before = visible(folder)
    with pytest.raises(InputError, match=r"already holds index\.html"):
        publish(folder, sections("other"), command="novelty")
    assert visible(folder) == before


def test_a_failure_leaves_the_last_page_whole(folder):
    before = visible(folder)
    with pytest.raises(KeyboardInterrupt), reserved_page(folder, "report", "report") as scratch:
        write_page(scratch, "report", sections("kept", value=2))
        raise KeyboardInterrupt
    assert visible(folder) == before and not list(folder.glob(".writing-*"))


def test_a_folder_or_a_broken_link_in_the_way_is_named(tmp_path):
    (tmp_path / "new.csv").mkdir()
    (tmp_path / "new.tex").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match=r"already holds new\.csv, new\.tex"):
        publish(tmp_path, sections("new"))


def test_an_unlinked_file_is_replaced_with_a_page_that_has_no_checksums(tmp_path):
    (tmp_path / "model.npz").write_text("old")
    write_page(tmp_path, "novelty", sections("old"))
    with reserved_page(tmp_path, "novelty", "novelty", unlinked=["model.npz"]) as scratch:
        (scratch / "model.npz").write_text("new")
    assert visible(tmp_path) == {"model.npz": b"new"}
