"""Users' own code as a policy."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies.base import Actor, Policy, Sample
from gym_lstd.policies.memory import shows_memory
from gym_lstd.policies.randomness import Generator, seeded_global_random
from gym_lstd.policies.snapshot import Snapshot
from gym_lstd.spaces import Batch, Item, Space

Shown: TypeAlias = Callable[[Batch | Item], object]
"""Turns observations as we hold them into those that the user's code expects."""


class UserPolicy(Policy):
    """Code that we cannot read. It may keep state, which its `reset()` clears if it has one."""

    def __init__(self, code: object, action_space: Space) -> None:
        self.code = code
        self.action_space = action_space

    @property
    def reset(self) -> Callable[[], object] | None:
        owner = self.code.__self__ if inspect.ismethod(self.code) else self.code
        method = None if isinstance(owner, gym.Env) else getattr(owner, "reset", None)
        return method if callable(method) and _needs_no_arguments(method) else None

    @contextmanager
    def trial(self) -> Iterator[Snapshot]:
        """Leave the code and every generator as they were, whatever it is called on inside."""
        snapshot = Snapshot(self.code)
        with seeded_global_random(np.random.default_rng(0), snapshot.generators):
            try:
                yield snapshot
            finally:
                snapshot.restore()

    def generators(self) -> list[Generator]:
        return Snapshot(self.code).generators

    @abstractmethod
    def act_on_item(self, observation: Item, mask: BoolArray | None) -> Item:
        """One call, on one observation."""

    def remembers(self, observations: Batch, masks: BoolArray | None, rng: np.random.Generator) -> bool:
        with self.trial() as snapshot:
            return snapshot.holds_iterator or shows_memory(
                self.act_on_item, self.action_space, snapshot, observations, masks, rng
            )

    def carries_state(self, sample: Sample) -> bool:
        return not self.reset and self.remembers(*sample(), np.random.default_rng(0)) and not self.has_memory

    def keeps_nothing(self, observations: Batch, masks: BoolArray | None) -> bool:
        """Whether calls on these observations leave no trace, and nothing else hints at a state."""
        with self.trial() as snapshot:
            if self.reset or snapshot.holds_iterator:
                return False
            for observation, mask in rows_of(observations, masks):
                self.act_on_item(observation, mask)
            return not snapshot.changed()


def _needs_no_arguments(method: Callable[..., object]) -> bool:
    try:
        inspect.signature(method).bind()
    except TypeError:
        return False
    except ValueError:  # compiled, with no signature to read
        pass
    return True


def rows_of(observations: Batch, masks: BoolArray | None) -> Iterator[tuple[Item, BoolArray | None]]:
    return zip(spaces.iterate(observations), repeat(None) if masks is None else masks, strict=False)


def checked_actions(actions: object, space: Space, n: int) -> Batch:
    batch = spaces.as_batch(actions, space, "The policy's output")
    if spaces.batch_length(batch) != n:
        raise InvalidInputError(
            f"The policy gave {spaces.batch_length(batch)} actions for {n} observations. "
            f"Return one action of {space} for each observation."
        )
    return batch


class FunctionPolicy(UserPolicy):
    """A function of one observation, or an object that can be called like one."""

    prefers_batches = False

    def __init__(self, function: Callable[[Item], Item], action_space: Space, shown: Shown | None = None):
        super().__init__(function, action_space)
        self.function = function if shown is None else partial(_on_shown, function, shown)
        self.description = f"the function {getattr(function, '__name__', type(function).__name__)}"

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        actions = list(map(self.function, spaces.iterate(observations)))
        return checked_actions(actions, self.action_space, len(actions))

    def act_on_item(self, observation: Item, mask: BoolArray | None) -> Item:
        return self.function(observation)

    def interleaves(self, sample: Sample) -> bool:
        return self.keeps_nothing(*sample())

    def actor(self, observation_space: Space, rng: np.random.Generator, width: int = 1) -> Actor:
        return _FunctionActor(self, observation_space, rng, width)


def _on_shown(function: Callable[[Any], Item], shown: Shown, observation: Item) -> Item:
    return function(shown(observation))


class _FunctionActor(Actor):
    def __init__(
        self, policy: FunctionPolicy, observation_space: Space, rng: np.random.Generator, width: int
    ):
        super().__init__(policy, observation_space, rng, width)
        self._function, self._reset = policy.function, policy.reset

    def begin(self, lane: int, seed: int | None) -> None:
        if self._reset:
            self._reset()

    def act_on_one(self, observation: Item, mask: BoolArray | None = None) -> Item:
        return self._function(observation)
