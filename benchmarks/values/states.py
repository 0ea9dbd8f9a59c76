"""The error of `estimate_value` in the values of single states, beside that of an earlier release.

    python -m benchmarks.values.states FOLDER [--earlier SOURCE] [--only TEXT ...]

FOLDER holds the checkpoints and the true values, which are made if they are missing. SOURCE is a checkout of
the earlier release, which runs in a process of its own.
"""

import argparse
import re
from pathlib import Path

import numpy as np

import gym_lstd
from benchmarks.harness import cached, cpu_seconds, in_earlier_release, print_table
from benchmarks.values.tasks import TASKS

N_STEPS = 10_000


def truth_of(name, folder):
    def compute():
        from benchmarks.values.truth import true_values

        return true_values(TASKS[name], folder)

    return cached(folder / f"{re.sub(r'[^A-Za-z0-9]+', '-', name)}.values", compute)


def measure(name, folder, seeds):
    """The root of the mean squared error, less the part of the truth's own noise, and the CPU seconds."""
    folder = Path(folder)
    task, (states, values, variances) = TASKS[name], truth_of(name, folder)
    policy, keywords = task.policy(folder)
    squares, times = [], []
    for seed in seeds:
        seconds, value = cpu_seconds(
            lambda seed=seed: gym_lstd.estimate_value(
                policy,
                task.env_id,
                task.gamma,
                N_STEPS,
                seed,
                env_kwargs=task.env_kwargs,
                progress=False,
                **keywords,
            )
        )
        squares.append(np.mean((value(states) - values) ** 2 - variances))
        times.append(seconds)
    return float(np.sqrt(max(np.mean(squares), 0))), float(np.median(times))


def row(name, options):
    states, values, variances = truth_of(name, options.folder)
    runs = options.runs * (10 if states.ndim == 1 else 1)  # a table is quick, and its error varies much
    seeds = range(options.first_seed, options.first_seed + runs)
    error, seconds = measure(name, options.folder, seeds)
    cells = [
        name,
        "yes" if TASKS[name].tuned else "no",
        float(np.sqrt(values.var() - variances.mean())),
        error,
        seconds,
    ]
    if options.earlier:
        call = name, str(options.folder), list(seeds)
        [(old_error, old_seconds)] = in_earlier_release(
            options.earlier, "benchmarks.values.states:measure", [call]
        )
        cells += [old_error, old_seconds, error / old_error]
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of the tasks to run")
    options = parser.parse_args()
    header = ["task", "tuned on", "a constant's error", "error", "CPU s"]
    header += ["earlier error", "earlier CPU s", "ratio of errors"] * bool(options.earlier)
    print_table(header, (row(name, options) for name in TASKS if any(text in name for text in options.only)))
