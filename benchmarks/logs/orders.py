"""The shop behind examples/orders.csv, and how often a log of it gives an interval that holds the true gain.

python -m benchmarks.logs.orders [RUNS]    # with 0 runs, only write the example's file again
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gym_lstd
from benchmarks.harness import print_table
from examples.reorder_rule import new_rule

DAYS, STORES = 30, 150


def current_rule(stock, rng):
    """Order up to 4, but three times in ten the manager orders by feel."""
    return np.where(rng.random(len(stock)) < 0.3, rng.integers(7, size=len(stock)), np.maximum(4 - stock, 0))


def simulate(rule, n_stores, seed):
    rng, days = np.random.default_rng(seed), []
    stock = rng.integers(2, 7, size=n_stores)
    for day in range(1, DAYS + 1):
        order, demand = rule(stock, rng), rng.poisson(4, size=n_stores)
        sold = np.minimum(stock + order, demand)
        left = np.minimum(stock + order - sold, 12)
        profit = 5 * sold - 3 * order - 0.25 * left
        columns = {"stock": stock, "order": order, "demand": demand, "profit": profit}
        days.append(pd.DataFrame({"store": np.arange(1, n_stores + 1), "day": day, **columns}))
        stock = left
    return pd.concat(days, ignore_index=True)


def main(n_runs):
    if not n_runs:
        simulate(current_rule, STORES, 0).to_csv(
            Path(__file__).parents[2] / "examples/orders.csv", index=False
        )
        return
    orders = np.array([new_rule(stock) for stock in range(13)])
    rules = (lambda stock, rng: orders[stock], current_rule)
    new, current = (simulate(rule, 100_000, 1).profit.mean() * DAYS for rule in rules)
    gains = [
        gym_lstd.evaluate(new_rule, simulate(current_rule, STORES, seed), seed=0).gain
        for seed in range(n_runs)
    ]
    low, high = np.transpose([gain.interval(0.95) for gain in gains])
    covered = int(((low <= new - current) & (new - current <= high)).sum())
    mean = float(np.mean([gain.value for gain in gains]))
    print_table(
        ["true gain", "mean estimate", "median width", "intervals that cover"],
        [[new - current, mean, float(np.median(high - low)), f"{covered} of {n_runs}"]],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
