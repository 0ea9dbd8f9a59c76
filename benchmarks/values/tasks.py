"""Policies and environments whose values are wanted state by state.

It uses only what release 0.1.0 also had, so that the same tasks can be put to that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.evaluation.checkpoints import RUNS, checkpoints
from benchmarks.off_policy.simulators import Inventory, Queues, ToyText

gym.register("Inventory-v0", Inventory, max_episode_steps=30)
gym.register("Queues-v0", Queues, max_episode_steps=100)


@dataclass(frozen=True)
class Task:
    """`policy(folder)` gives the policy and any further keywords for `estimate_value`.

    The true value of a state is the mean of `n_returns` returns.
    """

    env_id: str
    gamma: float
    policy: Callable
    tuned: bool
    n_returns: int = 128
    env_kwargs: dict = field(default_factory=dict)


def checkpoint(run, index, gamma, tuned, n_returns=16, deterministic=False):
    def policy(folder):
        return checkpoints(folder, run)[index], {"deterministic": deterministic}

    return Task(RUNS[run][1], gamma, policy, tuned, n_returns)


def normalised_ppo(seed):
    """The more often it is updated in its 6,000 steps, the longer and so the fewer its episodes."""

    def policy(folder):
        model, statistics = folder / f"normalised-{seed}.zip", folder / f"normalised-{seed}.pkl"
        if not model.exists():
            env = VecNormalize(make_vec_env("CartPole-v1", seed=seed))
            PPO("MlpPolicy", env, seed=seed, n_steps=2048 if seed < 5 else 1024).learn(6000).save(model)
            env.save(statistics)
        return model, {"vec_normalize": statistics}

    return Task("CartPole-v1", 0.99, policy, tuned=seed in (0, 1, 10, 11, 14))


def rule(env_id, gamma, choose, n_actions, noise, tuned, **env_kwargs):
    def act(observation):
        return np.random.randint(n_actions) if np.random.random() < noise else int(choose(observation))  # noqa: NPY002

    return Task(env_id, gamma, lambda _: (act, {}), tuned, 256, env_kwargs)


def nearly_best(env_id, gamma, noise, tuned):
    toy = ToyText(env_id)
    return rule(env_id, gamma, toy.best_actions(gamma).__getitem__, toy.action_space.n, noise, tuned)


TASKS = {
    **{
        f"CartPole, PPO with VecNormalize, seed {seed}": normalised_ppo(seed)
        for seed in (*range(5), *range(10, 17))
    },
    "Pendulum, SAC": checkpoint("pendulum", 19, 0.99, tuned=True),
    "LunarLander, PPO": checkpoint("lander", 19, 0.99, tuned=True),
    "Hopper, PPO": checkpoint("hopper", 14, 0.99, tuned=True),
    "Reacher, PPO": checkpoint("reacher", 19, 0.9, tuned=True),
    "queues, a noisy rule": rule("Queues-v0", 0.95, lambda x: x[:3].argmax(), 3, 0.2, tuned=True),
    "FrozenLake8x8, nearly best": nearly_best("FrozenLake8x8-v1", 0.99, 0.1, tuned=True),
    "Acrobot, PPO": checkpoint("acrobot", 19, 0.99, tuned=False, n_returns=64),
    "Swimmer, PPO, deterministic": checkpoint(
        "swimmer", 19, 0.97, tuned=False, n_returns=2, deterministic=True
    ),
    "Pusher, PPO": checkpoint("pusher", 19, 0.95, tuned=True),
    "MountainCar, a noisy rule": rule("MountainCar-v0", 0.99, lambda x: 2 * (x[1] >= 0), 3, 0.2, tuned=False),
    "inventory, a noisy rule": rule(
        "Inventory-v0", 0.95, lambda x: np.clip(16 - x[0] - x[1], 0, 15), 16, 0.1, False
    ),
    "InvertedDoublePendulum, random": Task("InvertedDoublePendulum-v5", 0.95, lambda _: (None, {}), False),
    "corrupted chain, a noisy rule": rule(
        "CorruptedChain-v0", 0.9, lambda x: x[0] > 10, 2, 0.1, False, n_noise=50
    ),
    "Taxi, nearly best": nearly_best("Taxi-v4", 0.99, 0.2, tuned=False),
}
