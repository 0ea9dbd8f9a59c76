from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from gym_lstd.data.inputs import resolve
from gym_lstd.errors import FileFormatError, InvalidInputError, UnsupportedError


class Log(gym.Wrapper):
    """Keeps what really happened, to compare a buffer with."""

    def __init__(self, env_id):
        super().__init__(gym.make(env_id, max_episode_steps=13))
        self.rows = []

    def reset(self, **options):
        self.last, info = super().reset(**options)
        self.start = True
        return self.last, info

    def step(self, action):
        outcome = super().step(action)
        self.rows.append((self.last, action, outcome[1], outcome[0], outcome[2], self.start))
        self.last, self.start = outcome[0], False
        return outcome


def read(buffer):
    return resolve(None, buffer)[1]


def assert_holds(batch, rows):
    names = ("observations", "actions", "rewards", "next_observations", "terminated", "starts")
    for name, column in zip(names, zip(*rows, strict=True), strict=True):
        np.testing.assert_allclose(getattr(batch, name), column, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("name", "env_id", "wrap", "settings"),
    [
        ("DQN", "CartPole-v1", lambda env: env, {}),
        ("DQN", "CartPole-v1", lambda env: env, {"n_steps": 3}),
        ("DQN", "FrozenLake-v1", lambda env: env, {}),
        ("SAC", "Pendulum-v1", VecNormalize, {}),
    ],
)
def test_a_buffer_gives_what_happened_in_raw_units(train, tmp_path, name, env_id, wrap, settings):
    logs = [Log(env_id), Log(env_id)]
    model = train(name, wrap(DummyVecEnv([lambda log=log: log for log in logs])), steps=160, **settings)
    model.save_replay_buffer(tmp_path / "buffer")
    for buffer in (model.replay_buffer, tmp_path / "buffer.pkl", str(tmp_path / "buffer")):
        batch = read(buffer)
        assert_holds(batch, logs[0].rows + logs[1].rows)
    assert batch.truncated.any()
    assert batch.terminated.any() == (name == "DQN")
    assert not np.shares_memory(read(model.replay_buffer).observations, model.replay_buffer.observations)


def test_a_full_ring_is_read_oldest_first_and_its_oldest_row_is_no_start(train):
    log = Log("Pendulum-v1")
    batch = read(train("TD3", log, steps=70, buffer_size=40).replay_buffer)
    assert not log.rows[-40][-1]
    assert_holds(batch, log.rows[-40:])


def test_a_second_learn_begins_a_new_episode(train):
    log = Log("Pendulum-v1")
    batch = read(train("TD3", log, steps=20).learn(10).replay_buffer)
    assert_holds(batch, log.rows)
    assert np.flatnonzero(batch.starts).tolist() == [0, 13, 20]
    assert not batch.continues[19]


def test_dict_buffers_keep_images_channel_first(train, toy):
    space = Dict(image=Box(0, 255, (36, 38, 1), np.uint8), d=Discrete(3), m=MultiDiscrete([2, 3]))
    model = train("DQN", DummyVecEnv([partial(toy, space)]), "MultiInputPolicy", steps=12, buffer_size=20)
    policy, batch = resolve(model, model.replay_buffer, deterministic=True)
    assert batch.observations["image"].shape == (12, 1, 36, 38)
    assert np.flatnonzero(batch.starts).tolist() == [0, 7]
    expected, _ = model.predict(batch.next_observations, deterministic=True)
    np.testing.assert_array_equal(policy.probabilities(batch.next_observations).argmax(axis=1), expected)


def test_buffers_that_cannot_be_read_rightly_are_refused(train, trained, tmp_path):
    with pytest.raises(UnsupportedError, match="rollout buffer"):
        read(trained("PPO").rollout_buffer)
    blind = {"handle_timeout_termination": False}
    with pytest.raises(UnsupportedError, match="optimize_memory_usage"):
        read(train("DQN", optimize_memory_usage=True, replay_buffer_kwargs=blind).replay_buffer)
    with pytest.raises(UnsupportedError, match="time-outs as terminations"):
        read(train("DQN", Log("CartPole-v1"), replay_buffer_kwargs=blind).replay_buffer)
    trained("DQN").save(tmp_path / "model")
    with pytest.raises(InvalidInputError, match="is empty"):
        read(DQN.load(tmp_path / "model").replay_buffer)
    VecNormalize(trained("DQN").get_env()).save(tmp_path / "statistics.pkl")
    with pytest.raises(FileFormatError, match="holds a VecNormalize"):
        read(tmp_path / "statistics.pkl")
    with pytest.raises(InvalidInputError, match="no logged data"):
        read("absent.pkl")


def filled_by_hand(low, high, actions):
    buffer = ReplayBuffer(500, Box(0, 500, (1,)), Box(low, high, (1,)))
    for step, action in enumerate(actions):
        buffer.add(np.array([step]), np.array([step + 1]), np.array([action]), np.ones(1), np.zeros(1), [{}])
    return buffer


@pytest.mark.parametrize(("low", "high"), [(-0.4, 0.4), (-2, 2), (0, 1), (0, 50), (-1, 1), (-3, -2)])
@pytest.mark.parametrize("n", [30, 300])
def test_actions_are_read_in_whichever_units_they_were_stored(rng, low, high, n):
    shares = rng.random(n)
    actions = low + shares * (high - low)
    for stored in (actions, 2 * shares - 1):
        np.testing.assert_allclose(read(filled_by_hand(low, high, stored)).actions[:, 0], actions, atol=1e-5)
    extremes = np.resize([low, high], n)
    np.testing.assert_allclose(read(filled_by_hand(low, high, extremes)).actions[:, 0], extremes)


@pytest.mark.parametrize("actions", [np.linspace(-0.4, 0.4, 200), np.resize([-1.0, 1.0], 200)])
def test_actions_that_fit_both_units_are_refused_until_the_user_says(actions):
    buffer = filled_by_hand(-2, 2, actions)
    with pytest.raises(UnsupportedError, match="actions_are_scaled"):
        read(buffer)
    for buffer.actions_are_scaled, factor in ((False, 1), (True, 2)):
        np.testing.assert_allclose(read(buffer).actions[:, 0], factor * actions, atol=1e-6)
