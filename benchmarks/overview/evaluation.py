"""Returns, values and rankings."""

import pickle
from functools import cache

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import gym_lstd
from benchmarks.overview.shared import (
    GAMMA,
    POLE,
    QUIET,
    case,
    fitted,
    logged,
    model,
    plain_lstd,
    points,
    predicting,
    stepping,
)
from benchmarks.sb3.bare_loop import balance


@cache
def evaluated(n):
    return gym_lstd.evaluate(None, POLE, n, events={"left": falls_left}, **QUIET)


def falls_left(episode):
    return episode.observations[-1, 2] < 0


def sb3_evaluation(policy, n):
    """`evaluate_policy` for about n steps."""
    env = make_vec_env(POLE, seed=0)
    length = np.mean(evaluate_policy(policy, env, 10, return_episode_rewards=True)[1])
    return lambda: evaluate_policy(policy, env, max(round(n / length), 1))


@case("`evaluate`, PPO", "steps", (2000, 20_000), "`evaluate_policy` for as many")
def evaluate_returns(n):
    return lambda: gym_lstd.evaluate(model(), POLE, n, **QUIET), sb3_evaluation(model(), n)


@case("`evaluate`, a function", "steps", (2000, 20_000), "a bare loop")
def evaluate_function(n):
    return lambda: gym_lstd.evaluate(balance, POLE, n, **QUIET), stepping(n)


@case("`evaluate`, off-policy", "rows", (2000, 20_000), "one ridge LSTD on 500 bumps", balance)
@case("`evaluate`, logged", "rows", (2000, 20_000), "one ridge LSTD on 500 bumps", None)
def evaluate_log(n, target):
    batch = logged(n)
    return lambda: gym_lstd.evaluate(target, batch, horizon=100, **QUIET), lambda: plain_lstd(batch)


@case("`rank`, four models", "steps", (2000, 10_000), "`evaluate_policy` for as many")
def ranking(n):
    models = [model(seed) for seed in range(4)]
    return lambda: gym_lstd.rank(models, POLE, budget=n, **QUIET), sb3_evaluation(model(), n)


@case("`explain`", "steps", (2000, 20_000), "five decision trees on the steps")
def explain(n):
    result = evaluated(n)
    x = np.concatenate([episode.observations for episode in result.episodes])
    y = np.concatenate([np.full(len(episode) + 1, falls_left(episode)) for episode in result.episodes])
    tree = DecisionTreeClassifier(max_depth=3)
    return lambda: result.explain("left"), lambda: [tree.fit(x, y) for _ in range(5)]


@case("`estimate_value`, PPO", "steps", (2000, 10_000), "a bare `predict` loop, no fit")
def evaluate_model(n):
    return lambda: gym_lstd.estimate_value(model(), POLE, n_steps=n, **QUIET), predicting(n)


@case("`estimate_value`, off-policy", "rows", (2000, 20_000), "one ridge LSTD on 500 bumps", balance)
@case("`estimate_value`, logged", "rows", (2000, 20_000), "one ridge LSTD on 500 bumps", None)
def evaluate_logged(n, target):
    batch = logged(n)
    return lambda: gym_lstd.estimate_value(target, batch, GAMMA, **QUIET), lambda: plain_lstd(batch)


@case("`estimate_value`, a table", "steps", (2000, 50_000), "a bare loop, no fit")
def evaluate_table(n):
    return lambda: gym_lstd.estimate_value(None, "Taxi-v4", GAMMA, n, **QUIET), stepping(
        n, "Taxi-v4", lambda s: s % 6
    )


@case("`audit_critic`", "steps", (1000, 5000), "a bare `predict` loop over as many")
def audit(n):
    return lambda: gym_lstd.audit_critic(model(), POLE, n_steps=n, **QUIET), predicting(2 * n)


@case("`compare`, two models", "steps", (1000, 5000), "a bare `predict` loop over as many")
def compare(n):
    return lambda: gym_lstd.compare([model(0), model(1)], POLE, n_steps=n, **QUIET), predicting(2 * n)


@case("`value(observations)`", "rows", (1, 50_000), "PPO's `predict`")
def call_value(n):
    x = points(n)
    return lambda: fitted()(x), lambda: model().predict(x)


@case("a value: save, load", "rows fitted", (2000, 20_000), "pickle")
def save_value(n):
    value = fitted(n)

    def theirs():
        with open("value.pkl", "wb") as file:
            pickle.dump(value, file)
        with open("value.pkl", "rb") as file:
            return pickle.load(file)

    return lambda: (value.save("value.npz"), gym_lstd.load("value.npz")), theirs
