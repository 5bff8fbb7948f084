"""Choose the attack model that detectors assume for a user's attack.

The model that merely fits would change with the smallest change to the attack, and the power would
jump with it. The model with the most power changes only where two are equally good.
"""

from bisect import bisect_left

import numpy as np
from jaxtyping import Float
from scipy import special

from mcbench.simulation.instances import Instances, by_node
from mcbench.simulation.models import CONSTANT, MODELS, AttackModel

_DESIGN_PFA = 0.01
_NULL_TRIALS, _ATTACK_TRIALS = 8000, 2000
_MOST_NUMBERS = 400_000  # of one draw; a long or wide attack gets fewer trials
_FEWEST_TRIALS = 200
_TIE = 0.05  # of two margins so close, the simpler model's counts as the better
_SURE = 3  # a margin at which P_d is close to 1
_ONRS = 2.0 ** np.arange(-32, 16, 0.25)


class ModelChoice:
    """A model choice compares the attack models on some instances, by a small simulation."""

    def __init__(self, instances: Instances, nodes: int, max_nodes: int) -> None:
        """Set up a small simulation of the attack's instances under each attack model."""
        size = min(max_nodes, nodes)
        self._searches = [
            _SEARCHES.get(model, _Search)(model, instances, nodes, size)
            for model in MODELS.values()
        ]

    def at(self, onr: float) -> AttackModel:
        """Return the model under which the attack is found best at this strength."""
        margins = {search.model: search.margin(onr) for search in self._searches}
        best = max(margins.values())
        return next(model for model, margin in margins.items() if margin >= best - _TIE)

    def typical(self) -> AttackModel:
        """Return the best model at the lowest strength at which one has a P_d over about 0.84."""

        def is_found(onr: float) -> bool:
            """Tell whether some model has a margin over 1 at this ONR: a P_d over about 0.84."""
            return any(search.margin(onr) > 1 for search in self._searches)

        return self.at(_ONRS[bisect_left(_ONRS[:-1].tolist(), True, key=is_found)])


class _Search:
    """This simulates the detector `topk` under one attack model, on the host."""

    def __init__(self, model: AttackModel, instances: Instances, nodes: int, size: int) -> None:
        """Simulate the null to set a threshold, and draw the noise of the attacked trials."""
        frames = instances.members.shape[1]
        self.model, self.size = model, size
        self.degrees, self.sets = model.degrees(frames), model.sets(frames)
        self.problems = model.problems(frames)
        self.random = np.random.default_rng(0)
        null = self._clean_weights(self._trials(_NULL_TRIALS, size), nodes)
        self.threshold = np.quantile(self._amplitude(null), 1 - _DESIGN_PFA)

        shifts = _shifts(model, instances, nodes)
        attacked = shifts.shape[2]
        trials = self._trials(_ATTACK_TRIALS, size + attacked)
        self.shifts = shifts[np.arange(trials) % len(shifts)]
        self.clean = self._clean_weights(trials, nodes - attacked)
        self.parallel = self.random.normal(size=self.shifts.shape)
        self.orthogonal = 2 * self.random.gamma((self.degrees - 1) / 2, size=self.shifts.shape)

    def margin(self, onr: float) -> float:
        """Return how far the statistic lies above the threshold at this ONR, in its deviations.

        That is about the normal quantile of P_d. Where P_d is close to 1, the rest counts in units
        of σ, so that the model which takes in most of the attack wins.
        """
        shifted = self.parallel + np.sqrt(onr) * self.shifts
        weights = self._attacked_weights(shifted)
        amplitude = self._amplitude(np.concatenate([weights, self.clean], axis=2))
        excess, deviation = amplitude.mean() - self.threshold, amplitude.std()
        return float(min(excess / deviation, _SURE) + max(excess - _SURE * deviation, 0))

    def _trials(self, wanted: int, weights: int) -> int:
        """Return `wanted` trials, or fewer if `weights` numbers for each set cost too much."""
        return int(np.clip(_MOST_NUMBERS // (self.sets * weights), _FEWEST_TRIALS, wanted))

    def _clean_weights(self, trials: int, nodes: int) -> Float[np.ndarray, "trials problems ranks"]:
        """Draw the largest few weights among `nodes` clean nodes, in falling order."""
        ranks = min(self.size, nodes)
        gaps = self.random.exponential(size=(trials, self.problems, ranks))
        return self._quantile(-np.expm1(-(gaps / (nodes - np.arange(ranks))).cumsum(axis=2)))

    def _amplitude(self, weights: Float[np.ndarray, "trials problems nodes"]) -> np.ndarray:
        """Return the statistic of each trial, as the root of an energy."""
        return self._of_heaviest(-np.sort(-weights, axis=2)[..., : self.size])

    def _quantile(self, chance_above: np.ndarray) -> np.ndarray:
        """Return the weight that a clean node passes with this chance."""
        if self.degrees == 1:  # far quicker than the general quantile
            return special.ndtri(chance_above / 2) ** 2
        return special.chdtri(self.degrees, chance_above)

    def _attacked_weights(self, shifted: np.ndarray) -> np.ndarray:
        """Return the attacked nodes' weights, from their components along the outliers."""
        return shifted**2 + self.orthogonal

    def _of_heaviest(self, heaviest: np.ndarray) -> np.ndarray:
        """Return each trial's statistic: the root of the sum of its heaviest nodes' weights.

        `heaviest` is [trials, problems, nodes], in falling order.
        """
        return np.sqrt(heaviest.sum(axis=(1, 2)))


class _SignedSearch(_Search):
    """This simulates `topk` for one offset, where a weight is a sum with either sign."""

    def _quantile(self, chance_above: np.ndarray) -> np.ndarray:
        return -special.ndtri(chance_above)

    def _attacked_weights(self, shifted: np.ndarray) -> np.ndarray:
        return np.concatenate([shifted, -shifted], axis=1)

    def _of_heaviest(self, heaviest: np.ndarray) -> np.ndarray:
        """Return each trial's statistic: the largest sum of its k heaviest weights, over √k.

        The maximum is over k and both signs. `heaviest` is [trials, signs, nodes], in falling
        order.
        """
        return (heaviest.cumsum(axis=2) / np.sqrt(1 + np.arange(self.size))).max(axis=(1, 2))


_SEARCHES = {CONSTANT: _SignedSearch}


def _shifts(
    model: AttackModel, instances: Instances, nodes: int
) -> Float[np.ndarray, "instances sets nodes"]:
    """Return by how much the root of each attacked node's weight is shifted at an ONR of one."""
    frames = instances.members.shape[1]
    outliers = instances.outliers / instances.sigmas(1.0, nodes)[:, None, None]
    if model.sets(frames) > 1:  # no weight spans frames, so the places need no lining up
        return outliers[:_ATTACK_TRIALS]
    by_instance = []
    for members, values in zip(instances.members[:_ATTACK_TRIALS], outliers, strict=False):
        by_instance.append(model.amplitudes(by_node(members, values)[1]))
    shifts = np.zeros((len(by_instance), 1, max(amplitudes.size for amplitudes in by_instance)))
    for row, amplitudes in zip(shifts, by_instance, strict=True):
        row[:, : amplitudes.size] = amplitudes
    return shifts
