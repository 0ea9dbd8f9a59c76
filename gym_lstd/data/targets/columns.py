"""A target that is known only through columns of the log: its action, or its probabilities, in each row."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, as_numbers, require_finite
from gym_lstd.data.readers.roles import by_action, summarise
from gym_lstd.data.targets.terms import Terms
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import Policy, sample_actions
from gym_lstd.spaces import Array, Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.ordering import coordinates, spread

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_ROUNDING = 0.02


def may_name_columns(policy: object) -> TypeGuard[str | Sequence[str]]:
    """Whether a policy is a list of names, or a name that is no file."""
    if isinstance(policy, list | tuple):
        return bool(policy) and all(isinstance(name, str) for name in policy)
    return isinstance(policy, str) and not any(
        Path(policy + end).expanduser().exists() for end in ("", ".zip")
    )


def from_columns(given: str | Sequence[str], log: Transitions) -> Policy | None:
    """None if the name is no column, and looks like that of a file."""
    available = list(_columns(log))
    names = []
    for pattern in [given] if isinstance(given, str) else given:
        found = (
            [pattern] if pattern in available else [name for name in available if fnmatchcase(name, pattern)]
        )
        if not found and isinstance(given, str) and (Path(given).suffix or "/" in given or not log.roles):
            return None
        if not found:
            raise InvalidInputError(
                f"The target {pattern!r} is neither a file nor a spare column of the log. Its columns are "
                f"{summarise(available, 30)}."
            )
        names += found
    return ColumnPolicy(by_action(names, log.action_labels), log)


def _columns(log: Transitions) -> dict[str, Array]:
    spare = {name: column for name, column in log.extras.items() if isinstance(column, np.ndarray)}
    return Terms(log).columns(log.observations) | spare


class ColumnPolicy(Policy):
    """Exact in `at_rows`. Asked about an observation, it does what it did at the nearest logged one."""

    logged_only = True

    def __init__(self, names: list[str], log: Transitions) -> None:
        self.names, self.action_space, self._log = names, log.action_space, log
        self.description = f"the target in {summarise(names)}"
        self._logged = self.at_rows(log)

    def at_rows(self, batch: Transitions) -> FloatArray:
        """In rows of the log, the probabilities of discrete actions, shape (n, actions), or the actions."""
        columns, space, label = _columns(batch), self.action_space, f"Column {summarise(self.names)}"
        values = np.column_stack([columns[name] for name in self.names])
        if values.shape[1] == 1 and isinstance(space, Discrete):
            actions = np.asarray(spaces.as_batch(Terms(batch).codes(values[:, 0]), space, label))
            return np.asarray(actions[:, np.newaxis] == space.start + np.arange(space.n), dtype=np.float64)
        if not isinstance(space, Discrete):
            return np.asarray(spaces.as_batch(values, space, label), dtype=np.float64)
        probabilities = as_numbers(values, label).astype(np.float64)
        require_finite(probabilities, label)
        totals = probabilities.sum(axis=1, keepdims=True)
        wrong = (np.abs(totals[:, 0] - 1) > _ROUNDING) | (probabilities < 0).any(axis=1)
        if values.shape[1] != space.n or wrong.any():
            raise InvalidInputError(
                f"{label} gives {probabilities[wrong.argmax()].round(3).tolist()[:12]} in row "
                f"{wrong.argmax()}. Give a probability for each of the {space.n} actions, with a sum of 1."
            )
        return np.asarray(probabilities / totals)

    @cached_property
    def _lookup(self) -> tuple["KDTree", FloatArray, FloatArray]:
        """The distinct observations, the scale of their coordinates, and the target's mean choice at each."""
        from scipy.spatial import KDTree

        observations = self._log.observations
        labels, scale = spaces.label_rows(observations), spread(observations)
        _, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
        sums = np.zeros((len(firsts), *self._logged.shape[1:]))
        np.add.at(sums, labels, self._logged)
        return KDTree(coordinates(observations, firsts) / scale), scale, (sums.T / counts).T

    def _nearest(self, observations: Batch) -> FloatArray:
        tree, scale, choices = self._lookup
        return np.asarray(choices[tree.query(coordinates(observations, slice(None)) / scale)[1]])

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        if isinstance(self.action_space, Discrete):
            return sample_actions(self._nearest(observations), rng) + int(self.action_space.start)
        return self._nearest(observations)

    def probabilities(self, observations: Batch, masks: BoolArray | None = None) -> FloatArray | None:
        return self._nearest(observations) if isinstance(self.action_space, Discrete) else None
