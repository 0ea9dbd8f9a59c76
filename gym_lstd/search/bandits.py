"""Multi-armed bandits: the search's selection rules at a single node."""

import math
import numbers
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, IntArray, as_count, as_vector
from gym_lstd.errors import InvalidInputError
from gym_lstd.search.rules import ucb_rule
from gym_lstd.search.simulation import NO_MOVES, descend, impose, update
from gym_lstd.search.tree import MAX_ACTIONS, expand, find_node, new_tree, reserve


class UCB1:
    """Pull the arm with the highest mean + sqrt(c log N / n) (Auer, Cesa-Bianchi and Fischer, 2002).

    Args:
        exploration: c; 2 by default.
        reward_range: the least and the greatest reward, to which the bonus is scaled.
    """

    _tuned: ClassVar[bool] = False

    def __init__(
        self, n_arms: int, exploration: float | None = None, reward_range: tuple[float, float] = (0, 1)
    ) -> None:
        self.n_arms = as_count(n_arms, "n_arms", maximum=MAX_ACTIONS)
        self._low, self._high = as_vector(reward_range, "reward_range", 2).tolist()
        if self._low >= self._high:
            raise InvalidInputError(f"reward_range is {reward_range!r}. Pass (least, greatest).")
        self._rule = ucb_rule(self._tuned, exploration)._replace(value_range=self._high - self._low)
        self._tree = reserve(new_tree(self.n_arms, 1), 1, self.n_arms)
        expand(self._tree, find_node(self._tree, 0, 0), np.arange(self.n_arms))
        self._tree.nodes["n_open"] = self.n_arms

    @property
    def counts(self) -> IntArray:
        """The pulls of each arm."""
        return self._tree.edges["visits"].astype(np.int64)

    @property
    def means(self) -> FloatArray:
        """The mean reward of each arm; NaN before its first pull."""
        return np.where(self.counts > 0, self._tree.edges["value"], math.nan)

    def select(self) -> int:
        """The arm to pull next, counted from 0. Each is pulled once before any is pulled again."""
        arm = descend(self._tree, self._rule, 0)
        self._tree.used["steps"] = 0
        return arm

    def update(self, arm: int, reward: ArrayLike) -> None:
        """Record a pull of any arm."""
        arm = as_count(arm, "arm", 0, self.n_arms - 1)
        if not (isinstance(reward, numbers.Real | np.bool_) and self._low <= float(reward) <= self._high):
            raise InvalidInputError(
                f"reward is {reward!r}. Pass one from {self._low:g} to {self._high:g}, or set reward_range."
            )
        impose(self._tree, 0, arm)
        update(self._tree, self._rule, float(reward), NO_MOVES, NO_MOVES)


class UCB1Tuned(UCB1):
    """UCB1-tuned, which explores steady arms less. Its c is 1 by default.

    With u = c log N / n, the bonus is sqrt(u min(1/4, variance + sqrt(2u))).
    """

    _tuned = True
