"""One script, run with Stable-Baselines3's EvalCallback and with ours."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common import callbacks
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)

import gym_lstd
from benchmarks.evaluation.untrusty import Scenarios

BOTH = pytest.mark.parametrize("kind", [callbacks.EvalCallback, gym_lstd.EvalCallback], ids=["sb3", "ours"])


@BOTH
def test_the_evaluation_environment_learns_the_statistics(kind, train):
    env, eval_env = (VecNormalize(make_vec_env("CartPole-v1"), training=flag) for flag in (True, False))
    train("A2C", env, steps=0).learn(16, kind(eval_env, eval_freq=16, verbose=0))
    for name in ("obs_rms", "ret_rms"):
        assert getattr(eval_env, name) is not getattr(env, name)
        np.testing.assert_array_equal(getattr(eval_env, name).var, getattr(env, name).var)


@BOTH
@pytest.mark.parametrize("watcher", ["Monitor", "several", "workers", "VecMonitor"])
def test_a_monitor_holds_the_logged_episodes_and_no_others(kind, watcher, train, tmp_path):
    def make(name):
        return Monitor(gym.make("Pendulum-v1", max_episode_steps=5), name and str(tmp_path / name))

    makers = [lambda name=name: make(name) for name in "ab"]
    eval_env = {
        "Monitor": lambda: make("a"),
        "several": lambda: DummyVecEnv(makers),
        "workers": lambda: SubprocVecEnv(makers, "fork"),
        "VecMonitor": lambda: VecMonitor(DummyVecEnv([lambda: make(None).env]), str(tmp_path / "a")),
    }[watcher]()
    with closing(eval_env):
        callback = kind(eval_env, n_eval_episodes=4, eval_freq=4, log_path=str(tmp_path), verbose=0)
        train("A2C", "Pendulum-v1", steps=0).learn(16, callback)
    rows, logged = load_results(str(tmp_path)), np.ravel(callback.evaluations_results)
    assert len(logged) == 16
    assert sorted(rows.r) == pytest.approx(sorted(logged), abs=1e-4)


@BOTH
def test_lengths_count_skipped_frames(kind, train, tmp_path):
    def make():
        return MaxAndSkipEnv(Monitor(gym.make("MountainCar-v0", max_episode_steps=40)), 4)

    callback = kind(make(), eval_freq=16, log_path=str(tmp_path), verbose=0)
    train("A2C", make(), steps=0).learn(16, callback)
    assert np.array(callback.evaluations_length).tolist() == [[40] * 5]


class Rising(gym.Wrapper):
    """Pays the evaluation's number, which no comparison of two models can show."""

    bonus = 0

    def step(self, action):
        observation, _, _, _, info = self.env.step(action)
        return observation, self.bonus, True, False, info


@BOTH
@pytest.mark.parametrize("place", ["callback_on_new_best", "callback_after_eval"])
def test_training_stops_at_the_first_evaluation_past_the_threshold(kind, place, train, tmp_path):
    eval_env = Rising(gym.make("CartPole-v1"))
    raise_pay = callbacks.ConvertCallback(lambda *_: setattr(eval_env, "bonus", eval_env.bonus + 1) or True)
    stop = {place: callbacks.StopTrainingOnRewardThreshold(3.5)}
    callback = kind(Monitor(eval_env), eval_freq=1, best_model_save_path=str(tmp_path), verbose=0, **stop)
    model = train("A2C", steps=0).learn(16, [raise_pay, callback])
    assert model.num_timesteps == type(model).load(tmp_path / "best_model.zip").num_timesteps == 4


@pytest.mark.parametrize(("n_cases", "n_eval_episodes"), [(10, 5), (10, 10), (2, 5), (7, 3)])
def test_a_cycle_of_cases_crowns_no_equal(n_cases, n_eval_episodes, train):
    def make():
        return Scenarios(range(n_cases)[::-1], 1, noise=0, length=2)

    crowned = []
    note = callbacks.ConvertCallback(lambda *_: crowned.append(1) or True)
    callback = gym_lstd.EvalCallback(make(), note, None, n_eval_episodes, eval_freq=1, verbose=0)
    train("A2C", make(), steps=0).learn(20, callback)
    assert callback.n_calls >= 20
    assert len(crowned) <= 4


def test_it_takes_the_horizon_that_it_asks_for(train):
    model = train("A2C", gym.make("Pendulum-v1").unwrapped, steps=0)
    callback = gym_lstd.EvalCallback(gym.make("Pendulum-v1").unwrapped, eval_freq=8, horizon=7, verbose=0)
    model.learn(16, callback)
    assert list(map(len, callback.last_evaluation.episodes)) == [7] * 5


class Hundredths(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, 0.01 * rewards, dones, infos


@pytest.mark.parametrize("inner", ["VecMonitor", "Monitor"])
def test_a_monitor_inside_a_wrapper_that_scales_rewards_has_the_last_word(inner, train):
    def make():
        return gym.make("MountainCar-v0", max_episode_steps=30)

    envs = DummyVecEnv([make if inner == "VecMonitor" else lambda: Monitor(make())] * 2)
    env, model = (
        Hundredths(VecMonitor(envs) if inner == "VecMonitor" else envs),
        train("A2C", make(), steps=0),
    )
    result = gym_lstd.evaluate(model, env, n_episodes=4)
    assert result.mean_return.value == pytest.approx(evaluate_policy(model, env, 4)[0]) == -30
    assert result.episodes[0].rewards == pytest.approx(-1)
    assert gym_lstd.evaluate(model, env, n_episodes=4, horizon=10).mean_return.value == pytest.approx(-10)
