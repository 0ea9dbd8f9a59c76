"""Whether the top rule names exactly the planted coordinates, and whether chance yields a rule.

python -m benchmarks.explanations.recovery [tuned] [untuned] [random]
"""

import sys

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks.explanations.planted import TUNED, UNTUNED, at_random
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.explanations import explain

SEEDS = range(100, 120)
N_STEPS = 10_000


def timed(episodes, failed):
    return cpu_seconds(lambda: explain(episodes, "failure", outcomes={"failure": failed}))


def tree_names(task, episodes, failed):
    """The coordinates that a decision tree leans on most, told how many there are and which states count."""
    seen = [episode.observations[: 1 if task.at_start else -1] for episode in episodes]
    if task.delay is not None:
        seen = [
            states[-task.delay :][:1] if end else states[::5]
            for states, end in zip(seen, failed, strict=True)
        ]
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=4, random_state=0)
    tree.fit(np.concatenate(seen), np.repeat(failed, [len(states) for states in seen]))
    return set(np.argsort(-tree.feature_importances_)[: task.n_planted].tolist())


def planted_row(name, task):
    runs = []
    for seed in SEEDS:
        episodes, failed, planted = task.episodes(N_STEPS, seed)
        seconds, explanation = timed(episodes, failed)
        named = {condition.index for rule in explanation.rules[:1] for condition in rule.conditions}
        verdicts = named == planted, bool(named - planted), tree_names(task, episodes, failed) == planted
        runs.append((len(episodes), failed.sum(), seconds, *verdicts))
    n_episodes, n_failed, seconds = np.median(runs, axis=0)[:3]
    return name, int(n_episodes), int(n_failed), *np.sum(runs, axis=0)[3:].astype(int), seconds


def random_row(kind, length):
    return kind, length, sum(not timed(*at_random(kind, length, seed))[1].rules for seed in SEEDS)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["tuned", "untuned", "random"]
    for part, tasks in {"tuned": TUNED, "untuned": UNTUNED}.items():
        if part in parts:
            header = (part, "episodes", "failing", "exact, of 20", "a wrong one", "told tree", "CPU s")
            print_table(header, (planted_row(*item) for item in tasks.items()))
    if "random" in parts:
        rows = (random_row(kind, length) for kind in ("coin", "early", "long") for length in (25, 100))
        print_table(("failure", "episode length", "no rule, of 20"), rows)
