"""Splits MATLAB code into statements, as far as is needed to tell what they assign to."""

import re
from collections.abc import Iterator

from mcbench.errors import InputError

_NOT_CODE = re.compile(
    r"""(?=[%#'".])(?:
        (?P<text> "[^"\n]*" | (?<![\w)\]}.'"])'(?:[^'\n]|'')*' )  # any other ' transposes
        | (?P<continued> \.\.\..*\n? )
        | [%#].*
    )""",
    re.VERBOSE,
)
_BLOCK_COMMENT_MARK = re.compile(r"(?m)^[ \t]*[%#]([{}])[ \t]*$")
_PUNCTUATION = re.compile(r"[\[\](){};,\n]|[=~!<>]?=")


def statements(source: str) -> Iterator[list[str]]:
    """Yield each statement, cut at its `=` signs, without comments and with its strings emptied."""
    stand_ins = {"text": '""', "continued": " ", None: ""}
    code = _NOT_CODE.sub(lambda match: stand_ins[match.lastgroup], _without_block_comments(source))
    depth, start, parts = 0, 0, []
    for match in _PUNCTUATION.finditer(code + "\n"):
        mark = match[0]
        depth += (mark in "[({") - (mark in "])}")
        if depth == 0 and mark in ("=", ";", ",", "\n"):
            parts.append(code[start : match.start()].strip())
            start = match.end()
            if mark != "=":
                if any(parts):
                    yield parts
                parts = []
    if depth:
        raise InputError("its brackets do not close. Save or download it again.")


def targets(left: str) -> list[tuple[list[str], list[str] | None]]:
    """Return the variables left of an `=`: `a.b(1, :)` gives the path [a, b] and indices [1, :].

    A field that is computed, or that follows an index, stands in the path as "?".
    """
    outline, indices = _outlined(left, "({", ")}")
    variables = []
    for target in re.finditer(r"[A-Za-z]\w*(\s*(\.\s*\w+|\.?\s*\(\)))*", outline):
        name = "".join(target[0].split())
        last = None
        if re.search(r"\w\(\)$", name):
            name = name.removesuffix("()")
            last = _arguments(indices[outline.count("()", 0, target.end()) - 1])
        variables.append((re.sub(r"\.?\(\)", ".?", name).split("."), last))
    return variables


def _arguments(text: str) -> list[str]:
    """Split the text between an index's brackets at its outermost commas."""
    outline, inner = _outlined(text, "[({", "])}")
    contents = iter(inner)
    return [
        re.sub(r"\(\)", lambda _: f"({next(contents)})", argument).strip()
        for argument in outline.split(",")
    ]


def _outlined(text: str, opening: str, closing: str) -> tuple[str, list[str]]:
    """Return the text with `()` for each outermost pair of brackets, and what these hold."""
    inner: list[str] = []
    outline, depth = "", 0
    for character in text:
        depth -= character in closing
        if depth > 0:
            inner[-1] += character
        elif character in opening:
            outline += "()"
            inner.append("")
        elif character not in closing:
            outline += character
        depth += character in opening
    return outline, inner


def _without_block_comments(source: str) -> str:
    """Return the code without what stands between `%{` and `%}`, which may be nested."""
    kept, depth = [], 0
    pieces = _BLOCK_COMMENT_MARK.split(source)
    for mark, piece in zip(["}", *pieces[1::2]], pieces[::2], strict=True):
        depth = depth + 1 if mark == "{" else max(depth - 1, 0)
        if not depth:
            kept.append(piece)
    return "".join(kept)
