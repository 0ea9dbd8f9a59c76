"""Errors, widths and coverage of `rank` on the logs of simulated trades, six rules each.

    python -m benchmarks.off_policy.business WORK_FOLDER tuned
    python -m benchmarks.off_policy.business WORK_FOLDER sealed --earlier SOURCE

The true returns are kept in the work folder. SOURCE is a checkout of an earlier release to run as well.
"""

import argparse
from pathlib import Path

import numpy as np

import gym_lstd
from benchmarks.harness import cached, cpu_seconds, in_earlier_release, print_table
from benchmarks.off_policy.trades import sealed, tuned

TRADES = {kind.__name__: kind for kind in [*tuned.TRADES, *sealed.TRADES]}
HEADER = [
    "trade",
    "rows",
    "mean error",
    "median width",
    "finite and right",
    "wrong",
    "the gain's width",
    "right",
    "CPU s",
]


def true_returns(name, folder):
    """Of the six rules, and then of the logger."""
    trade = TRADES[name]()
    return cached(
        Path(folder) / f"{name}.truth", lambda: np.array([*map(trade.true_return, [*trade.rules(), None])])
    )


def measure(name, folder, seed, times=1):
    """For each rule, the error and the interval's ends of its return and then its gain, less the truth."""
    trade, truth = TRADES[name](), true_returns(name, folder)
    log, targets = trade.log(seed, times), {str(place): rule for place, rule in enumerate(trade.targets())}
    seconds, ranking = cpu_seconds(lambda: gym_lstd.rank(targets, log, seed=seed, progress=False))
    results = [one.evaluation for one in sorted(ranking, key=lambda one: one.name)]
    found = np.array(
        [[[one.value, *one.interval()] for one in (result.mean_return, result.gain)] for result in results]
    )
    found -= np.column_stack([truth[:-1], truth[:-1] - truth[-1]])[:, :, None]
    return (found / np.ptp(truth[:-1])).tolist(), len(log), seconds


def summary(name, runs):
    errors, lows, highs = np.concatenate([run[0] for run in runs]).T
    finite, holds = np.isfinite(highs - lows), (lows <= 0) & (highs >= 0)
    widths, right = (
        np.median(highs - lows, axis=1),
        [f"{count}/{holds.shape[1]}" for count in (finite & holds).sum(axis=1)],
    )
    rows, seconds = np.median([run[1:] for run in runs], axis=0)
    return (
        name,
        int(rows),
        np.abs(errors[0]).mean(),
        widths[0],
        right[0],
        (~holds[0]).sum(),
        widths[1],
        right[1],
        seconds,
    )


def report(runs):
    print_table(
        HEADER,
        [
            *(summary(*each) for each in runs.items()),
            summary("all", [run for own in runs.values() for run in own]),
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("half", choices=["tuned", "sealed"])
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    names = [kind.__name__ for kind in {"tuned": tuned, "sealed": sealed}[options.half].TRADES]
    measure("Dosing", options.folder, 0, 0.2)  # compiles
    report({name: [measure(name, options.folder, seed) for seed in options.seeds] for name in names})
    if options.earlier:
        calls = [(name, str(options.folder), seed) for name in names for seed in options.seeds]
        runs = iter(in_earlier_release(options.earlier, "benchmarks.off_policy.business:measure", calls))
        report({name: [next(runs) for _ in options.seeds] for name in names})
