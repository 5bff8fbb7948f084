"""The settings of `mcbench byzantine`, checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcbench.errors import InputError, require_choice, require_whole
from mcbench.settings import distinct, false_alarm_rates
from mcbench.studies.byzantine.attackers import Attackers
from mcbench.studies.byzantine.inputs import Source
from mcbench.studies.byzantine.shrinkage import SHRINKAGE
from mcbench.studies.byzantine.weighting import WEIGHTING
from mcbench.studies.settings import StudySettings

ESTIMATORS = (*SHRINKAGE, *WEIGHTING)
MAX_REPEATS = 1000
MAX_CELLS = 2500  # alphas × sigma2 values


@dataclass(kw_only=True)
class Settings(StudySettings):
    """Estimate Hθ while some sensors add noise; return a row for each estimator, alpha and sigma2.

    sensors, parameters: the shape of H; 500 and 200, or that of a given design.
    alpha: the probabilities that a sensor is attacked.
    sigma1, sigma2: the standard deviation of the noise at an honest and at an attacked sensor.
    groups: further attackers, each as (fraction of the sensors, standard deviation).
    design: H, as "gaussian", "positive", a file's path or an array.
    theta: "gaussian", "uniform", "ones", "zero", a file's path or an array.
    repeats: measurements a sensor.
    estimators: "full_rank", "reduced_rank", "oracle_rank", "sure", "huber", "em", "known_sensors".
    noise: "mixture", or the paper's "averaged".
    variance: what the estimators assume: the noise's "actual" one, or the "paper"'s.
    absolute: choose the rank by the absolute value of the MSE estimate, as the paper prints it.
    pfa: false-alarm rates of the two tests for an attack.
    out: a folder in which results are stored and from which they are resumed.
    """

    sensors: int | None = None
    parameters: int | None = None
    alpha: float | Sequence[float] = (0, 0.1, 0.2, 0.5)
    sigma1: float = 1
    sigma2: float | Sequence[float] = (2, 5)
    groups: Sequence[Sequence[float]] = ()
    design: Source = "gaussian"
    theta: Source = "gaussian"
    repeats: int = 1
    estimators: str | Sequence[str] = tuple(SHRINKAGE)
    noise: str = "mixture"
    variance: str = "actual"
    absolute: bool = False
    pfa: float | Sequence[float] = (0.01,)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.attackers = attackers = Attackers.of(self.sigma1, self.groups)
        self.alphas = distinct(
            "alpha", [attackers.fraction("alpha", a) for a in distinct("alpha", self.alpha)]
        )
        self.sigmas = distinct(
            "sigma2", [attackers.sigma("sigma2", s) for s in distinct("sigma2", self.sigma2)]
        )
        if len(self.alphas) * len(self.sigmas) > MAX_CELLS:
            raise InputError(
                f"There are {len(self.alphas)} values of alpha and {len(self.sigmas)} of sigma2; "
                f"give at most {MAX_CELLS:,} pairs."
            )
        self.repeats = require_whole("repeats", self.repeats, 1, MAX_REPEATS)
        self.pfas = false_alarm_rates(self.pfa)
        self._check_switches()
        self.names = distinct("estimators", self.estimators)
        for name in self.names:
            require_choice("estimator", name, ESTIMATORS)
            if self.noise == "averaged" and name in ("em", "known_sensors"):
                raise InputError(
                    f"{name} needs noise=mixture: under averaged noise all sensors are alike."
                )

    def _check_switches(self) -> None:
        require_choice("noise", self.noise, ("mixture", "averaged"))
        require_choice("variance", self.variance, ("actual", "paper"))
        if not isinstance(self.absolute, bool):
            raise InputError(f"absolute is {self.absolute!r}; give true or false.")
        if self.noise == "averaged":
            self.variance = "paper"  # which is that noise's actual one
