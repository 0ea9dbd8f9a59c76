"""Plain against adaptive D-LSTD, lambda chosen from the data: mean squared error against exact values.

Name some settings as arguments to run only those.
"""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
from joblib import Parallel, delayed

from benchmarks.harness import print_table
from gym_lstd import DantzigLSTD, Problem, collect
from gym_lstd.mdp import FiniteMDP, TablePolicy
from gym_lstd.paper import chain_task

FIRST_SEED = 1000  # the design was settled on seeds below 100


def chain(seed, **setting):
    task = chain_task(seed, **setting)
    return task.problem, task.error


def linear_system(seed, n=300, p=400, gamma=0.9):
    """AR(1) coordinates of random speeds, eight of which drive the reward: slowness is no guide here."""
    rng = np.random.default_rng(seed)
    rho, weights = rng.uniform(0, 0.95, p), np.zeros(p)
    weights[:8] = rng.choice([-1, 1], 8) * np.geomspace(1, 0.15, 8)
    states = rng.normal(size=(n + 1, p))
    for t in range(n):
        states[t + 1] = rho * states[t] + np.sqrt(1 - rho**2) * states[t + 1]
    problem = Problem(states[:-1], states[:-1] @ weights + 0.5 * rng.normal(size=n), states[1:], gamma)
    truth = weights / (1 - gamma * rho)
    return problem, lambda fit: np.sum((fit.coef - truth) ** 2) + fit.intercept**2


def toy_text(seed, env_id, n, n_noise, gamma=0.95):
    """A 0.1-greedy policy, one-hot features and white noise: the value is spread over many features."""
    env = gym.make(env_id)
    model = FiniteMDP.from_env(env)
    policy = TablePolicy(0.9 * model.policy_iteration(gamma).policy + 0.1 / model.n_actions)
    batch = collect(env, policy, n, seed)
    table, noise = np.eye(model.n_states), np.random.default_rng(seed).normal(size=(n + 1, n_noise))
    phi = np.hstack([table[batch.observations], noise[:-1]])
    next_phi = np.hstack([table[batch.next_observations], noise[1:]])
    values, shares = model.values(policy, gamma), model.stationary_distribution(policy)

    def error(fit):
        signal, rest = np.split(fit.coef, [model.n_states])
        return shares @ (signal + fit.intercept - values) ** 2 + rest @ rest

    return Problem(phi, batch.rewards, next_phi, gamma, batch.terminated, episodes=batch.episodes), error


SETTINGS = {
    "chain": (chain, 40),
    "off-policy": (partial(chain, alpha=0.3), 20),
    "autocorrelated": (partial(chain, noise_correlation=0.9), 20),
    "linear-system": (linear_system, 20),
    "FrozenLake": (partial(toy_text, env_id="FrozenLake-v1", n=1000, n_noise=300), 20),
    "CliffWalking": (partial(toy_text, env_id="CliffWalking-v1", n=1000, n_noise=100), 20),
}


def errors(make, seed):
    problem, error = make(seed)
    return [error(DantzigLSTD(adaptive=adaptive).fit(problem)) for adaptive in (False, True)]


def row(name):
    make, n_seeds = SETTINGS[name]
    runs = np.array(Parallel(-1)(delayed(errors)(make, FIRST_SEED + k) for k in range(n_seeds)))
    cells = [f"{each.mean():.3g} ± {each.std(ddof=1) / np.sqrt(n_seeds):.2g}" for each in runs.T]
    return name, *cells, f"{np.sum(runs[:, 1] < runs[:, 0])} of {n_seeds}"


if __name__ == "__main__":
    print_table(["setting", "plain", "adaptive", "adaptive wins"], map(row, sys.argv[1:] or SETTINGS))
