"""A policy's episodes, as several models imagine them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.base import Model
from gym_lstd.models.rollouts import Rollouts, roll_out
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch
from gym_lstd.transitions.returns import discounted_sums

_NEGLIGIBLE = 0.01
_LONGEST, _LONGEST_UNLIMITED = 10_000, 3000
_FEWEST_EPISODES = 64
_EARLY, _LATE = 0.6, 0.75


def reach(gamma: float, horizon: int | None) -> int:
    """How many steps are imagined. What lies beyond is extrapolated."""
    fading = math.ceil(math.log(_NEGLIGIBLE) / math.log(max(gamma, 1e-9))) if gamma < 1 else _LONGEST
    return min(fading, horizon or _LONGEST_UNLIMITED, _LONGEST)


@dataclass(frozen=True, eq=False)
class Imagined:
    """Episodes, whose rewards are discounted by `gamma` and count up to the `horizon`.

    Attributes:
        origins: for each episode, which start it came from; -1 for a branch, which begins anywhere.
    """

    rows: Rollouts
    origins: IntArray
    gamma: float
    horizon: int | None

    @cached_property
    def members(self) -> IntArray:
        """The model that played each episode."""
        return self.rows.members[self.rows.lasts]

    def seen_through(self, observed: Callable[[Batch], Batch]) -> "Imagined":
        """With a part of each observation."""
        now, later = observed(self.rows.observations), observed(self.rows.next_observations)
        return replace(self, rows=replace(self.rows, observations=now, next_observations=later))

    @cached_property
    def steps_left(self) -> FloatArray:
        return np.asarray((self.horizon or np.inf) - self.rows.times)

    def states(self, chosen: IntArray | list[int] | slice, ahead: bool = False) -> Batch:
        """The states before or after some rows, with their steps left under a horizon."""
        rows = self.rows
        observations = spaces.take(rows.next_observations if ahead else rows.observations, chosen)
        if self.horizon is None:
            return observations
        return observations, self.steps_left[chosen] - ahead * rows.durations[chosen]

    @cached_property
    def _onward(self) -> FloatArray:
        return np.asarray((self.steps_left > self.rows.durations) * self.gamma**self.rows.durations)

    @cached_property
    def discounts(self) -> FloatArray:
        """The weight of what follows each row."""
        return np.asarray(self._onward * ~self.rows.terminated)

    @cached_property
    def expected_discounts(self) -> FloatArray:
        """The same before it is drawn whether the episode ends."""
        return np.asarray(self._onward * (1 - self.rows.end_chances))

    @cached_property
    def cut(self) -> BoolArray:
        """The rows after which an episode would have gone on."""
        return np.asarray(self.rows.lasts & (self.discounts > 0))

    @cached_property
    def branches(self) -> BoolArray:
        """The rows of short episodes from other states than the starts."""
        return np.asarray(self.origins[self.rows.episodes] < 0)

    @cached_property
    def far_from_cut(self) -> BoolArray:
        """The rows whose return owes little to extrapolation."""
        early = (self.rows.times < _EARLY * reach(self.gamma, self.horizon)) & ~self.branches
        return np.asarray(early | ~self.cut[self.rows.lasts][self.rows.episodes])

    def with_branches(self, branches: Rollouts, steps_left: FloatArray) -> "Imagined":
        """With further episodes, each of which begins with so many steps left."""
        if self.horizon is not None:
            times = branches.times + (self.horizon - steps_left.clip(1))[branches.episodes]
            branches = replace(branches, times=times)[times < self.horizon]
        origins = np.append(self.origins, np.full(branches.episodes[-1] + 1, -1))
        return replace(self, rows=self.rows.followed_by(branches), origins=origins)

    def _stand_ins(self, share: float) -> FloatArray:
        """How many discounted steps after its episode's cut each row stands for, if it is past this share."""
        rows, cut = self.rows, self.cut
        if not cut.any():
            return np.zeros(len(rows))
        late = cut | (rows.times >= share * reach(self.gamma, self.horizon))
        keeps = np.mean((self.gamma**rows.durations * ~rows.terminated)[late])
        steps, totals = (
            (self.steps_left - rows.durations)[cut] / rows.durations[late].mean(),
            np.zeros(len(self.origins)),
        )
        totals[rows.episodes[cut]] = (1 - keeps**steps) / (1 - keeps) if keeps < 1 else steps.clip(max=1e9)
        return np.asarray(late * (totals / np.bincount(rows.episodes, late).clip(1))[rows.episodes])

    def tails(self, share: float = _LATE) -> FloatArray:
        """What follows each cut, if rewards and endings keep their pace from this share of the way on."""
        rows = self.rows
        return np.bincount(rows.episodes, self._stand_ins(share) * rows.expected_rewards)[
            rows.episodes[self.cut]
        ].astype(np.float64)

    @cached_property
    def _fading(self) -> FloatArray:
        return np.asarray(self.gamma**self.rows.times * ~self.branches / np.count_nonzero(self.origins >= 0))

    @cached_property
    def visits(self) -> FloatArray:
        """The weight of each row's reward in the mean return."""
        beyond = (self._fading * self.discounts)[self.rows.lasts][self.rows.episodes]
        return np.asarray(self._fading + beyond * self._stand_ins(_LATE))

    @property
    def drift(self) -> float:
        """How far the mean return would move if the pace after the cuts were that of the second half."""
        return abs(float((self._fading * self.discounts)[self.cut] @ (self.tails() - self.tails(0.5))))

    @cached_property
    def to_go(self) -> FloatArray:
        """The return from each row on."""
        return self.returns_beyond(self.tails())

    def returns_beyond(self, tails: FloatArray) -> FloatArray:
        """The return from each row on, if these are the values of the states at the cuts."""
        rewards = self.rows.expected_rewards.copy()
        rewards[self.cut] += self.discounts[self.cut] * tails
        return discounted_sums(rewards, self.discounts * ~self.rows.lasts)

    @property
    def returns(self) -> FloatArray:
        """Each episode's."""
        return np.asarray(self.to_go[np.roll(self.rows.lasts, 1)])

    def draw(self, count: int, rng: np.random.Generator) -> IntArray:
        """Rows in proportion to their visits, evenly spaced so that their noise is small, then shuffled."""
        marks = (np.arange(count) + rng.random(count)) * self.visits.sum() / count
        return rng.permutation(np.searchsorted(self.visits.cumsum(), marks).clip(max=len(self.rows) - 1))


def imagine(
    models: Sequence[Model],
    policy: Policy,
    starts: Batch,
    members: IntArray,
    gamma: float,
    horizon: int | None,
    n_steps: int,
    rng: np.random.Generator,
    begun: int = 0,
) -> Imagined:
    """About `n_steps` of episodes, from starts that take turns so that all are played about equally often.

    Args:
        members: the model that plays each start.
        begun: how many episodes earlier calls have played.
    """
    longest, turns = reach(gamma, horizon), np.random.default_rng(0).permutation(len(members))

    def play(first: int, count: int) -> tuple[Rollouts, IntArray]:
        origins = np.sort(turns[np.arange(first, first + count) % len(turns)])
        origins = origins[np.argsort(members[origins], kind="stable")]
        return roll_out(models, policy, spaces.take(starts, origins), longest, rng, members[origins]), origins

    with seeded_global_random(rng):
        rows, origins = play(begun, max(n_steps // longest, _FEWEST_EPISODES))
        if len(rows) < n_steps / 2:  # the episodes turned out short
            later, more = play(begun + len(origins), int(len(origins) * (n_steps / len(rows) - 1)))
            rows, origins = rows.followed_by(later), np.append(origins, more)
    return Imagined(rows, origins, gamma, horizon)
