"""Spending a budget of steps on the policies that might be the best.

All play the same seeds in the same order. After an even start, each round goes to those whose expected
improvement on the leader is greatest for the steps that it would take to learn more of them. None is dropped
for good, so one that began unluckily can come back.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import beta, stdtr

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.ranking.standings import Standings

Played: TypeAlias = tuple[FloatArray, IntArray] | None
"""The returns of the episodes that were finished and the lengths of all, or None if the policy failed."""

Play: TypeAlias = Callable[[Mapping[int, range]], Mapping[int, Played]]
"""Plays each of some policies on these places in the sequence of seeds."""

_EVEN_SHARE = 0.1  # of the budget
_MOST_OPENING_EPISODES = 30
_TELLING_SHARE, _TELLING_EPISODES = 0.35, 5
_ROUNDS = 30
_GROWTH = 0.2  # of a policy's episodes, in one round
_PRIOR_FREEDOM = 4  # what the typical variance counts for, beside a policy's own


class Race:
    """No episode is begun unless the budget has room for the longest that it could be.

    Args:
        limits: the most steps of each policy's episodes.
        open_ended: the policies whose limit is only our guard, and may be far above any episode's length.
            When it no longer fits, one of their episodes is begun if their longest so far would. `play` must
            stop it once `left` is spent.

    Attributes:
        returns: those of each policy that has not failed.
    """

    def __init__(
        self, limits: Sequence[int], budget: int, play: Play, open_ended: Collection[int] = ()
    ) -> None:
        self._longest = dict.fromkeys(open_ended, 0)
        self._limits, self._budget, self._play = limits, budget, play
        self.returns = {index: np.zeros(0) for index in range(len(limits))}
        self._steps = dict.fromkeys(self.returns, 0)
        self.left = budget

    def start(self) -> bool:
        """One episode for each. False if the budget ends first."""
        return self._reach(dict.fromkeys(self.returns, 1))

    def run(self) -> None:
        if not self.start():
            return
        # One episode can be a policy's worst, so each gets a second if a third of the budget remains then.
        fewest = 2 if 3 * (self._budget - self.left) <= self._budget else 1
        self._reach({index: max(self._opening(index), fewest) for index in self.returns})
        while self.returns and self._reach(self._next_round()):
            pass

    def _opening(self, index: int) -> int:
        """An even share of steps, and more where that gives the few episodes that can show a gap."""
        episodes = self._budget / len(self._limits) / self._length(index)
        telling = min(int(_TELLING_SHARE * episodes), _TELLING_EPISODES)
        return max(min(int(_EVEN_SHARE * episodes), _MOST_OPENING_EPISODES), telling)

    def _length(self, index: int) -> float:
        return self._steps[index] / len(self.returns[index])

    def _next_round(self) -> dict[int, int]:
        """How many episodes each of some policies should have by its end."""
        indices = list(self.returns)
        standings = Standings(list(self.returns.values()))
        counts, leader = standings.counts, int(standings.means.argmax())
        lengths = np.array([self._length(index) for index in indices])
        promise = _promise(standings, leader) / lengths
        goals, steps = counts.copy(), min(self._budget / _ROUNDS, self.left)
        rivals = [place for place in np.argsort(-promise, kind="stable").tolist() if place != leader]
        for place in rivals or [leader]:
            affordable = steps / (lengths[place] + lengths[leader] * (counts[place] >= counts[leader]))
            goals[place] += max(min(round(_GROWTH * counts[place]), int(affordable)), 1)
            # Every comparison is with the leader, so it keeps up with the busiest of its rivals.
            goals[leader] = max(goals[leader], min(goals.max(), 2 * counts[leader]))
            if (goals - counts) @ lengths >= steps:
                break
        return {
            indices[place]: int(goals[place]) for place in [leader, *rivals] if goals[place] > counts[place]
        }

    def _reach(self, goals: Mapping[int, int]) -> bool:
        """Play until these policies have this many episodes. False if the budget ends first."""
        while owed := {
            index: goal - len(self.returns[index])
            for index, goal in goals.items()
            if index in self.returns and goal > len(self.returns[index])
        }:
            if not (wave := self._safe_wave(owed) or self._likely_episode(owed)):
                return False
            for index, played in self._play(wave).items():
                if played is None:
                    self.left = max(self.left - len(wave[index]) * self._limits[index], 0)
                    del self.returns[index]
                else:
                    self.returns[index] = np.append(self.returns[index], played[0])
                    self._steps[index] += int(played[1].sum())
                    self.left = max(self.left - int(played[1].sum()), 0)
                    if index in self._longest:
                        self._longest[index] = int(played[1].max(initial=self._longest[index]))
        return True

    def _likely_episode(self, owed: Mapping[int, int]) -> dict[int, range]:
        fitting = [index for index in owed if 0 < self._longest.get(index, 0) <= self.left]
        return {index: range(len(self.returns[index]), len(self.returns[index]) + 1) for index in fitting[:1]}

    def _safe_wave(self, owed: Mapping[int, int]) -> dict[int, range]:
        """As many of the episodes owed as are sure to fit, shared out in proportion."""
        share = min(self.left / sum(count * self._limits[index] for index, count in owed.items()), 1)
        wave, room = {}, self.left
        for index in sorted(owed, key=lambda index: -owed[index]):
            if count := min(max(int(share * owed[index]), 1), room // self._limits[index]):
                wave[index] = range(len(self.returns[index]), len(self.returns[index]) + count)
                room -= count * self._limits[index]
        return wave


def _promise(standings: Standings, leader: int) -> FloatArray:
    """Each policy's expected improvement on the leader, per episode that it has had."""
    counts = standings.counts
    gaps = standings.means[leader] - standings.means
    freedom = _PRIOR_FREEDOM + counts - 1
    variances = (standings.squares + _PRIOR_FREEDOM * standings.typical_variance) / freedom
    variances[standings.reference] = variances[leader]  # against itself it has none
    errors = np.sqrt(variances / counts) + 1e-12 * (1 + np.abs(standings.means).max())
    z = gaps / errors
    # E[max(T - z, 0)] for Student's T, whose heavy tail allows for a poorly known variance.
    density = (1 + z**2 / freedom) ** (-(freedom + 1) / 2) / (np.sqrt(freedom) * beta(0.5, freedom / 2))
    excess = (freedom + z**2) / (freedom - 1) * density - z * stdtr(freedom, -z)
    return np.asarray(errors * np.maximum(excess, 0) / counts)
