"""The CPU time that explaining and writing a report add to `evaluate`, in a new process and in a warm one.

python -m benchmarks.report.cost MODEL.zip ENV_ID [STEPS]
"""

import sys
import tempfile
from pathlib import Path

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table

EVENTS = {"bad end": lambda episode: episode.terminated and episode.total_reward < 50}


def row(name, model, env_id, n_steps, page):
    evaluating, result = cpu_seconds(lambda: gym_lstd.evaluate(model, env_id, n_steps, events=EVENTS))
    added = [
        cpu_seconds(lambda: result.explain("bad end"))[0],
        cpu_seconds(lambda: gym_lstd.report.write_report(result, page))[0],
    ]
    return name, evaluating, *added, sum(added), sum(added) / evaluating


if __name__ == "__main__":
    model, env_id, n_steps = *sys.argv[1:3], int(sys.argv[3]) if sys.argv[3:] else 10_000
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            [
                "call",
                "evaluate, s",
                "explain",
                "write the page",
                "added",
                "added / evaluate",
            ],
            (row(name, model, env_id, n_steps, Path(folder, "report.html")) for name in ("first", "second")),
        )
