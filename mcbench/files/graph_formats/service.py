"""Finds the rows of an edge list that a column marks as out of service."""

import re

import numpy as np

from mcbench.files.graph_formats.layout import EdgeLayout
from mcbench.files.tables.columns import flags, matches

_IN_SERVICE = r"(?i)in.?service|service|active|enabled|(br|branch|line)?.?status"
_OUT_OF_SERVICE = r"(?i)out.?of.?service|inactive|disabled"
# Neither "open" nor "closed" is here: an open switch is out, and an open valve is in.
_YES = r"(?i)^(1([.,]0*(e\+0+)?)?|true|yes|y|on|in|in.?service|active)$"
_NO = r"(?i)^(0([.,]0*(e\+0+)?)?|false|no|n|off|out|out.?of.?service|inactive)$"


def out_of_service(layout: EdgeLayout) -> tuple[np.ndarray, list[int], tuple[str, ...]]:
    """Return which rows are out of service, the columns that say so, and any doubts.

    A blank cell is in service. A column with other words than yes and no only gives a doubt.
    """
    is_out, columns, doubts = np.zeros(len(layout.body), bool), [], []
    for column in layout.others if layout.header else ():
        heading, cells = layout.header[column], layout.body.columns[column]
        is_inverse = bool(re.fullmatch(_OUT_OF_SERVICE, heading))
        if not (is_inverse or re.fullmatch(_IN_SERVICE, heading)):
            continue
        yes, no = matches(cells, _YES), matches(cells, _NO)
        if (unknown := ~(yes | no) & flags(cells.is_valid())).any():
            word = cells[int(unknown.argmax())].as_py()[:30]
            doubts.append(f"kept all lines, as {heading!r} holds {word!r}, not true or false")
        else:
            is_out |= yes if is_inverse else no
            columns.append(column)
    return is_out, columns, tuple(doubts)
