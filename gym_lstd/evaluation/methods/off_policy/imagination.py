"""A policy's episodes, as several models imagine them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import discounted_sums
from gym_lstd.models import Model, Rollouts, roll_out
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch

_NEGLIGIBLE = 0.01
_LONGEST = 3000
_MOST_ENTRIES = 16_000_000
_FEWEST_STARTS = 32
_EARLY, _LATE = 0.6, 0.75


def reach(estimand: Estimand) -> int:
    """How many steps are imagined. What lies beyond is extrapolated."""
    gamma = max(estimand.gamma, 1e-9)
    fading = math.ceil(math.log(_NEGLIGIBLE) / math.log(gamma)) if gamma < 1 else _LONGEST
    return min(fading, estimand.horizon or _LONGEST, _LONGEST)


@dataclass(frozen=True, eq=False)
class Imagined:
    """Episodes in which every model plays the same starts equally often.

    Attributes:
        origins: for each episode, which of the played starts it came from; -1 for a branch.
        played: which of all the starts those are.
    """

    rows: Rollouts
    origins: IntArray
    played: IntArray
    estimand: Estimand

    @cached_property
    def members(self) -> IntArray:
        """The model that played each episode."""
        return self.rows.members[self.rows.lasts]

    def by(self, member: int) -> "Imagined":
        """One model's episodes."""
        rows, own = self.rows[self.rows.members == member], self.members == member
        return Imagined(
            replace(rows, episodes=(own.cumsum() - 1)[rows.episodes]),
            self.origins[own],
            self.played,
            self.estimand,
        )

    @property
    def steps_left(self) -> FloatArray:
        return np.asarray((self.estimand.horizon or np.inf) - self.rows.times)

    def states(self, chosen: IntArray | list[int] | slice, ahead: bool = False) -> Batch:
        """The states before or after some rows, with their steps left under a horizon."""
        rows, horizon = self.rows, self.estimand.horizon
        observations = spaces.take(rows.next_observations if ahead else rows.observations, chosen)
        if horizon is None:
            return observations
        return observations, horizon - rows.times[chosen] - ahead * rows.durations[chosen]

    @cached_property
    def discounts(self) -> FloatArray:
        """The weight of what follows each row."""
        going = ~self.rows.terminated & (self.steps_left > self.rows.durations)
        return np.asarray(going * self.estimand.gamma**self.rows.durations)

    @cached_property
    def visits(self) -> FloatArray:
        """The weight of each row's reward in the mean return."""
        return np.asarray(self.estimand.gamma**self.rows.times / len(self.origins))

    @cached_property
    def cut(self) -> BoolArray:
        """The rows after which an episode would have gone on."""
        return np.asarray(self.rows.lasts & (self.discounts > 0))

    @property
    def left_at_cuts(self) -> FloatArray:
        return np.asarray((self.steps_left - self.rows.durations)[self.cut])

    @property
    def branches(self) -> BoolArray:
        """The rows of short episodes from other states than the starts."""
        return np.asarray(self.origins[self.rows.episodes] < 0)

    @cached_property
    def far_from_cut(self) -> BoolArray:
        """The rows whose return owes little to extrapolation."""
        early = (self.rows.times < _EARLY * reach(self.estimand)) & ~self.branches
        return np.asarray(early | ~self.cut[self.rows.lasts][self.rows.episodes])

    def with_branches(self, branches: Rollouts) -> "Imagined":
        origins = np.append(self.origins, np.full(branches.episodes[-1] + 1, -1))
        return Imagined(self.rows.followed_by(branches), origins, self.played, self.estimand)

    @cached_property
    def tails(self) -> FloatArray:
        """What follows each cut, if rewards and endings keep the pace of their last stretch."""
        rows, cut = self.rows, self.cut
        if not cut.any():
            return np.zeros(0)
        late = cut | (rows.times >= _LATE * reach(self.estimand))
        paid, lasted = (
            np.bincount(rows.episodes, x * late)[rows.episodes[cut]] for x in (rows.mean_rewards, 1)
        )
        keeps = np.mean((self.estimand.gamma**rows.durations * ~rows.terminated)[late])
        steps = self.left_at_cuts / rows.durations[late].mean()
        return np.asarray(
            paid / lasted * ((1 - keeps**steps) / (1 - keeps) if keeps < 1 else steps.clip(max=1e9))
        )

    @cached_property
    def to_go(self) -> FloatArray:
        """The return from each row on."""
        return self.returns_beyond(self.tails)

    def returns_beyond(self, tails: FloatArray) -> FloatArray:
        """The return from each row on, if these are the values of the states at the cuts."""
        rewards = self.rows.mean_rewards.copy()
        rewards[self.cut] += self.discounts[self.cut] * tails
        return discounted_sums(rewards, self.discounts * ~self.rows.lasts)

    def draw(self, count: int, rng: np.random.Generator) -> IntArray:
        """Rows in proportion to their visits, evenly spaced so that their noise is small, then shuffled."""
        marks = (np.arange(count) + rng.random(count)) * self.visits.sum() / count
        return rng.permutation(np.searchsorted(self.visits.cumsum(), marks).clip(max=len(self.rows) - 1))

    @property
    def returns(self) -> FloatArray:
        """Each episode's."""
        return np.asarray(self.to_go[self.rows.times == 0])

    def means(self, values: FloatArray) -> FloatArray:
        """A value for each episode, averaged for each model (rows) and start (columns)."""
        cells = self.members * (self.origins.max() + 1) + self.origins
        return np.asarray(np.bincount(cells, values) / np.bincount(cells)).reshape(self.members.max() + 1, -1)


def _affordable(
    models: Sequence[Model], policy: Policy, starts: Batch, longest: int, rng: np.random.Generator
) -> IntArray:
    """Which starts to play: all of them, or evenly spaced ones if their episodes would not fit in memory."""
    count, width = spaces.batch_length(starts), sum(array[0].size for array in spaces.leaves(starts))
    steps_each, length = _MOST_ENTRIES / ((width + 8) * len(models)), float(longest)
    if count * length > steps_each:
        some = spaces.take(starts, rng.integers(count, size=_FEWEST_STARTS))
        length = min(length, 2 * len(roll_out(models[0], policy, some, longest, rng)) / _FEWEST_STARTS)
    most = max(int(steps_each / length), _FEWEST_STARTS)
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def imagine(
    models: Sequence[Model],
    policy: Policy,
    starts: Batch,
    estimand: Estimand,
    n_steps: int,
    rng: np.random.Generator,
) -> Imagined:
    """Every start once in every model, as far as memory allows, and again for about `n_steps` in all."""
    longest = reach(estimand)

    def play(repeats: int) -> tuple[Rollouts, IntArray]:
        origins = np.tile(np.arange(count), repeats * len(models))
        members = np.arange(len(models)).repeat(repeats * count)
        return roll_out(models, policy, spaces.take(starts, played[origins]), longest, rng, members), origins

    with seeded_global_random(rng):
        played = _affordable(models, policy, starts, longest, rng)
        count = len(played)
        repeats = max(round(n_steps / (count * len(models) * longest)), 1)
        rows, origins = play(repeats)
        if len(rows) < n_steps / 2:  # the episodes turned out short
            later, more = play(int(repeats * (n_steps / len(rows) - 1)))
            rows, origins = rows.followed_by(later), np.append(origins, more)
    return Imagined(rows, origins, played, estimand)
