"""The policy that acts at random."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector.utils import batch_space

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.policies.base import Actor, Policy
from gym_lstd.policies.randomness import own_stream
from gym_lstd.spaces import Batch, Item, Space


class RandomPolicy(Policy):
    """Uniform over the action space, or Gymnasium's own sampling where that is unbounded."""

    description = "random actions"
    prefers_batches = False

    def __init__(self, action_space: Space) -> None:
        self.action_space = action_space

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self._sample(spaces.batch_length(observations), rng)

    def _sample(self, n: int, rng: np.random.Generator) -> Batch:
        space = self.action_space
        if isinstance(space, Discrete):
            return rng.integers(space.n, size=n) + int(space.start)
        if isinstance(space, Box) and space.is_bounded() and np.issubdtype(space.dtype, np.floating):
            return rng.uniform(space.low, space.high, (n, *space.shape)).astype(space.dtype)
        batched = batch_space(deepcopy(space), n)
        batched.seed(int(rng.integers(2**31)))
        actions: Batch = batched.sample()
        return actions

    def stream(self, rng: np.random.Generator) -> Iterator[Item]:
        """Actions without end, drawn in blocks that grow with the episode."""
        size = 32
        while True:
            yield from spaces.iterate(self._sample(size, rng))
            size = min(2 * size, 1024)

    def probabilities(self, observations: Batch, masks: BoolArray | None = None) -> FloatArray | None:
        if not isinstance(self.action_space, Discrete):
            return None
        count = int(self.action_space.n)
        return np.full((spaces.batch_length(observations), count), 1 / count)

    def actor(self, observation_space: Space, rng: np.random.Generator, width: int = 1) -> Actor:
        return _RandomActor(self, observation_space, rng, width)


class _RandomActor(Actor):
    def __init__(self, policy: RandomPolicy, observation_space: Space, rng: np.random.Generator, width: int):
        super().__init__(policy, observation_space, rng, width)
        self._stream_of = policy.stream
        self._actions = policy.stream(rng)

    def begin(self, lane: int, seed: int | None) -> None:
        if seed is not None:
            self._actions = self._stream_of(own_stream(seed))

    def act_on_one(self, observation: Item, mask: BoolArray | None = None) -> Item:
        return next(self._actions)
