"""The built-in detectors, by name."""

from mcbench.detectors import baselines, graph_aware
from mcbench.detectors.detector import Detector

DETECTORS = {
    "exact": Detector(graph_aware.exact, options=("size_rule",)),
    "lasso": Detector(baselines.lasso),
    "energy": Detector(baselines.energy, width=0),
    "topk": Detector(baselines.topk, options=("size_rule",)),
    "oracle": Detector(baselines.oracle),
}
