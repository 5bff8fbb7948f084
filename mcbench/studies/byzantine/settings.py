"""Declares and checks the settings of `mcbench byzantine`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcbench.errors import InputError, require_choice, require_whole
from mcbench.own.choosing import choices
from mcbench.own.function import OwnFunction, require_takers
from mcbench.settings import distinct, false_alarm_rates, setting
from mcbench.studies.byzantine.series import TESTS
from mcbench.studies.settings import StudySettings

if TYPE_CHECKING:
    from mcbench.studies.byzantine.inputs import Source

QUICK_ESTIMATORS = ("full_rank", "reduced_rank", "oracle_rank", "sure")
ESTIMATORS = (*QUICK_ESTIMATORS, "huber", "em", "known_sensors")
OFFERED = ("H", "sigma1", "sigma2", "alpha", "repeats", "scatter")  # to a user's own estimator
MAX_REPEATS = 1000
MAX_CELLS = 2500  # alphas × sigma2 values


@dataclass(kw_only=True)
class ByzantineSettings(StudySettings):
    """Estimate Hθ while some sensors add noise, and measure each estimator's error.

    `design` and `theta` may also be arrays, and `estimators` functions or a dict of labels.

    Returns:
        A table with a row for each estimator, alpha, sigma2 and P_fa. `mse` is the true error in
        Hθ, and `residual_pd` and `negative_pd` tell how often two tests notice the attack.

    Example:
        >>> import mcbench
        >>> table = mcbench.byzantine(
        ...     sensors=20, parameters=6, alpha=[0, 0.2], sigma2=5, estimators="full_rank"
        ... )
        >>> (table.mse / 6).round().tolist()  # 1 + 24 alpha for each parameter
        [1.0, 6.0]
    """

    sensors: int | None = setting(
        None, "the rows of H: 500, or those of a given design", heading="The system"
    )
    parameters: int | None = setting(None, "its columns: 200, or those of a given design")
    design: Source = setting(
        "gaussian",
        "H: gaussian, positive (uniform from 0 to 1), or a file with a row for each sensor",
        is_path=True,
    )
    theta: Source = setting(
        "gaussian", "gaussian, uniform, ones, zero, or a file with one row or column", is_path=True
    )
    repeats: int = setting(1, "measurements a sensor")

    alpha: float | Sequence[float] = setting(
        (0, 0.1, 0.2, 0.5), "the probabilities that a sensor is attacked", heading="The attack"
    )
    sigma1: float = setting(1, "the standard deviation of the noise at an honest sensor")
    sigma2: float | Sequence[float] = setting((2, 5), "those at an attacked sensor")
    groups: Sequence[Sequence[float]] = setting(
        (), "further attackers, each as a fraction and a sigma: [[0.05,10],[0.1,3]]"
    )

    estimators: str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable] = setting(
        QUICK_ESTIMATORS,
        "full_rank: least squares; reduced_rank: the paper's choice of rank; oracle_rank: the best "
        "rank in each trial; sure: a soft threshold. Slower, but far better under attack: huber; "
        "em, which also names the attacked sensors; known_sensors, the bound"
        "\nor your own, as file.py:name or module:name",
        heading="The estimators",
    )
    params: Mapping[str, Any] = setting(
        {}, "values for those of your own estimators that have a parameter of that name"
    )
    pfa: float | Sequence[float] = setting(
        (0.01,), "false-alarm rates of the residual and the negative-estimate test"
    )

    noise: str = setting(
        "mixture",
        "mixture, or averaged: every sensor has (1 − α)w₁ + αw₂",
        heading="The paper's model",
    )
    variance: str = setting(
        "actual", "what the estimators assume: the actual variance, or paper: (1 − α)²σ₁² + α²σ₂²"
    )
    absolute: bool = setting(
        False, "whether the rank brings the MSE estimate nearest to zero, rather than lowest"
    )

    def __post_init__(self) -> None:
        """Check the settings, and list the attackers, alphas, sigmas and estimators they give."""
        # It loads JAX, which `--help` must not wait for.
        from mcbench.studies.byzantine.attackers import Attackers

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
        self._choose_estimators()

    def _choose_estimators(self) -> None:
        """Find the estimators, and refuse one that does not fit the other settings."""
        if not isinstance(self.params, Mapping):
            raise InputError(f'params is {self.params!r}; give a dict, such as {{"share": 0.1}}.')
        self.chosen = choices("estimator", self.estimators, ESTIMATORS, self.params, OFFERED)
        own = [given for _, given in self.chosen if isinstance(given, OwnFunction)]
        require_takers(self.params, own)
        for label, name in self.chosen:
            if label == TESTS:
                raise InputError(f"The name {TESTS!r} is taken. Give your estimator another.")
            if self.noise == "averaged" and name in ("em", "known_sensors"):
                raise InputError(
                    f"{name} needs noise=mixture: under averaged noise all sensors are alike."
                )

    def _check_switches(self) -> None:
        """Check the settings that switch between the paper's model and the corrected one."""
        require_choice("noise", self.noise, ("mixture", "averaged"))
        require_choice("variance", self.variance, ("actual", "paper"))
        if not isinstance(self.absolute, bool):
            raise InputError(f"absolute is {self.absolute!r}; give true or false.")
        if self.noise == "averaged":
            self.variance = "paper"  # which is that noise's actual one
