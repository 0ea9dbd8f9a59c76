"""How often 95% intervals hold the truth on-policy, their width, and the steps saved over a plain average.

    python -m benchmarks.evaluation.coverage FOLDER [--runs 100] [--only TEXT ...]

FOLDER holds the checkpoints, which are trained if missing, and the finished runs, which are not repeated.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.evaluation.tasks import tasks
from benchmarks.harness import cached, print_table


def measure(task, seeds, folder):
    """Runs covered, width over Student's, a plain average's squared error over ours, and any bias."""
    stem = re.sub(r"\W+", "-", task.name)
    runs = cached(
        folder / f"{stem}-{seeds[0]}-{len(seeds)}.runs", lambda: [task.run(s, folder) for s in seeds]
    )
    values = np.array([run.estimate.value for run in runs])
    low, high = np.transpose([run.estimate.interval() for run in runs])
    truth = task.truth and cached(folder / f"{stem}.truth", task.truth)
    width = gain = shift = ""
    if runs[0].returns is not None:
        student = [2 * stats.t.ppf(0.975, len(run.returns) - 1) * stats.sem(run.returns) for run in runs]
        width = np.median(high - low) / np.median(student) if np.median(student) else np.inf
    if runs[0].same_episodes:
        plain = np.array([run.returns.mean() for run in runs])
        pooled = np.concatenate([run.returns for run in runs]).mean()
        if truth is None:
            # All the runs' episodes give the truth, unless our estimates are too sharp for those to judge.
            truth = values.mean() if plain.var() > 4 * values.var() else pooled
        gain = np.mean((plain - truth) ** 2) / np.mean((values - truth) ** 2)
        shift = (values.mean() - pooled) / stats.sem(plain)
    return np.sum(np.isfinite(high - low) & (low <= truth) & (truth <= high)), width, gain, shift


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of the tasks to run")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    chosen = [task for task in tasks() if any(text in task.name for text in options.only)]
    header = [
        "task",
        "tuned on",
        "runs that cover",
        "width over Student's",
        "times fewer steps",
        "bias, in standard errors",
    ]
    print_table(
        header, ((t.name, "yes" if t.tuned else "no", *measure(t, seeds, options.folder)) for t in chosen)
    )
