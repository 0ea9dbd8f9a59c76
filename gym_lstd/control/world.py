"""A model of a log as control uses it: with a price on leaving the data."""

import math
from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.models import Model, Outcome, Rollouts, roll_out
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.returns import discounted_sums

# The novelties at which a step begins to risk the worst value, and at which it is sure of it.
_WARY, _BOLD = (1.25, 5.0), (3.0, 12.0)
_FEWEST_STEPS, _MOST_STEPS = 100, 400
_SNIPPET = 16  # a time limit this many times shorter than a policy's view is only how the log was cut


def _fading(discounts: FloatArray) -> FloatArray:
    """What divides a reward to give its sum for ever. An undiscounted one lasts as long as the log."""
    return np.where(discounts < 1, 1 - discounts, 1 / len(discounts))


def lasting_values(batch: Transitions, gamma: float) -> FloatArray:
    """The value of repeating each logged step for ever, unless it ends the episode. They bound all values."""
    return batch.rewards / _fading(batch.discounts(gamma))


def worst_value(log: Transitions, gamma: float) -> float:
    """The lowest return from any logged state. An episode that was cut short goes on at its mean reward."""
    discounts = log.discounts(gamma)
    pace = (np.bincount(log.pieces, log.rewards) / np.bincount(log.pieces))[log.pieces]
    tails = ~log.continues * discounts * pace / _fading(discounts)
    return float(discounted_sums(log.rewards + tails, discounts * log.continues).min())


@dataclass(frozen=True, eq=False)
class World:
    """A model in which a step unlike the log's may end the episode with the worst value.

    This is a soft form of the pessimistic MDP of Kidambi et al., "MOReL" (2020). A `curious`
    policy is meant to leave the data, and so risks nothing.
    """

    model: Model
    log: Transitions
    pessimistic: bool
    curious: bool

    def risks(self, observations: Batch, actions: Batch) -> FloatArray:
        """The chance that each step is lost."""
        if self.curious:
            return np.zeros(spaces.batch_length(observations))
        safe, lost = _WARY if self.pessimistic else _BOLD
        return np.asarray(
            ((self.model.novelty(observations, actions) - safe) / (lost - safe)).clip(0, 1) ** 2
        )

    def draw_starts(self, count: int, rng: np.random.Generator) -> Batch:
        """Half where logged episodes began, and the rest anywhere in the log."""
        log = self.log
        starts = np.flatnonzero(log.starts) if log.starts.any() else len(log)
        rows = np.append(rng.choice(starts, count // 2), rng.choice(len(log), count - count // 2))
        return spaces.take(log.observations, rows)


def priced(
    steps: Outcome | Rollouts, risks: FloatArray, gamma: float, worst: float
) -> tuple[FloatArray, FloatArray]:
    """The expected reward and discount of imagined steps that may be lost."""
    rewards = (1 - risks) * steps.mean_rewards + risks * worst
    return rewards, (1 - risks) * ~steps.terminated * gamma**steps.durations


class Trials:
    """Imagined episodes from the same starts for every policy.

    Attributes:
        far_sighted: the return that the last row of `returns` holds, but for what lies beyond its horizon.
    """

    def __init__(
        self, world: World, gamma: float, horizon: int | None, count: int, rng: np.random.Generator
    ) -> None:
        self._world, self.starts, self._seed = world, world.draw_starts(count, rng), int(rng.integers(2**63))
        steps, limit = math.ceil(4 / max(1 - gamma, 1e-9)), world.log.time_limit
        if limit and limit > min(steps, _MOST_STEPS) / _SNIPPET:
            steps = min(steps, limit)
        steps = min(max(steps, _FEWEST_STEPS), _MOST_STEPS)
        self._steps, self._is_whole = min(steps, horizon or steps), bool(horizon and horizon <= steps)
        self._worsts = {each: worst_value(world.log, each) for each in (gamma, max(gamma, 1 - 1 / steps))}
        self.far_sighted = Estimand(max(self._worsts), self._steps)

    def returns(self, policy: Policy) -> FloatArray:
        """Each episode's return at gamma (first row) and at a far-sighted discount (last row)."""
        rng = np.random.default_rng(self._seed)
        rows = roll_out(self._world.model, policy, self.starts, self._steps, rng)
        risks, returns = self._world.risks(rows.observations, rows.actions), []
        pace = np.bincount(rows.episodes, rows.mean_rewards) / np.bincount(rows.episodes)
        for gamma, worst in self._worsts.items():
            rewards, discounts = priced(rows, risks, gamma, worst)
            if not self._is_whole:
                rewards[rows.lasts] += discounts[rows.lasts] * pace / max(1 - gamma, 1 / _MOST_STEPS)
            returns.append(discounted_sums(rewards, discounts * ~rows.lasts)[rows.times == 0])
        return np.array(returns)
