"""An SB3 VecEnv as a Gymnasium vector environment with raw observations and rewards."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
    unwrap_vec_normalize,
)

from gym_lstd import spaces
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.sb3.frame_stack import parts
from gym_lstd.sb3.preprocessing import Statistics, is_channel_last_of

_REPRODUCED = (VecNormalize, VecFrameStack, VecTransposeImage)
_ONLY_WATCHING = (VecMonitor, VecCheckNan)
_SWITCH = "set_monitors_writing"


@dataclass(frozen=True)
class Stacking:
    """How many frames are stacked, and whether along the first axis of each array; None is SB3's choice."""

    n_frames: int
    channels_first: Any = None


class Wrappers:
    """A VecEnv taken apart into the outer wrappers that we reproduce and the `core` beneath them."""

    def __init__(self, env: Any) -> None:
        self._outer: dict[type, Any] = {}
        while type(env) in _REPRODUCED + _ONLY_WATCHING and type(env) not in self._outer:
            self._outer[type(env)] = env
            env = env.venv
        self.core: VecEnv = env
        self.monitor: VecMonitor | None = self._outer.get(VecMonitor)

    def statistics(self) -> Statistics | None:
        if unwrap_vec_normalize(self.core) is not None:
            raise UnsupportedError(
                f"A VecNormalize is hidden in or under a {type(self.core).__name__}, whose effect on raw "
                "observations and rewards is unknown. Use one plain VecNormalize, with any wrappers of your "
                "own inside it."
            )
        return Statistics(self._outer[VecNormalize]) if VecNormalize in self._outer else None

    def stacking(self) -> Stacking | None:
        if VecFrameStack not in self._outer:
            return None
        stacker = self._outer[VecFrameStack].stacked_obs
        first = spaces.map_parts(
            lambda part, raw: part.channels_first and not is_channel_last_of(raw, part.observation_space),
            getattr(stacker, "sub_stacked_observations", stacker),
            parts(self.core.observation_space),
        )
        return Stacking(stacker.n_stack, first)


class SameStepEnv(VectorEnv[Any, Any, Any]):
    """A VecEnv behind Gymnasium's interface. Closing it leaves the VecEnv open.

    Attributes:
        follows_monitors: whether to give the episodes that its members' Monitors count.
    """

    def __init__(self, vec_env: VecEnv) -> None:
        self.vec_env = vec_env
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs = vec_env.num_envs
        self.seeds_each_member = isinstance(vec_env.unwrapped, DummyVecEnv | SubprocVecEnv)
        self.follows_monitors = self._is_monitored = self._counts_lives = False
        if self.seeds_each_member:
            self.metadata["reports_duration"] = vec_env.get_attr("metadata")[0].get("reports_duration")
            self._is_monitored = all(vec_env.env_is_wrapped(Monitor))
            self._counts_lives = vec_env.has_attr("was_real_done")
        self.single_observation_space = vec_env.observation_space
        self.single_action_space = vec_env.action_space
        self.observation_space = batch_space(vec_env.observation_space, self.num_envs)
        self.action_space = batch_space(vec_env.action_space, self.num_envs)
        # The collector finds Gymnasium's normalising wrappers through `envs`, to freeze them.
        self.envs = vars(vec_env.unwrapped).get("envs", [])
        learns = "update_running_mean"
        if not self.envs and vec_env.has_attr(learns) and any(vec_env.get_attr(learns)):
            raise UnsupportedError(
                "The VecEnv's workers hold a normalising wrapper that is still learning. Freeze it first: "
                f"env.env_method('set_wrapper_attr', '{learns}', False)."
            )

    def single_members(self) -> list[gym.Env[Any, Any]] | None:
        return self.envs if type(self.vec_env) is DummyVecEnv else None

    def call(self, name: str, *arguments: object) -> list[Any]:
        """Each member's attribute, or the result of its method. A VecEnv of another kind has neither."""
        if name == "has_wrapper_attr":
            return [self.seeds_each_member and self.vec_env.has_attr(str(arguments[0]))]
        is_method = name == "action_masks"
        return self.vec_env.env_method(name, *arguments) if is_method else self.vec_env.get_attr(name)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        core = self.vec_env.unwrapped
        # A reset uses up the seeds and options that the user has queued for their own next one.
        queued = core._seeds, core._options
        if isinstance(seed, list):
            core._seeds = list(seed)
        elif seed is not None:
            self.vec_env.seed(seed)
        if self._counts_lives:
            self.vec_env.env_method("set_wrapper_attr", "was_real_done", True)
        observations = self.vec_env.reset()
        core._seeds, core._options = queued
        return observations, {"member_infos": core.reset_infos}

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, infos = self.vec_env.step(actions)
        if self.follows_monitors and self._is_monitored and self._counts_lives:
            # A game goes on after a lost life.
            dones = dones & np.array(
                ["episode" in info or bool(info.get("TimeLimit.truncated")) for info in infos]
            )
        truncated = np.zeros(self.num_envs, dtype=np.bool_)
        if not np.count_nonzero(dones):
            return observations, rewards, dones, truncated, {"member_infos": infos}
        last, final, following = np.full(self.num_envs, None), list(infos), list(infos)
        for member in np.flatnonzero(dones):
            final[member] = info = dict(infos[member])
            if "terminal_observation" not in info:
                raise UnsupportedError(
                    "The VecEnv ended an episode without its last observation. "
                    "Make it set info['terminal_observation'], as DummyVecEnv does."
                )
            last[member] = info.pop("terminal_observation")
            truncated[member] = info.pop("TimeLimit.truncated", False)
            following[member] = self.vec_env.unwrapped.reset_infos[member]
        by_role = {"member_infos": following, "final_info": final, "final_obs": last, "_final_obs": dones}
        return observations, rewards, dones & ~truncated, truncated, by_role

    @contextmanager
    def unrecorded_in_workers(self) -> Iterator[None]:
        """Keep the Monitors in a SubprocVecEnv's workers from writing to their files."""
        if self.envs or not self._is_monitored or self.vec_env.has_attr(_SWITCH):
            yield
            return
        self.vec_env.set_attr(_SWITCH, _set_monitors_writing)
        self.vec_env.env_method(_SWITCH, False)
        try:
            yield
        finally:
            self.vec_env.env_method(_SWITCH, True)
            self.vec_env.env_method("__delattr__", _SWITCH)


def _set_monitors_writing(writing: bool) -> None:
    """Runs in a worker, where a function is handed no environment, and an open file cannot be sent back."""
    for monitor in (found for found in gc.get_objects() if issubclass(type(found), Monitor)):
        if writing:
            monitor.results_writer = vars(monitor).pop("_resting_writer")
        else:
            monitor._resting_writer, monitor.results_writer = monitor.results_writer, None


def require_separate(model: Any, env: Any) -> None:
    """Refuse an environment that `model` trains on, as stepping it would change the run."""
    if model.get_env() is not None and _cores(model.get_env()) & _cores(env):
        raise InvalidInputError(
            "This is the environment that the model trains on, and stepping it would change the run. "
            "Pass its id or a second instance."
        )


def _cores(env: Any) -> set[int]:
    core = getattr(env, "unwrapped", env)
    return {id(core), *(id(member.unwrapped) for member in getattr(core, "envs", []))}
