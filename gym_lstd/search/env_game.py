"""A live Gymnasium environment as a game, played on copies that draw their own random numbers."""

import io
import pickle
import random
import types
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from gym_lstd import spaces
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.mdp import FiniteMDP
from gym_lstd.search.uct import Game
from gym_lstd.spaces import Item

_SHARED = (type, types.FunctionType, types.ModuleType, EnvSpec, FiniteMDP)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# These only look on, so a search has no use for them.
WATCHING_WRAPPERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)


class _UnwatchingPickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        return (_itself, (item.env,)) if type(item) in WATCHING_WRAPPERS else NotImplemented


def _itself(item: Any) -> Any:
    return item


class Snapshot:
    """The state of an environment, from which copies are made faster than by `deepcopy`.

    It is pickled but for what the copies can share: code, models, spaces, and new random generators that
    stand in for the environment's. So a copy neither foresees nor uses up the real random numbers.
    """

    def __init__(self, env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
        if isinstance(env.unwrapped, EzPickle):
            raise UnsupportedError(
                f"A copy of {type(env.unwrapped).__name__} starts afresh instead of keeping its state, so "
                "it cannot be planned on. Write its rules as a gym_lstd.search.Game."
            )
        if env.has_wrapper_attr("has_reset") and not env.get_wrapper_attr("has_reset"):
            raise InvalidInputError("The environment has no state to plan from yet. Call env.reset first.")
        self._env, self._rng = env, rng
        self._stand_ins: dict[int, Any] = {}
        self._random_states: list[bytes] = []
        stream = io.BytesIO()
        pickler = _UnwatchingPickler(stream, pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = self._set_aside  # type: ignore[method-assign]
        try:
            pickler.dump(env)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise UnsupportedError(
                f"The environment has no finite model and cannot be copied ({error}). Plan on one that holds "
                "no window, file or process, and apply such wrappers outside it."
            ) from error
        self.fingerprint = (stream.getvalue(), self._random_states)

    def _set_aside(self, item: Any) -> int | None:
        if id(item) not in self._stand_ins:
            if isinstance(item, _SHARED) or (
                type(item) is dict and item is vars(self._env.unwrapped).get("P")
            ):
                stand_in = item
            elif isinstance(item, _GENERATORS):
                self._random_states.append(pickle.dumps(item))
                stand_in = self._new_generator(item)
            elif isinstance(item, gym.Space):
                stand_in = deepcopy(item)
                stand_in.seed(int(self._rng.integers(2**31)))
            else:
                return None
            self._stand_ins[id(item)] = stand_in
        return id(item)

    def _new_generator(self, like: Any) -> Any:
        if isinstance(like, np.random.Generator):
            return self._rng
        return type(like)(int(self._rng.integers(2**31)))

    def copy(self) -> gym.Env[Any, Any]:
        unpickler = pickle.Unpickler(io.BytesIO(self.fingerprint[0]))
        unpickler.persistent_load = self._stand_ins.__getitem__  # type: ignore[method-assign]
        env: gym.Env[Any, Any] = unpickler.load()
        if env.unwrapped.render_mode == "human":
            env.unwrapped.render_mode = None
        return env


class Moment(NamedTuple):
    """What is seen at a depth of the search; moments that agree share a node."""

    depth: int
    observation: bytes
    legal: Sequence[int]


class EnvGame(Game[Moment]):
    """Each simulation takes a new copy at the root and steps it, so states must be visited in order."""

    def __init__(self, env: gym.Env[Any, Any], first_action: int, n_actions: int) -> None:
        self.n_actions, self._first_action = n_actions, first_action
        self._masked = env.has_wrapper_attr("action_masks")
        self._timed = env.metadata.get("reports_duration", False)
        self.observation: Any = None

    def root(self, snapshot: Snapshot) -> Moment:
        """The state from which simulations on copies of `snapshot` start."""
        self._snapshot, self._copy = snapshot, snapshot.copy()
        return Moment(0, b"", self._legal())

    def step(self, state: Moment, action: int, rng: np.random.Generator) -> tuple[Moment, float, bool, int]:
        if state.depth == 0:
            self._copy = self._snapshot.copy()
        self.observation, reward, terminated, truncated, info = self._copy.step(action + self._first_action)
        legal = () if terminated or truncated else self._legal()
        moment = Moment(state.depth + 1, observation_key(self.observation), legal)
        return moment, float(reward), terminated, info["duration"] if self._timed else 1

    def actions(self, state: Moment) -> Sequence[int]:
        return state.legal

    def _legal(self) -> Sequence[int]:
        if self._masked:
            return tuple(np.flatnonzero(self._copy.get_wrapper_attr("action_masks")()).tolist())
        return range(self.n_actions)


def observation_key(observation: Item) -> bytes:
    if isinstance(observation, np.ndarray):
        return observation.tobytes()
    return b"".join(part.tobytes() for part in spaces.leaves(spaces.batch_of_one(observation)))
