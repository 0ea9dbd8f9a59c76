"""Logs and Monte-Carlo truth for a family, each made once and kept in a work folder."""

from functools import cached_property
from pathlib import Path

import gymnasium as gym
import numpy as np

import gym_lstd
from benchmarks.harness import cached
from benchmarks.off_policy.families import GAMMA
from benchmarks.off_policy.simulators import Simulator

FAR = 600  # GAMMA ** FAR is 0.002
N_EPISODES, N_SIMULATED = 300, 4000
N_STATES, N_REPEATS = 200, 300


class Case:
    """A family with its policies built."""

    def __init__(self, family, folder, checkpoints):
        self.family, self.folder, self.env = family, Path(folder), family.make()
        self.loggers, self.targets = family.policies(self.env, checkpoints)

    def kept(self, name, make):
        return cached(self.folder / f"{self.family.name} {name}.pkl", make)

    def log(self, seed):
        def collect():
            env = gym.wrappers.TimeLimit(self.family.make(), self.family.horizon)
            share = self.family.n_rows // len(self.loggers)
            parts = [
                gym_lstd.collect(env, logger, share, 100 * seed + index, progress=False)
                for index, logger in enumerate(self.loggers)
            ]
            return gym_lstd.Transitions.concatenate(parts).columns()

        spaces = {"observation_space": self.env.observation_space, "action_space": self.env.action_space}
        return gym_lstd.Transitions(**self.kept(f"log {seed}", collect), **spaces)

    @cached_property
    def truth(self):
        """For each target, its discounted values and its episode returns, on shared start states."""

        def measure(target):
            rewards = self._play(target, max(FAR, self.family.horizon))[1]
            return GAMMA ** np.arange(len(rewards)) @ rewards, rewards[: self.family.horizon].sum(axis=0)

        return self.kept("truth", lambda: np.array([measure(target) for target in self.targets]))

    @cached_property
    def state_truth(self):
        """States from the first 200 steps of the first target's own episodes, and their values."""

        def measure():
            rng, early = np.random.default_rng(1), min(self.family.horizon, 200)
            states, rewards, alive = self._play(self.targets[0], FAR + early, n_episodes=100)
            chosen = rng.choice(np.argwhere(alive[:early]), N_STATES, replace=False)
            states, discounts = states[tuple(chosen.T)], GAMMA ** np.arange(FAR)
            if not isinstance(self.env, Simulator):
                return states, np.array([discounts @ rewards[t : t + FAR, i] for t, i in chosen])
            rewards = _run(self.env.move, states.repeat(N_REPEATS, axis=0), self.targets[0], FAR, 0)[1]
            return states, (discounts @ rewards).reshape(N_STATES, -1).mean(axis=1)

        return self.kept("states", measure)

    def _play(self, policy, n_steps, n_episodes=None):
        kept = n_steps if n_episodes else 0
        if isinstance(self.env, Simulator):
            starts = self.env.starts(n_episodes or N_SIMULATED, np.random.default_rng(2))
            return _run(self.env.move, starts, policy, n_steps, kept)
        envs = self._envs[:n_episodes]
        starts = np.array([env.reset(seed=10**6 + index)[0] for index, env in enumerate(envs)])

        def move(states, actions, rng):
            steps = [env.step(action)[:3] for env, action in zip(envs, actions, strict=True)]
            envs[:] = [env for env, step in zip(envs, steps, strict=True) if not step[2]]
            return map(np.array, zip(*steps, strict=True))

        return _run(move, starts, policy, n_steps, kept)

    @cached_property
    def _envs(self):
        return [self.family.make().unwrapped for _ in range(N_EPISODES)]


def _run(move, states, policy, n_steps, n_kept):
    """The first `n_kept` states, the rewards and who is still running, each by step and episode."""
    rng, running = np.random.default_rng(3), np.arange(len(states))
    visited = np.zeros((n_kept, *states.shape), states.dtype)
    rewards, alive = np.zeros((n_steps, len(states))), np.zeros((n_steps, len(states)), bool)
    for step in range(n_steps):
        alive[step, running] = True
        if step < n_kept:
            visited[step, running] = states
        states, rewards[step, running], ended = move(states, policy.act(states, rng), rng)
        states, running = states[~ended], running[~ended]
        if not len(running):
            break
    return visited, rewards, alive
