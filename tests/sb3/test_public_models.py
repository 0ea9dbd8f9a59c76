"""Files as older tools saved them, and files that do not say all that they need."""

import base64
import io
import json
import pickle
import sys
import zipfile
from types import ModuleType

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium.spaces import Box, Dict, Discrete
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from gym_lstd import collect
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import FileFormatError, InvalidInputError, UnsupportedError
from gym_lstd.sb3 import SavedModel


@pytest.fixture
def as_old_gym():
    """Pickles a value with every space in it as gym 0.19 laid them out."""

    def old_class(module, name):
        for depth in range(module.count(".") + 1):
            sys.modules.setdefault(part := module.rsplit(".", depth)[0], ModuleType(part))
        return vars(sys.modules[module]).setdefault(name, type(name, (), {"__module__": module}))

    class Pickler(pickle.Pickler):
        def reducer_override(self, space):
            if not issubclass(type(space), gym.Space):
                return NotImplemented
            name = type(space).__name__
            kept = {"low", "high", "bounded_below", "bounded_above", "n", "spaces", "dtype"}
            state = {key: value for key, value in vars(space).items() if key in kept}
            state |= {"shape": space.shape, "np_random": np.random.RandomState(0)}
            return object.__new__, (old_class(f"gym.spaces.{name.lower()}", name),), state

    def dumps(value):
        stream = io.BytesIO()
        Pickler(stream).dump(value)
        for name in [name for name in sys.modules if name.partition(".")[0] == "gym"]:
            del sys.modules[name]
        return stream.getvalue()

    return dumps


def rewrite(path, **pickles):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    changes = {name: {":serialized:": base64.b64encode(data).decode()} for name, data in pickles.items()}
    members["data"] = json.dumps(json.loads(members["data"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def assert_acts_as(path, model, source, **options):
    batch = collect(source, path, 20, seed=0, deterministic=True, **options)
    env = model.get_vec_normalize_env()
    shown = env.normalize_obs(batch.observations) if env else batch.observations
    np.testing.assert_allclose(batch.actions, model.predict(shown, deterministic=True)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "env_id"), [("PPO", "CartPole-v1"), ("DQN", "CartPole-v1"), ("ARS", "Pendulum-v1")]
)
def test_a_file_of_the_old_gym_loads_without_it(trained, as_old_gym, tmp_path, name, env_id):
    model, path = trained(name), tmp_path / "model.zip"
    model.save(path)
    unbounded = Box(-np.inf, np.inf, model.observation_space.shape)
    other_python = dict.fromkeys(
        ("lr_schedule", "exploration_schedule", "delta_std_schedule"), b"cannot be unpickled"
    )
    rewrite(
        path,
        observation_space=as_old_gym(unbounded),
        action_space=as_old_gym(model.action_space),
        **other_python,
    )
    assert_acts_as(path, model, env_id)
    space = SavedModel(path).load().action_space
    assert space.sample() in model.action_space


def test_old_statistics_buffers_and_dict_spaces_load(train, toy, as_old_gym, tmp_path):
    space = Dict(position=Box(0, 1, (2,)), room=Discrete(3))
    env = VecNormalize(make_vec_env(lambda: toy(space)), norm_obs_keys=["position"])
    model = train("DQN", env, "MultiInputPolicy")
    model.save(path := tmp_path / "model.zip")
    rewrite(path, observation_space=as_old_gym(space), action_space=as_old_gym(model.action_space))
    (tmp_path / "statistics.pkl").write_bytes(as_old_gym(env))
    (tmp_path / "buffer.pkl").write_bytes(as_old_gym(model.replay_buffer))
    assert_acts_as(path, model, toy(space), vec_normalize=tmp_path / "statistics.pkl")
    assert resolve(None, tmp_path / "buffer.pkl")[1].observation_space == space


def test_a_missing_module_is_named(trained, tmp_path):
    trained("PPO").save(path := tmp_path / "model.zip")
    rewrite(path, policy_kwargs=b"cabsent_networks\nExtractor\n.")
    with pytest.raises(FileFormatError, match="'absent_networks', which cannot be imported"):
        resolve(path, "CartPole-v1")


def test_an_old_zoo_run_keeps_its_settings_in_the_successor_of_its_environment(train, tmp_path):
    env = TimeFeatureWrapper(gym.make("Pendulum-v1", max_episode_steps=9))
    model = train("TD3", env)
    (settings := tmp_path / "Pendulum-v0").mkdir()
    model.save(tmp_path / "Pendulum-v0.zip")
    wrappers = [
        "utils.wrappers.TimeFeatureWrapper",
        {"gym.wrappers.clip_reward.ClipReward": {"min_reward": -1}},
    ]
    (settings / "config.yml").write_text(yaml.dump({"env_wrapper": wrappers}))
    (settings / "args.yml").write_text(
        yaml.dump({"env": "Pendulum-v0", "env_kwargs": {"max_episode_steps": 9}})
    )
    with pytest.raises(InvalidInputError, match="successor is Pendulum-v1"):
        resolve(tmp_path, None)
    assert_acts_as(tmp_path, model, "Pendulum-v1")
    batch = collect("Pendulum-v1", tmp_path, 45, seed=0)
    np.testing.assert_allclose(batch.observations[:, -1], 1 - batch.steps / 9, atol=1e-6)
    assert batch.rewards.min() == -1


def test_unbounded_observations_are_judged_by_the_last_one_seen(train, tmp_path):
    def unbounded():
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), np.copy, Box(-np.inf, np.inf, (4,)))

    model = train("A2C", make_vec_env(unbounded, 4), steps=64)
    model.save(path := tmp_path / "model.zip")
    assert_acts_as(path, model, "CartPole-v1")
    model = train("A2C", gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")))
    model.save(path)
    with pytest.raises(InvalidInputError, match="NormalizeObservation"):
        resolve(path, "CartPole-v1")
    assert_acts_as(path, model, "CartPole-v1", vec_normalize=False)


def test_a_lander_with_unbounded_observations_is_cleared_by_its_legs(train, tmp_path):
    model = train("A2C", "LunarLander-v3")
    model.save(path := tmp_path / "model.zip")
    rewrite(path, observation_space=pickle.dumps(Box(-np.inf, np.inf, (8,))))
    assert_acts_as(path, model, "LunarLander-v3")


@pytest.mark.parametrize(("name", "env_id"), [("DQN", "CartPole-v1"), ("TD3", "Pendulum-v1")])
def test_an_off_policy_file_is_refused_just_if_it_was_normalised(train, tmp_path, name, env_id):
    path, log = tmp_path / "model.zip", collect(env_id, None, 500, seed=0)
    plain = train(name, env_id, steps=25, train_freq=25)
    normalised = train(name, VecNormalize(make_vec_env(env_id)), steps=25, train_freq=25)
    for _ in range(7):  # the last of them ends at Pendulum's time limit
        plain.learn(25, reset_num_timesteps=False).save(path)
        assert_acts_as(path, plain, env_id)
        assert len(resolve(path, log)[1]) == 500
        normalised.learn(25, reset_num_timesteps=False).save(path)
        for policy, source in ((path, env_id), (path, log), (type(plain).load(path), gym.make(env_id))):
            with pytest.raises(UnsupportedError, match="trained under VecNormalize"):
                resolve(policy, source)
    assert "statistics" not in resolve(path, env_id, vec_normalize=False)[0].description


def test_frames_stacked_after_normalising_give_it_away(train, tmp_path):
    train("DQN", VecFrameStack(VecNormalize(make_vec_env("CartPole-v1")), 2), steps=0).save(tmp_path / "new")
    model = DQN.load(tmp_path / "new")
    model._last_original_obs, model._last_obs = np.full((1, 4), 0.01, "f4"), np.full((1, 8), 0.02, "f4")
    with pytest.raises(UnsupportedError, match="was trained under VecNormalize"):
        resolve(model, "CartPole-v1")


def test_a_recurrent_file_is_known_as_one(train, tmp_path):
    model = train(
        "RecurrentPPO", "CartPole-v1", "MlpLstmPolicy", steps=0, policy_kwargs={"lstm_hidden_size": 4}
    )
    model.save(tmp_path / "model")
    assert type(SavedModel(tmp_path / "model").load()) is type(model)
