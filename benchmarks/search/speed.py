"""The speed of FUSE and UCT, in CPU seconds on one thread: python -m benchmarks.search.speed DATA_FOLDER.

The folder holds madelon.npz. The peer is the `mcts` package (pip install mcts).
"""

import sys
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
from mcts import mcts
from sklearn.preprocessing import scale

from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.search import FUSE, UCT, Game, UCTPolicy


def numpy_rewards(X, y, n, size):
    """The reward alone, with distances by matrix product, for subsets of FUSE's mean size."""
    rng, columns = np.random.default_rng(0), np.ascontiguousarray(scale(X).T, np.float32)
    for _ in range(n):
        points, rows = columns[rng.choice(len(columns), size, replace=False)], rng.integers(len(y), size=50)
        distances = (points**2).sum(axis=0) - 2 * points[:, rows].T @ points
        distances[np.arange(50), rows] = np.inf
        votes = y[np.argpartition(distances, 5, axis=1)[:, :5]].sum(axis=1)
        np.sign(votes[y[rows] > 0, None] - votes[y[rows] < 0]).mean()


class Picks(Game):
    """Pick `length` digits in base `n_actions`; the reward is a hash of them."""

    deterministic = True

    def __init__(self, n_actions, length):
        self.n_actions, self.length = n_actions, length

    def step(self, state, action, rng):
        state = (*state, action)
        ended = len(state) == self.length
        return state, hash(state) % 100 / 100 if ended else 0, ended


class PeerState:
    """A state of a `Game` as the mcts package wants it."""

    def __init__(self, game, state, reward=0, ended=False):
        self.game, self.state, self.reward, self.ended = game, state, reward, ended

    def getPossibleActions(self):
        return self.game.actions(self.state)

    def takeAction(self, action):
        return PeerState(self.game, *self.game.step(self.state, action, None))

    def isTerminal(self):
        return self.ended

    def getReward(self):
        return self.reward


def deepcopy_rollouts(env, n, horizon):
    """Random rollouts on deep copies with no tree at all: less than any search built on deepcopy does."""
    for actions in np.random.default_rng(0).integers(env.action_space.n, size=(n, horizon)).tolist():
        copy = deepcopy(env)
        for action in actions:
            if copy.step(action)[2]:
                break


def table_rollouts(env, n, horizon):
    """Random rollouts through the environment's own step, with no copy and no tree."""
    for actions in np.random.default_rng(0).integers(4, size=(n, horizon)).tolist():
        env.reset(options={"state": 0})
        for action in actions:
            if env.step(action)[2]:
                break


def rows(folder):
    def row(job, n, ours, baseline, n_baseline, theirs):
        ours(2)
        seconds, others = cpu_seconds(lambda: ours(n))[0], cpu_seconds(lambda: theirs(n_baseline))[0]
        return job, f"{n:,}", seconds, n / seconds, baseline, others / n_baseline * n / seconds

    data = np.load(folder / "madelon.npz")
    X, y = data["X"][data["train_idx"]].astype(float), data["y"][data["train_idx"]]
    rng = np.random.default_rng(0)
    tall, wide = rng.normal(size=(20_000, 100)), rng.normal(size=(2000, 5000))
    for job, n, features, labels in (
        ("FUSE, Madelon", 200_000, X, y),
        ("FUSE, 20,000 x 100", 5000, tall, np.sign(tall[:, 0] * tall[:, 1])),
        ("FUSE, 2,000 x 5,000", 30_000, wide, np.sign(wide[:, 0] + wide[:, 1])),
    ):
        yield row(
            job,
            n,
            lambda n, X=features, y=labels: FUSE(n, random_state=0, progress=False).fit(X, y),
            "NumPy reward alone",
            n // 40,
            lambda n, X=features, y=labels: numpy_rewards(X, y, n, size=10),
        )
    for job, name, n, baseline, rollouts in (
        ("UCTPolicy, four rooms' model", "FourRooms-v0", 200_000, "rollouts by step", table_rollouts),
        (
            "UCTPolicy, copies of MountainCar",
            "MountainCar-v0",
            2000,
            "rollouts on deepcopy",
            deepcopy_rollouts,
        ),
    ):
        env = gym.make(name)
        observation, _ = env.reset(seed=0, options={"state": 0})
        yield row(
            job,
            n,
            lambda n, env=env, at=observation: UCTPolicy(env, 0.9, n, seed=0, progress=False)(at),
            baseline,
            2000,
            lambda n, env=env, rollouts=rollouts: rollouts(env, n, horizon=66),
        )
    for game in (Picks(5, 10), Picks(100, 10)):
        yield row(
            f"UCT, a Python game of {game.n_actions} actions",
            30_000,
            lambda n, game=game: UCT(game, n, seed=0, progress=False).search(()),
            "mcts 1.0.4",
            30_000,
            lambda n, game=game: mcts(iterationLimit=n).search(PeerState(game, ())),
        )


if __name__ == "__main__":
    print_table(
        ["job", "iterations", "seconds", "a second", "baseline", "times faster"], rows(Path(sys.argv[1]))
    )
