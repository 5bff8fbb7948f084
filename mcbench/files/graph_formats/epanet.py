"""EPANET water networks. Closed pipes and pumps stay, since controls open them during a run."""

from __future__ import annotations

import re
from collections import defaultdict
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
    names, pairs, section = [], [], "[TITLE]"
    unknown = defaultdict(list)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = [field.strip('"') for field in re.findall(r'"[^"]*"|\S+', line.split(";")[0])]
        if not fields:
            continue
        if fields[0].startswith("["):
            section = fields[0].upper()
            if section.startswith("[END"):
                break
            if section == "[CONDUITS]":
                raise InputError("it is a SWMM model, not EPANET. Save its links as an edge list.")
        elif section.startswith(_NODE_SECTIONS):
            names.append(fields[0])
        elif section.startswith(_LINK_SECTIONS):
            if len(fields) < 3:
                raise InputError(f"the link on line {number} lacks an end. Give both its nodes.")
            pairs.append(fields[1:3])
        elif not section.startswith(_OTHER_SECTIONS):
            unknown[section].append(fields[1:3])
    if not names:
        raise InputError("it has no [JUNCTIONS], [RESERVOIRS] or [TANKS]. Export it from EPANET.")
    nodes = set(names)
    for section, rows in unknown.items():
        if all(len(ends) == 2 and nodes.issuperset(ends) for ends in rows):
            raise InputError(
                f"EPANET knows no section {section!r}, whose rows look like links. "
                "Call it [PIPES], [PUMPS] or [VALVES], or delete it."
            )
    if not pairs:
        raise InputError("it has no [PIPES], [PUMPS] or [VALVES]. Export it again from EPANET.")
    return RawGraph.from_names("an EPANET network", names, pairs)
