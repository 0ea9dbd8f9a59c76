"""Where the steps of the episodes in progress are written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.episodes import Episode
from gym_lstd.policies import Actor
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions.infos import Info, stacked

_FIRST_ROOM = 256


class Outcome(NamedTuple):
    """What the last step of a lane said."""

    terminated: bool
    truncated: bool
    info: Info


class Tape:
    """Arrays by time and lane. The step at a time leads from that time's observation to the next one's.

    Attributes:
        room: the steps that fit before `make_room` must be called.
        masks: the legal actions at each observation, once some lane has given any.
        infos: for each lane, those of its episode's steps; None if they are not wanted.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, n_lanes: int, *, timed: bool, with_infos: bool
    ) -> None:
        self.room = _FIRST_ROOM
        shape = self.room + 1, n_lanes
        self.observations = spaces.empty_batch(observation_space, *shape)
        self.actions = spaces.empty_batch(action_space, *shape)
        self.rewards = np.empty(shape)
        self.durations = np.empty(shape) if timed else None
        self.masks: BoolArray | None = None
        self.infos: list[list[Info]] | None = [[] for _ in range(n_lanes)] if with_infos else None

    def write_masks(self, time: int, lanes: int | slice, masks: BoolArray | None) -> None:
        """An environment need not say what is legal once nothing is, so None allows everything."""
        if self.masks is None and masks is not None:
            self.masks = np.ones((*self.rewards.shape, masks.shape[-1]), np.bool_)
        if self.masks is not None:
            self.masks[time, lanes] = True if masks is None else masks

    def ask(self, actor: Actor, time: int, lanes: Sequence[int]) -> Batch:
        """The actor's actions for these lanes. It gets copies, which it may keep or change."""
        masks = (
            self.masks[time].take(lanes, 0) if self.masks is not None and actor.policy.needs_masks else None
        )
        rows = time if len(lanes) == self.rewards.shape[1] else (time, lanes)
        return actor.act(lanes, spaces.copy_of(self.observations, rows), masks)

    def make_room(self, oldest: int) -> None:
        """Forget the times before `oldest`, which becomes time 0."""
        self.room = max(self.room, 2 * (self.room - oldest))
        for name in ("observations", "actions", "rewards", "durations", "masks"):
            if (column := getattr(self, name)) is not None:
                setattr(self, name, spaces.with_room(spaces.take(column, slice(oldest, None)), self.room + 1))

    def episode(self, lane: int, first: int, end: int, outcome: Outcome, seed: int | None) -> Episode:
        """A copy of the lane's steps from time `first` up to `end`."""
        steps, states = (slice(first, end), lane), (slice(first, end + 1), lane)
        return Episode(
            spaces.copy_of(self.observations, states),
            spaces.copy_of(self.actions, steps),
            self.rewards[steps].copy(),
            outcome.terminated,
            outcome.info,
            seed,
            outcome.truncated,
            None if self.masks is None else self.masks[states].copy(),
            None if self.durations is None else self.durations[steps].copy(),
            {} if self.infos is None else stacked(self.infos[lane][: end - first]),
        )
