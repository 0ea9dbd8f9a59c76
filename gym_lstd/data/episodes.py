"""One episode, as users' events and the explanations see it, and episodes as rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions import Ending, Transitions
from gym_lstd.transitions.infos import Infos

_REASONS = Ending.TERMINAL, Ending.TIME_LIMIT, Ending.STOPPED


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """What happened from one reset on.

    Attributes:
        observations: one more than there are steps, from the first observation to the last.
        actions, rewards: one for each step.
        terminated: whether it ended in a terminal state, and not at a time limit.
        info: the info of its last step.
        seed: `env.reset(seed=seed)` and then its actions replay it. None if that is not known.
        truncated: whether the environment cut it short, as its time limit does.
        masks: the legal actions at each observation, if they were read.
        durations: how long each action lasted, if the environment reports that.
        infos: the infos of all its steps, as an array for each key. Steps without that key are masked.
    """

    observations: Batch
    actions: Batch
    rewards: FloatArray
    terminated: bool
    info: dict[str, object] = field(default_factory=dict)
    seed: int | None = None
    truncated: bool = False
    masks: BoolArray | None = None
    durations: FloatArray | None = None
    infos: Infos = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        ending = "terminated" if self.terminated else "truncated" if self.truncated else "stopped"
        return f"Episode({len(self):,} steps, return {self.total_reward:.6g}, {ending}, seed={self.seed})"

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    @property
    def stopped(self) -> bool:
        """Whether we cut it off, and the environment would have gone on."""
        return not (self.terminated or self.truncated)


def to_transitions(
    episodes: Sequence[Episode],
    observation_space: Space | None = None,
    action_space: Space | None = None,
    *,
    time_limit: int | None = None,
    names: Sequence[str] | None = None,
) -> Transitions:
    """The steps of `episodes`, in order."""
    lengths = np.array([len(episode.rewards) for episode in episodes])
    numbers = np.repeat(np.arange(len(episodes)), lengths)
    here = np.arange(len(numbers)) + numbers  # each episode has one more observation than it has steps
    last = np.append(numbers[1:] != numbers[:-1], True)
    terminated = last & np.array([episode.terminated for episode in episodes])[numbers]
    truncated = last & np.array([episode.truncated for episode in episodes])[numbers]
    observations = spaces.concatenate([episode.observations for episode in episodes])
    masks = _joined([episode.masks for episode in episodes])
    return Transitions(
        observations=spaces.take(observations, here),
        actions=spaces.concatenate([episode.actions for episode in episodes]),
        rewards=np.concatenate([episode.rewards for episode in episodes]),
        next_observations=spaces.take(observations, here + 1),
        terminated=terminated,
        truncated=truncated | (last & ~terminated),
        endings=np.select([terminated, truncated, last], _REASONS, Ending.NONE),
        starts=np.append(True, last[:-1]),
        durations=_joined([episode.durations for episode in episodes]),
        masks=None if masks is None else masks[here],
        next_masks=None if masks is None else masks[here + 1],
        observation_space=observation_space,
        action_space=action_space,
        time_limit=time_limit,
        names=names,
    )


def _joined(parts: Sequence[spaces.Array | None]) -> spaces.Array | None:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None
