"""The regret of `rank` among 20 checkpoints against an even split, and how often its intervals hold.

python -m benchmarks.ranking.regret CHECKPOINTS CACHE

Each checkpoint's episodes are played once. Their table is then the whole population: its means are the truth,
and a run draws its seeds from the columns. The race and the intervals are the library's own.
"""

import sys

import gymnasium as gym
import numpy as np

from benchmarks.evaluation.checkpoints import RUNS
from benchmarks.harness import print_table
from benchmarks.ranking.tables import table
from gym_lstd.ranking.race import Race
from gym_lstd.ranking.standings import Standings

TUNED_ON = [("reacher", True), ("acrobot", True), ("lander", True), ("pendulum", True)]
HELD_OUT = [("hopper", True), ("pusher", True), ("pusher", False), ("cartpole", False)]
EPISODES_EACH = (5, 15)  # what the budget would buy if it were split evenly
N_RUNS, N_CHECKED, N_EVEN_RUNS, N_EQUALS = 200, 100, 20_000, 27
MOST_SEEDS = 5000


def race(returns, lengths, columns, limit, budget):
    """The standings when policy i meets the table's `columns[i]` in turn."""

    def play(wave):
        chosen = {i: columns[i, places.start : places.stop] for i, places in wave.items()}
        return {i: (returns[i, seeds], lengths[i, seeds]) for i, seeds in chosen.items()}

    run = Race([limit] * len(returns), budget, play)
    run.run()
    return Standings(list(run.returns.values()))


def intervals(standings):
    # A table has no rewards, so unseen episodes get only the least allowance that `rank` makes.
    unseen = [(own.std() / (len(own) + 1),) * 2 for own in standings.returns]
    return list(standings.in_order(np.arange(MOST_SEEDS), unseen))


def holds(estimate, truth):
    low, high = estimate.interval()
    return low <= truth <= high


def even_regret(returns, n_episodes, rng):
    """Of the highest average over `n_episodes` separate episodes each, as `evaluate_policy` gives them."""
    truth = returns.mean(axis=1)
    averages = [rng.choice(row, (N_EVEN_RUNS, n_episodes)).mean(axis=1) for row in returns]
    return float(np.mean(truth.max() - truth[np.argmax(averages, axis=0)]))


def row(folder, cache, run, deterministic, n_episodes):
    returns, lengths = table(folder, cache, run, deterministic)
    truth, limit = returns.mean(axis=1), gym.spec(RUNS[run][1]).max_episode_steps
    budget, rng = int(n_episodes * lengths.mean(axis=1).sum()), np.random.default_rng(1000 + n_episodes)
    regrets, best_holds, gaps_hold, told, false_gaps = [], [], [], [], []
    for number in range(N_RUNS):
        shared = np.tile(rng.integers(returns.shape[1], size=MOST_SEEDS), (len(returns), 1))
        standings = race(returns, lengths, shared, limit, budget)
        regrets.append(truth.max() - truth[standings.means.argmax()])
        if number < N_CHECKED:
            (best, mean_return, _), *others = intervals(standings)
            best_holds.append(holds(mean_return, truth[best]))
            gaps_hold.append(all(holds(gap, truth[best] - truth[i]) for i, _, gap in others))
            told.append(sum(gap.interval()[0] > 0 for _, _, gap in others))
            # Copies of the best checkpoint, each with luck of its own.
            copies = [truth.argmax()] * N_EQUALS
            apart = rng.integers(returns.shape[1], size=(N_EQUALS, MOST_SEEDS))
            steps = int(n_episodes * lengths[copies].mean(axis=1).sum())
            _, *equals = intervals(race(returns[copies], lengths[copies], apart, limit, steps))
            false_gaps.append(any(gap.interval()[0] > 0 for _, _, gap in equals))
    even = [even_regret(returns, factor * n_episodes, rng) for factor in (1, 5)]
    shares = (f"{np.mean(flags):.0%}" for flags in (best_holds, gaps_hold, false_gaps))
    name = f"{run}{'' if deterministic else ', sampling'}"
    return [name, f"{budget:,}", float(np.mean(regrets)), *even, *shares, float(np.mean(told))]


if __name__ == "__main__":
    header = [
        "run",
        "budget",
        "rank",
        "even",
        "even, 5x",
        "best holds",
        "gaps hold",
        "false gap",
        "told apart",
    ]
    for tasks in TUNED_ON, HELD_OUT:
        print_table(header, (row(*sys.argv[1:3], *task, n) for task in tasks for n in EPISODES_EACH))
