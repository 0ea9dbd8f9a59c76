"""Playing an episode's actions again from its seed."""

from collections.abc import Callable

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.episodes import Episode
from gym_lstd.data.jobs import Job
from gym_lstd.data.loop import Order, Played
from gym_lstd.data.pool import Pool
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch


class _Recorded(Policy):
    """Takes these actions in turn."""

    def __init__(self, actions: Batch) -> None:
        self._actions, self._taken = actions, 0

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        self._taken += 1
        return spaces.take(self._actions, [self._taken - 1])


def replayed(
    pool: Pool, episode: Episode, seed: int, limit: int, watch: Callable[[], object] | None = None
) -> Played:
    """The episode's first actions, up to `limit`, from this seed. No monitor records them."""
    with pool.unrecorded():
        return Job(_Recorded(episode.actions), 1, watch).play(pool, [[Order(seed, limit)]])
