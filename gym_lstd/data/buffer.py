"""A preallocated store of transitions."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import as_count
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Item, Space
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.fields import Arguments
from gym_lstd.transitions.layout import after

MAX_ROWS = 1_000_000_000


class ReplayBuffer:
    """Room for `capacity` transitions. A ring overwrites its oldest rows; otherwise overflow is refused."""

    def __init__(self, capacity: int, observation_space: Space, action_space: Space, *, ring: bool = False):
        self.capacity = as_count(capacity, "capacity", maximum=MAX_ROWS)
        self.observation_space = observation_space
        self.action_space = action_space
        self.ring = ring
        self._slots = self.capacity + 1  # with a spare, a step that fails half-way spoils no row in use
        self._columns: Arguments = {
            "observations": spaces.empty_batch(observation_space, self._slots),
            "actions": spaces.empty_batch(action_space, self._slots),
            "next_observations": spaces.empty_batch(observation_space, self._slots),
            **{name: np.empty(self._slots) for name in ("rewards", "durations")},
            **{name: np.empty(self._slots, np.bool_) for name in ("terminated", "truncated", "starts")},
        }
        self._floats = [array for array in spaces.leaves(self._columns) if array.dtype.kind == "f"]
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(
        self,
        observation: Item,
        action: Item,
        reward: float,
        next_observation: Item,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        """Copy in one step. It counts as a start if it is the first, or follows the end of an episode."""
        self._require_room(1)
        columns, row = self._columns, self._added % self._slots
        start = self._added == 0 or columns["terminated"][row - 1] or columns["truncated"][row - 1]
        step = (observation, action, next_observation, reward, 1, terminated, truncated, start)
        try:
            for column, value in zip(columns.values(), step, strict=True):
                spaces.row_writer(column)(row, value)
        except (TypeError, ValueError, LookupError) as error:
            raise InvalidInputError(
                f"The step does not fit the buffer's spaces ({error}). Pass one observation and one action."
            ) from error
        if not np.isfinite(np.concatenate([array[row] for array in self._floats], axis=None)).all():
            raise InvalidInputError("The step holds NaN or infinity. Drop or repair it.")
        self._added += 1

    def extend(self, batch: Transitions) -> None:
        """Copy in a batch, such as one from `collect`."""
        self._require_room(len(batch))
        columns = {name: getattr(batch, name) for name in self._columns}
        for name in ("observations", "next_observations"):
            columns[name] = spaces.as_batch(columns[name], self.observation_space, name)
        columns["actions"] = spaces.as_batch(columns["actions"], self.action_space, "actions")
        kept = slice(-self.capacity, None)
        rows = np.arange(self._added, self._added + len(batch))[kept] % self._slots
        spaces.row_writer(self._columns)(rows, spaces.take(columns, kept))
        self._added += len(batch)

    def _require_room(self, count: int) -> None:
        if not self.ring and self._added + count > self.capacity:
            raise InvalidInputError(
                f"The buffer holds {len(self):,} of {self.capacity:,} rows and cannot take {count:,} more. "
                "Give it a larger capacity, or ring=True to overwrite the oldest."
            )

    def transitions(self) -> Transitions:
        """A copy of the contents, oldest first."""
        rows = np.arange(self._added - len(self), self._added) % self._slots
        columns = spaces.take(self._columns, rows)
        if (columns["starts"] == after(columns["terminated"] | columns["truncated"])).all():
            del columns["starts"]  # they only repeat the flags, so the rows are searched for faults too
        return Transitions(
            **columns, observation_space=self.observation_space, action_space=self.action_space
        )
