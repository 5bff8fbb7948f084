"""Writes a self-contained HTML page, with each figure and table also as files for a paper."""

import base64
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from pathlib import Path

import matplotlib.figure
import pandas as pd
from matplotlib.ticker import LogFormatter

from mcbench.files.writing import writing
from mcbench.reports import exports, plots, tables
from mcbench.reports.folder import PAGE
from mcbench.reports.rendering import DPI, Rendered, render_all
from mcbench.reports.tables import Layout, html_text

MAX_ROWS = 200  # of a table on the page; its files hold all rows
_PIXELS_PER_INCH = 150  # on the page
_CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
  max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.25rem; margin-top: 2.5rem; border-top: 1px solid #ddd;
  padding-top: 1rem }
p, figcaption { max-width: 52rem } a { color: #0072b2 }
nav a { display: inline-block; margin-right: 1rem }
figure { margin: 1.5rem 0 } figcaption { font-size: .9rem; color: #444; margin: .4rem 0 }
figcaption span { white-space: nowrap }
img { max-width: 100% } .rows { overflow: auto; max-height: 30rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: left; white-space: pre } .n { text-align: right }
thead { position: sticky; top: 0; background: #e9edf0 } tr:nth-child(even) { background: #f6f7f8 }
.g { text-align: center } .ruled { border-top: 1px solid #999 } sub { line-height: 0 }
"""


@dataclass
class Figure:
    """Describes a figure of a page, which is drawn only when the page is written.

    `name` becomes the name of its files. `draw` gets an empty 6.4 × 4 inch figure, which it may
    resize, and is called within `plots.style`.
    """

    name: str
    caption: str
    draw: Callable[[matplotlib.figure.Figure], None]


@dataclass
class Table:
    """Describes a table of a page. `name` becomes the name of its CSV and LaTeX files."""

    name: str
    caption: str
    frame: pd.DataFrame  # its index is not shown
    layout: Layout = field(default_factory=Layout)


@dataclass
class Section:
    """Holds one part of a page: a heading, some text, and then its figures and tables."""

    title: str
    text: str  # plain text; an empty line starts a paragraph
    items: list[Figure | Table] = field(default_factory=list)


def write_page(
    folder: str | PathLike[str],
    title: str,
    sections: Sequence[Section],
    workers: Executor | None = None,
) -> Path:
    """Write `index.html` and the files of its figures and tables, and return the page's path.

    This overwrites what is in its way, so `folder` should be the scratch folder that
    `reserved_page` or `reserved` gives. `workers` are processes that render the figures.
    """
    page = Path(folder) / PAGE
    body = [f"<h1>{escape(title)}</h1>", "<nav>"]
    body += [f'<a href="#s{i}">{escape(section.title)}</a>' for i, section in enumerate(sections)]
    body.append("</nav>")
    taken: set[str] = set()
    with writing(folder):
        page.parent.mkdir(parents=True, exist_ok=True)
        figures = [item for item in _items(sections) if isinstance(item, Figure)]
        rendered = iter(render_all(map(_draw, figures), len(figures), workers))
        for index, section in enumerate(sections):
            body.append(f'<h2 id="s{index}">{escape(section.title)}</h2>')
            body += [f"<p>{html_text(text)}</p>" for text in section.text.split("\n\n") if text]
            for item in section.items:
                stem = page.with_name(_file_stem(item.name, taken))
                if isinstance(item, Figure):
                    body.append(_write_figure(item, stem, next(rendered)))
                else:
                    body.append(_write_table(item, stem))
        page.write_text(_document(title, "\n".join(body)), "utf-8", "replace")
    return page


def item_files(sections: Sequence[Section]) -> list[str]:
    """Return the names of the files that `write_page` writes beside the page."""
    taken: set[str] = set()
    names = []
    for item in _items(sections):
        stem = _file_stem(item.name, taken)
        suffixes = ("pdf", "png") if isinstance(item, Figure) else ("csv", "tex")
        names += [f"{stem}.{suffix}" for suffix in suffixes]
    return names


def _items(sections: Sequence[Section]) -> list[Figure | Table]:
    """Return the figures and tables of all sections, in the order of the page."""
    return [item for section in sections for item in section.items]


def _document(title: str, body: str) -> str:
    """Wrap the HTML of a page's body in a whole document, with its title and its style sheet."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_CSS}</style></head>\n"
        f"<body>\n{body}\n</body></html>\n"
    )


def _file_stem(name: str, taken: set[str]) -> str:
    """Turn an item's name into a file name without a suffix, and add that to `taken`.

    It is safe in any file system and in LaTeX's \\includegraphics, and numbered if already taken.
    """
    stem = candidate = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "item"
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{stem}-{number}"
    taken.add(candidate)
    return candidate


def _draw(item: Figure) -> matplotlib.figure.Figure:
    """Draw a figure in the style of the pages, ready to be rendered."""
    with plots.style():
        figure = matplotlib.figure.Figure(figsize=(6.4, 4), dpi=DPI, layout="constrained")
        item.draw(figure)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                plots.plain_log_ticks(axis)
        plots.set_subscripts(figure.axes, figure.legends)
    return figure


def _write_figure(item: Figure, stem: Path, rendered: Rendered) -> str:
    """Write a figure's PNG and PDF files, and return the HTML that shows it."""
    stem.with_suffix(".png").write_bytes(rendered.png)
    stem.with_suffix(".pdf").write_bytes(rendered.pdf)
    image = base64.b64encode(rendered.png).decode()
    width = round(rendered.inches * _PIXELS_PER_INCH)
    return (
        f'<figure><img alt="{escape(item.caption)}" width="{width}" '
        f'src="data:image/png;base64,{image}">\n'
        f"{_caption(item.caption, stem, pdf='PDF', png='PNG')}</figure>"
    )


def _write_table(item: Table, stem: Path) -> str:
    """Write a table's CSV and LaTeX files, and return the HTML that shows its first rows."""
    frame, caption = item.frame, item.caption
    exports.write_csv(frame, stem.with_suffix(".csv"))
    stem.with_suffix(".tex").write_text(tables.latex(frame, item.layout), "utf-8", "replace")
    if len(frame) > MAX_ROWS:
        caption += f" The first {MAX_ROWS} of {len(frame):,} rows; the files hold them all."
    return (
        f"<figure>{_caption(caption, stem, csv='CSV', tex='LaTeX')}\n"
        f'<div class="rows">{tables.html(frame.head(MAX_ROWS), item.layout)}</div></figure>'
    )


def _caption(text: str, stem: Path, **link_texts: str) -> str:
    """Return the HTML of a caption with links to files. `link_texts` has a text for each suffix."""
    links = " · ".join(
        f'<a download href="{stem.name}.{suffix}">{link_text}</a>'
        for suffix, link_text in link_texts.items()
    )
    return f"<figcaption>{html_text(text)} <span>{links}</span></figcaption>"
