"""How often an off-policy .zip that lacks its VecNormalize statistics is accepted, and a plain one refused.

Each setting trains briefly, once with VecNormalize and once without, and is saved at random moments.
"""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from sb3_contrib import QRDQN, TQC
from stable_baselines3 import DDPG, DQN, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.harness import print_table
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import UnsupportedError

SAVES = 20
SETTINGS = [
    (DQN, "CartPole-v1", 1),
    (QRDQN, "CartPole-v1", 4),
    (DQN, "MountainCar-v0", 1),
    (QRDQN, "Acrobot-v1", 1),
    (DQN, "LunarLander-v3", 1),
    (SAC, "Pendulum-v1", 1),
    (TD3, "MountainCarContinuous-v0", 1),
    (TQC, "LunarLanderContinuous-v3", 2),
    (DDPG, "BipedalWalker-v3", 1),
    (SAC, "InvertedPendulum-v5", 1),
]


def refusals(algorithm, env_id, n_envs, normalised):
    rng = np.random.default_rng(1)
    env = make_vec_env(env_id, n_envs, seed=1)
    settings = {"buffer_size": 10_000, "batch_size": 32, "policy_kwargs": {"net_arch": [32]}, "seed": 1}
    model = algorithm("MlpPolicy", VecNormalize(env) if normalised else env, train_freq=20, **settings)
    count, limit = 0, gym.spec(env_id).max_episode_steps
    with tempfile.TemporaryDirectory() as folder:
        for save in range(SAVES):
            # Some saves fall on a time limit, where the last observation is that of a reset.
            on_limit = save % 4 == 3 and limit <= 200
            steps = limit - model.num_timesteps % limit if on_limit else 20 * rng.integers(3, 12)
            model.learn(int(steps), reset_num_timesteps=False).save(path := Path(folder) / "model.zip")
            try:
                resolve(path, env_id, deterministic=True)
            except UnsupportedError:
                count += 1
    return count


def row(algorithm, env_id, n_envs):
    caught, false_alarms = (refusals(algorithm, env_id, n_envs, normalised) for normalised in (True, False))
    return algorithm.__name__, env_id, n_envs, f"{SAVES - caught} of {SAVES}", f"{false_alarms} of {SAVES}"


if __name__ == "__main__":
    header = ["algorithm", "environment", "copies", "accepted without statistics", "refused for nothing"]
    print_table(header, (row(*setting) for setting in SETTINGS))
