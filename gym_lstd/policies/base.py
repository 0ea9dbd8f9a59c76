"""A policy, and an actor: that policy at work in some episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Protocol, TypeAlias

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.policies.choices import Choices
from gym_lstd.policies.randomness import Generator, own_stream
from gym_lstd.spaces import Batch, Item, Space

Sample: TypeAlias = Callable[[], tuple[Batch, BoolArray | None]]
"""Gives some real observations, and their masks."""


class Policy(ABC):
    """A policy that acts on batches, in the environment's own units.

    `masks` has a row of flags per observation, true for the legal actions.
    """

    gamma: float | None = None
    """The discount that the policy was trained for, if it knows."""

    description: str = "a policy"
    """What the policy is and how it chooses, in a few words."""

    critic_note: str = "The policy has no critic."
    """What quantity `critic` gives and why it may differ from the value, or why there is none."""

    training_returns: FloatArray | None = None
    """The returns of its last episodes in training, if it knows."""

    has_memory: bool = False
    """Whether it is known to act on earlier steps too. Then only its `actor` can be asked for actions."""

    needs_masks: bool = False
    """Whether it acts on the legal actions of each state."""

    prefers_batches: bool = True
    """Whether one call on several observations is cheaper than a call on each."""

    @abstractmethod
    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        """One action per observation."""

    def probabilities(self, observations: Batch, masks: BoolArray | None = None) -> FloatArray | None:
        """For Discrete actions, their probabilities with shape (n, actions); None if it can only sample."""
        return None

    def choices(self, observations: Batch, masks: BoolArray | None = None) -> Choices | None:
        """The distributions that it samples from; None if it does not sample or they cannot be read."""
        return None

    def critic(self, observations: Batch, rng: np.random.Generator) -> FloatArray | None:
        """The policy's own estimate of its value, shape (n,), in raw reward units; None if it has none."""
        return None

    def network_features(self, observations: Batch) -> FloatArray | None:
        """The last hidden layer of the policy's network, shape (n, p); None if it has none."""
        return None

    def actor(self, observation_space: Space, rng: np.random.Generator, width: int = 1) -> "Actor":
        """The policy, ready to play `width` episodes at once."""
        return Actor(self, observation_space, rng, width)

    def interleaves(self, sample: Sample) -> bool:
        """Whether one actor can serve several episodes at once. It may be tried on `sample()`."""
        return True

    def carries_state(self, sample: Sample) -> bool:
        """Whether one episode can change how it acts in the next. It may be tried on `sample()`."""
        return False

    def remembers(self, observations: Batch, masks: BoolArray | None, rng: np.random.Generator) -> bool:
        """Whether its action depends on earlier steps. It may be tried on these, a trajectory at best."""
        return self.has_memory

    def generators(self) -> list[Generator]:
        """The random generators that it keeps to itself."""
        return []


class Actor:
    """A policy at work in `width` lanes, each of which plays one episode after another."""

    def __init__(self, policy: Policy, observation_space: Space, rng: np.random.Generator, width: int):
        self.policy, self.rng, self.width = policy, rng, width
        self._one = spaces.empty_batch(observation_space, 1)
        self._write_one = spaces.row_writer(self._one)

    def begin(self, lane: int, seed: int | None) -> None:
        """Start an episode in `lane`. Where it can, the actor draws that episode's noise from `seed`."""
        if seed is not None and self.width == 1:
            self.rng = own_stream(seed)

    def act(self, lanes: Sequence[int], observations: Batch, masks: BoolArray | None) -> Batch:
        """The next action of each of `lanes`."""
        return self.policy.act(observations, self.rng, masks)

    def act_on_one(self, observation: Item, mask: BoolArray | None = None) -> Item:
        """The next action of the first lane."""
        self._write_one(0, observation)
        return next(spaces.iterate(self.act([0], self._one, None if mask is None else mask[np.newaxis])))


class WatchedActor(Actor):
    """Another actor, which calls `watch` before it acts."""

    def __init__(self, inner: Actor, observation_space: Space, watch: Callable[[], object]) -> None:
        super().__init__(inner.policy, observation_space, inner.rng, inner.width)
        self._inner, self._watch = inner, watch

    def begin(self, lane: int, seed: int | None) -> None:
        self._inner.begin(lane, seed)

    def act(self, lanes: Sequence[int], observations: Batch, masks: BoolArray | None) -> Batch:
        self._watch()
        return self._inner.act(lanes, observations, masks)


class Predictor(Protocol):
    """An object with `predict(x)`, or with Stable-Baselines3's `predict`."""

    @property
    def predict(self) -> Callable[..., object]: ...


class Loadable(Protocol):
    """A `gym_lstd.sb3.SavedModel`."""

    def load(self) -> object: ...


PolicyLike: TypeAlias = (
    Policy | Predictor | Callable[[Item], Item] | Loadable | Sequence[str] | PathLike[str] | None
)
"""What users pass as a policy. None acts at random, or is a log's own.

A string or path is a saved policy. Strings may also name a log's columns of actions or their probabilities.
"""
