import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import RescaleObservation, TransformReward

from gym_lstd import collect
from gym_lstd.data.recipe import make_recipe
from gym_lstd.errors import InvalidInputError


class Doubled(gym.RewardWrapper):
    """Records no constructor arguments."""

    def reward(self, reward):
        return 2 * reward


def rescaled():
    bound = np.float32([1, np.inf, 1, np.inf])
    return Doubled(RescaleObservation(CartPoleEnv(), -bound, bound))


@pytest.mark.parametrize(
    "entry_point",
    [
        lambda: TransformReward(CartPoleEnv(), lambda reward: 2 * reward),
        lambda: TransformReward(gym.make("CartPole-v1"), lambda reward: 2 * reward),
        rescaled,
    ],
)
def test_an_entry_point_may_wrap_with_anything(monkeypatch, entry_point):
    monkeypatch.setitem(gym.registry, "Wrapped-v0", EnvSpec("Wrapped-v0", entry_point, max_episode_steps=5))
    batch = collect("Wrapped-v0", None, 20, seed=0)
    assert batch.rewards.tolist() == [2] * 20
    assert batch.n_episodes == 4
    envs = make_recipe("Wrapped-v0", {}, None).make(3)
    envs.reset(seed=0)
    assert envs.step(np.zeros(3, int))[1].tolist() == [2] * 3


@pytest.mark.parametrize(
    ("retired", "successor"),
    [
        ("LunarLander-v2", "LunarLander-v3;"),
        ("Pendulum-v0", "Pendulum-v1;"),
        ("Hopper-v3", "Hopper-v4 or Hopper-v5;"),
    ],
)
def test_a_retired_id_names_its_successor(retired, successor):
    with pytest.raises(InvalidInputError, match=f"successor is {successor}"):
        collect(retired, None, 1)


def test_a_wrong_argument_is_named_without_the_secrets_beside_it():
    with pytest.raises(InvalidInputError, match="api_key") as caught:
        collect("CartPole-v1", None, 1, env_kwargs={"api_key": "sesame-1234"})
    assert "sesame" not in str(caught.value)
    assert caught.value.__cause__ is None
