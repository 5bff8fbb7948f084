"""This registry holds the built-in detectors.

Each is imported on first use, for a quick `--help`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mcbench.errors import InputError

if TYPE_CHECKING:
    from mcbench.constraints.constraint import Constraint
    from mcbench.detectors.detector import Context, Stage

MAX_SWAPPED = 20  # the largest sets of a search by swaps
SIZE_RULES = ("power", "penalised")
_RULE = ("size_rule",)
_ROUNDING = ("size_rule", "cut_form", "draws")


@dataclass(frozen=True)
class Detector:
    """This describes a detector: how it is prepared, what it knows, and what it may name.

    `prepare` turns a `Context` into stages. A detector promises that:

    - a trial's verdict depends on that trial alone, and not on its block or on the device;
    - a higher statistic speaks more for an attack;
    - each stage's `reads` covers all that it asks of the residuals, and the last stage settles
      every trial;
    - it names distinct positions of the graph, at most `width(max_nodes)` in a frame;
    - of the settings, only its `options` change its answers, and it looks at the context's attack,
      strength, colour or signal only where its `knows_` field says so;
    - it refuses a context that it cannot serve with an `InputError`.
    """

    prepare: str | Callable[[Context], list[Stage]]  # or its place under `mcbench.detectors`
    help: str = ""
    options: tuple[str, ...] = ()  # the settings that change its answers
    width: Callable[[int], int] = int  # from max_nodes to the most nodes that it names in a frame
    may_draw_own_noise: bool = False  # on a large graph, only as much as it reads
    assumes_model: bool = True  # whether its answers depend on the attack model that is assumed
    knows_attack: bool = False
    knows_strength: bool = False  # then each strength has a null of its own
    knows_colour: bool = False
    knows_signal: bool = False
    reads_meters: bool = False  # otherwise it needs a number for each node
    needs_direct: bool = False  # whether it rests on outliers that show on their own nodes alone
    standing: str = ""  # the place of a function that says in words how good it is in a context
    # The place of a function that tells whether its statistic in a context is a normal score.
    normal_score: str = ""
    # For a statistic of which only the order is known: the highest value that it was seen to take.
    saturation: float | None = None
    # The place of a function from a context to a number, which is raised where the same trials
    # get other answers than before, so that stored results are not continued.
    revision: str = ""

    def stages(self, context: Context) -> list[Stage]:
        """Prepare the detector's stages for a context."""
        from mcbench.detectors.metered import fitted_to_meters

        prepare = _function_at(self.prepare) if isinstance(self.prepare, str) else self.prepare
        return fitted_to_meters(prepare(context), context, self.width(context.max_nodes))

    def standing_in(self, context: Context) -> str | None:
        """Say in words how good the detector is in a context, or return None."""
        return _function_at(self.standing)(context) if self.standing else None

    def gives_normal_score(self, context: Context) -> bool:
        """Return whether the statistic is a normal score in a context, in place of an energy."""
        return bool(self.normal_score) and _function_at(self.normal_score)(context)

    def revision_in(self, context: Context) -> int:
        """Return the revision of the detector's answers in a context, from 1."""
        return _function_at(self.revision)(context) if self.revision else 1


def counts_edges(constraint: Constraint) -> bool:
    """Return whether a constraint is a count of edges, which a search by swaps can keep."""
    try:
        constraint.edge_limit()
    except InputError:
        return False
    return True


def _function_at(place: str) -> Callable[[Context], Any]:
    """Import the function at `module:name` under `mcbench.detectors`."""
    return resolve_name(f"mcbench.detectors.{place}")


DETECTORS = {
    "exact": Detector(
        "graph_aware:exact", "the proved best feasible set", _RULE, may_draw_own_noise=True
    ),
    "glrt": Detector(
        "state_estimation:glrt",
        "the set that explains most of a linear measurement's readings",
        knows_colour=True,
    ),
    "residual": Detector(
        "state_estimation:residual",
        "the bad-data test of state estimation; names nothing",
        width=lambda _: 0,
        assumes_model=False,
    ),
    "relaxed": Detector(
        "convex:relaxed", "the thesis's relaxation, batched", _ROUNDING, revision="convex:revision"
    ),
    "reference": Detector("convex:reference", "the thesis's method, in cvxpy", _ROUNDING),
    "lasso": Detector(
        "baselines:lasso",
        "the largest residuals of each frame",
        may_draw_own_noise=True,
        assumes_model=False,
    ),
    "energy": Detector(
        "baselines:energy",
        "all the energy; names nothing",
        width=lambda _: 0,
        may_draw_own_noise=True,
        assumes_model=False,
        reads_meters=True,
    ),
    "topk": Detector(
        "baselines:topk", "the best set, whatever the graph", _RULE, may_draw_own_noise=True
    ),
    "oracle": Detector(
        "baselines:oracle",
        "knows the attacked set",
        may_draw_own_noise=True,
        knows_attack=True,
        normal_score="baselines:is_uneven",
    ),
    "clairvoyant": Detector(
        "clairvoyant:clairvoyant",
        "knows the outliers: the bound on every detector's P_d",
        width=lambda _: 0,
        may_draw_own_noise=True,
        knows_attack=True,
        knows_colour=True,
    ),
    "bayes": Detector(
        "bayes:bayes",
        "the likelihood-ratio test that knows the strength and the set's size",
        width=lambda max_nodes: 2 * max_nodes,
        knows_attack=True,
        knows_strength=True,
        needs_direct=True,
        standing="bayes:standing",
    ),
    "colored": Detector(
        "colored:colored",
        "knows the noise's colour",
        knows_colour=True,
        needs_direct=True,
        revision="colored:revision",
    ),
    "whitened": Detector(
        "colored:whitened", "exact, after whitening", _RULE, knows_colour=True, needs_direct=True
    ),
    "min_energy": Detector(
        "baselines:min_energy", "the feasible set of least energy", assumes_model=False
    ),
    "smooth": Detector(
        "smooth:smooth",
        "estimates a smooth signal",
        ("lambdas", "ridge"),
        knows_signal=True,
        needs_direct=True,
    ),
}
