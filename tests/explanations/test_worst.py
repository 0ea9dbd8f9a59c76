"""A value's dependence, the worst episodes and their replays, against cases worked by hand."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import gym_lstd
from gym_lstd.data.episodes import Episode
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.explanations import dependence, worst_episodes

CHAIN, KWARGS = "gym_lstd:CorruptedChain-v0", {"n_noise": 2, "length": 4}


def test_shares_and_curves_of_a_known_function():
    states = np.random.default_rng(0).normal(size=(2000, 5))
    found = dependence(lambda x: 2 * x[:, 3] + x[:, 0] * x[:, 1], states, names=list("abcde"))
    assert {item.name: item.share for item in found} == pytest.approx(
        {"d": 2 / 3, "a": 1 / 6, "b": 1 / 6}, abs=0.06
    )
    assert np.diff(found[0].values) == pytest.approx(2 * np.diff(found[0].grid))
    assert dependence(lambda x: np.full(len(x), 3.0), states) == []


def test_a_discrete_coordinate_takes_only_its_own_values():
    states = {"gear": np.arange(90) % 3, "noise": np.random.default_rng(0).normal(size=(90, 2))}
    (gear,) = dependence(lambda x: np.array([5.0, 1.0, 2.0])[x["gear"]], states)
    assert (gear.grid.tolist(), gear.values.tolist(), gear.share) == ([0, 1, 2], [5, 1, 2], 1)


def test_an_episode_is_lost_where_its_outlook_falls_for_good():
    def walk(safe):
        return Episode(
            np.array([*safe, 0.0]), np.zeros(len(safe)), np.array(safe, float), not safe[-1], seed=7
        )

    episodes = [walk([1] * 6), walk([1, 0, 1, 0, 0, 0]), walk([1] * 6)]
    worst, other = worst_episodes(episodes, lambda safe, steps_left: safe * steps_left, n=2, horizon=6)
    assert worst.outlook.tolist() == [6, 1, 5, 2, 2, 2, 2]
    assert str(worst) == "Episode 1 (seed 7): return 2 in 6 steps, lost at step 3"
    assert other.lost_at is None
    assert len(worst_episodes(episodes, lambda safe, steps_left: safe, event=lambda e: e.terminated)) == 1


@pytest.fixture
def bad():
    env = gym.make(CHAIN, **KWARGS)
    actions, observations, rewards = np.arange(20) // 2 % 2, [env.reset(seed=3)[0]], []
    for action in actions:
        observation, reward, *_ = env.step(action)
        observations.append(observation)
        rewards.append(reward)
    episode = Episode(np.array(observations), actions, np.array(rewards), False, seed=3)
    return worst_episodes([episode], lambda x, steps_left: np.zeros(len(x)))[0]


def test_a_replay_films_the_episode(bad, tmp_path):
    bad.replay(CHAIN, tmp_path / "worst.gif", env_kwargs=KWARGS)
    with Image.open(tmp_path / "worst.gif") as gif:
        # A GIF merges equal frames, and only the position is drawn.
        assert gif.n_frames == 1 + np.count_nonzero(np.diff(bad.episode.observations[:, 0]))


def test_a_replay_that_cannot_be_faithful_is_refused_and_writes_nothing(bad, tmp_path):
    with pytest.raises(UnsupportedError, match="leaves the recorded episode"):
        bad.replay(CHAIN, tmp_path / "worst.gif")
    with pytest.raises(UnsupportedError, match="rgb_array"):
        bad.replay(gym.make(CHAIN, **KWARGS), tmp_path / "worst.gif")
    with pytest.raises(UnsupportedError, match="no seed"):
        replace(bad, episode=replace(bad.episode, seed=None)).replay(CHAIN)
    with pytest.raises(InvalidInputError, match="one environment"):
        bad.replay(gym.make_vec(CHAIN, 2))
    assert list(tmp_path.iterdir()) == []


def test_an_evaluation_explains_itself_and_replays_its_worst_episode():
    result = gym_lstd.evaluate(gym.make(CHAIN, **KWARGS).unwrapped.policy(), CHAIN, 1500, env_kwargs=KWARGS)
    (worst,) = result.worst(1)
    assert worst.total_reward == result.returns.min() == worst.outlook[-1]
    assert len(worst.replay(CHAIN, env_kwargs=KWARGS)) == 20
    assert result.explain(lambda e: e.observations[0, 0] > 2).rules[0].region == "obs[0] is above 2"
