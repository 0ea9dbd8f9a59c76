"""The time and peak memory of evaluating a large Parquet file, each in a process of its own.

python -m benchmarks.logs.large [MILLIONS OF ROWS]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import gym_lstd
from benchmarks.harness import print_table
from benchmarks.logs.tables import expected_return, write_parquet


def push_back(observation):
    return int(observation[0] < 0)


def measure(policy, path):
    estimate = gym_lstd.evaluate(policy, path, seed=0).mean_return
    low, high = estimate.interval(0.95)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    return f"{low:.2f} to {high:.2f}", time.process_time(), peak


if __name__ == "__main__":
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "log.parquet")
        pool.submit(write_parquet, path, int(sys.argv[1]) if sys.argv[1:] else 10).result()
        policies = {"the logger": None, "another rule": push_back}
        print_table(
            ["policy", "true return", "95% interval", "CPU seconds", "peak GiB"],
            (
                [name, f"{expected_return(bool(policy)):.2f}", *pool.submit(measure, policy, path).result()]
                for name, policy in policies.items()
            ),
        )
