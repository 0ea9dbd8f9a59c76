"""CPU time and peak memory of one off-policy answer, on ever larger logs of the inventory problem.

python -m benchmarks.off_policy.scale [ROWS ...]
"""

import resource
import sys
from functools import partial

import numpy as np

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from benchmarks.off_policy.families import inventory
from benchmarks.off_policy.simulators import Inventory

LENGTH = 50


def simulate(env, policy, n_rows):
    rng, steps = np.random.default_rng(0), []
    states = env.starts(n_rows // LENGTH, rng)
    for _ in range(LENGTH):
        actions = policy.act(states, rng)
        later, rewards, _ = env.move(states, actions, rng)
        steps.append((states, actions, rewards, later))
        states = later
    columns = (
        np.stack(part, axis=1).reshape(n_rows, *part[0].shape[1:]) for part in zip(*steps, strict=True)
    )
    return gym_lstd.Transitions(*columns, None, np.arange(n_rows) % LENGTH == LENGTH - 1)


def main(sizes):
    env = Inventory()
    (logger,), (target, *_) = inventory(env, None)
    truth = simulate(env, target, 2_000_000).rewards.mean() * LENGTH
    gym_lstd.evaluate(target, simulate(env, logger, 500))  # load compiled code

    def measure(n_rows):
        log = simulate(env, logger, n_rows)
        seconds, result = cpu_seconds(partial(gym_lstd.evaluate, target, log, progress=False))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        return f"{n_rows:,}", seconds, peak, result.mean_return, float(truth)

    print_table(["rows", "CPU seconds", "peak GiB so far", "mean return", "truth"], map(measure, sizes))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [2000, 10_000, 100_000, 1_000_000])
