"""Make a detector of a user's solver. Only its sets are taken on trust, and only if feasible."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mcbench.constraints.family import Family
from mcbench.detectors.detector import Context, Stage
from mcbench.detectors.graph_aware import ruled_model, stages
from mcbench.detectors.own import require_positions
from mcbench.detectors.registry import Detector
from mcbench.errors import InputError
from mcbench.ops.arrays import floats, packed
from mcbench.own.function import Offers, OwnFunction, returned_array
from mcbench.solvers.sets import Cascade, HostSolver, Solution

_HOST_BLOCK = 256


def own_solver(function: OwnFunction, offers: Offers, nodes: int) -> tuple[Detector, str]:
    """Try a user's solver on made-up weights; return it as a detector, with its fingerprint."""
    probe, call = np.random.default_rng(0).chisquare(4, (3, nodes)), function.bound(offers)
    answer, code = function.tried(lambda: call(probe.copy()))
    _sets(function.name, answer, probe.shape)  # refuses a wrong answer before any trial runs
    return Detector(partial(_stages, function, offers), options=("size_rule",)), code


def _stages(function: OwnFunction, offers: Offers, context: Context) -> list[Stage]:
    """Join the user's solver to the context's model and size rule."""

    def cascade(family: Family) -> Cascade:
        """Return a cascade of the user's solver alone, on this family's graph."""
        call = function.bound({**offers, "graph": family.graph.to_networkx})
        return [HostSolver(_Checked(function.name, call, family), block=_HOST_BLOCK)]

    return stages(ruled_model(context, context.family), context.cascade(cascade), context)


def _sets(name: str, answer: Any, shape: tuple[int, ...]) -> Int[np.ndarray, "draws sets width"]:
    """Check a solver's answer to weights of this shape, and return it as an array of sets."""
    members = returned_array(name, getattr(answer, "members", answer))
    has_shape = members.ndim in (2, 3) and len(members) == shape[0] and members.size
    if members.dtype.kind not in "iu" or not has_shape:
        raise InputError(
            f"Given weights of shape {shape}, solver {name!r} returned {members.dtype} of shape "
            f"{members.shape}; return integer positions, padded with -1, as [draws, sets, width] "
            "or [draws, width]."
        )
    require_positions(name, members, shape[1])
    return members.astype(np.int32) if members.ndim == 3 else members.astype(np.int32)[:, None]


@dataclass(frozen=True)
class _Checked:
    """This calls a user's solver, and adds up the weights of its feasible sets."""

    name: str
    call: Callable
    family: Family

    def __call__(self, weights: Float[np.ndarray, "nodes draws"]) -> Solution:
        """Return the heaviest feasible set of each size among those that the function gives."""
        graph, constraint, given = self.family.graph, self.family.constraint, weights.T
        sets = _sets(self.name, self.call(np.array(given, float, order="C")), given.shape)
        size = (sets >= 0).sum(axis=2)
        sets = packed(sets, constraint.max_nodes)
        feasible = constraint.allows(graph, sets.reshape(size.size, -1)).reshape(size.shape)
        feasible &= size <= constraint.max_nodes
        picked = given[np.arange(len(given))[:, None, None], sets]
        total = np.where(feasible, np.where(sets >= 0, picked, 0).sum(axis=2, dtype=float), -np.inf)

        sizes = np.arange(1, constraint.max_nodes + 1)[:, None, None]
        of_size = np.where(size == sizes, total, -np.inf)
        value, members = of_size.max(axis=2), sets[np.arange(len(sets)), of_size.argmax(axis=2)]
        members[value == -np.inf] = -1
        infeasible = (~feasible & (size > 0)).any(axis=1)
        return Solution(floats(value), members.swapaxes(1, 2), {"infeasible": infeasible})
