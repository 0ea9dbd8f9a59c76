"""A model that repeats logged steps, and whether it suits a log."""

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.features import Compose, Flatten
from gym_lstd.features.auto import table_or_coordinates
from gym_lstd.models import history
from gym_lstd.models.base import Model, Outcome
from gym_lstd.models.columns import as_matrix, columns_of
from gym_lstd.models.labels import find_labels
from gym_lstd.models.residuals import Residuals
from gym_lstd.models.sparse.search import Grid
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import sample_rows

_MOST_TESTED, _MOST_COLUMNS = 30_000, 12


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
            end_chances=log.terminated[rows].astype(np.float64),
            expected_rewards=self._mean_rewards[rows],
        )

    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        """0 for a logged pair, and infinite for any other."""
        return np.where(self._pairs.draw(as_matrix((observations, actions)), 0.0) < 0, np.inf, 0)

    def _in_state(self, observations: Batch, quantiles: FloatArray) -> IntArray:
        rows = self._states.draw(as_matrix(observations), quantiles)
        return np.where(rows < 0, (quantiles * len(self._log)).astype(np.int64), rows)

    def logged_actions(self, observations: Batch, rng: np.random.Generator) -> Batch:
        """That of a random logged row in each state."""
        return spaces.take(
            self._log.actions, self._in_state(observations, rng.random(spaces.batch_length(observations)))
        )

    def masks(self, observations: Batch) -> BoolArray | None:
        if self._log.masks is None:
            return None
        rows = self._states.draw(as_matrix(observations), 0.0)
        return np.asarray(self._log.masks[rows] | (rows < 0)[:, np.newaxis])


class LoggedActions(Policy):
    """The logger, as a table shows it."""

    def __init__(self, table: TabularModel) -> None:
        self._table = table

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self._table.logged_actions(observations, rng)


def is_markov_table(log: Transitions, rng: np.random.Generator) -> bool:
    """Whether states and actions are few, and no history or date tells like steps apart."""
    if not isinstance(log.action_space, Discrete):
        return False
    rows = sample_rows(log, _MOST_TESTED, rng)
    batch = log[rows]
    if isinstance(table := table_or_coordinates(batch), Flatten):
        return False
    states = as_matrix(table.inner(batch.observations) if isinstance(table, Compose) else batch.observations)
    columns = (
        columns_of(table.inner)
        if isinstance(table, Compose) and isinstance(table.inner, Flatten)
        else np.arange(states.shape[1])
    )
    actions = as_matrix(batch.actions)[:, 0]
    places, cells = spaces.label_rows(states), spaces.label_rows((states, batch.actions))
    weights = np.ones(len(batch)) if batch.action_probabilities is None else 1 / batch.action_probabilities

    def less_means(values: FloatArray, groups: IntArray) -> FloatArray:
        known = ~np.isnan(values)
        totals, sizes = (np.bincount(groups, weights * each) for each in (np.nan_to_num(values), known))
        return np.asarray(values - (totals / sizes.clip(1e-300))[groups])

    changes = (as_matrix(batch.next_observations) - as_matrix(batch.observations)).T[columns[:_MOST_COLUMNS]]
    outcomes = np.vstack(
        [np.where(batch.next_known & ~batch.terminated, changes, np.nan), batch.terminated, batch.rewards]
    )
    missed = Residuals(outcomes, np.array([less_means(outcome, cells) for outcome in outcomes]))
    relative = weights / (np.bincount(cells, weights) / np.bincount(cells))[cells]
    offered = list(
        history.candidates(log, rows, columns, with_chance=bool(relative.std() > history.NOTABLE_WEIGHTS))
    )
    grid = Grid.of(np.vstack([as_matrix(batch.observations).T[columns], actions]), leading=[len(columns)])
    return not history.telling(
        offered, grid, missed, less_means(actions, places)[np.newaxis], relative, is_smooth=False
    )


def has_bare_labels(log: Transitions, rng: np.random.Generator) -> bool:
    """Whether a state is one number that only names it, so that other states say nothing about it."""
    if not isinstance(log.observation_space, Discrete):
        return False
    rows = rng.permutation(np.flatnonzero(log.has_target))[:_MOST_TESTED]
    causes = as_matrix(spaces.take((log.observations, log.actions), rows))
    changes = (np.asarray(log.next_observations) - np.asarray(log.observations)) * log.next_known
    effects = as_matrix((changes[rows], log.rewards[rows], log.terminated[rows]))
    return bool(find_labels(causes, np.array([True, False]), effects)[0])
