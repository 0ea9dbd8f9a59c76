"""How the time and memory of `lspi` grow with rows and actions: python -m benchmarks.control.scale

A point drifts in a plane. Each action pushes it in its own direction, and it pays its squared distance from
the origin. The last column is the share of the best possible push toward the origin that the policy makes.
"""

import resource
from functools import partial

import numpy as np

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table

EPISODE = 50


def row(n_rows, n_actions):
    rng = np.random.default_rng(0)
    angles = 2 * np.pi * rng.permutation(n_actions) / n_actions
    pushes = 0.1 * np.column_stack([np.cos(angles), np.sin(angles)])
    actions = rng.integers(n_actions, size=(n_rows // EPISODE, EPISODE))
    moves = pushes[actions] + 0.02 * rng.standard_normal((*actions.shape, 2))
    path = np.cumsum(np.hstack([rng.uniform(-1, 1, (len(actions), 1, 2)), moves]), axis=1)
    now, later, cut = (
        path[:, :-1].reshape(-1, 2),
        path[:, 1:].reshape(-1, 2),
        np.arange(1, n_rows + 1) % EPISODE == 0,
    )
    log = gym_lstd.Transitions(now, actions.ravel(), -(later**2).sum(axis=1), later, None, cut)
    seconds, result = cpu_seconds(partial(gym_lstd.lspi, log, 0.95, seed=0, progress=False))
    points = rng.uniform(-1, 1, (500, 2))
    share = (
        np.vecdot(pushes[result.policy.predict(points)[0]], points).sum()
        / (points @ pushes.T).min(axis=1).sum()
    )
    return n_rows, n_actions, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, share


if __name__ == "__main__":
    sizes = [(10_000, 2), (10_000, 20), (10_000, 200), (100_000, 2)]
    print_table(("rows", "actions", "CPU s", "peak MiB so far", "share"), (row(*size) for size in sizes))
