"""Whether the top rule names exactly the planted coordinates, and whether chance yields a rule.

python -m benchmarks.explanations.recovery [tuned] [untuned] [random]
"""

import sys

import numpy as np

from benchmarks.explanations.planted import TUNED, UNTUNED, at_random
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.evaluation.explanations import explain

SEEDS = range(100, 120)
N_STEPS = 10_000


def timed(episodes, failed):
    return cpu_seconds(lambda: explain(episodes, "failure", outcomes={"failure": failed}))


def planted_row(name, task):
    runs = []
    for seed in SEEDS:
        episodes, failed, planted = task.episodes(N_STEPS, seed)
        seconds, explanation = timed(episodes, failed)
        named = {condition.index for rule in explanation.rules[:1] for condition in rule.conditions}
        runs.append((len(episodes), failed.sum(), seconds, named == planted, bool(named - planted)))
    n_episodes, n_failed, seconds = np.median(runs, axis=0)[:3]
    exact, wrong = np.sum(runs, axis=0)[3:]
    return name, int(n_episodes), int(n_failed), int(exact), int(wrong), seconds


def random_row(kind, length):
    return kind, length, sum(not timed(*at_random(kind, length, seed))[1].rules for seed in SEEDS)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["tuned", "untuned", "random"]
    for part, tasks in {"tuned": TUNED, "untuned": UNTUNED}.items():
        if part in parts:
            header = (part, "episodes", "failing", "exact, of 20", "names a wrong one", "CPU s")
            print_table(header, (planted_row(*item) for item in tasks.items()))
    if "random" in parts:
        rows = (random_row(kind, length) for kind in ("coin", "early", "long") for length in (25, 100))
        print_table(("failure", "episode length", "no rule, of 20"), rows)
