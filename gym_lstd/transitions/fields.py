"""What `Transitions` holds, and all that can be read from that without building another batch."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_gamma
from gym_lstd.display import Card, Displayed
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions.infos import Infos
from gym_lstd.transitions.layout import Ending, after, rows_behind

Arguments: TypeAlias = dict[str, Any]
"""Some keyword arguments of `Transitions`, each with the type that its signature gives."""

PER_ROW = (
    "observations actions rewards next_observations terminated truncated durations starts "
    "episodes steps endings next_known masks next_masks action_probabilities clusters dates extras"
)
WHOLE = "observation_space action_space time_limit names categories action_labels roles notes"


class Fields(Displayed):
    """The attributes are the constructor's arguments, and `continues`: the next row carries on from this."""

    observations: Batch
    actions: Batch
    rewards: FloatArray
    next_observations: Batch
    terminated: BoolArray
    truncated: BoolArray
    durations: FloatArray
    starts: BoolArray
    continues: BoolArray
    episodes: IntArray
    steps: IntArray
    endings: NDArray[np.int8]
    next_known: BoolArray
    masks: BoolArray | None
    next_masks: BoolArray | None
    action_probabilities: FloatArray | None
    clusters: IntArray | None
    dates: FloatArray | None
    extras: Infos
    observation_space: Space
    action_space: Space
    time_limit: int | None
    names: tuple[str, ...] | None
    categories: dict[str, tuple[str, ...]]
    action_labels: tuple[str, ...] | None
    roles: dict[str, str]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.rewards)

    def card(self) -> Card:
        counts = np.bincount(self.endings, minlength=len(Ending))[1:]
        kinds = ("terminal", f"at the time limit of {self.time_limit}".removesuffix(" of None"), "stopped")
        endings = ", ".join(f"{count:,} {kind}" for count, kind in zip(counts, kinds, strict=True) if count)
        rows = [*self.roles.items(), ("endings", endings)] if self.roles else []
        return Card(
            f"Transitions({len(self):,} rows in {self.n_episodes:,} episodes)", rows, notes=self.notes
        )

    def columns(self) -> Arguments:
        """Everything that has one entry per row, under the constructor's names."""
        columns = {name: vars(self).get(name) for name in PER_ROW.split()}
        return {name: column for name, column in columns.items() if column is not None and len(column)}

    def description(self) -> Arguments:
        """Everything else that the constructor takes, such as the spaces and the names."""
        return {name: getattr(self, name) for name in WHOLE.split()}

    def discounts(self, gamma: float) -> FloatArray:
        """The weight of each next state's value: 0 after termination, else gamma ** duration."""
        return np.where(self.terminated, 0.0, as_gamma(gamma) ** self.durations)

    @property
    def n_episodes(self) -> int:
        return int(self.episodes[-1]) + 1

    @property
    def has_target(self) -> BoolArray:
        """The rows that give a Bellman equation: those that terminate, or whose next state is known."""
        return self.next_known | self.terminated

    @cached_property
    def pieces(self) -> IntArray:
        """A number per row, from 0, that rises at each break. An episode that lost rows has several."""
        return np.cumsum(after(~self.continues)) - 1

    def positions(self) -> tuple[IntArray, IntArray]:
        """For each row, how many rows of its piece come before it, and the last row of that piece."""
        return rows_behind(self.continues), np.flatnonzero(~self.continues)[self.pieces]
