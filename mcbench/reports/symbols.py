"""The symbols that are written with an underscore in the source, and printed with a subscript."""

import re

SUBSCRIPTED = re.compile(r"\b(P)_(d|fa)\b")
