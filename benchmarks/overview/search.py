"""Tree search and the environments."""

import gymnasium as gym
import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.overview.shared import CHAIN, case, stepping
from gym_lstd.go import Game, GoPlayer
from gym_lstd.search import FUSE, UCTPolicy


@case("`FUSE`, 3,000 iterations", "rows", (300, 3000), "scikit-learn's 100 extra trees")
def select(n):
    x = np.random.default_rng(0).standard_normal((n, 30))
    y = x[:, 0] * x[:, 1] > 0
    return lambda: FUSE(3000, random_state=0).fit(x, y), lambda: ExtraTreesClassifier(random_state=0).fit(
        x, y
    )


@case("`UCTPolicy`, four rooms", "simulations", (1000, 20_000), "10 bare steps for each")
def plan(n):
    env = gym.make("FourRooms-v0")
    state, planner = env.reset(seed=0)[0], UCTPolicy(env, gamma=0.9, n_iterations=n, seed=0)
    return lambda: planner.search(state), stepping(10 * n, "FourRooms-v0", lambda s: s % 4)


@case("`GoPlayer`, 9 x 9", "simulations", (300, 3000), "10 bare CartPole steps for each")
def play(n):
    return lambda: GoPlayer(n, seed=0).analyse(Game(9)), stepping(10 * n)


def step(n, env):
    return stepping(n, env, lambda _: 0), stepping(n)


for name in (CHAIN, "TwoStateMDP-v0", "BalancePendulum-v0", "FourRooms-v0"):
    case(f"`{name}`", "steps", (1000, 10_000), "CartPole", name)(step)
