"""Tables as people read them, in HTML and in LaTeX. Users' text stays text in both."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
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
    """How a table is shown. Its CSV file has all its columns, under their own names."""

    headings: Mapping[str, str] = field(default_factory=dict)  # if any, of all that are shown
    groups: Mapping[str, str] = field(default_factory=dict)  # a column's heading above its own
    decimals: Mapping[str, int] = field(default_factory=dict)  # else four significant digits
    bold: Collection[tuple[int, str]] = ()  # the row's position, and the column
    rules: Collection[int] = ()  # the positions of the rows that have a line above them


def cell(value: Any, decimals: int | None = None) -> str:
    """A value as people read it: four significant digits, and a dash for none."""
    if isinstance(value, str | bool | np.bool_ | list | tuple):
        return str(value)
    if pd.isna(value):
        return "–"
    if not isinstance(value, Real):
        return str(value)
    number = float(value)
    if np.isinf(number):
        text = f"{number}".replace("inf", "∞")
    elif decimals is not None:
        text = f"{number:z.{decimals}f}"
    elif isinstance(value, Integral) or 1000 <= abs(number) < 1e12:
        text = f"{value:.0f}"
    else:
        text = f"{number:.4g}"
    return text


def decimals_for(values: pd.DataFrame, digits: int = 3) -> int:
    """The decimals that give the smallest value so many significant digits; 8 at most."""
    sizes = np.abs(values.to_numpy(float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return int(np.clip(digits - 1 - np.floor(np.log10(sizes.min())), 0, 8)) if len(sizes) else 0


def best_cells(
    scores: pd.DataFrame, decimals: int, blocks: list[pd.Series], competes: pd.Series
) -> set[tuple[int, str]]:
    """The highest of each column within each block of rows, as printed, where it has a rival."""
    printed = scores.map(lambda score: round(float(score), decimals)).where(competes, axis=0)
    rivals = printed.groupby(blocks)
    best = (printed == rivals.transform("max")) & (rivals.transform("count") > 1)
    return {(int(row), scores.columns[column]) for row, column in np.argwhere(best.to_numpy())}


def block_starts(rows: pd.DataFrame, keys: list[str]) -> set[int]:
    """The positions at which a block starts, but for the first. None if each row is one."""
    starts = np.flatnonzero(~rows.duplicated(keys))
    return set(starts[1:].tolist()) if len(starts) < len(rows) else set()


def html(frame: pd.DataFrame, layout: Layout) -> str:
    shown = _shown(frame, layout)
    classes = [' class="n"' if number else "" for number in _numeric(shown)]

    def row(tag: str, texts: list[str], ruled: bool = False) -> str:
        cells = (f"<{tag}{c}>{text}</{tag}>" for c, text in zip(classes, texts, strict=True))
        return ('<tr class="ruled">' if ruled else "<tr>") + "".join(cells) + "</tr>"

    head = row("th", [_heading(name, layout, html_text, escape) for name in shown.columns])
    if layout.groups:
        spans = (f'<th class="g" colspan="{n}">{html_text(t)}</th>' for t, n in _spans(layout))
        head = f"<tr>{''.join(spans)}</tr>{head}"
    rows = _rows(shown, layout, escape, str, "<b>{}</b>")
    body = "".join(row("td", texts, index in layout.rules) for index, texts in enumerate(rows))
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def html_text(text: str) -> str:
    """The project's own words, with their subscripts."""
    return SUBSCRIPTED.sub(r"<var>\1</var><sub>\2</sub>", escape(text))


def latex(frame: pd.DataFrame, layout: Layout | None = None) -> str:
    """A tabular for the booktabs package."""
    layout = layout or Layout()
    shown = _shown(frame, layout)

    def line(texts: list[str]) -> str:
        return " & ".join(texts) + r" \\"

    alignment = "".join("r" if number else "l" for number in _numeric(shown))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if layout.groups:
        spans, ends = _spans(layout), np.cumsum([count for _, count in _spans(layout)])
        titles = [t and rf"\multicolumn{{{n}}}{{c}}{{{_latex_words(t)}}}" for t, n in spans]
        rules = (
            rf"\cmidrule(lr){{{end - count + 1}-{end}}}"
            for (title, count), end in zip(spans, ends, strict=True)
            if title
        )
        lines += [line(titles), "".join(rules)]
    lines.append(
        line([_heading(name, layout, _latex_words, _latex_text) for name in shown.columns])
    )
    lines.append(r"\midrule")
    for index, texts in enumerate(
        _rows(shown, layout, _latex_text, _latex_number, r"\textbf{{{}}}")
    ):
        lines += [r"\midrule", line(texts)] if index in layout.rules else [line(texts)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _shown(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    return frame[list(layout.headings)] if layout.headings else frame


def _numeric(frame: pd.DataFrame) -> list[bool]:
    return [kind.kind in "iuf" for kind in frame.dtypes]


def _heading(
    column: Any, layout: Layout, words: Callable[[str], str], text: Callable[[str], str]
) -> str:
    return words(layout.headings[column]) if layout.headings else text(str(column))


def _spans(layout: Layout) -> list[tuple[str, int]]:
    """Each upper heading with the number of its columns. A column with none stands alone."""
    spans: list[tuple[str, int]] = []
    for title, columns in groupby(layout.headings, lambda column: layout.groups.get(column, "")):
        count = len(list(columns))
        spans += [(title, count)] if title else [("", 1)] * count
    return spans


def _rows(
    frame: pd.DataFrame,
    layout: Layout,
    text: Callable[[str], str],
    number: Callable[[str], str],
    bold: str,
) -> Iterator[list[str]]:
    columns = [(name, layout.decimals.get(name)) for name in frame.columns]
    for index, row in enumerate(frame.itertuples(index=False, name=None)):
        texts = []
        for value, (name, decimals) in zip(row, columns, strict=True):
            shown = (number if isinstance(value, float | int) else text)(cell(value, decimals))
            texts.append(bold.format(shown) if (index, name) in layout.bold else shown)
        yield texts


def _latex_text(text: str) -> str:
    if not text.isprintable():
        text = "".join(sign if sign.isprintable() else " " for sign in text)
    return re.sub("-(?=-)", "-{}", text.translate(_TO_LATEX))


def _latex_words(text: str) -> str:
    """The project's own words, with their subscripts."""
    plain, *parts = SUBSCRIPTED.split(text)
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    rest = (
        rf"${letter}_\mathrm{{{index}}}${_latex_text(after)}" for letter, index, after in triples
    )
    return _latex_text(plain) + "".join(rest)


def _latex_number(text: str) -> str:
    text = re.sub("^-", "−", text)
    if found := _EXPONENT.fullmatch(text):
        factor = "" if found[1] == "1" else rf"{found[1].translate(_TO_LATEX)}$\times$"
        return f"{factor}$10^{{{int(found[2])}}}$"
    return text.translate(_TO_LATEX)
