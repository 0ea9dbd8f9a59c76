"""Reading a Stable-Baselines3 replay buffer."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from gym_lstd import spaces
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.sb3.files import load_replay_buffer
from gym_lstd.sb3.frame_stack import parts
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.ordering import joins

_ROUNDING = 1e-4


def read_sb3_buffer(buffer: Any) -> Transitions:
    """A copy of a buffer, or of its pickle: the rows of each environment in turn, oldest first."""
    if isinstance(buffer, Path):
        buffer = load_replay_buffer(buffer)
    _require_readable(buffer)
    rows = np.roll(np.arange(buffer.buffer_size), -buffer.pos) if buffer.full else np.arange(buffer.pos)
    members = [_read_member(buffer, rows, member) for member in range(buffer.n_envs)]
    return members[0] if len(members) == 1 else Transitions.concatenate(members)


def _require_readable(buffer: Any) -> None:
    if not hasattr(buffer, "timeouts"):
        raise UnsupportedError(
            "A rollout buffer has no next observations, and its rewards include the critic's guess at "
            "time-outs. Pass the environment instead."
        )
    if buffer.size() == 0:
        raise InvalidInputError(
            "The replay buffer is empty; a model's .zip does not hold it. Pass the file from "
            "model.save_replay_buffer, or an environment."
        )
    if buffer.optimize_memory_usage:
        raise UnsupportedError(
            "With optimize_memory_usage=True a buffer loses the last observation of each episode, and which "
            "ones timed out. Fill a buffer without that option, or pass the environment."
        )
    if not buffer.handle_timeout_termination and buffer.dones.any():
        raise UnsupportedError(
            "With handle_timeout_termination=False a buffer records time-outs as terminations. If no episode "
            "timed out, set buffer.handle_timeout_termination = True; otherwise pass the environment."
        )


def _read_member(buffer: Any, rows: Any, member: int) -> Transitions:
    def column(stored: Batch, space: Space) -> Batch:
        return spaces.map_batch(
            lambda array, part: array[rows, member].reshape(-1, *part.shape), stored, parts(space)
        )

    done = buffer.dones[rows, member] != 0
    terminated = done & (buffer.timeouts[rows, member] == 0)
    done[-1] = True
    observations = column(buffer.observations, buffer.observation_space)
    next_observations = column(buffer.next_observations, buffer.observation_space)
    # A buffer loses no rows, so each break is a reset: a second learn() makes one with no flag. The oldest
    # row of a full ring lies anywhere in its episode.
    starts = np.append(not buffer.full, (done | ~joins(observations, next_observations))[:-1])
    return Transitions(
        observations,
        _in_env_units(column(buffer.actions, buffer.action_space), buffer.action_space),
        buffer.rewards[rows, member],
        next_observations,
        terminated,
        done & ~terminated,
        starts=starts,
        observation_space=buffer.observation_space,
        action_space=buffer.action_space,
    )


def _in_env_units(actions: Any, space: Space) -> Any:
    if not isinstance(space, Box):
        return actions
    if np.abs(actions).max() > 1 + _ROUNDING or not space.is_bounded():
        raise UnsupportedError(
            "The buffer's actions are not scaled to [-1, 1] as Stable-Baselines3 stores them, so their units "
            "are unknown. Pass its arrays to gym_lstd.Transitions, with actions in the environment's units."
        )
    return (space.low + (actions + 1) / 2 * (space.high - space.low)).clip(space.low, space.high)
