"""The built-in detectors, by name."""

from mcbench.detectors import baselines, convex, graph_aware
from mcbench.detectors.detector import Detector

_ROUNDING = ("size_rule", "cut_form", "draws")

DETECTORS = {
    "exact": Detector(graph_aware.exact, options=("size_rule",)),
    "relaxed": Detector(convex.relaxed, options=_ROUNDING),
    "reference": Detector(convex.reference, options=_ROUNDING),
    "lasso": Detector(baselines.lasso),
    "energy": Detector(baselines.energy, width=0),
    "topk": Detector(baselines.topk, options=("size_rule",)),
    "oracle": Detector(baselines.oracle),
}
