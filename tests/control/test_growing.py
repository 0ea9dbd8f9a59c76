import gymnasium as gym
import numpy as np
import pytest

from gym_lstd import Transitions
from gym_lstd.control import growing_lspi
from gym_lstd.errors import InvalidInputError
from gym_lstd.mdp import FiniteMDP
from gym_lstd.solvers import DantzigLSTD


def test_finds_the_shortest_path_along_the_cliff():
    env = gym.make("CliffWalking-v1", max_episode_steps=100)
    result = growing_lspi(env, 0.95, 4000, steps_per_round=200, seed=0)
    model = FiniteMDP.from_env(env)
    achieved = model.values(result.policy.predict(np.arange(48))[0], 0.95) @ model.start
    assert achieved == pytest.approx(model.policy_iteration(0.95).values @ model.start)
    assert [each.n_steps for each in result.history] == list(range(200, 4001, 200))
    assert result.history[-1].mean_return > result.history[0].mean_return


def test_seeks_unusual_states_while_rewards_tell_nothing():
    options = {"solver": DantzigLSTD(1e-3), "lookahead": True, "max_iterations": 2}
    batch = growing_lspi("MountainCar-v0", 0.98, 1200, steps_per_round=600, seed=0, **options).batch
    speeds = np.abs(batch.observations[:, 1])
    assert speeds[600:].max() > 1.5 * speeds[:600].max()


def test_the_callback_sees_each_round_and_can_stop():
    seen = []

    def callback(last_round):
        seen.append(last_round)
        return np.False_ if len(seen) == 3 else None

    result = growing_lspi("FrozenLake-v1", 0.9, steps_per_round=50, callback=callback, seed=0)
    assert tuple(seen) == result.history
    assert len(result.batch) == 150
    again = growing_lspi("FrozenLake-v1", 0.9, 150, steps_per_round=50, seed=0)
    np.testing.assert_array_equal(again.batch.actions, result.batch.actions)


def test_exploration_keeps_to_the_available_actions():
    def available(states):
        return np.arange(4) != states[:, None] % 4

    batch = growing_lspi("FrozenLake-v1", 0.9, 300, steps_per_round=100, available=available, seed=0).batch
    assert (batch.actions != batch.observations % 4).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 2}, "epsilon"),
        ({"callback": 1}, "callback"),
        ({"steps_per_round": 0}, "steps_per_round"),
        ({"env": Transitions([0], [0], [1], [0], [0])}, "cannot be stepped"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        growing_lspi(**{"env": "FrozenLake-v1", "gamma": 0.9, **options})
