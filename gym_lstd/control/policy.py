"""The policy that LSPI returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pkgutil import resolve_name
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from gym_lstd import spaces, storage
from gym_lstd.checks import BoolArray, FloatArray, IntArray, Matrix, as_flags, as_numbers
from gym_lstd.control.actions import ActionArray
from gym_lstd.control.coverage import Coverage
from gym_lstd.control.dynamics import Dynamics
from gym_lstd.control.export import write_module
from gym_lstd.control.network import HiddenUnits, Steering, entry_names
from gym_lstd.display import printable
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features import Compose, FeatureMap, Flatten
from gym_lstd.models.columns import as_matrix, columns_of, like
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch, Item, Space
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.training import Training

Available = Callable[[Batch], ArrayLike]
_CHUNK_PAIRS, _CHUNK_STATES = 12_000, 1500  # pairs of a state and an action, where each has features
_MOST_NAMED, _MOST_SWAPPED = 8, 1000  # observation entries, when a policy is printed


@dataclass(eq=False, repr=False)
class LSPIPolicy(Policy):
    """Greedy for a linear Q-function, among the actions that are available and that the data have tried.

    `Q(s, a)` is `features(s) @ weights[:, a] + offsets[a]`. With `dynamics` it is
    `features(expected next state) @ weights[:, 0] + offsets[a]`. With `steering` the first term is
    the state's value, and the policy takes the best continuous action, which need not be a candidate.

    Attributes:
        actions: the candidates, in the order of the columns of `q_values`.
        available: the function that was passed to `lspi`.
        examples: a few logged observations, on which loading checks that the policy is as it was saved.
        needs_masks: whether its log had action masks, which it then heeds wherever it is given them.
        names: those of the observation's entries, if its log had any.
    """

    observation_space: Space
    action_space: Space
    actions: ActionArray
    features: FeatureMap
    weights: FloatArray
    offsets: FloatArray
    gamma: float | None = None
    dynamics: Dynamics | None = None
    coverage: Coverage | None = None
    available: Available | None = None
    examples: Batch | None = None
    steering: Steering | None = None
    needs_masks: bool = False
    names: tuple[str, ...] | None = None
    training: Training | None = None

    description = "an LSPI policy, greedy"
    critic_note = "LSPI's Q-value of the greedy action. Regularisation and the maximum both bias it."

    def __post_init__(self) -> None:
        if self.training and not self.training.learn:  # it was loaded
            self.training = replace(self.training, learn=self._learn_by_default)

    def _learn_by_default(self, log: Transitions) -> Policy:
        lspi = resolve_name("gym_lstd:lspi")  # which builds on this module
        policy: Policy = lspi(log, self.gamma, available=self.available, seed=0, progress=False).policy
        return policy

    def __repr__(self) -> str:
        actions = "continuous actions" if self.steering else f"{len(self.actions):,} actions"
        used = np.count_nonzero(self.weights.any(axis=1))
        found = self.reliance() if len(self._columns_read()) <= _MOST_SWAPPED else {}
        shares = sorted(found.items(), key=lambda each: -each[1])
        parts = [f"{name} ({share:.0%})" for name, share in shares[:_MOST_NAMED] if share]
        parts += ["others"] * any(share for _, share in shares[_MOST_NAMED:])
        reliance = f"; depends on {', '.join(parts)}" if parts else ""
        return printable(f"LSPIPolicy({actions}, {used:,} of {len(self.weights):,} features{reliance})")

    def reliance(self) -> dict[str, float]:
        """How much the action depends on each entry of an observation, as shares that add up to 1.

        Each entry in turn is swapped among some logged states, and the change in their actions is measured.
        """
        if self.examples is None:
            return {}
        points, names = as_matrix(self.examples), entry_names(self.observation_space, self.names)
        free, changes = replace(self, available=None), np.zeros(len(names))
        usual = as_matrix(free._greedy(self.examples))
        for column in self._columns_read():
            swapped = points.copy()
            swapped[:, column] = np.roll(points[:, column], len(points) // 2)
            gaps = np.abs(as_matrix(free._greedy(like(swapped, self.examples))) - usual)
            changes[column] = gaps.mean() if self.steering else gaps.any(axis=1).mean()
        return dict(zip(names, (changes / (changes.sum() or 1)).tolist(), strict=True))

    def _columns_read(self) -> IntArray:
        if isinstance(self.features, HiddenUnits):
            return self.features.encoder.columns
        inner = self.features.inner if isinstance(self.features, Compose) else None
        return columns_of(inner if isinstance(inner, Flatten) else Flatten(self.observation_space))

    def predict(
        self,
        observation: Item | Batch,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Item | Batch, None]:
        """`(action, None)` for one observation or `(actions, None)` for a batch, as in Stable-Baselines3."""
        batch = spaces.as_batch(observation, self.observation_space, "observation")
        masks = None
        if action_masks is not None:
            shape = spaces.batch_length(batch), len(self.actions)
            masks = as_flags(np.ravel(action_masks), "action_masks", math.prod(shape)).reshape(shape)
        actions = self._greedy(batch, masks)
        return actions[0] if _is_single(observation, batch) else actions, None

    def q_values(self, observations: spaces.BatchLike, masks: BoolArray | None = None) -> FloatArray:
        """Shape (n, actions), with minus infinity for an action that is unavailable or untried."""
        return self._q_values(spaces.as_batch(observations, self.observation_space), masks)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the policy to a file that `gym_lstd.load` reads."""
        storage.save(self, path)

    def export(self, path: str | PathLike[str]) -> None:
        """Write a Python module whose `act(observations)` is this policy, and which imports only NumPy."""
        if self.available or self.dynamics:
            raise UnsupportedError("A policy with available= or lookahead=True cannot be exported. Use save.")
        tried = self.coverage.tried if self.coverage else np.ones((1, len(self.actions)), np.bool_)
        write_module(
            path,
            self.features,
            weights=self.weights,
            offsets=self.offsets,
            tried=tried,
            actions=self.actions,
            steering=self.steering,
        )

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self._greedy(spaces.as_batch(observations, self.observation_space), masks)

    def probabilities(self, observations: Batch, masks: BoolArray | None = None) -> FloatArray | None:
        if not isinstance(self.action_space, Discrete):
            return None
        return np.asarray(np.eye(len(self.actions))[self.q_values(observations, masks).argmax(axis=1)])

    def critic(self, observations: Batch, rng: np.random.Generator) -> FloatArray:
        return np.asarray(self.q_values(observations).max(axis=1))

    def _greedy(self, observations: Batch, masks: BoolArray | None = None) -> ActionArray:
        if not self.steering:
            return np.asarray(self.actions[self._q_values(observations, masks).argmax(axis=1)])
        best = self.steering.best(self.features(observations))
        return np.asarray(best.reshape(len(best), *self.actions.shape[1:]), self.actions.dtype)

    def _q_values(self, observations: Batch, masks: BoolArray | None) -> FloatArray:
        n = spaces.batch_length(observations)
        size = _CHUNK_PAIRS // len(self.actions) if self.dynamics else _CHUNK_STATES
        if n > size:
            chunks = [slice(start, start + size) for start in range(0, n, size)]
            parts = ((spaces.take(observations, s), None if masks is None else masks[s]) for s in chunks)
            return np.vstack([self._q_values(*part) for part in parts])
        phi: Matrix = self.features(observations) if self.coverage or not self.dynamics else None
        read = self.features(self.dynamics.successors(observations)) if self.dynamics else phi
        values = (read @ self.weights).reshape(n, -1) + self.offsets
        if self.steering:
            return np.asarray(values - self.steering.losses(phi, self.actions))
        if not (self.coverage or self.available) and masks is None:
            return np.asarray(values)
        allowed = allowed_actions(observations, phi, len(self.actions), self.coverage, self.available, masks)
        return np.where(allowed, values, -np.inf)


def allowed_actions(
    observations: Batch,
    phi: Matrix,
    n_actions: int,
    coverage: Coverage | None,
    available: Available | None,
    masks: BoolArray | None,
) -> BoolArray:
    """The legal actions that were tried nearby; failing that, those tried anywhere; failing that, all."""
    allowed = available_actions(observations, n_actions, available)
    wishes = [] if masks is None else [masks]
    if coverage:
        wishes += [np.asarray(coverage.tried.any(axis=0))] + (
            [coverage(phi)] if len(coverage.tried) > 1 else []
        )
    for wish in wishes:
        narrowed = allowed & wish
        allowed = np.where(narrowed.any(axis=1, keepdims=True), narrowed, allowed)
    return allowed


def available_actions(observations: Batch, n_actions: int, available: Available | None) -> BoolArray:
    """The user's mask, checked."""
    shape = (spaces.batch_length(observations), n_actions)
    if available is None:
        return np.ones(shape, dtype=np.bool_)
    mask = as_numbers(available(observations), "The output of available")
    if mask.shape != shape:
        raise InvalidInputError(
            f"available returned shape {mask.shape}, not {shape}. It gets a batch of observations; "
            "return a row of flags for each, with one flag per action."
        )
    flags = as_flags(mask.ravel(), "The output of available", mask.size).reshape(shape)
    if not flags.any(axis=1).all():
        raise InvalidInputError("available leaves a state with no action. Allow at least one in every state.")
    return flags


def _is_single(observation: Item | Batch, batch: Batch) -> bool:
    """Whether `observation` is one item, rather than a batch of one."""
    if spaces.batch_length(batch) != 1:
        return False
    given: Any = observation
    while isinstance(batch, dict | tuple):
        if isinstance(given, list) and len(given) == 1:
            return False
        if isinstance(batch, dict):
            key = next(iter(batch))
            given, batch = given[key], batch[key]
        else:
            given, batch = given[0], batch[0]
    return bool(np.ndim(given) < batch.ndim)
