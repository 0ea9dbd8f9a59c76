"""Crash rules for LunarLander checkpoints on fresh episodes, beside the best single coordinate.

python -m benchmarks.explanations.lander FOLDER, where FOLDER holds or will hold the trained checkpoints.
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

import gym_lstd
from benchmarks.evaluation.checkpoints import checkpoints
from benchmarks.harness import print_table
from gym_lstd.explanations import explain

NAMES = ["x", "y", "vx", "vy", "angle", "spin", "left leg", "right leg"]
UNTUNED = (7, 9, 14, 16)  # the search was designed on other checkpoints
N_STEPS, N_GIVEN, N_DRAWS = 600_000, 200, 10


def crash(episode):
    return episode.rewards[-1] == -100


def summaries(episodes):
    """All that a rule on one coordinate can see of each episode: without hindsight, and with it."""
    seen = [episode.observations[:-1] for episode in episodes]
    starts, highs, lows = np.swapaxes([(states[0], states.max(0), states.min(0)) for states in seen], 0, 1)
    alarms = np.hstack([starts, -starts, highs, -lows, np.maximum(highs, -lows)])
    # With hindsight, a level that the whole episode never reached can count too.
    return alarms, np.hstack([alarms, -alarms])


def single_score(table, crashed, given, fresh):
    """The AUC on fresh episodes of the column and threshold that do best on the given ones."""
    curves = [roc_curve(crashed[given], column[given]) for column in table.T]
    best = np.argmax([np.max(hits - false_alarms) for false_alarms, hits, _ in curves])
    false_alarms, hits, thresholds = curves[best]
    return roc_auc_score(crashed[fresh], table[fresh, best] >= thresholds[np.argmax(hits - false_alarms)])


def row(path):
    episodes = list(gym_lstd.evaluate(path, "LunarLander-v3", N_STEPS).episodes)
    crashed, tables = np.array([crash(episode) for episode in episodes]), summaries(episodes)
    held, scores, warnings = [], [], []
    for draw in range(N_DRAWS):
        given, fresh = np.split(np.random.default_rng(draw).permutation(len(episodes)), [N_GIVEN])
        votes = np.zeros(len(fresh))
        for rule in explain([episodes[i] for i in given], crash, names=NAMES).rules:
            matched = rule.matches([episodes[i] for i in fresh])
            low, high = rule.rate.interval()
            held.append(low <= crashed[fresh][matched].mean() <= high)
            votes += matched * (rule.rate.value - rule.otherwise.value)
            warnings.append(rule.warning)
        peers = [single_score(table, crashed, given, fresh) for table in tables]
        scores.append([roc_auc_score(crashed[fresh], votes), *peers])
    means = np.mean(scores, axis=0).tolist()
    return path.stem, f"{crashed.mean():.0%}", f"{sum(held)} of {len(held)}", np.median(warnings), *means


if __name__ == "__main__":
    paths = checkpoints(sys.argv[1], "lander")
    header = (
        "checkpoint",
        "crashes",
        "rates that hold",
        "warning",
        "AUC",
        "one coordinate",
        "with hindsight",
    )
    print_table(header, (row(paths[place]) for place in UNTUNED))
