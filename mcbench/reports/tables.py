"""Formats tables for people to read, in HTML and in LaTeX. Users' text stays text in both."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from mcbench.reports.symbols import SUBSCRIPTED

_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # else read as options of the \\ before them
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "−": "$-$",
    "∞": r"$\infty$",
    "Δ": r"$\Delta$",
    **{chr(ord("₀") + digit): f"$_{digit}$" for digit in range(10)},
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
_TO_LATEX = str.maketrans(_LATEX)
_EXPONENT = re.compile(r"(−?[\d.]+)e([+-]\d+)")


@dataclass(frozen=True)
class Layout:
    """Says how a table is shown. Its CSV file still has all columns, under their own names."""

    headings: Mapping[str, str] = field(default_factory=dict)  # if any, of all that are shown
    groups: Mapping[str, str] = field(default_factory=dict)  # a column's heading above its own
    decimals: Mapping[str, int] = field(default_factory=dict)  # else four significant digits
    bold: Collection[tuple[int, str]] = ()  # the row's position, and the column
    rules: Collection[int] = ()  # the positions of the rows that have a line above them


def cell(value: Any, decimals: int | None = None) -> str:
    """Write one value as a table shows it, with a dash for a missing one.

    A number gets so many `decimals`, or else four significant digits.
    """
    if isinstance(value, str | bool | np.bool_ | list | tuple):
        return str(value)
    if pd.isna(value):
        return "–"
    if not isinstance(value, Real):
        return str(value)
    number = float(value)
    if np.isinf(number):
        return f"{number}".replace("inf", "∞")
    if decimals is not None:
        return f"{number:z.{decimals}f}"
    if isinstance(value, Integral) or 1000 <= abs(number) < 1e12:
        return f"{value:.0f}"
    return f"{number:.4g}"


def decimals_for(values: pd.DataFrame, digits: int = 3) -> int:
    """Return the decimals, at most 8, that give the smallest value so many significant digits."""
    sizes = np.abs(values.to_numpy(float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return int(np.clip(digits - 1 - np.floor(np.log10(sizes.min())), 0, 8)) if len(sizes) else 0


def best_cells(
    scores: pd.DataFrame, decimals: int, blocks: Sequence[Hashable], competes: Sequence[bool]
) -> set[tuple[int, str]]:
    """Find the highest score of each column within each block of rows, to be set in bold.

    Scores are compared as printed with so many `decimals`. `blocks` has each row's block. Only rows
    where `competes` is true count, and a score with no rival is never the best. Each cell is
    returned as its row's position and its column's name.
    """
    printed = scores.map(lambda score: round(float(score), decimals))
    printed = printed.where(pd.Series(competes, scores.index), axis=0)
    numbers = {block: number for number, block in enumerate(blocks)}
    rivals = printed.groupby(np.array([numbers[block] for block in blocks]))
    best = (printed == rivals.transform("max")) & (rivals.transform("count") > 1)
    return {(int(row), scores.columns[column]) for row, column in np.argwhere(best.to_numpy())}


def block_starts(blocks: Sequence[Hashable]) -> set[int]:
    """Return the positions of the rows at which the block changes, to get a rule above them.

    The set is empty if it changes in every row.
    """
    starts = {place for place in range(1, len(blocks)) if blocks[place] != blocks[place - 1]}
    return starts if len(starts) < len(blocks) - 1 else set()


def html(frame: pd.DataFrame, layout: Layout) -> str:
    """Return the table as an HTML element."""
    shown = _shown(frame, layout)
    classes = [' class="n"' if number else "" for number in _numeric(shown)]

    def row(tag: str, texts: list[str], ruled: bool = False) -> str:
        """Return one row of the table in HTML, with a rule above it if it is `ruled`."""
        cells = (f"<{tag}{c}>{text}</{tag}>" for c, text in zip(classes, texts, strict=True))
        return ('<tr class="ruled">' if ruled else "<tr>") + "".join(cells) + "</tr>"

    head = row("th", [_heading(name, layout, html_text, escape) for name in shown.columns])
    if layout.groups:
        spans = (
            f'<th class="g" colspan="{count}">{html_text(title)}</th>'
            for title, count in _spans(layout)
        )
        head = f"<tr>{''.join(spans)}</tr>{head}"
    rows = _rows(shown, layout, escape, str, "<b>{}</b>")
    body = "".join(row("td", texts, index in layout.rules) for index, texts in enumerate(rows))
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def html_text(text: str) -> str:
    """Escape a heading or a caption for HTML, and give P_d and P_fa their subscripts."""
    return SUBSCRIPTED.sub(r"<var>\1</var><sub>\2</sub>", escape(text))


def latex(frame: pd.DataFrame, layout: Layout | None = None) -> str:
    """Return the table as a LaTeX tabular, which needs the package booktabs."""
    layout = layout or Layout()
    shown = _shown(frame, layout)

    def line(texts: list[str]) -> str:
        """Join the cells of one row into a line of a LaTeX tabular."""
        return " & ".join(texts) + r" \\"

    alignment = "".join("r" if number else "l" for number in _numeric(shown))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if layout.groups:
        titles, rules = _latex_groups(layout)
        lines += [line(titles), "".join(rules)]
    headings = [_heading(name, layout, _latex_words, _latex_text) for name in shown.columns]
    lines += [line(headings), r"\midrule"]
    rows = _rows(shown, layout, _latex_text, _latex_number, r"\textbf{{{}}}")
    for index, texts in enumerate(rows):
        if index in layout.rules:
            lines.append(r"\midrule")
        lines.append(line(texts))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _latex_groups(layout: Layout) -> tuple[list[str], list[str]]:
    """Return the cells of the upper row of headings in LaTeX, and the rules under them."""
    titles, rules, first = [], [], 1
    for title, count in _spans(layout):
        if title:
            titles.append(rf"\multicolumn{{{count}}}{{c}}{{{_latex_words(title)}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + count - 1}}}")
        else:
            titles.append("")
        first += count
    return titles, rules


def _shown(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return the columns that the layout has headings for, or all if it has none."""
    return frame[list(layout.headings)] if layout.headings else frame


def _numeric(frame: pd.DataFrame) -> list[bool]:
    """Tell for each column whether it holds numbers, which are aligned to the right."""
    return [kind.kind in "iuf" for kind in frame.dtypes]


def _heading(
    column: Any,
    layout: Layout,
    format_words: Callable[[str], str],
    escape_text: Callable[[str], str],
) -> str:
    """Return a column's heading: the layout's words if it has any, and else the column's name."""
    return format_words(layout.headings[column]) if layout.headings else escape_text(str(column))


def _spans(layout: Layout) -> list[tuple[str, int]]:
    """Return each upper heading with its number of columns. A column without one stands alone."""
    spans: list[tuple[str, int]] = []
    for title, columns in groupby(layout.headings, lambda column: layout.groups.get(column, "")):
        count = len(list(columns))
        spans += [(title, count)] if title else [("", 1)] * count
    return spans


def _rows(
    frame: pd.DataFrame,
    layout: Layout,
    escape_text: Callable[[str], str],
    format_number: Callable[[str], str],
    bold_template: str,
) -> Iterator[list[str]]:
    """Yield the cells of each row, in the language of the given functions and template."""
    columns = [(name, layout.decimals.get(name)) for name in frame.columns]
    for index, row in enumerate(frame.itertuples(index=False, name=None)):
        texts = []
        for value, (name, decimals) in zip(row, columns, strict=True):
            mark_up = format_number if isinstance(value, float | int) else escape_text
            shown = mark_up(cell(value, decimals))
            texts.append(bold_template.format(shown) if (index, name) in layout.bold else shown)
        yield texts


def _latex_text(text: str) -> str:
    """Escape text so that LaTeX prints it as it is."""
    if not text.isprintable():
        text = "".join(sign if sign.isprintable() else " " for sign in text)
    return re.sub("-(?=-)", "-{}", text.translate(_TO_LATEX))


def _latex_words(text: str) -> str:
    """Escape a heading for LaTeX, and give P_d and P_fa their subscripts."""
    plain, *parts = SUBSCRIPTED.split(text)
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    rest = (
        rf"${letter}_\mathrm{{{index}}}${_latex_text(after)}" for letter, index, after in triples
    )
    return _latex_text(plain) + "".join(rest)


def _latex_number(text: str) -> str:
    """Typeset the text of a number for LaTeX, with a true minus sign and powers of ten."""
    text = re.sub("^-", "−", text)
    if power := _EXPONENT.fullmatch(text):
        factor = "" if power[1] == "1" else rf"{power[1].translate(_TO_LATEX)}$\times$"
        return f"{factor}$10^{{{int(power[2])}}}$"
    return text.translate(_TO_LATEX)
