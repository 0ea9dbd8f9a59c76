"""The worst episodes, and when each went wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_count
from gym_lstd.data.episodes import Episode
from gym_lstd.explanations.events import Event, failures
from gym_lstd.explanations.replay import ReplaySource, replay
from gym_lstd.spaces import Batch, take
from gym_lstd.storage.files import FilePath


class TimedValue(Protocol):
    def __call__(self, observations: Batch, /, steps_left: IntArray | None) -> FloatArray: ...


@dataclass(frozen=True, eq=False, repr=False)
class BadEpisode:
    """One of the worst episodes, the `index`-th of its evaluation.

    Attributes:
        values: the reward still expected at each observation, and 0 at the last.
        outlook: the reward so far plus that value. It ends at the episode's return.
        lost_at: the step from which the outlook stays nearer to this return than to the mean return.
            None if this return is no lower than the mean.
    """

    index: int
    episode: Episode
    values: FloatArray
    outlook: FloatArray
    lost_at: int | None

    @property
    def seed(self) -> int | None:
        return self.episode.seed

    @property
    def total_reward(self) -> float:
        return self.episode.total_reward

    def replay(
        self,
        env: ReplaySource,
        path: FilePath | None = None,
        *,
        env_kwargs: Mapping[str, object] | None = None,
    ) -> Episode:
        """Play the episode again from its seed, in an environment or one made from an id.

        With a `path`, write it there as a GIF. Raises an error if the environment does not repeat it.
        """
        return replay(self.episode, env, path, env_kwargs or {})

    def __repr__(self) -> str:
        seed = "" if self.seed is None else f" (seed {self.seed})"
        when = "from the start" if self.lost_at == 0 else f"at step {self.lost_at}"
        lost = "" if self.lost_at is None else f", lost {when}"
        steps = "1 step" if len(self.episode) == 1 else f"{len(self.episode):,} steps"
        return f"Episode {self.index}{seed}: return {self.total_reward:.4g} in {steps}{lost}"


def worst_episodes(
    episodes: Sequence[Episode],
    value: TimedValue,
    *,
    n: int = 3,
    event: Event = None,
    outcomes: Mapping[str, BoolArray] | None = None,
    horizon: int | None = None,
) -> list[BadEpisode]:
    """The `n` episodes of lowest return, the worst first; among those with the `event`, if one is given."""
    returns = np.array([episode.total_reward for episode in episodes])
    order = np.argsort(returns, kind="stable")
    if event is not None:
        order = order[failures(episodes, event, outcomes or {})[1][order]]
    return [_traced(int(i), episodes[i], value, horizon, returns.mean()) for i in order[: as_count(n, "n")]]


def _traced(index: int, episode: Episode, value: TimedValue, horizon: int | None, mean: float) -> BadEpisode:
    steps_left = None if horizon is None else horizon - np.arange(len(episode))
    values = np.append(value(take(episode.observations, slice(-1)), steps_left=steps_left), 0.0)
    outlook = np.append(0.0, episode.rewards.cumsum()) + values
    lost_at = None
    if episode.total_reward < mean - 1e-9 * abs(mean):
        lost_at = int(np.flatnonzero(outlook > (mean + episode.total_reward) / 2).max(initial=-1)) + 1
    return BadEpisode(index, episode, values, outlook, lost_at)
