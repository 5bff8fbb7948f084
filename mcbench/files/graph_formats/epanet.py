"""EPANET water networks. Closed pipes and pumps stay, since controls open them during a run."""

from __future__ import annotations

import re
from pathlib import Path

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.tables.access import ENCODING

_NODE_SECTIONS = ("[JUNCTIONS]", "[RESERVOIRS]", "[TANKS]")
_LINK_SECTIONS = ("[PIPES]", "[PUMPS]", "[VALVES]")


def read_epanet(path: Path) -> RawGraph:
    names, pairs, section = [], [], ""
    for number, line in enumerate(path.read_text(ENCODING).split("\n"), 1):
        fields = [field.strip('"') for field in re.findall(r'"[^"]*"|\S+', line.split(";")[0])]
        if not fields:
            continue
        if fields[0].startswith("["):
            section = fields[0].upper()
            if section == "[END]":
                break
            if section == "[CONDUITS]":
                raise InputError("it is a SWMM model, not EPANET. Save its links as an edge list.")
        elif section in _NODE_SECTIONS:
            names.append(fields[0])
        elif section in _LINK_SECTIONS:
            if len(fields) < 3:
                raise InputError(f"the link on line {number} lacks an end. Give both its nodes.")
            pairs.append(fields[1:3])
    if not names:
        raise InputError("it has no [JUNCTIONS], [RESERVOIRS] or [TANKS]. Export it from EPANET.")
    return RawGraph.from_names(names, pairs)
