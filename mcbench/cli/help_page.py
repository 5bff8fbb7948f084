"""Lays out every command's `--help`."""

import textwrap
from collections.abc import Iterable

WIDTH = 100
INDENT = " " * 24  # of the explanations

Entry = tuple[str, str, str]  # a heading, what is typed, and its explanation


def laid_out(introduction: str, entries: Iterable[Entry]) -> str:
    """Return a help page: the introduction, and then the entries under their headings.

    The headings stand in the order in which they first come.
    """
    sections: dict[str, list[str]] = {}
    for heading, typed, explanation in entries:
        sections.setdefault(heading or "Arguments", []).append(_entry(typed, explanation))
    blocks = ("\n".join([heading, *lines]) for heading, lines in sections.items())
    return "\n\n".join([introduction.rstrip(), *blocks]) + "\n"


def _entry(typed: str, explanation: str) -> str:
    """Return an entry's lines, with the explanation beside what is typed if there is room."""
    wrapper = textwrap.TextWrapper(WIDTH, INDENT, INDENT, break_on_hyphens=False)
    text, typed = "\n".join(map(wrapper.fill, explanation.splitlines())), f"  {typed}"
    if len(typed) < len(INDENT):
        return typed + text[len(typed) :]
    return f"{textwrap.fill(typed, WIDTH, subsequent_indent='  ')}\n{text}".rstrip()
