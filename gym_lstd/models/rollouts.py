"""Imagined episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.base import Model, Outcome
from gym_lstd.models.threads import one_thread
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch


@dataclass(frozen=True, eq=False)
class Rollouts:
    """Imagined steps, ordered by episode and then by time. After the actions come the fields of an `Outcome`.

    Attributes:
        episodes: the start that each row came from.
        times: the environment's steps that had passed before each row.
        members: the model that drew each row.
    """

    observations: Batch
    actions: Batch
    next_observations: Batch
    rewards: FloatArray
    mean_rewards: FloatArray
    terminated: BoolArray
    durations: FloatArray
    end_chances: FloatArray
    expected_rewards: FloatArray
    episodes: IntArray
    times: FloatArray
    members: IntArray

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> "Rollouts":
        return Rollouts(*spaces.take(self._columns(), rows))

    def _columns(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def followed_by(self, other: "Rollouts") -> "Rollouts":
        """These episodes and then the other's."""
        other = replace(other, episodes=other.episodes + self.episodes[-1] + 1)
        return Rollouts(*spaces.concatenate([self._columns(), other._columns()]))

    @cached_property
    def lasts(self) -> BoolArray:
        """Which rows are the last of their episode."""
        return np.append(self.episodes[1:] != self.episodes[:-1], True)

    def returns(self, gamma: float = 1.0) -> FloatArray:
        """The discounted sum of each episode's mean rewards."""
        return np.bincount(self.episodes, gamma**self.times * self.mean_rewards).astype(np.float64)


@one_thread()
def roll_out(
    models: Model | Sequence[Model],
    policy: Policy,
    starts: Batch,
    n_steps: int,
    rng: np.random.Generator,
    members: IntArray | None = None,
) -> Rollouts:
    """One episode from each start, until it ends or `n_steps` of the environment's steps have passed.

    Args:
        members: for several models, which one plays each start, in rising order.
    """
    models = [models] if isinstance(models, Model) else models
    running, states = np.arange(spaces.batch_length(starts)), starts
    members = np.zeros_like(running) if members is None else members
    times, steps = np.zeros(len(running)), list[tuple[Any, ...]]()
    while len(running):
        edges = np.searchsorted(members, np.arange(len(models) + 1)).tolist()
        shares = [
            (model, slice(a, b)) for model, a, b in zip(models, edges, edges[1:], strict=False) if a < b
        ]
        masks = [model.masks(spaces.take(states, rows)) for model, rows in shares if policy.needs_masks]
        known = [mask for mask in masks if mask is not None]
        actions = policy.act(states, rng, np.concatenate(known) if known else None)
        outcomes = [
            model(spaces.take(states, rows), spaces.take(actions, rows), rng) for model, rows in shares
        ]
        step = Outcome(*spaces.concatenate([tuple(vars(one).values()) for one in outcomes]))
        steps.append((states, actions, *vars(step).values(), running, times, members))
        states, times = step.next_observations, times + step.durations
        if not (going := ~step.terminated & (times < n_steps)).all():
            states, running, times, members = spaces.take((states, running, times, members), going)
    rollouts = Rollouts(*spaces.concatenate(steps))
    return rollouts[np.argsort(rollouts.episodes, kind="stable")]
