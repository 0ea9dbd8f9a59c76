"""EvalCallback against SB3's own, `rank` on files, and `evaluate` against `evaluate_policy`."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib.common.maskable import evaluation as maskable
from stable_baselines3.common import callbacks, evaluation
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import gym_lstd
from gym_lstd.errors import InvalidInputError


class Drift(gym.Env):
    """Pays the action times a noisy position that the action moves, for 3 to 6 steps."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = gym.spaces.Box(-99, 99, (2,))

    def __init__(self, discrete=False, render_mode=None):
        self.action_space = gym.spaces.Discrete(3) if discrete else gym.spaces.Box(-1, 1, (1,))
        self.discrete, self.render_mode, self.n_frames = discrete, render_mode, 0

    def action_masks(self):
        return np.arange(3) != self.left % 3

    def render(self):
        self.n_frames += 1
        return np.zeros((2, 2, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.left = self.np_random.normal(2), int(self.np_random.integers(3, 7))
        return np.float32([self.x, self.left]), {}

    def step(self, action):
        push = float(action - 1 if self.discrete else action[0])
        reward = push * self.x + self.np_random.normal()
        self.x, self.left = self.x + 0.3 * push, self.left - 1
        return np.float32([self.x, self.left]), reward, self.left == 0, False, {"is_success": self.x > 2}


CONTINUOUS = ["A2C", "TRPO", "SAC", "TD3", "DDPG", "TQC", "CrossQ", "ARS", "RecurrentPPO"]


@pytest.mark.parametrize("name", [*CONTINUOUS, "PPO", "DQN", "QRDQN", "MaskablePPO"])
def test_evaluate_agrees_with_evaluate_policy(train, name):
    def make():
        return Monitor(Drift(discrete=name not in CONTINUOUS))

    recurrent = {"policy": "MlpLstmPolicy", "policy_kwargs": {"lstm_hidden_size": 4}}
    model = train(name, make(), steps=0, **(recurrent if name == "RecurrentPPO" else {}))
    reference = (maskable if name == "MaskablePPO" else evaluation).evaluate_policy
    env = DummyVecEnv([make] * 20)
    for deterministic in (True, False):
        env.seed(0)
        torch.manual_seed(0)
        mean, spread = reference(model, env, 400, deterministic=deterministic)
        ours = gym_lstd.evaluate(model, env, 1500, deterministic=deterministic).mean_return
        assert ours.value == pytest.approx(mean, abs=3.5 * np.hypot(ours.standard_error, spread / 400**0.5))
        assert ours.standard_error < spread / 15


class Recorder(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append(dict(key_values))


def normalised():
    return VecNormalize(DummyVecEnv([lambda: Monitor(Drift())]))


def learn(train, callback, steps=32, **settings):
    model, recorder = train("A2C", normalised(), steps=0, **settings), Recorder()
    model.set_logger(Logger(None, [recorder]))
    return model.learn(steps, callback), [row for row in recorder.rows if "eval/mean_reward" in row]


def test_it_stands_in_for_sb3s_and_leaves_the_run_unchanged(train, tmp_path):
    runs = {}
    for name, kind in {"ours": gym_lstd.EvalCallback, "theirs": callbacks.EvalCallback}.items():
        folder = str(tmp_path / name)
        callback = kind(normalised(), None, None, 4, 16, folder, folder, verbose=0)
        runs[name] = (callback, *learn(train, callback), np.load(f"{folder}/evaluations.npz"))
    (ours, model, rows, saved), (theirs, _, their_rows, their_saved) = runs.values()
    assert set(vars(theirs)) <= set(vars(ours))
    assert [set(row) >= set(other) for row, other in zip(rows, their_rows, strict=True)] == [True, True]
    assert {key: saved[key].shape for key in saved} == {key: their_saved[key].shape for key in their_saved}
    assert rows[-1]["eval/mean_reward"] == ours.last_mean_reward == saved["results"][-1].mean()
    assert rows[-1]["eval/mean_reward_low"] < ours.last_mean_reward < rows[-1]["eval/mean_reward_high"]
    np.testing.assert_array_equal(
        model.policy.parameters_to_vector(), learn(train, None)[0].policy.parameters_to_vector()
    )


class Steer(callbacks.BaseCallback):
    """Makes the model's action a given constant before each evaluation."""

    def __init__(self, actions):
        super().__init__()
        self.actions = actions

    def _on_step(self):
        with torch.no_grad():
            self.model.policy.action_net.weight[:] = 0
            self.model.policy.action_net.bias[:] = self.actions[min(self.n_calls, len(self.actions)) - 1]
        return True


def test_only_a_better_model_replaces_the_best(train, tmp_path):
    crowned = []
    note = callbacks.ConvertCallback(lambda *_: crowned.append(best.n_calls) or True)
    best = gym_lstd.EvalCallback(Drift(), note, eval_freq=1, best_model_save_path=tmp_path, verbose=0)
    learn(train, [Steer([0, 0, 0, -0.5, 0, 0.5, 0.5, 0.4, 0.5]), best], 16)
    assert crowned == [1, 6]
    assert best.best_timesteps == 6
    statistics = pickle.loads((tmp_path / "best_model_vecnormalize.pkl").read_bytes())
    assert round(statistics.obs_rms.count) == 7
    assert (
        gym_lstd.collect(Drift(), tmp_path / "best_model.zip", 9, deterministic=True).actions == 0.5
    ).all()


def test_sb3s_stopping_rules_work(train):
    enough = callbacks.StopTrainingOnRewardThreshold(5)
    best = gym_lstd.EvalCallback(Drift(), enough, eval_freq=1, verbose=0)
    assert learn(train, [Steer([-1, -1, 1]), best])[0].num_timesteps == 3
    patience = callbacks.StopTrainingOnNoModelImprovement(2)
    best = gym_lstd.EvalCallback(Drift(), callback_after_eval=patience, eval_freq=1, verbose=0)
    assert learn(train, [Steer([-1, -1, 1]), best])[0].num_timesteps == 6


def test_an_id_rendering_and_the_training_environment(train):
    best = gym_lstd.EvalCallback("CartPole-v1", eval_freq=16, verbose=0)
    model = train("A2C", steps=0).learn(16, best)
    assert len(best.last_evaluation.episodes) == 5
    with pytest.raises(InvalidInputError, match="trains on"):
        model.learn(16, gym_lstd.EvalCallback(model.get_env()))
    shown = Drift(render_mode="rgb_array")
    best = gym_lstd.EvalCallback(shown, eval_freq=16, render=True, verbose=0)
    learn(train, best, 16)
    assert shown.n_frames == best.last_evaluation.settings["n_steps"]


def test_value_callback_logs_the_episode_return(train):
    model, recorder = train("A2C", Drift(), steps=0), Recorder()
    model.set_logger(Logger(None, [recorder]))
    expected = gym_lstd.evaluate(model, Drift(), 500, deterministic=False).mean_return.value
    model.learn(16, gym_lstd.ValueCallback(Drift(), every=16, n_steps=500))
    assert recorder.rows[0]["lstd/episode_return"] == pytest.approx(expected)


def test_a_folder_of_checkpoints_is_ranked(train, tmp_path):
    saver = callbacks.CheckpointCallback(1, str(tmp_path), save_vecnormalize=True)
    learn(train, [Steer([0, 0.3, 1, -1]), saver], 16)
    (tmp_path / "rl_model_9_steps.zip").write_bytes(b"cut short")
    with pytest.warns(UserWarning, match="rl_model_9_steps"):
        ranking = gym_lstd.rank(tmp_path, Drift(), budget=2000)
    assert len(ranking) == 16
    assert ranking[0].name == str(tmp_path / "rl_model_3_steps.zip")
    assert "damaged" in ranking[-1].error
    assert "deterministic" in str(ranking)
