"""Reading a Stable-Baselines3 replay buffer."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.sb3.files import load_replay_buffer
from gym_lstd.sb3.frame_stack import parts
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.ordering import joins

_ROUNDING = 1e-4
_WARM_UP = 100
_FEW_VALUES = 10


def read_sb3_buffer(source: object) -> Transitions:
    """A copy of a buffer, or of its pickle: the rows of each environment in turn, oldest first."""
    buffer: Any = load_replay_buffer(source) if isinstance(source, Path) else source
    _require_readable(buffer)
    rows = np.roll(np.arange(buffer.buffer_size), -buffer.pos) if buffer.full else np.arange(buffer.pos)
    scaled = _holds_scaled_actions(buffer, rows)
    members = [_read_member(buffer, rows, member, scaled) for member in range(buffer.n_envs)]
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


def _read_member(buffer: Any, rows: IntArray, member: int, scaled: bool) -> Transitions:
    def column(stored: Batch, space: Space) -> Batch:
        return spaces.map_batch(
            lambda array, part: array[rows, member].reshape(-1, *part.shape), stored, parts(space)
        )

    done = buffer.dones[rows, member] != 0
    terminated = done & (buffer.timeouts[rows, member] == 0)
    done[-1] = True
    observations = column(buffer.observations, buffer.observation_space)
    actions = column(buffer.actions, buffer.action_space)
    next_observations = column(buffer.next_observations, buffer.observation_space)
    # A buffer loses no rows, so each break is a reset: a second learn() makes one with no flag. The oldest
    # row of a full ring lies anywhere in its episode.
    starts = np.append(not buffer.full, (done | ~joins(observations, next_observations))[:-1])
    return Transitions(
        observations,
        _unscaled(np.asarray(actions), buffer.action_space) if scaled else actions,
        buffer.rewards[rows, member],
        next_observations,
        terminated,
        done & ~terminated,
        starts=starts,
        observation_space=buffer.observation_space,
        action_space=buffer.action_space,
    )


def _holds_scaled_actions(buffer: Any, rows: IntArray) -> bool:
    """SB3's algorithms store continuous actions scaled to [-1, 1]; a buffer filled by hand may not."""
    space = buffer.action_space
    if not isinstance(space, Box) or not space.is_bounded():
        return False
    if (told := getattr(buffer, "actions_are_scaled", None)) is not None:
        return bool(told)
    actions = buffer.actions[rows].reshape(-1, space.low.size)
    low, high = space.low.ravel(), space.high.ravel()
    differs = (low != -1) | (high != 1)
    if not differs.any():
        return False
    # Where each action lies in its range, from 0 to 1, under either reading.
    actions, low, high = actions[:, differs], low[differs], high[differs]
    as_scaled, as_given = (actions + 1) / 2, (actions - low) / np.where(high > low, high - low, 1)
    if _fits(as_scaled) != _fits(as_given):
        return _fits(as_scaled)
    # The random actions with which SB3 warms up take many values, out to both ends of their range.
    explored = _fills(as_scaled) and len(np.unique(as_scaled)) >= min(len(actions), _FEW_VALUES)
    if not _fits(as_scaled) or not (explored or _fills(as_given)):
        raise UnsupportedError(
            f"The buffer's actions run from {actions.min():.3g} to {actions.max():.3g}, which does not show "
            f"whether they are in the units of {space} or scaled to [-1, 1], as Stable-Baselines3 stores "
            "them. Set buffer.actions_are_scaled to True or False, and pass the buffer itself."
        )
    return bool(explored and np.ptp(as_scaled) > np.ptp(as_given))


def _fits(positions: FloatArray) -> bool:
    return bool(positions.min() >= -_ROUNDING and positions.max() <= 1 + _ROUNDING)


def _fills(positions: FloatArray) -> bool:
    """Whether they come as near to both 0 and 1 as a default warm-up does, 998 times in 1,000."""
    slack = min(7 / min(len(positions), _WARM_UP), 0.25)
    return bool(positions.min() < slack and positions.max() > 1 - slack)


def _unscaled(actions: FloatArray, space: Box) -> FloatArray:
    return np.asarray((space.low + (actions + 1) / 2 * (space.high - space.low)).clip(space.low, space.high))
