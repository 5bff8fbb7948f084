"""The built-in detectors, by name."""

from mcbench.detectors import baselines, colored, convex, graph_aware, smooth
from mcbench.detectors.detector import Detector

_ROUNDING = ("size_rule", "cut_form", "draws")

DETECTORS = {
    "exact": Detector(graph_aware.exact, options=("size_rule",)),
    "relaxed": Detector(convex.relaxed, options=_ROUNDING),
    "reference": Detector(convex.reference, options=_ROUNDING),
    "lasso": Detector(baselines.lasso),
    "energy": Detector(baselines.energy, width=0),
    "topk": Detector(baselines.topk, options=("size_rule",)),
    "oracle": Detector(baselines.oracle, knows_attack=True),
    "colored": Detector(colored.colored, knows_colour=True),
    "whitened": Detector(colored.whitened, options=("size_rule",), knows_colour=True),
    "min_energy": Detector(baselines.min_energy),
    "smooth": Detector(smooth.smooth, options=("lambdas", "ridge"), knows_signal=True),
}
