"""The steps that `growing_lspi` needs with its defaults, and the return that it has when they run out.

python -m benchmarks.control.growing [--seeds N] [ENV ...]
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.control.quality import FIRST_SEED, episode_totals
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd import growing_lspi

GOALS = {  # the mean return over 20 episodes, and the steps allowed for it
    "Pendulum-v1": (-200, 2000),
    "InvertedPendulum-v5": (1000, 3000),
    "Acrobot-v1": (-100, 3000),
    "MountainCar-v0": (-130, 10_000),
    "LunarLander-v3": (200, 30_000),
}


def learn(env_id, seed):
    """The steps until the goal, infinite if it was missed, and the last return."""
    (goal, limit), returns = GOALS[env_id], []

    def unsolved(last_round):
        returns.append(episode_totals(env_id, last_round.result.policy.predict, 20, seed)[0].mean())
        return returns[-1] < goal

    batch = growing_lspi(env_id, 0.99, limit, callback=unsolved, seed=seed, progress=False).batch
    return len(batch) if returns[-1] >= goal else np.inf, returns[-1]


def row(env_id, n_seeds):
    seconds, runs = zip(
        *(cpu_seconds(partial(learn, env_id, FIRST_SEED + k)) for k in range(n_seeds)), strict=True
    )
    by_seed = "; ".join(f"{steps:,.0f} ({last:.0f})" for steps, last in runs)
    return (
        env_id,
        *GOALS[env_id],
        f"{np.median([steps for steps, _ in runs]):,.0f}",
        by_seed,
        np.mean(seconds),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=GOALS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    header = ("task", "goal", "within", "median steps", "steps (last return) by seed", "CPU s a seed")
    print_table(header, (row(env_id, arguments.seeds) for env_id in arguments.envs))
