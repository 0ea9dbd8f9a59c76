"""Collecting with an SB3 model, against a bare loop of model.predict and env.step that stores nothing."""

import gymnasium as gym
from sb3_contrib import TQC
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table

STEPS = 2000
N_ENVS = 8


def bare_single(model, env):
    observation, _ = env.reset(seed=0)
    for _ in range(STEPS):
        observation, _, terminated, truncated, _ = env.step(model.predict(observation)[0])
        if terminated or truncated:
            observation, _ = env.reset()


def bare_vector(model, env):
    observations = env.reset()
    for _ in range(STEPS // N_ENVS):
        observations, *_ = env.step(model.predict(observations)[0])


def ratio(bare, model, env, source):
    baseline, _ = cpu_seconds(lambda: bare(model, env), repeats=3)
    ours, _ = cpu_seconds(lambda: gym_lstd.collect(source, model, STEPS, seed=0), repeats=3)
    return ours / baseline


def rows():
    tasks = [(PPO, "CartPole-v1"), (DQN, "CartPole-v1"), *((a, "Pendulum-v1") for a in (PPO, SAC, TD3, TQC))]
    for algorithm, env_id in tasks:
        env, vector = gym.make(env_id), make_vec_env(env_id, N_ENVS)
        wrapped = VecFrameStack(VecNormalize(make_vec_env(env_id, N_ENVS), training=False), 4)
        model, stacked = (algorithm("MlpPolicy", e, seed=0, device="cpu") for e in (env_id, wrapped))
        yield (
            f"{algorithm.__name__}, {env_id}",
            ratio(bare_single, model, env, env),
            ratio(bare_single, model, env, env_id),
            ratio(bare_vector, model, vector, vector),
            ratio(bare_vector, stacked, wrapped, wrapped),
        )


if __name__ == "__main__":
    print(f"CPU time of collect over that of the bare loop, {STEPS:,} steps, best of 3\n")
    print_table(["model", "Env", "id", f"VecEnv of {N_ENVS}", "normalised and stacked"], rows())
