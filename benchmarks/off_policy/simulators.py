"""Finite and operations problems that step many episodes at once, so that their truth is cheap."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Simulator(gym.Env):
    """An environment given by `starts(n, rng)` and `move(states, actions, rng)`, both on batches."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.states = self.starts(1, self.np_random)
        return self.states[0].copy(), {}

    def step(self, action):
        self.states, rewards, ended = self.move(self.states, np.array([action]), self.np_random)
        return self.states[0].copy(), float(rewards[0]), bool(ended[0]), False, {}


class ToyText(Simulator):
    """One of Gymnasium's toy-text tasks, drawn from its own table of transitions."""

    def __init__(self, env_id):
        env = gym.make(env_id).unwrapped
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.first = env.initial_state_distrib
        most = max(len(outcomes) for row in env.P.values() for outcomes in row.values())
        self.table = np.zeros((env.observation_space.n, env.action_space.n, most, 4))
        for state, row in env.P.items():
            for action, outcomes in row.items():
                self.table[state, action, : len(outcomes)] = outcomes

    def starts(self, n, rng):
        return rng.choice(len(self.first), n, p=self.first)

    def move(self, states, actions, rng):
        chances = self.table[states, actions, :, 0].cumsum(axis=1)
        drawn = (chances < rng.random((len(states), 1)) * chances[:, -1:]).sum(axis=1)
        _, later, rewards, ended = self.table[states, actions, drawn].T
        return later.astype(int), rewards, ended > 0

    def best_actions(self, gamma):
        chances, later, rewards, ended = np.moveaxis(self.table, -1, 0)
        values = np.zeros(len(self.table))
        for _ in range(500):
            q = (chances * (rewards + gamma * (1 - ended) * values[later.astype(int)])).sum(axis=-1)
            values = q.max(axis=1)
        return q.argmax(axis=1)


class Inventory(Simulator):
    """Stock, an order on its way and a drifting level of demand. Sales that find no stock are lost."""

    observation_space = Box(0, 60, (3,), np.float64)
    action_space = Discrete(16)

    def starts(self, n, rng):
        return np.column_stack([rng.integers(5, 20, n), np.zeros(n), rng.uniform(3, 7, n)])

    def move(self, states, actions, rng):
        stock, coming, level = states.T
        demand = rng.poisson(level)
        sold = np.minimum(stock, demand)
        rewards = 4 * sold - 2 * actions - 3 * (actions > 0) - 0.2 * (stock - sold) - (demand - sold)
        level = (5 + 0.9 * (level - 5) + 0.5 * rng.standard_normal(len(level))).clip(0.5, 12)
        later = np.column_stack([np.minimum(stock - sold + coming, 60), actions, level])
        return later, rewards, np.zeros(len(states), bool)


class Queues(Simulator):
    """One server for three queues, which differ in cost and speed. Changing queue halves a step's service."""

    observation_space = Box(0, 30, (4,), np.float64)
    action_space = Discrete(3)
    ARRIVALS, SERVICE, COSTS = np.array([0.3, 0.5, 0.7]), np.array([1.5, 2.5, 3.0]), np.array([3, 1, 0.5])

    def starts(self, n, rng):
        return np.column_stack([rng.integers(0, 5, (n, 3)), rng.integers(0, 3, n)]).astype(float)

    def move(self, states, actions, rng):
        waiting, rows = states[:, :3].copy(), np.arange(len(states))
        served = rng.poisson(self.SERVICE[actions] * np.where(states[:, 3] == actions, 1, 0.5))
        waiting[rows, actions] = np.maximum(waiting[rows, actions] - served, 0)
        waiting = np.minimum(waiting + rng.poisson(self.ARRIVALS, waiting.shape), 30)
        return np.column_stack([waiting, actions]), -waiting @ self.COSTS, np.zeros(len(states), bool)
