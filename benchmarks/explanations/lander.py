"""Crash rules for LunarLander checkpoints on fresh episodes, and the time that explaining and a report take.

python -m benchmarks.explanations.lander FOLDER, where FOLDER holds or will hold the trained checkpoints.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import gym_lstd
from benchmarks.evaluation.checkpoints import checkpoints
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.evaluation.explanations import explain
from gym_lstd.report import write_report

NAMES = ["x", "y", "vx", "vy", "angle", "spin", "left leg", "right leg"]
UNTUNED = (4, 8, 12, 15)  # the search was tuned on 17, 19 and a scripted pilot
N_STEPS, N_GIVEN, N_DRAWS = 600_000, 200, 10


def crash(episode):
    return episode.rewards[-1] == -100


def evaluated(path, n_steps):
    return gym_lstd.evaluate(path, "LunarLander-v3", n_steps, events={"crash": crash}, names=NAMES)


def summaries(episodes):
    """Each coordinate at the start, at its highest and at its lowest: all that a rule on one can see."""
    seen = [episode.observations[:-1] for episode in episodes]
    return np.array([np.concatenate([states[0], states.max(axis=0), states.min(axis=0)]) for states in seen])


def stump_score(table, crashed, given, fresh):
    stump = DecisionTreeClassifier(max_depth=1, criterion="entropy", random_state=0)
    return roc_auc_score(
        crashed[fresh], stump.fit(table[given], crashed[given]).predict_proba(table[fresh])[:, 1]
    )


def row(path):
    episodes = list(evaluated(path, N_STEPS).episodes)
    crashed, table = np.array([crash(episode) for episode in episodes]), summaries(episodes)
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
        peers = [stump_score(columns, crashed, given, fresh) for columns in (table[:, : len(NAMES)], table)]
        scores.append([roc_auc_score(crashed[fresh], votes), *peers])
    means = np.mean(scores, axis=0).tolist()
    return path.stem, f"{crashed.mean():.0%}", f"{sum(held)} of {len(held)}", np.median(warnings), *means


def timings(path):
    for n_steps in (10_000, 10_000, 100_000):
        result = evaluated(path, n_steps)
        with tempfile.TemporaryDirectory() as folder:
            yield (
                n_steps,
                cpu_seconds(lambda result=result: result.explain("crash"))[0],
                cpu_seconds(lambda result=result: result.value)[0],
                cpu_seconds(lambda result=result: write_report(result, Path(folder, "report.html")))[0],
            )


if __name__ == "__main__":
    paths = checkpoints(sys.argv[1], "lander")
    print_table(("steps", "explain, s", "fit the value, s", "report, s"), timings(paths[UNTUNED[0]]))
    if "--time" not in sys.argv:
        header = (
            "checkpoint",
            "crashes",
            "rates that hold",
            "warning",
            "AUC",
            "one at the start",
            "one at any step",
        )
        print_table(header, (row(paths[place]) for place in UNTUNED))
