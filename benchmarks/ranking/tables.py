"""The return and length of each checkpoint's episode on each of many seeds, played once and kept."""

from pathlib import Path

import numpy as np

from benchmarks.evaluation.checkpoints import RUNS, checkpoints
from gym_lstd.data.inputs import resolve
from gym_lstd.data.runner import Runner

N_SEEDS = {"lander": 160, "hopper": 120}
USUAL_SEEDS = 200


def table(folder, cache, run, deterministic):
    """Returns and lengths, each of shape (checkpoints, seeds)."""
    path = Path(cache) / f"{run}-{'deterministic' if deterministic else 'sampling'}.npy"
    if not path.exists():
        pairs = [
            resolve(file, RUNS[run][1], deterministic=deterministic) for file in checkpoints(folder, run)
        ]
        seeds = np.arange(N_SEEDS.get(run, USUAL_SEEDS))
        with Runner(pairs[0][1], pairs[0][0], np.random.default_rng(0), progress=False) as runner:
            rows = [
                [(episode.total_reward, len(episode)) for episode in runner.with_policy(policy).play(seeds)]
                for policy, _ in pairs
            ]
        np.save(path, rows)
    both = np.load(path)
    return both[..., 0], both[..., 1].astype(int)
