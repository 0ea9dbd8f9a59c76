"""The transitions of one evaluation, arranged as trajectories."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation import scores
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.features import FeatureMap
from gym_lstd.features.actions import ActionMoments
from gym_lstd.features.timed import Timed
from gym_lstd.inference import Estimate, units_of
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Ending, Transitions
from gym_lstd.transitions.returns import discounted_sums

_LEAST_RELEVANCE = 0.02
_FEWEST_GROUPS = 30
_STRETCH = 1000
_BLOCK_STRIDE = 2**56  # past every episode's own unit


@dataclass(frozen=True, eq=False)
class Starts:
    """The states whose mean value is wanted.

    Attributes:
        units: the episode that each comes from, as in `Estimate`.
        weights: they add up to 1.
        steps_left: under a horizon, how many each has.
    """

    observations: Batch
    units: IntArray
    weights: FloatArray
    steps_left: int | None = None

    @classmethod
    def of(cls, batch: Transitions, units: IntArray, estimand: Estimand) -> "Starts | None":
        """Those that the estimand names, or else those of the batch, whose rows have these units."""
        if estimand.start_states is not None:
            observations = estimand.start_states
            units = units_of(observations, count=spaces.batch_length(observations))
        elif batch.starts.any():
            observations, units = spaces.take(batch.observations, batch.starts), units[batch.starts]
        else:
            return None
        return cls(observations, units, np.full(len(units), 1 / len(units)), estimand.horizon)

    @property
    def states(self) -> Batch:
        """What `Sample.timed` features take."""
        if self.steps_left is None:
            return self.observations
        return self.observations, np.full(len(self.units), self.steps_left)

    def mean(self, values: FloatArray) -> Estimate:
        """The mean of a value for each. The states are a sample, unless there is only one."""
        mean = float(self.weights @ values)
        if len(values) == 1:
            return Estimate.exactly(mean)
        return Estimate.of_terms(mean, self.weights * (values - mean), self.units, len(values) - 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """A batch with its discount and horizon and, for state-action features, what the target does.

    Attributes:
        units: each row's episode, as in `Estimate`.
        own: the target itself logged the batch. Its actions then serve only to explain away their own noise.
        steps_left: under a horizon, how many each row has, itself included.
    """

    batch: Transitions
    units: IntArray
    gamma: float
    target: ActionMoments | None = None
    own: bool = False
    horizon: int | None = None
    steps_left: IntArray | None = None

    @classmethod
    def of(
        cls,
        batch: Transitions,
        units: IntArray,
        estimand: Estimand,
        target: Policy | None,
        rng: np.random.Generator,
        *,
        own: bool,
    ) -> "Sample":
        horizon = estimand.horizon
        left = None if horizon is None else _steps_left(batch, horizon, rng)
        usable = batch.has_target | (False if left is None else left == 1)
        if not usable.all():
            batch, units, left = batch[usable], units[usable], None if left is None else left[usable]
        sample = cls(batch, units, estimand.gamma, horizon=horizon, steps_left=left)
        if target is None:
            return sample
        if own:
            rng = rng.spawn(1)[0]  # so that a deterministic policy gives what a plain function would
        with seeded_global_random(rng):
            moments = ActionMoments.of(target, batch.action_space, batch.observations, rng, batch.masks)
        return replace(sample, target=None if own and not moments.variance.any() else moments, own=own)

    @classmethod
    def join(cls, samples: list["Sample"]) -> "Sample":
        """All the rows, for a table, which has no use for their steps left."""
        target, targets = None, [s.target for s in samples if s.target is not None and not s.own]
        if targets:
            mean, variance, draw = spaces.concatenate([(t.mean, t.variance, t.draw) for t in targets])
            target = ActionMoments(mean, variance, draw, any(part.sampled for part in targets))
        batch = Transitions.concatenate([sample.batch for sample in samples])
        return cls(batch, np.concatenate([sample.units for sample in samples]), samples[0].gamma, target)

    def thinned(self, most: int) -> "Sample":
        """About `most` of the rows, in long unbroken stretches from all over the batch."""
        if len(self.batch) < 1.5 * most:
            return self
        stretches = np.cumsum(self.batch.positions()[0] % _STRETCH == 0)
        rows = stretches * most // len(self.batch) != (stretches - 1) * most // len(self.batch)
        target, left = self.target, self.steps_left
        if target is not None:
            target = ActionMoments(
                target.mean[rows], target.variance[rows], target.draw[rows], target.sampled
            )
        left = None if left is None else left[rows]
        return replace(self, batch=self.batch[rows], units=self.units[rows], target=target, steps_left=left)

    def timed(self, features: FeatureMap) -> FeatureMap:
        """A map of observations as one of `states`."""
        return features if self.horizon is None else Timed.smooth(features, self.horizon)

    @property
    def states(self) -> Batch:
        """The observations, with the steps left under a horizon."""
        observations = self.batch.observations
        return observations if self.steps_left is None else (observations, self.steps_left)

    @property
    def next_states(self) -> Batch:
        observations = self.batch.next_observations
        return observations if self.steps_left is None else (observations, self.steps_left - 1)

    @cached_property
    def on_policy(self) -> bool:
        """Whether the target logged the data, or would have taken every action in it."""
        return self.target is None or self.own or not (self.target.variance.any() or self.deviations.any())

    @cached_property
    def discounts(self) -> FloatArray:
        discounts = self.batch.discounts(self.gamma)
        return discounts if self.steps_left is None else discounts * (self.steps_left > 1)

    @cached_property
    def deviations(self) -> FloatArray:
        """One column per way in which a logged action can differ from the target's; none on-policy."""
        if self.target is None:
            return np.zeros((len(self.batch), 0))
        return self.target.deviations(self.batch.action_space, self.batch.actions)

    @cached_property
    def relevance(self) -> FloatArray:
        """A weight per row, small for actions unlike the target's.

        The advantage is modelled more coarsely than the value, and this keeps its errors out of the value.
        """
        if self.target is None or self.own:
            return np.ones(len(self.batch))
        likeness = self.target.likeness(self.batch.action_space, self.batch.actions)
        return self.inverse_chances * (_LEAST_RELEVANCE + (1 - _LEAST_RELEVANCE) * likeness)

    @cached_property
    def groups(self) -> IntArray:
        return row_groups(self.batch, self.units)

    def weighted_sum(self, weights: FloatArray, errors: FloatArray) -> Estimate:
        return scores.weighted_sum(weights, errors, self.groups)

    @cached_property
    def inverse_chances(self) -> FloatArray:
        """Off-policy, weights that part the logged actions from whatever else drove them."""
        chances = self.batch.action_probabilities
        return (
            np.ones(len(self.batch))
            if chances is None or self.target is None or self.own
            else 1 / chances / np.mean(1 / chances)
        )

    @property
    def has_trajectories(self) -> bool:
        return bool((self.batch.continues | self.batch.terminated).mean() > 0.5)

    def sum_ahead(self, values: FloatArray, decay: float = 1.0) -> FloatArray:
        """For each row, the discounted sum of `values` from it to the end of its trajectory."""
        return discounted_sums(values, decay * self.discounts * self.batch.continues)

    def sum_behind(self, values: FloatArray, decay: float = 1.0) -> FloatArray:
        """For each row, the discounted sum of `values` from the start of its trajectory up to it."""
        return discounted_sums(values, decay * self.discounts * self.batch.continues, ahead=False)

    @cached_property
    def value_bounds(self) -> tuple[float, float]:
        """The least and greatest value that rewards like those seen can add up to."""
        rewards, stops = self.batch.rewards, 1 - self.batch.discounts(self.gamma)
        with np.errstate(divide="ignore", invalid="ignore"):
            forever = np.where(rewards == 0, 0, rewards / stops)
        if self.horizon is None:
            return float(forever.min()), float(forever.max())
        longest = rewards * Estimand(self.gamma, self.horizon).discounted_steps()
        return float(min(max(forever.min(), longest.min()), 0)), float(
            max(min(forever.max(), longest.max()), 0)
        )


def row_units(batch: Transitions) -> IntArray:
    """A name for each row's cluster, or else its episode, which is the same whenever the batch is."""
    if batch.clusters is not None:
        return batch.clusters
    names = units_of(batch.rewards, batch.actions, batch.next_observations, count=batch.n_episodes)
    return np.asarray(names[batch.episodes])


def row_groups(batch: Transitions, units: IntArray) -> IntArray:
    """These units, with long episodes cut into blocks if they are few. One-step errors do not span blocks."""
    if batch.clusters is not None or len(np.unique(units)) >= _FEWEST_GROUPS:
        return units
    return units + batch.positions()[0] * _FEWEST_GROUPS // len(batch) * _BLOCK_STRIDE


def _steps_left(batch: Transitions, horizon: int, rng: np.random.Generator) -> IntArray:
    """A clock for each run of rows.

    A step of a Markov process is as good at any time. So a run whose time is unknown gets one at random, as
    do all runs if they are cut short of the horizon, whose last steps would otherwise have no rows.
    """
    before, last = batch.positions()
    falls_short = (batch.endings == Ending.TIME_LIMIT).any() and batch.steps.max() + 1 < horizon
    drawn = rng.integers(horizon, size=len(batch))[last] + before
    return np.asarray(horizon - np.where((batch.steps < 0) | falls_short, drawn, batch.steps) % horizon)
