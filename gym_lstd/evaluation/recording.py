"""Whole episodes, held as rows and handed out one at a time."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import overload

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.infos import Info, joined, numbers_of, other_keys


@dataclass(frozen=True, eq=False, repr=False)
class Recording(Sequence[Episode]):
    """The episodes of `batch` that end at the rows `lasts`. The batch's extras are its steps' infos.

    Attributes:
        infos: of episodes that were played, the last info of each as it was given.
    """

    batch: Transitions
    lasts: IntArray
    infos: Sequence[Info] | None = None
    seeds: Sequence[int | None] | None = None

    @classmethod
    def of(cls, batch: Transitions, lasts: IntArray, played: Sequence[Episode] | None = None) -> "Recording":
        """`played` are all the episodes that the batch was made from, if it was."""
        if played is None:
            return cls(batch, lasts)
        batch = copy(batch)
        batch.extras = joined([one.infos for one in played], list(map(len, played)))
        chosen = [played[index] for index in batch.episodes[lasts].tolist()]
        return cls(batch, lasts, [one.info for one in chosen], [one.seed for one in chosen])

    def __len__(self) -> int:
        return len(self.lasts)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        batch, last = self.batch, int(self.lasts[index])
        rows = slice(last - int(batch.steps[last]), last + 1)
        ends = spaces.take(batch.observations, rows), spaces.take(batch.next_observations, [last])
        return Episode(
            observations=spaces.concatenate(ends),
            actions=spaces.take(batch.actions, rows),
            rewards=batch.rewards[rows],
            terminated=bool(batch.terminated[last]),
            truncated=not batch.terminated[last],
            info=self.infos[index] if self.infos else spaces.map_parts(itemgetter(last), batch.extras),
            infos=spaces.map_parts(itemgetter(rows), batch.extras),
            seed=self.seeds[index] if self.seeds else None,
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} episodes>"

    @cached_property
    def returns(self) -> FloatArray:
        firsts = self.lasts - self.batch.steps[self.lasts]
        edges = np.column_stack([firsts, self.lasts + 1]).ravel()
        return np.asarray(np.add.reduceat(np.append(self.batch.rewards, 0), edges)[::2])

    def flags(self, key: str) -> BoolArray | None:
        """Whether each episode's last info holds a true value under `key`; None if none has that key."""
        if self.infos is None:
            column = self.batch.extras.get(key)
            is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
            return np.asarray(column)[self.lasts] == 1 if is_numeric else None
        if not any(key in info for info in self.infos):
            return None
        return np.array([bool(info.get(key)) for info in self.infos])

    def shareable(self) -> tuple["Recording", list[str]]:
        """The same with only the numbers of an environment's infos, and the keys that held something else.

        Text and objects may be anything at all, a secret too.
        """
        if self.infos is None:
            return self, []
        left_out = dict.fromkeys(key for info in [self.batch.extras, *self.infos] for key in other_keys(info))
        batch = copy(self.batch)
        batch.extras = numbers_of(batch.extras)
        return replace(self, batch=batch, infos=list(map(numbers_of, self.infos))), list(left_out)
