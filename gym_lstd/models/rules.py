"""Parts of a step that every smooth model handles in the same way: idle columns, masks and stand-ins."""

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.spaces import Array
from gym_lstd.transitions import Transitions

_IDLE_ROWS = 2000


class Idle:
    """The columns that are not modelled. They keep their spread, and how slowly they change."""

    def __init__(self, now: FloatArray, later: FloatArray, kept: IntArray, rng: np.random.Generator) -> None:
        self._columns = np.setdiff1d(np.arange(now.shape[1]), kept)
        rows = np.ix_(rng.permutation(len(now))[:_IDLE_ROWS], self._columns)
        self._pool = now[rows]
        changes = np.mean((later[rows] - self._pool) ** 2, axis=0)
        self._persistence = 1 - changes / (2 * self._pool.var(axis=0) + 1e-300)

    def stir(self, states: FloatArray, rng: np.random.Generator) -> None:
        if len(self._columns):
            fresh = self._pool[rng.integers(len(self._pool), size=len(states))]
            stays = rng.random((len(states), 1)) < self._persistence
            states[:, self._columns] = np.where(stays, states[:, self._columns], fresh)


class MaskRule:
    """Gives a state the mask of a logged state that a fully grown tree cannot tell from it."""

    def __init__(self, states: FloatArray, masks: BoolArray) -> None:
        from sklearn.tree import DecisionTreeRegressor

        self._tree = DecisionTreeRegressor(random_state=0).fit(states, masks).tree_
        self._masks = np.ones((self._tree.node_count, masks.shape[1]), np.bool_)
        self._masks[self._tree.apply(states.astype(np.float32))] = masks

    def __call__(self, states: FloatArray) -> BoolArray:
        return np.asarray(self._masks[self._tree.apply(states.astype(np.float32))])


def fit_to_hold_draws(now: Array, later: Array) -> Array:
    return np.empty((0, *now.shape[1:]), np.result_type(now, later))


def shows_next(log: Transitions, now: FloatArray, later: FloatArray) -> BoolArray:
    """Which rows hold a real next observation. After an ending, logs often hold a stand-in."""
    ends = np.flatnonzero(log.terminated)
    stand_ins = [now[ends], now[(ends + 1) % len(now)], later[ends[:1]]]
    faked = len(ends) > 1 and any((later[ends] == each).all(axis=1).mean() > 0.9 for each in stand_ins)
    return np.asarray(log.next_known & ~(log.terminated & faked))
