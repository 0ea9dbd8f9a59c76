"""How answers respond to more rows, to the seed and to idle columns.

python -m benchmarks.off_policy.stability rows|seeds|idle
"""

import sys
from functools import partial

import numpy as np

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from benchmarks.off_policy.misleading import Always, episodes
from benchmarks.off_policy.trades import tuned


def gains(trade, log, seed=0):
    ranking = gym_lstd.rank(dict(enumerate(trade.targets())), log, seed=seed, progress=False)
    return [one.evaluation.gain for one in sorted(ranking, key=lambda one: one.name)]


def rows():
    def narrowing(trade):
        few = np.median(
            [[np.ptp(gain.interval()) for gain in gains(trade, trade.log(seed, 0.5))] for seed in range(3)],
            axis=0,
        )
        return np.median(few / [np.ptp(gain.interval()) for gain in gains(trade, trade.log(0, 8))])

    print_table(
        ["trade", "times narrower on 16 times the rows"],
        [(kind.__name__, narrowing(kind())) for kind in tuned.TRADES],
    )


def seeds():
    def moves(trade):
        log = trade.log(0)
        values, errors = np.transpose(
            [[(gain.value, gain.standard_error) for gain in gains(trade, log, seed)] for seed in range(4)]
        )
        return np.median(values.std(axis=1, ddof=1) / errors.mean(axis=1))

    print_table(
        ["trade", "a gain's spread over seeds, in standard errors"],
        [(kind.__name__, moves(kind())) for kind in tuned.TRADES],
    )


def idle(n_runs=20):
    """x' = 0.7 x + a + N / 2, paying x - a + N, for 100 episodes of 10 steps. The logger acts on x."""

    def error(n_idle, seed):
        rng = np.random.default_rng(seed)
        x, a = np.zeros((100, 11)), np.zeros((100, 10), int)
        x[:, 0] = rng.normal(size=100)
        for step in range(10):
            a[:, step] = rng.random(100) < np.where(x[:, step] > 1, 0.3, 0.7)
            x[:, step + 1] = 0.7 * x[:, step] + a[:, step] + rng.normal(size=100) / 2
        rewards = x[:, :-1] - a + rng.normal(size=a.shape)
        log = episodes(np.dstack([x, rng.normal(size=(100, 11, n_idle))]), a, rewards)
        seconds, result = cpu_seconds(partial(gym_lstd.evaluate, Always(1), log, progress=False))
        truth, (low, high) = ((1 - 0.7 ** np.arange(10)) / 0.3 - 1).sum(), result.mean_return.interval()
        return abs(result.mean_return.value - truth), low <= truth <= high, seconds

    table = [
        (n_idle, *np.mean([error(n_idle, seed) for seed in range(n_runs)], axis=0)) for n_idle in (0, 1000)
    ]
    print_table(["idle columns", "mean error", "share right", "CPU s"], table)


if __name__ == "__main__":
    {"rows": rows, "seeds": seeds, "idle": idle}[sys.argv[1]]()
