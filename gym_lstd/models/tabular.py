"""A model that repeats logged steps."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.base import Model, Outcome
from gym_lstd.models.columns import as_matrix
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions


class _Groups:
    """The logged rows that equal a given row."""

    def __init__(self, matrix: FloatArray) -> None:
        self._keys, self.labels, self._counts = np.unique(
            _keys(matrix), return_inverse=True, return_counts=True
        )
        self._rows, self._firsts = (
            np.argsort(self.labels, kind="stable"),
            self._counts.cumsum() - self._counts,
        )

    def draw(self, matrix: FloatArray, quantiles: FloatArray | float) -> IntArray:
        """One equal row for each, or -1 if there is none."""
        keys = _keys(matrix)
        groups = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        rows = self._rows[self._firsts[groups] + (quantiles * self._counts[groups]).astype(np.int64)]
        return np.where(self._keys[groups] == keys, rows, -1)


def _keys(matrix: FloatArray) -> np.ndarray:
    rows = np.ascontiguousarray(matrix + 0)  # adding 0 clears -0.0
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


class TabularModel(Model):
    """Each step is a logged one with the same state and action; failing that the same state, or else any."""

    def __init__(self, log: Transitions) -> None:
        self._log = log = log if log.has_target.all() else log[log.has_target]
        self._states = _Groups(as_matrix(log.observations))
        self._pairs = _Groups(as_matrix((log.observations, log.actions)))
        alike = 2 * self._pairs.labels + log.terminated
        self._mean_rewards = np.bincount(alike, log.rewards)[alike] / np.bincount(alike)[alike]

    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        log, quantiles = self._log, rng.random(spaces.batch_length(observations))
        rows = self._pairs.draw(as_matrix((observations, actions)), quantiles)
        if rows.min() < 0:
            rows = np.where(rows < 0, self._in_state(observations, quantiles), rows)
        return Outcome(
            next_observations=spaces.take(log.next_observations, rows),
            rewards=log.rewards[rows],
            mean_rewards=self._mean_rewards[rows],
            terminated=log.terminated[rows],
            durations=log.durations[rows],
        )

    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        """0 for a logged pair, and infinite for any other."""
        return np.where(self._pairs.draw(as_matrix((observations, actions)), 0.0) < 0, np.inf, 0)

    def imitate(self, observations: Batch, rng: np.random.Generator) -> Batch:
        quantiles = rng.random(spaces.batch_length(observations))
        return spaces.take(self._log.actions, self._in_state(observations, quantiles))

    def _in_state(self, observations: Batch, quantiles: FloatArray) -> IntArray:
        rows = self._states.draw(as_matrix(observations), quantiles)
        return np.where(rows < 0, (quantiles * len(self._log)).astype(np.int64), rows)

    def masks(self, observations: Batch) -> BoolArray | None:
        if self._log.masks is None:
            return None
        rows = self._states.draw(as_matrix(observations), 0.0)
        return np.asarray(self._log.masks[rows] | (rows < 0)[:, np.newaxis])
