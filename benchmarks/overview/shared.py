"""What the cases share. Each case takes a size, and returns our call and its baseline's."""

from functools import cache

import gymnasium as gym
import numpy as np
from scipy.spatial.distance import cdist
from stable_baselines3 import PPO

import gym_lstd
from benchmarks.sb3.bare_loop import balance, bare_loop

CASES = []
POLE, CHAIN, GAMMA = "CartPole-v1", "CorruptedChain-v0", 0.95
QUIET = {"seed": 0, "progress": False}


def case(feature, unit, sizes, baseline, *arguments):
    def register(build):
        CASES.append((feature, unit, sizes, baseline, lambda size: build(size, *arguments)))
        return build

    return register


@cache
def logged(n, env=POLE):
    return gym_lstd.collect(env, None, n, **QUIET)


@cache
def model(seed=0):
    return PPO("MlpPolicy", POLE, seed=seed)


@cache
def fitted(n=2000):
    return gym_lstd.estimate_value(None, logged(n), GAMMA, **QUIET)


def points(n):
    return np.random.default_rng(0).uniform(-1, 1, (n, 4))


def stepping(n, env=POLE, act=balance):
    return lambda: bare_loop(gym.make(env), act, n)


def predicting(n):
    return stepping(n, act=lambda observation: model().predict(observation)[0])


def plain_lstd(batch, count=500):
    """What one would write by hand: Gaussian bumps on logged states and one ridge solve."""
    scale = batch.observations.std(axis=0)
    centres = batch.observations[:: len(batch) // count][:count] / scale
    phi, later = (
        np.exp(-cdist(x / scale, centres, "sqeuclidean") / 2)
        for x in (batch.observations, batch.next_observations)
    )
    a = phi.T @ (phi - batch.discounts(GAMMA)[:, None] * later)
    return np.linalg.solve(a + np.eye(count), phi.T @ batch.rewards)
