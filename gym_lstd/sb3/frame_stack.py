"""The frame stacking of SB3's VecFrameStack, for Gymnasium environments."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.spaces import Batch, Space


def parts(space: Space) -> Any:
    """A Dict space as a plain dict and any other as itself, which is the layout that `map_batch` walks."""
    return dict(space.spaces) if isinstance(space, Dict) else space


@dataclass(frozen=True)
class StackedArray:
    """Frames of one array, joined along `axis` with the newest last.

    The axis counts from the end, so that it serves one observation and a batch alike. `padding` stands
    for each frame from before the episode began.
    """

    n_frames: int
    axis: int
    padding: NDArray[Any]

    def space(self, frame: Box) -> Box:
        low, high = (
            np.concatenate([widen(bound, self.padding)] * (self.n_frames - 1) + [bound], self.axis)
            for widen, bound in ((np.minimum, frame.low), (np.maximum, frame.high))
        )
        return Box(low, high, dtype=self.padding.dtype.type)

    def start(self, frame: NDArray[Any]) -> NDArray[Any]:
        older = [np.broadcast_to(self.padding, np.shape(frame))] * (self.n_frames - 1)
        return self._join(*older, frame)

    def push(self, stack: NDArray[Any], frame: NDArray[Any]) -> NDArray[Any]:
        newer = slice(self.padding.shape[self.axis], None)
        return self._join(stack[(..., newer) + (slice(None),) * (-1 - self.axis)], frame)

    def _join(self, *frames: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(frames, self.axis, dtype=self.padding.dtype, casting="unsafe")


@dataclass(frozen=True)
class FrameStack:
    """A `StackedArray` for each array of an observation."""

    arrays: StackedArray | dict[str, StackedArray]

    def space(self, frame: Space) -> Space:
        stacked = spaces.map_parts(StackedArray.space, self.arrays, parts(frame))
        return Dict(list(stacked.items())) if isinstance(stacked, dict) else stacked

    def start(self, frames: Batch) -> Batch:
        stacks: Batch = spaces.map_parts(StackedArray.start, self.arrays, frames)
        return stacks

    def push(self, stacks: Batch, frames: Batch) -> Batch:
        pushed: Batch = spaces.map_parts(StackedArray.push, self.arrays, stacks, frames)
        return pushed

    def wrap(self, env: Any) -> Any:
        """A single or vector environment whose observations are these stacks."""
        return _StackedVectorEnv(env, self) if isinstance(env, VectorEnv) else _StackedEnv(env, self)


class _StackedEnv(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], stack: FrameStack) -> None:
        super().__init__(env)
        self.observation_space = stack.space(env.observation_space)
        self._stack = stack

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        frame, info = self.env.reset(seed=seed, options=options)
        self._current = self._stack.start(frame)
        return self._current, info

    def step(self, action: Any) -> Any:
        frame, *outcome = self.env.step(action)
        self._current = self._stack.push(self._current, frame)
        return self._current, *outcome


class _StackedVectorEnv(VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any], stack: FrameStack) -> None:
        super().__init__(env)
        self.single_observation_space = stack.space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._stack = stack
        self._current = spaces.empty_batch(self.single_observation_space, env.num_envs)
        self._awaiting_reset = np.zeros(env.num_envs, dtype=np.bool_)

    def single_members(self) -> list[gym.Env[Any, Any]] | None:
        take_apart = getattr(self.env, "single_members", None)
        members = self.env.envs if type(self.env) is SyncVectorEnv else take_apart and take_apart()
        return members and [_StackedEnv(member, self._stack) for member in members]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        members = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=np.bool_))
        frames, infos = self.env.reset(seed=seed, options=options)
        self._current = spaces.map_parts(np.copy, self._current)
        self._restart(members, frames)
        self._awaiting_reset &= ~members
        return self._current, infos

    def step(self, actions: Any) -> Any:
        frames, rewards, terminated, truncated, infos = self.env.step(actions)
        previous, self._current = self._current, self._stack.push(self._current, frames)
        done = terminated | truncated
        if "final_obs" in infos:  # same-step mode: these frames already begin new episodes
            for member in np.flatnonzero(done):
                last_frame = infos["final_obs"][member]
                infos["final_obs"][member] = self._stack.push(spaces.take(previous, member), last_frame)
            self._restart(done, frames)
        else:
            self._restart(self._awaiting_reset, frames)
            self._awaiting_reset = done
        return self._current, rewards, terminated, truncated, infos

    def _restart(self, members: Any, frames: Batch) -> None:
        if members.any():
            spaces.row_writer(self._current)(members, self._stack.start(spaces.take(frames, members)))
