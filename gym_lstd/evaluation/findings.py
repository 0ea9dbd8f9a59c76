"""What a method of evaluation hands back, before it is dressed as a `ValueFunction`."""

from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.intervals import Noise, episode_groups, limit_groups
from gym_lstd.evaluation.sample import fingerprint
from gym_lstd.features import FeatureMap
from gym_lstd.features.actions import Advantage
from gym_lstd.solvers import Curve
from gym_lstd.spaces import Batch
from gym_lstd.storage.schema import stored
from gym_lstd.transitions import Transitions

# Past this share of guessed value there is no interval; past the smaller one the answer is not to be trusted.
MAX_UNCOVERED = 0.3
TRUSTED_UNCOVERED = 0.05
TRUSTED_SAMPLES = 20


@stored("diagnostics", "bellman_error state_coverage action_coverage effective_samples blind")
@dataclass(frozen=True)
class Diagnostics:
    """How well the value fits data that it has not seen, and how well the data covers the target.

    Attributes:
        bellman_error: root mean square of the held-out one-step error. It includes the environment's noise.
        state_coverage: the share of the start value that rests on states like those in the data.
        action_coverage: the share for which the data also holds actions like the target's; 1 on-policy.
        effective_samples: how many equally weighted transitions the start value is worth.
        blind: off-policy, every step in the data is worth the same, so no policy can be told from another.
    """

    bellman_error: float
    state_coverage: float
    action_coverage: float
    effective_samples: float
    blind: bool = False

    @property
    def uncovered(self) -> float:
        return 1.0 if self.blind else 1 - self.state_coverage * self.action_coverage

    @property
    def concerns(self) -> list[str]:
        """Reasons not to trust the answer, each with its remedy. Empty if there are none."""
        concerns = []
        if 1 - self.state_coverage > TRUSTED_UNCOVERED:
            concerns.append(
                f"{1 - self.state_coverage:.0%} of the value rests on states that the data never leaves or "
                "never reaches. Collect more or longer episodes."
            )
        if 1 - self.action_coverage > TRUSTED_UNCOVERED:
            concerns.append(
                f"{1 - self.action_coverage:.0%} of the value rests on actions that the data never tries "
                "there. Log data closer to the target, or with more exploration."
            )
        if self.blind:
            concerns.append(
                "Every step in the data pays the same, so it cannot show what the target would reach and the "
                "logging policy did not. Log data closer to the target."
            )
        if self.effective_samples < TRUSTED_SAMPLES:
            concerns.append(
                f"The start value rests on about {self.effective_samples:.0f} transitions. Collect more."
            )
        return concerns


def effective_samples(weights: FloatArray) -> float:
    return float(np.abs(weights).sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def start_noise(observations: Batch, values: FloatArray) -> Noise:
    """The error of averaging over these start states rather than all."""
    count = len(values)
    if count == 1:  # the value asked for is that state's own
        return Noise(fingerprint(observations), np.zeros(1), np.inf)
    groups = limit_groups(np.arange(count))
    return Noise.of(fingerprint(observations), np.full(count, 1 / count), values - values.mean(), groups)


def error_noise(batch: Transitions, weights: FloatArray, errors: FloatArray) -> Noise:
    """The error of a weighted sum of Bellman errors."""
    key = fingerprint(batch.rewards, batch.actions, batch.next_observations)
    return Noise.of(key, weights, errors, episode_groups(batch))


@dataclass(frozen=True, eq=False)
class Findings:
    """A fitted value, `features(s) @ coef + intercept`, and its start value if start states are known."""

    features: FeatureMap
    coef: FloatArray
    intercept: float
    advantage: Advantage | None
    diagnostics: Diagnostics
    start_value: float | None = None
    noises: tuple[Noise, ...] = ()
    doubt: float = 0.0
    lam: float = 0.0
    residual: float = 0.0
    trace: float = 0.0
    curve: Curve | None = None
