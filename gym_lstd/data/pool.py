"""The environments of a source, ready to be the lanes of the loop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import repeat
from typing import Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data import loop, monitors
from gym_lstd.data.borrowing import borrowed, require_fitted_statistics
from gym_lstd.data.lanes import Lane, SingleLanes
from gym_lstd.data.loop import Order, Orders, Played
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.stepping import (
    Advance,
    Environment,
    SingleEnv,
    Vector,
    draw_seed,
    single_members,
    spaces_of,
    time_limit_of,
)
from gym_lstd.data.vectors import VectorLanes
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Actor, Policy, RandomPolicy, seeded_global_random
from gym_lstd.policies.base import Sample
from gym_lstd.spaces import Batch

_MOST_LANES = 8  # of an id: each has to be made, and more would save little of a policy's time
_TRIAL_STARTS = 16


class Pool:
    """Single environments, made from an id as they are needed or borrowed; or else one `vector`.

    Args:
        monitored: take the rewards and endings that the environment's monitor sees, and keep the infos.
        take_apart: step the members of a plain synchronous vector one by one.

    Attributes:
        size: how many episodes it can hold at once.
        twins_differ: whether two members of `vector` have been seen to part ways from one seed.
    """

    def __init__(self, source: EnvRecipe | Environment, *, monitored: bool = False, take_apart: bool = True):
        self.source, self.monitored = source, monitored
        self.vector: Vector | None = None
        self.twins_differ = False
        self._lanes: list[Lane] = []
        self._exits = ExitStack()
        self._tap: monitors.RewardTap | None = None
        if isinstance(source, EnvRecipe):
            self.observation_space, self.action_space = source.observation_space, source.action_space
            self.size, self.time_limit = _MOST_LANES, source.time_limit
            return
        self.observation_space, self.action_space = spaces_of(source)
        self.time_limit = time_limit_of(source)
        if members := single_members(source) if take_apart or isinstance(source, gym.Env) else None:
            self._lanes, self.size = list(map(self._lane, members)), len(members)
            return
        assert isinstance(source, VectorEnv)
        self.vector, self.size = source, source.num_envs
        self._reseed = self._exits.enter_context(borrowed(source))
        if hasattr(source.unwrapped, "follows_monitors"):
            source.unwrapped.follows_monitors = monitored
        if monitored:
            self._tap = self._exits.enter_context(monitors.tapped(source))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _lane(self, env: SingleEnv) -> Lane:
        reseed = self._exits.enter_context(borrowed(env))
        return Lane(self._exits.enter_context(monitors.as_monitored(env)) if self.monitored else env, reseed)

    def _first_lanes(self, count: int) -> list[Lane]:
        while len(self._lanes) < count:
            assert isinstance(self.source, EnvRecipe)
            with seeded_global_random(np.random.default_rng(len(self._lanes))):
                env = self._exits.enter_context(closing(self.source.make(1)))
            assert isinstance(env, gym.Env)
            self._lanes.append(self._lane(env))
        return self._lanes[:count]

    def _environments(self) -> list[Environment]:
        return [self.vector] if self.vector else [lane.env for lane in self._lanes or self._first_lanes(1)]

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Keep what is played inside from the environments' monitors."""
        with ExitStack() as exits:
            for env in self._environments():
                exits.enter_context(monitors.unrecorded(env))
            yield

    @contextmanager
    def second_copy_first(self) -> Iterator[None]:
        """Let the second of the single environments play what the first would."""
        first, second = self._first_lanes(2)
        self._lanes[:2] = second, first
        try:
            yield
        finally:
            self._lanes[:2] = first, second

    def width(self, policy: Policy, rng: np.random.Generator) -> int:
        """How many episodes `policy` should play at once, if the environment is fit for it."""
        if not isinstance(policy, RandomPolicy):
            for env in self._environments():
                require_fitted_statistics(env)
        if self.size == 1 or not (self.vector or policy.prefers_batches):
            return 1
        return self.size if policy.interleaves(self.sample(policy, rng)) else 1

    def play(
        self,
        actor: Actor,
        orders: Sequence[Orders],
        masked: bool,
        advance: Advance = bool,
        before: Callable[[Lane, Order], None] = lambda lane, order: None,
    ) -> Played:
        """Play in as many lanes as there are `orders`. See `SingleLanes` for the other arguments."""
        lanes = self._side_by_side(len(orders), masked, before)
        played = loop.play(lanes, actor, orders, advance)
        if isinstance(lanes, VectorLanes):
            self.twins_differ |= lanes.twins_differ
            try:
                lanes.require_true_endings()
            except UnsupportedError as error:
                return Played(error=error)
        return played

    def _side_by_side(
        self, width: int, masked: bool, before: Callable[[Lane, Order], None] = lambda lane, order: None
    ) -> SingleLanes | VectorLanes:
        if self.vector:
            return VectorLanes(
                self.vector,
                width,
                masked=masked,
                monitored=self.monitored,
                reseed=self._reseed,
                tap=self._tap,
            )
        return SingleLanes(self._first_lanes(width), masked=masked, with_infos=self.monitored, before=before)

    def sample(self, policy: Policy, rng: np.random.Generator) -> Sample:
        """Some starts to try `policy` on, which are drawn only if they are asked for."""
        seeds = [draw_seed(rng) for _ in range(_TRIAL_STARTS)]
        return partial(self.starts, seeds, policy.needs_masks)

    def starts(self, seeds: Sequence[int], masked: bool = False) -> tuple[Batch, BoolArray | None]:
        """The observation after a reset with each seed, and its mask if `masked` and there is one."""
        observations = spaces.empty_batch(self.observation_space, len(seeds))
        write, masks = spaces.row_writer(observations), list[BoolArray | None]()
        with seeded_global_random(np.random.default_rng(0)) as reseed:
            for first in range(0, len(seeds), self.size if self.vector else 1):
                reseed(seeds[first])
                if self.vector:
                    some = seeds[first : first + self.size]
                    lanes, used = self._side_by_side(len(some), masked), (0, slice(len(some)))
                    lanes.begin({lane: Order(seed, 1) for lane, seed in enumerate(some)}, time=0)
                    write(slice(first, first + len(some)), spaces.take(lanes.tape.observations, used))
                    masks += repeat(None, 1) if lanes.tape.masks is None else lanes.tape.masks[used]
                else:
                    lane = self._first_lanes(1)[0]
                    lane.reset(seeds[first], masked)
                    write(first, lane.observation)
                    masks.append(lane.mask)
        return observations, None if any(mask is None for mask in masks) else np.array(masks)
