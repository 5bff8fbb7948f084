"""Lists the symbols that are typed with an underscore and printed with a subscript."""

import re

SUBSCRIPTED = re.compile(r"\b(P)_(d|fa)\b")
