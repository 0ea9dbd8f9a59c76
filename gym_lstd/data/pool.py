"""The environments of a source, as the loops need them."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.lanes import Lane
from gym_lstd.data.monitors import as_monitored
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.stepping import (
    Environment,
    Vector,
    borrowed,
    draw_seed,
    single_members,
    spaces_of,
    time_limit_of,
)
from gym_lstd.data.vectors import VectorRun
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.policies.base import Sample
from gym_lstd.spaces import Batch

_MOST_LANES = 8  # of an id: each has to be made, and more would save little of a policy's time
_TRIAL_STARTS = 16


class Pool:
    """Single environments, made from an id as they are needed or borrowed; or else one `vector`.

    Args:
        monitored: take the rewards and endings that an SB3 Monitor sees.
        take_apart: step the members of a plain synchronous vector one by one.

    Attributes:
        size: how many episodes it can hold at once.
    """

    def __init__(self, source: EnvRecipe | Environment, *, monitored: bool = False, take_apart: bool = True):
        self.source = source
        self.vector: Vector | None = None
        self._monitored = monitored
        self._lanes: list[Lane] = []
        self._exits = ExitStack()
        if isinstance(source, EnvRecipe):
            self.observation_space, self.action_space = source.observation_space, source.action_space
            self.size, self.time_limit = _MOST_LANES, source.spec.max_episode_steps
            return
        self.observation_space, self.action_space = spaces_of(source)
        self.time_limit = time_limit_of(source)
        members = single_members(source) if take_apart or isinstance(source, gym.Env) else None
        if members:
            self._lanes = [self._lane(member) for member in members]
            self.size = len(members)
        else:
            assert isinstance(source, VectorEnv)
            self.vector, self.size = source, source.num_envs
            if hasattr(source.unwrapped, "follows_monitors"):
                source.unwrapped.follows_monitors = monitored
        self._exits.enter_context(borrowed(source))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._exits.close()

    def lanes(self, count: int) -> list[Lane]:
        while len(self._lanes) < count:
            assert isinstance(self.source, EnvRecipe)
            env = self._exits.enter_context(closing(self.source.make(1)))
            assert isinstance(env, gym.Env)
            self._exits.enter_context(borrowed(env))
            self._lanes.append(self._lane(env))
        return self._lanes[:count]

    def _lane(self, env: gym.Env[object, object]) -> Lane:
        return Lane(as_monitored(env) if self._monitored else env)

    def width(self, policy: Policy, rng: np.random.Generator) -> int:
        """How many episodes `policy` should play at once."""
        if self.size == 1 or not (self.vector or policy.prefers_batches):
            return 1
        return self.size if policy.interleaves(self.sample(policy, rng)) else 1

    def sample(self, policy: Policy, rng: np.random.Generator) -> Sample:
        """Some starts to try `policy` on, which are drawn only if they are asked for."""
        seeds = [draw_seed(rng) for _ in range(_TRIAL_STARTS)]
        return partial(self.starts, seeds, policy.needs_masks)

    def starts(self, seeds: Sequence[int], masked: bool = False) -> tuple[Batch, BoolArray | None]:
        """The observation after a reset with each seed, and its mask if `masked` and there is one."""
        observations = spaces.empty_batch(self.observation_space, len(seeds))
        write, masks = spaces.row_writer(observations), []
        with seeded_global_random(np.random.default_rng(0)) as reseed:
            for first in range(0, len(seeds), self.size if self.vector else 1):
                reseed(seeds[first])
                if self.vector:
                    rows = slice(first, first + self.size)
                    found, legal = VectorRun(self.vector, seeds[rows], masked).starts()
                    write(rows, found)
                    masks.append(legal)
                else:
                    lane = self.lanes(1)[0]
                    write(first, lane.reset(seeds[first], masked))
                    masks.append(None if lane.mask is None else lane.mask[np.newaxis])
        return observations, None if any(mask is None for mask in masks) else spaces.concatenate(masks)
