"""Time and peak memory of `estimate_value` on long streams, at 200 features.

Each row runs in a fresh process, on one thread. The arguments `chain id 1e7` run one row of your choice.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.features import RBF, ChainFeatures

BATCH = 10_000
ROWS = [("cartpole", "id", 1e7), ("cartpole", "iterator", 1e6), ("chain", "id", 2e5), ("chain", "id", 1e6)]


class TowardsTheEnds:
    def predict(self, observations, deterministic=False):
        return (observations[:, 0] > 10).astype(np.int64), None


def cartpole():
    states = gym_lstd.collect("CartPole-v1", None, BATCH, seed=0).observations
    return "CartPole-v1", {}, None, RBF.from_data(states, (40, 160))


def chain():
    return "CorruptedChain-v0", {"n_noise": 195}, TowardsTheEnds(), ChainFeatures(n_noise=195)


def measure(task, source, size):
    env, kwargs, policy, features = {"cartpole": cartpole, "chain": chain}[task]()
    n_steps = int(float(size))
    if source == "id":
        arguments, options = (policy, env, 0.9, n_steps), {"env_kwargs": kwargs}
    else:
        batches = (
            gym_lstd.collect(env, policy, BATCH, i, env_kwargs=kwargs) for i in range(n_steps // BATCH)
        )
        arguments, options = (None, batches, 0.9), {}
    seconds, value = cpu_seconds(lambda: gym_lstd.estimate_value(*arguments, features=features, **options))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
    return task, source, f"{value.settings['n_steps']:,}", len(value.coef), seconds, round(peak), value.start


def alone(row):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(measure, *row).result()


if __name__ == "__main__":
    header = ["task", "source", "transitions", "p", "CPU s with collection", "peak MiB", "start value"]
    print_table(header, map(alone, [sys.argv[1:]] if sys.argv[1:] else ROWS))
