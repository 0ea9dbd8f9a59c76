"""Logged experience: one row per step."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gym_lstd import spaces, storage
from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_flags, as_gamma, as_numbers, as_vector
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Batch, Space
from gym_lstd.storage.schema import stored

# Logs in episode order break only where collection was restarted; shuffled ones break almost everywhere.
_ORDERED_SHARE = 0.8


@stored(
    "transitions",
    "observations actions rewards next_observations terminated truncated durations starts "
    "observation_space action_space",
)
class Transitions:
    """A checked batch of transitions.

    Args:
        observations, actions, rewards, next_observations: one row per step. `next_observations` is what
            the step itself returned, never the first observation of the following episode.
        terminated: the episode ended in a terminal state, whose value is zero.
        truncated: the episode was cut short, so the value of the next state still counts.
        durations: how many steps each row lasted, for options. Its reward is the discounted sum over them.
        starts: which rows begin at a reset. By default they are read from the order of the rows.
        observation_space, action_space: inferred from the data when not given.
    """

    def __init__(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        terminated: Any,
        truncated: Any = None,
        *,
        durations: Any = None,
        starts: Any = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> None:
        if as_numbers(rewards, "rewards").size == 0:
            raise InvalidInputError("There are no transitions. Collect or pass at least one.")
        self.rewards = as_vector(rewards, "rewards")
        n = len(self.rewards)
        self.terminated = as_flags(terminated, "terminated", n)
        self.truncated = as_flags(truncated, "truncated", n)
        self.durations = np.ones(n) if durations is None else as_vector(durations, "durations", n)
        if (self.durations < 1).any():
            raise InvalidInputError("durations holds a value below 1. Pass the steps that each row lasted.")
        self._starts = None if starts is None else as_flags(starts, "starts", n)
        self.observation_space, (self.observations, self.next_observations) = _checked(
            observation_space, n, observations=observations, next_observations=next_observations
        )
        self.action_space, (self.actions,) = _checked(action_space, n, actions=actions)

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} rows in {self.episodes[-1] + 1:,} episodes)"

    def __getitem__(self, rows: Any) -> "Transitions":
        """The rows chosen by a slice, a mask or indices."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return self._from_columns(spaces.take(self.columns(), rows))

    def save(self, path: storage.FilePath) -> None:
        """Write these rows and their spaces to exactly `path`, a .npz that `gym_lstd.load` reads."""
        storage.save(self, path)

    def columns(self) -> dict[str, Batch]:
        """Everything that has one entry per row, under the constructor's names."""
        names = "observations actions rewards next_observations terminated truncated durations starts"
        return {name: getattr(self, name) for name in names.split()}

    def _from_columns(self, columns: dict[str, Batch]) -> "Transitions":
        return Transitions(
            **columns, observation_space=self.observation_space, action_space=self.action_space
        )

    @staticmethod
    def concatenate(batches: Sequence["Transitions"]) -> "Transitions":
        """The rows of several batches, in order."""
        if not batches:
            raise InvalidInputError("There are no batches to join. Pass at least one.")
        first = batches[0]
        try:
            columns = spaces.concatenate([batch.columns() for batch in batches])
        except (ValueError, KeyError, IndexError) as error:
            raise InvalidInputError(
                "The batches have observations or actions of different shapes. Join those of one environment."
            ) from error
        shared = {
            name: getattr(first, name)
            for name in ("observation_space", "action_space")
            if all(getattr(batch, name) == getattr(first, name) for batch in batches)
        }
        return Transitions(**columns, **shared)

    def discounts(self, gamma: float) -> FloatArray:
        """The weight of each next state's value: 0 after termination, else gamma ** duration."""
        return np.where(self.terminated, 0.0, as_gamma(gamma) ** self.durations)

    @cached_property
    def continues(self) -> BoolArray:
        """Whether the following row carries on from this one."""
        joined = spaces.equal_rows(
            spaces.take(self.next_observations, slice(-1)), spaces.take(self.observations, slice(1, None))
        )
        if self._starts is not None:
            joined &= ~self._starts[1:]
        return np.asarray(np.append(joined, False) & ~(self.terminated | self.truncated))

    @cached_property
    def episodes(self) -> IntArray:
        """A number per row, from 0, that rises at each break in the trajectory."""
        return np.concatenate([[0], np.cumsum(~self.continues[:-1])])

    @cached_property
    def starts(self) -> BoolArray:
        """Which rows begin at a reset. None do if the rows are shuffled, as order then tells nothing."""
        if self._starts is not None:
            return self._starts
        unfinished = ~(self.terminated | self.truncated)[:-1]
        in_order = self.continues.sum() >= _ORDERED_SHARE * unfinished.sum()
        return np.asarray(np.append(True, ~self.continues[:-1]) & in_order)


def _checked(space: Space | None, n: int, **columns: Any) -> tuple[Space, list[Batch]]:
    """The space of some columns, given or inferred, and the columns as batches of `n` of its items."""
    batches = {name: spaces.as_batch(values, space, name) for name, values in columns.items()}
    for name, batch in batches.items():
        if spaces.batch_length(batch) != n:
            raise InvalidInputError(
                f"{name} has {spaces.batch_length(batch)} rows and rewards has {n}. "
                "Pass one row per transition."
            )
    if space is not None:
        return space, list(batches.values())
    first, *others = batches.values()
    shapes = {tuple(array.size for array in spaces.leaves(batch)) for batch in batches.values()}
    if len(shapes) > 1:
        raise InvalidInputError(f"{' and '.join(columns)} differ in shape. Give both the same layout.")
    extremes = spaces.map_batch(_extreme_rows, first, *others)
    return _checked(spaces.infer_space(extremes), n, **batches)


def _extreme_rows(first: Any, *others: Any) -> Any:
    arrays = [array.reshape(first.shape) for array in (first, *others)]
    return np.stack([row for array in arrays for row in (array.min(axis=0), array.max(axis=0))])
