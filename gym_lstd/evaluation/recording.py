"""Whole episodes, held as rows and handed out one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import overload

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.transitions import Transitions


@dataclass(frozen=True, eq=False, repr=False)
class Recording(Sequence[Episode]):
    """The episodes of `batch` that end at the rows `lasts`. A log's infos are its extra columns."""

    batch: Transitions
    lasts: IntArray
    infos: Sequence[dict[str, object]] | None = None
    seeds: Sequence[int | None] | None = None

    @classmethod
    def of(cls, batch: Transitions, lasts: IntArray, played: Sequence[Episode] | None = None) -> "Recording":
        """`played` are all the episodes that the batch was made from, if it was."""
        if played is None:
            return cls(batch, lasts)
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
            info=self.infos[index] if self.infos else {key: all[last] for key, all in batch.extras.items()},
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
            return None if column is None or column.dtype.kind not in "biuf" else column[self.lasts] == 1
        if not any(key in info for info in self.infos):
            return None
        return np.array([bool(info.get(key)) for info in self.infos])

    def shareable(self) -> "Recording":
        """The same with only the numbers and flags of each info, since the rest may be anything at all."""
        if self.infos is None:
            return self
        plain = int | float | np.bool_ | np.integer | np.floating
        infos: list[dict[str, object]] = [
            {str(key): item for key, item in info.items() if isinstance(item, plain)} for info in self.infos
        ]
        return replace(self, infos=infos)
