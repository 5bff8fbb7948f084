"""Reserves the folder of a page, so that a new page replaces the last one and nothing else."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from html import escape
from os import PathLike
from pathlib import Path

from mcbench.files.writing import Ledger, expanded, reserved, writing

PAGE = "index.html"
_LINKED = re.compile(r'<a download href="([\w-]+\.(?:pdf|png|csv|tex))">')
_CLOCK_SLACK = 2  # seconds; a plain copy of a folder dates its files in any order


@contextmanager
def reserved_page(
    out: str | PathLike[str],
    command: str,
    title_start: str,
    names: Collection[str] = (),
    unlinked: Collection[str] = (),
) -> Iterator[Path]:
    """Give a scratch folder for `write_page`, whose files then replace the last page's in `out`.

    The rule is that of `files.writing.reserved`: only the command's own, unchanged files go.

    Args:
        out: The page's folder.
        command: The name of the command that writes the page, which also names its ledger.
        title_start: How the titles of that command's pages begin. This identifies its page in a
            folder that has no ledger.
        names: Files that will be written, so that a clash is reported before the work starts.
        unlinked: Files that the command writes with its page, which the page does not link to.
    """
    folder = expanded(out)
    ledger, page = Ledger(folder, f".mcbench-{command}"), folder / PAGE
    with writing(folder):
        html = page.read_text("utf-8", "replace") if page.is_file() else ""
        linked = _LINKED.findall(html)
        if linked and f"<title>{escape(title_start)}" in html and not ledger.path.exists():
            ledger.add(_not_newer_than(page, [PAGE, *linked, *unlinked]))
    with reserved(folder, [PAGE, *names], outdated=linked, ledger_name=ledger.path.name) as scratch:
        yield scratch


def _not_newer_than(page: Path, names: list[str]) -> list[Path]:
    """Return those of the named files beside the page that were not changed after it.

    A page is written after its files, so without checksums these count as written with it.
    """
    latest = page.stat().st_mtime + _CLOCK_SLACK
    files = [page.with_name(name) for name in names]
    return [file for file in files if file.is_file() and file.stat().st_mtime <= latest]
