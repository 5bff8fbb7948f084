"""Reads EPANET water networks. Closed pipes and pumps stay, since controls may open them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.graph_formats.text import read_text

# EPANET 2.0 knows a section by its first four letters; later versions ask for the whole name.
_NODE_SECTIONS = ("[JUNC", "[RESE", "[TANK")
_LINK_SECTIONS = ("[PIPE", "[PUMP", "[VALV")
_OTHER_SECTIONS = (
    *("[TITL", "[CONT", "[RULE", "[DEMA", "[SOUR", "[EMIT", "[LEAK", "[PATT", "[CURV", "[QUAL"),
    *("[STAT", "[ROUG", "[ENER", "[REAC", "[MIXI", "[REPO", "[TIME", "[OPTI", "[COOR", "[VERT"),
    *("[LABE", "[BACK", "[TAGS"),
)


def read_epanet(path: Path) -> RawGraph:
    """Read the junctions, reservoirs and tanks of an `.inp` file, and the links between them."""
    names, pairs, unknown = [], [], defaultdict(list)
    for number, section, fields in _rows(read_text(path)):
        if section.startswith(_NODE_SECTIONS):
            names.append(fields[0])
        elif section.startswith(_LINK_SECTIONS):
            if len(fields) < 3:
                raise InputError(f"the link on line {number} lacks an end. Give both its nodes.")
            pairs.append(fields[1:3])
        elif not section.startswith(_OTHER_SECTIONS):
            unknown[section].append(fields[1:3])
    nodes = set(names)
    for section, rows in unknown.items():
        if all(len(ends) == 2 and nodes.issuperset(ends) for ends in rows):
            raise InputError(
                f"EPANET knows no section {section!r}, whose rows look like links. "
                "Call it [PIPES], [PUMPS] or [VALVES], or delete it."
            )
    if not (names and pairs):
        lacks = "[PIPES], [PUMPS] or [VALVES]" if names else "[JUNCTIONS], [RESERVOIRS] or [TANKS]"
        raise InputError(f"it has no {lacks}. Export it again from EPANET.")
    return RawGraph.from_names("an EPANET network", names, pairs)


def _rows(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the line number, the section and the fields of each row up to [END]."""
    section = "[TITLE]"
    for number, line in enumerate(text.split("\n"), 1):
        # Only blanks and tabs separate fields. A no-break space may be part of a name.
        fields = re.findall(r'"[^"]*"|\S(?:[^ \t]*\S)?', line.split(";")[0])
        if fields and fields[0].startswith("["):
            section = fields[0].upper()
            if section.startswith("[END"):
                return
            if section == "[CONDUITS]":
                raise InputError("it is a SWMM model, not EPANET. Save its links as an edge list.")
        elif fields:
            yield number, section, [field.strip('"') for field in fields]
