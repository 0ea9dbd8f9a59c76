"""The policy that LSPI returns."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike, NDArray

from gym_lstd import spaces, storage
from gym_lstd.checks import BoolArray, FloatArray, IntArray, Matrix, as_flags, as_numbers
from gym_lstd.control.coverage import Coverage
from gym_lstd.control.dynamics import Dynamics
from gym_lstd.errors import InvalidInputError
from gym_lstd.features import FeatureMap
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch, Item, Space
from gym_lstd.storage.schema import stored

Available = Callable[[Batch], ArrayLike]
_CHUNK_PAIRS = 12_000  # of a state and an action


@stored(
    "lspi_policy",
    "observation_space action_space actions features weights offsets gamma dynamics coverage available "
    "examples",
)
@dataclass(eq=False, repr=False)
class LSPIPolicy(Policy):
    """Greedy for a linear Q-function, among the actions that are available and that the data have tried.

    `Q(s, a)` is `features(s) @ weights[:, a] + offsets[a]`. With `dynamics` it is
    `features(expected next state) @ weights[:, 0] + offsets[a]`.

    Attributes:
        actions: the candidates, in the order of the columns of `q_values`.
        available: the function that was passed to `lspi`.
        examples: a few logged observations, on which loading checks that the policy is as it was saved.
    """

    observation_space: Space
    action_space: Space
    actions: NDArray[Any]
    features: FeatureMap
    weights: FloatArray
    offsets: FloatArray
    gamma: float | None = None
    dynamics: Dynamics | None = None
    coverage: Coverage | None = None
    available: Available | None = None
    examples: Batch = None

    description = "an LSPI policy, greedy"
    critic_note = "LSPI's Q-value of the greedy action. Regularisation and the maximum both bias it."

    def __repr__(self) -> str:
        used = np.count_nonzero(self.weights.any(axis=1))
        return f"LSPIPolicy({len(self.actions):,} actions, {used:,} of {len(self.weights):,} features)"

    def predict(
        self,
        observation: Item | Batch,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
    ) -> tuple[Item | Batch, None]:
        """`(action, None)` for one observation or `(actions, None)` for a batch, as in Stable-Baselines3."""
        batch = spaces.as_batch(observation, self.observation_space, "observation")
        actions = self.actions[self.choose(batch)]
        return actions[0] if _is_single(observation, batch) else actions, None

    def q_values(self, observations: Batch) -> FloatArray:
        """Shape (n, actions), with minus infinity for an action that is unavailable or untried."""
        return self._q_values(spaces.as_batch(observations, self.observation_space))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the policy to a file that `gym_lstd.load` reads."""
        storage.save(self, path)

    def choose(self, observations: Batch) -> IntArray:
        """The greedy row of `actions` for each observation of a checked batch."""
        return np.asarray(self._q_values(observations).argmax(axis=1))

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self.actions[self.q_values(observations).argmax(axis=1)]

    def probabilities(self, observations: Batch, masks: BoolArray | None = None) -> FloatArray | None:
        if not isinstance(self.action_space, Discrete):
            return None
        return np.asarray(np.eye(len(self.actions))[self.q_values(observations).argmax(axis=1)])

    def critic(self, observations: Batch, rng: np.random.Generator) -> FloatArray:
        return np.asarray(self.q_values(observations).max(axis=1))

    def _q_values(self, observations: Batch) -> FloatArray:
        n, size = spaces.batch_length(observations), _CHUNK_PAIRS // len(self.actions)
        if n > size:
            chunks = (slice(start, start + size) for start in range(0, n, size))
            return np.vstack([self._q_values(spaces.take(observations, rows)) for rows in chunks])
        phi: Matrix = self.features(observations) if self.coverage or not self.dynamics else None
        read = self.features(self.dynamics.successors(observations)) if self.dynamics else phi
        values = (read @ self.weights).reshape(n, len(self.actions)) + self.offsets
        if not (self.coverage or self.available):
            return np.asarray(values)
        allowed = allowed_actions(observations, phi, len(self.actions), self.coverage, self.available)
        return np.where(allowed, values, -np.inf)


def allowed_actions(
    observations: Batch, phi: Matrix, n_actions: int, coverage: Coverage | None, available: Available | None
) -> BoolArray:
    """The available actions that were tried nearby; failing that, those tried anywhere; failing that, all."""
    allowed = available_actions(observations, n_actions, available)
    for tried in (coverage.tried.any(axis=0), coverage(phi)) if coverage else ():
        narrowed = allowed & tried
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
    while isinstance(batch, dict | tuple):
        key = next(iter(batch)) if isinstance(batch, dict) else 0
        if isinstance(observation, list) and len(observation) == 1:
            return False
        observation, batch = observation[key], batch[key]
    return bool(np.ndim(observation) < batch.ndim)
