"""Recurrent and masked models, sampling noise and Monitors, checked against SB3's own code."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from gym_lstd import collect
from gym_lstd.data.inputs import resolve
from gym_lstd.data.runner import Runner
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.recording import Recording
from gym_lstd.policies import require_memoryless


def play(policy, source, seeds, deterministic=True, limits=None, **options):
    policy, source = resolve(policy, source, deterministic=deterministic)
    with Runner(source, policy, np.random.default_rng(0), **options) as runner:
        return runner.play(seeds, limits)


class OwnRecurrent(RecurrentActorCriticPolicy):
    def _predict(self, *arguments, **options):
        return super()._predict(*arguments, **options)


@pytest.mark.parametrize("kind", ["MlpLstmPolicy", OwnRecurrent])
def test_a_recurrent_model_carries_its_memory_through_each_episode(train, toy, tmp_path, rng, kind):
    def make():
        return toy(Box(-1, 1, (3,)), Box(-9, 9, (2,)))

    small = {"lstm_hidden_size": 5, "n_lstm_layers": 2}
    model = train("RecurrentPPO", make(), kind, steps=0, policy_kwargs=small)
    model.save(tmp_path / "model")
    vectors = [VectorWrapper(SyncVectorEnv([make] * 2, autoreset_mode=mode)) for mode in AutoresetMode]
    for source in (make(), DummyVecEnv([make] * 3), *vectors):
        log = collect(source, model, 50, seed=0, deterministic=True)
        logged = Recording.of(log, np.flatnonzero(log.steps == 6), None)
        for episode in [*play(tmp_path / "model.zip", source, range(4)), *logged]:
            state = None
            for observation, action in zip(episode.observations, episode.actions, strict=False):
                expected, state = model.predict(observation, state, deterministic=True)
                np.testing.assert_allclose(action, expected, atol=1e-5)
            assert not np.allclose(action, model.predict(observation, deterministic=True)[0], atol=1e-4)
    with pytest.raises(UnsupportedError, match=r"RecurrentPPO.*memory"):
        require_memoryless(resolve(model, log)[0], log, rng)


class Masked(gym.Env):
    """Its observation says which of four flags are legal, and the first of each two always is."""

    observation_space = Box(0, 1, (4,))

    def __init__(self, action_space=Discrete(4), in_info=False):  # noqa: B008
        self.action_space, self.in_info = action_space, in_info
        if not in_info:
            self.action_masks = lambda: self.legal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def show(self):
        self.legal = (self.np_random.random(4) < 0.5) | [True, False, True, False]
        return np.float32(self.legal), {"action_mask": self.legal.astype(np.int8)} if self.in_info else {}

    def step(self, action):
        observation, info = self.show()
        return observation, 1.0, bool(self.np_random.random() < 0.2), False, info


@pytest.mark.parametrize("space", [Discrete(4), MultiDiscrete([2, 2]), MultiBinary(2)])
@pytest.mark.parametrize("in_info", [False, True])
def test_a_masked_model_is_given_the_masks(train, space, in_info):
    def make():
        return Masked(space, in_info)

    model = train("MaskablePPO", Masked(space), steps=16)
    with closing(SubprocVecEnv([make] * 2, start_method="fork")) as remote:
        for source in (make(), DummyVecEnv([make] * 2), remote):
            log = collect(source, model, 60, seed=0, deterministic=True)
            pairs = [(e.observations[:-1], e.actions) for e in play(model, source, range(3))]
            for seen, actions in [(log.observations, log.actions), *pairs]:
                expected, _ = model.predict(seen, action_masks=seen > 0, deterministic=True)
                np.testing.assert_array_equal(actions, expected)


def test_a_masked_model_uses_a_logs_masks_or_is_refused(train, rng):
    model = train("MaskablePPO", Masked(), steps=0)
    log = collect(Masked(), model, 300, seed=0)
    policy, _ = resolve(model, log)
    require_memoryless(policy, log, rng)
    assert log.masks[np.arange(300), log.actions].all()
    with torch.no_grad():
        expected = model.policy.get_distribution(torch.tensor(log.observations), log.masks).distribution.probs
    np.testing.assert_allclose(policy.probabilities(log.observations, log.masks), expected, atol=1e-6)
    np.testing.assert_allclose(log.action_probabilities, expected[np.arange(300), log.actions], atol=1e-6)
    with pytest.raises(UnsupportedError, match=r"MaskablePPO.*masks"):
        require_memoryless(policy, log.replace(masks=None, next_masks=None), rng)
    with pytest.raises(UnsupportedError, match="action_masks"):
        collect("CartPole-v1", train("MaskablePPO", "CartPole-v1", steps=0), 10)


@pytest.mark.parametrize(
    ("name", "env"), [("PPO", "CartPole-v1"), ("DQN", "CartPole-v1"), ("SAC", "Pendulum-v1")]
)
def test_a_seed_fixes_the_noise_whatever_else_is_played(trained, name, env):
    model = trained(name)
    alone, together = (play(model, env, seeds, False, limits=20) for seeds in ([4], range(10)))
    np.testing.assert_allclose(alone[0].actions, together[4].actions, atol=1e-4)
    episode = play(model, env, [4], True, limits=20)[0]
    assert any(
        not np.array_equal(one.actions, play(model, env, [one.seed], True, limits=20)[0].actions)
        for one in together
    )
    assert resolve(model, env, deterministic=True)[0].choices(episode.observations) is None


def test_layers_that_numpy_does_not_know_run_in_torch(train):
    model = train("PPO", "Pendulum-v1", steps=0, policy_kwargs={"activation_fn": torch.nn.SiLU})
    model.policy.action_net.register_forward_hook(lambda module, inputs, output: -output)
    (episode,) = play(model, "Pendulum-v1", [0], limits=10)
    expected, _ = model.predict(episode.observations[:-1], deterministic=True)
    np.testing.assert_allclose(episode.actions, expected, atol=1e-6)


class Arcade(gym.Env):
    """Pays 5 a step, and loses one of three lives at every fourth."""

    observation_space, action_space = Box(0, 99, (1,)), Discrete(2)
    ale = property(lambda self: self)

    def lives(self):
        return 3 - self.t // 4

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), 5.0, self.t == 12, False, {}


def test_returns_are_those_that_a_monitor_counts(train):
    def make():
        return ClipRewardEnv(EpisodicLifeEnv(Monitor(Arcade())))

    model = train("A2C", make(), steps=0)
    assert evaluate_policy(model, make(), 2) == (60, 0)
    with closing(SubprocVecEnv([make] * 2, start_method="fork")) as remote:
        for source in (make(), DummyVecEnv([make] * 2), remote):
            assert [e.total_reward for e in play(model, source, range(3), limits=5)] == [4] * 3
            assert [e.total_reward for e in play(model, source, range(3), monitored=True)] == [60] * 3


def test_a_monitor_that_forbids_early_resets_is_left_usable():
    env = Monitor(Arcade(), allow_early_resets=False)
    assert [len(episode) for episode in play(None, env, range(2), limits=3)] == [3, 3]
    env.reset()
    assert not env.allow_early_resets
