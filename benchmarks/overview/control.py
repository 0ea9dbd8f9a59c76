"""LSPI."""

from functools import cache

from stable_baselines3 import PPO

import gym_lstd
from benchmarks.overview.shared import GAMMA, POLE, QUIET, case, logged, model, plain_lstd, points
from gym_lstd.control import growing_lspi


@case("`lspi`", "rows", (1000, 10_000), "20 ridge LSTDs on 200 bumps")
def control(n):
    batch = logged(n)
    return lambda: gym_lstd.lspi(batch, GAMMA, **QUIET), lambda: [plain_lstd(batch, 200) for _ in range(20)]


@case("`growing_lspi`", "steps", (1000, 3000), "PPO's `learn` for as many")
def grow(n):
    return lambda: growing_lspi(POLE, GAMMA, n, **QUIET), lambda: PPO(
        "MlpPolicy", POLE, n_steps=n, batch_size=50
    ).learn(n)


@cache
def learned():
    return gym_lstd.lspi(logged(1000), GAMMA, **QUIET).policy


@case("`LSPIPolicy.predict`", "rows", (1, 50_000), "PPO's `predict`")
def act(n):
    x = points(n)
    return lambda: learned().predict(x), lambda: model().predict(x)
