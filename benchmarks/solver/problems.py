"""The feature matrices that the solver benchmarks run on. Each maker returns arguments for `Problem`."""

import gymnasium as gym
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

import gym_lstd  # noqa: F401  (registers the chain)

CONTROLLERS = {
    "CartPole-v1": lambda s, rng: int(s[2] + 0.3 * s[3] + 0.35 * rng.normal() > 0),
    "MountainCar-v0": lambda s, rng: 2 * int(s[1] > 0) if rng.random() < 0.8 else int(rng.integers(3)),
    "Pendulum-v1": lambda s, rng: np.clip(
        [-10 * s[1] - 2 * s[2] if s[0] > 0.85 else s[2] * (15 * (1 - s[0]) - s[2] ** 2 / 2)], -2, 2
    ),
    "Taxi-v4": lambda s, rng: int(rng.integers(6)),
}


def play(env, act, n, seed):
    """Observations, actions, rewards, next observations and terminations of n steps."""
    rng, steps = np.random.default_rng(seed), []
    state, _ = env.reset(seed=seed)
    for _ in range(n):
        action = act(state, rng)
        following, reward, terminated, truncated, _ = env.step(action)
        steps.append((state, action, reward, following, terminated))
        state = env.reset()[0] if terminated or truncated else following
    return [np.array(column) for column in zip(*steps, strict=True)]


def chain(n=400, p=805, gamma=0.9, seed=0):
    """The paper's corrupted chain: five RBFs and p - 5 noise features, under the optimal policy."""
    env = gym.make("CorruptedChain-v0", n_noise=p - 5)
    states, _, rewards, following, _ = play(env, lambda s, rng: int(s[0] > 10), n, seed)

    def features(s):
        return np.hstack([np.exp(-0.5 * ((s[:, :1] - np.linspace(1, 20, 5)) / 4.75) ** 2), s[:, 1:]])

    return features(states), rewards, features(following), gamma


def rbfs(env_id, n=10_000, p=600, seed=0):
    """Strongly correlated RBFs of three widths, on centres taken from the data."""
    states, _, rewards, following, terminated = play(gym.make(env_id), CONTROLLERS[env_id], n, seed)
    spread = states.std(axis=0).astype(float)
    centres, _ = kmeans_plusplus(states / spread, p, random_state=seed)
    widths = np.resize([0.35, 0.7, 1.4], p) * np.sqrt(states.shape[1] / 2)

    def features(s):
        return np.exp(-0.5 * cdist(s / spread, centres, "sqeuclidean") / widths**2)

    return features(states), rewards, features(following), 0.99, terminated


def tiles(n=10_000, tilings=8, side=12, seed=0):
    """Sparse tile codes on MountainCar."""
    env = gym.make("MountainCar-v0")
    states, _, rewards, following, terminated = play(env, CONTROLLERS["MountainCar-v0"], n, seed)
    low, high = env.observation_space.low, env.observation_space.high

    def features(s):
        offsets = np.arange(tilings)[:, None] * [1, 3] % tilings / tilings
        cells = (((s - low) / (high - low) * (side - 1))[:, None] + offsets).astype(int)
        return indicators(cells @ [side, 1] + np.arange(tilings) * side**2, tilings * side**2)

    return features(states), rewards, features(following), 0.99, terminated


def taxi(n=50_000, seed=0):
    """One-hot state-action pairs of Taxi under random play, p = 3,000."""
    states, actions, rewards, following, terminated = play(
        gym.make("Taxi-v4"), CONTROLLERS["Taxi-v4"], n, seed
    )
    phi = indicators((6 * states + actions)[:, None], 3000)
    return phi, rewards, indicators(6 * following[:, None] + np.arange(6), 3000) / 6, 0.95, terminated


def indicators(columns, p):
    n, per_row = columns.shape
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), np.arange(n + 1) * per_row), (n, p))
